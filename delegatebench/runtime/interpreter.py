"""Running a model on the Interpreter of either package, with delegates of our choosing."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from delegatebench.notices import Notice
from delegatebench.runtime.abi import NativeDelegate
from delegatebench.runtime.carrying import SharedBuffers
from delegatebench.runtime.jobs import (
    LITERT,
    XNNPACK,
    Array,
    Call,
    DelegateRequest,
    InterpreterJob,
    dtype_named,
)
from delegatebench.runtime.libraries import open_library
from delegatebench.runtime.model_file import ModelFile
from delegatebench.runtime.observer import Observer
from delegatebench.runtime.packages import interpreter_module
from delegatebench.runtime.runner import RealRunner
from delegatebench.runtime.withholding import Withholder

_RUNTIME_ERRORS = (RuntimeError, ValueError, MemoryError)


class InterpreterRunner(RealRunner):
    """It calls the native wrapper, since Interpreter's own methods reach only subgraph 0."""

    def __init__(self, model: ModelFile, job: InterpreterJob) -> None:
        self._interpreter: Any = None
        self._destructors: list[Callable[[], object]] = []
        super().__init__(job)
        self._model, self._job, self._module = model, job, interpreter_module(job["package"])
        self.enter(job["call"])
        self._shapes = {self._index: list(map(tuple, job["shapes"]))}  # Of each subgraph that is allocated.
        self._native: Any = None
        self._applying: str | None = None
        self.held: list[object] = []  # Released on closing.
        self.before_first_run: Callable[[], None] | None = None
        self.notices: list[Notice] = []
        self.cache: dict[str, Any] | None = None
        self._adapter: str | None = None
        if job["package"] == LITERT:
            self._start_c_api()

    def state(self) -> dict[str, Any]:
        notices = [{"code": notice.code, "message": notice.message} for notice in self.notices]
        return super().state() | {"adapter": self._adapter, "cache": self.cache, "notices": notices}

    def load(self, cache: BinaryIO | str | None = None) -> float:
        """Replaces whatever was loaded; returns the milliseconds that it took. `cache` is XNNPACK's."""
        self.unload()
        self._applying = None
        job, resolvers = self._job, self._module.OpResolverType
        resolver = (
            resolvers.BUILTIN if job["default_xnnpack"] else resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        )
        profiler = self.operator_log.pointer if self.operator_log else None
        self.observer = Observer(job["subgraphs"], job["backend"], profiler)
        self._shared = SharedBuffers(self.observer)
        self._withholder = Withholder(self.observer, job["withheld"])
        makers = [(request["backend"], self._maker(request, cache)) for request in job["delegates"]]
        self.chatter.text = ""
        try:
            with self._model.as_argument() as source, self.chatter.captured():
                start = time.perf_counter_ns()
                self._interpreter = self._module.Interpreter(
                    **source, num_threads=job["threads"], experimental_op_resolver_type=resolver
                )
                self._native = self._interpreter._interpreter
                self._native.ModifyGraphWithDelegate(self.observer.pointer)
                for position in job["resized"]:
                    self._resize(position, job["shapes"][position])
                for backend, make in makers:
                    with self._withholding_from(backend):
                        self._apply(backend, make)
                if job["default_xnnpack"]:
                    with self._withholding_from(XNNPACK):
                        self._native.AllocateTensors()  # Only without a subgraph does it apply that.
                self._native.AllocateTensors(self._index)
                return (time.perf_counter_ns() - start) / 1e6
        except _RUNTIME_ERRORS as cause:
            raise self.failure(
                f"apply {self._applying} to" if self._applying else "prepare", cause
            ) from cause

    def unload(self) -> None:
        if self._interpreter is None:
            return
        with self.chatter.captured():
            self.observer.detach()
            self._interpreter = self._native = None  # Its kernels point into the delegates, so it goes first.
            while self._destructors:
                self._destructors.pop()()
        self._model.release()

    def enter(self, call: Call) -> None:
        self._call, self._index, self._outputs = call, call["subgraph"], call["outputs"]
        self._inputs = [tensor for tensor, _ in call["inputs"]]

    def set_inputs(self, inputs: Sequence[Array]) -> None:
        if self.before_first_run:
            self.before_first_run()
            self.before_first_run = None
        try:
            if (shapes := [value.shape for value in inputs]) != self._shapes.get(self._index):
                self._reshape(shapes)
            in_place = self._shared.bind(self._call, inputs)
            for position, (tensor, value) in enumerate(zip(self._inputs, inputs, strict=True)):
                # An empty tensor has no buffer, which the wrapper takes for a fault.
                if value.size and position not in in_place:
                    self._native.SetTensor(tensor, value if value.ndim else _scalar(value), self._index)
        except _RUNTIME_ERRORS as cause:
            raise self.failure("prepare", cause) from cause

    def invoke(self) -> None:
        try:
            self._native.Invoke(self._index)
        except _RUNTIME_ERRORS as cause:
            raise self.failure("run", cause) from cause

    def outputs(self) -> list[Array]:
        return [self._read(tensor, dtype_named(dtype)) for tensor, dtype in self._outputs]

    def lend_output(self, position: int) -> Array:
        tensor, dtype = self._outputs[position]
        if (view := self._shared.view(position)) is None:
            return self._read(tensor, dtype_named(dtype))
        return view.view(dtype_named(dtype)).reshape(self._native.TensorSize(tensor, self._index))

    def close(self) -> None:
        self.unload()
        self.held.clear()
        self.before_first_run = None

    def __del__(self) -> None:
        self._interpreter = self._native = None
        while self._destructors:
            self._destructors.pop()()

    def _start_c_api(self) -> None:
        from delegatebench.runtime import xnnpack
        from delegatebench.runtime.operator_log import OperatorLog

        with self.chatter.captured():
            xnnpack.warm_up()
        if capacity := self._job["logged_operators"]:
            self.operator_log = OperatorLog(capacity)

    def _maker(self, request: DelegateRequest, cache: BinaryIO | str | None) -> Callable[[], NativeDelegate]:
        """Loading a library is no part of the init time, and creating its delegate is."""
        if "library" in request:
            with self.chatter.captured():
                self._adapter, make = open_library(request["library"])
            return make
        from delegatebench.runtime import linked, xnnpack

        backend, settings = request["backend"], request["settings"]
        if backend == XNNPACK:
            return lambda: xnnpack.delegate(int(settings["flags"]), self._job["threads"], cache)
        return lambda: linked.linked_delegate(backend, settings)

    @contextmanager
    def _withholding_from(self, backend: str) -> Iterator[None]:
        """The fallback is offered every node that is left."""
        if not self._job["withheld"] or backend != self._job["backend"]:
            yield
            return
        self._native.ModifyGraphWithDelegate(self._withholder.hide)
        yield
        self._native.ModifyGraphWithDelegate(self._withholder.reveal)

    def _apply(self, backend: str, make: Callable[[], NativeDelegate]) -> None:
        pointer, destroy = make()
        self._destructors.append(destroy)
        self.observer.owners[pointer] = backend
        self._applying = backend
        self._native.ModifyGraphWithDelegate(pointer)
        self._applying = None

    def _resize(self, position: int, shape: Sequence[int]) -> None:
        self._native.ResizeInputTensor(self._inputs[position], np.array(shape, np.int32), False, self._index)

    def _reshape(self, shapes: list[tuple[int, ...]]) -> None:
        self._shapes.pop(self._index, None)  # After a failure, the next call must resize again.
        with self.chatter.captured():
            for position, shape in enumerate(shapes):
                self._resize(position, shape)
            self._native.AllocateTensors(self._index)
        self._shapes[self._index] = shapes

    def _read(self, tensor: int, dtype: np.dtype[Any]) -> Array:
        try:
            if 0 in (shape := self._native.TensorSize(tensor, self._index)):
                return np.empty(shape, dtype)
            return np.asarray(self._native.GetTensor(tensor, self._index), dtype)
        except _RUNTIME_ERRORS as cause:
            raise self.failure("read", cause, tensor) from cause


def _scalar(value: Array) -> Array:
    """The wrapper takes the memory of a scalar string as its text. An object array holds only a pointer."""
    if value.dtype != object:
        return value
    text = value.item()
    return np.ndarray((), f"S{len(text)}", text)
