"""Running a model on the Interpreter of either package, with delegates of our choosing."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from delegatebench.backends.backend import CPU, DEFAULT_DELEGATE
from delegatebench.backends.options import Where
from delegatebench.backends.policy import Limits
from delegatebench.config.binding import Binding
from delegatebench.engines.litert.base import RuntimeEngine
from delegatebench.engines.litert.observer import Observer
from delegatebench.engines.litert.withholding import Withholder
from delegatebench.errors import EngineError, OptionNotAppliedError, UsageError
from delegatebench.model import Array, Shape, Tensor
from delegatebench.model.graph import Source
from delegatebench.model.streaming import mapping_of, streamed
from delegatebench.partitioning.placer import NodeId, Placer

_RUNTIME_ERRORS = (RuntimeError, ValueError, MemoryError)

NativeDelegate: TypeAlias = tuple[int, Callable[[], object]]  # The TfLiteDelegate, and what destroys it.


@dataclass(frozen=True)
class DelegateSource:
    backend: str
    create: Callable[[], NativeDelegate]


class InterpreterEngine(RuntimeEngine):
    """It calls the native wrapper, since Interpreter's own methods reach only subgraph 0."""

    def __init__(self, binding: Binding, where: Where, module: ModuleType) -> None:
        self._interpreter: Any = None
        self._destructors: list[Callable[[], object]] = []
        super().__init__(binding, where)
        self._module = module
        self._subgraph = self.binding.entry.subgraph
        self._index = self._subgraph.index
        self._shapes = {self._index: binding.input_shapes}  # Of each subgraph that is allocated.
        self._native: Any = None
        self._applying: str | None = None
        self.held: list[object] = []  # Released on closing.
        self.before_first_run: Callable[[], None] | None = None

    def withhold(self, load: Callable[[], object]) -> None:
        """Chooses the nodes that later loads keep from the delegate. Limits need a trial `load`."""
        config = self.binding.config
        if config.backend == CPU or "partitioning" not in config.changed_values():
            return
        placer = Placer(self.binding, config.delegate, config.options)
        self.withheld = {node: ("excluded", (reason,)) for node, reason in placer.exclusions.items()}
        if placer.limits == Limits():
            return
        load()
        taken = self._taken()
        self.unload()
        for graph in self.binding.model.subgraphs:
            own = frozenset(node.index for node in graph.nodes if (graph.index, node.index) in taken)
            for index, reason in placer.over_limits(graph.index, own).items():
                self.withheld[graph.index, index] = ("dropped", (reason,))

    def load(self, delegates: Sequence[DelegateSource], *, default_xnnpack: bool = False) -> float:
        """Replaces whatever was loaded; returns the milliseconds that it took."""
        self.unload()
        self._applying = None
        model, resolvers = self.binding.model, self._module.OpResolverType
        resolver = resolvers.BUILTIN if default_xnnpack else resolvers.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        profiler = self.operator_log.pointer if self.operator_log else None
        self.observer = Observer(len(model.subgraphs), self.binding.config.backend, profiler)
        self._withholder = Withholder(self.observer, self.withheld)
        self.chatter.text = ""
        try:
            with _source_argument(model.source) as source, self.chatter.captured():
                start = time.perf_counter_ns()
                self._interpreter = self._module.Interpreter(
                    **source, num_threads=self.binding.config.threads, experimental_op_resolver_type=resolver
                )
                self._native = self._interpreter._interpreter
                self._native.ModifyGraphWithDelegate(self.observer.pointer)
                for position, shape in self.binding.resized_inputs.items():
                    self._resize(position, shape)
                for delegate in delegates:
                    with self._withholding_from(delegate.backend):
                        self._apply(delegate)
                if default_xnnpack:
                    with self._withholding_from(DEFAULT_DELEGATE):
                        self._native.AllocateTensors()  # Only without a subgraph does it apply that.
                self._native.AllocateTensors(self._index)
                init_ms = (time.perf_counter_ns() - start) / 1e6
        except _RUNTIME_ERRORS as cause:
            raise self.failure(
                f"apply {self._applying} to" if self._applying else "prepare", cause
            ) from cause
        if self.withheld and (forced := self._taken().intersection(self.withheld)):
            subgraph, index = min(forced)
            raise OptionNotAppliedError(
                f"{self.binding.config.backend} took {model.subgraphs[subgraph].nodes[index]}, "
                "which the config's partitioning keeps from it.",
                fix="`coverage` predicts this config without running it.",
            )
        return init_ms

    def unload(self) -> None:
        if self._interpreter is None:
            return
        with self.chatter.captured():
            self.observer.detach()
            self._interpreter = self._native = None  # Its kernels point into the delegates, so it goes first.
            while self._destructors:
                self._destructors.pop()()

    def _enter(self) -> None:
        self._subgraph = self.binding.entry.subgraph
        self._index = self._subgraph.index

    def set_inputs(self, inputs: Sequence[Array]) -> None:
        if self._native is None:
            raise UsageError("the engine is closed.")
        if self.before_first_run:
            self.before_first_run()
            self.before_first_run = None
        try:
            if (shapes := [value.shape for value in inputs]) != self._shapes.get(self._index):
                self._reshape(shapes)
            for tensor, value in zip(self._subgraph.inputs, inputs, strict=True):
                if value.size:  # An empty tensor has no buffer, which the wrapper takes for a fault.
                    self._native.SetTensor(tensor.index, value if value.ndim else _scalar(value), self._index)
        except _RUNTIME_ERRORS as cause:
            raise self.failure("prepare", cause) from cause

    def invoke(self) -> None:
        try:
            self._native.Invoke(self._index)
        except _RUNTIME_ERRORS as cause:
            raise self.failure("run", cause) from cause

    def outputs(self) -> list[Array]:
        return [self._read(tensor) for tensor in self._subgraph.outputs]

    def close(self) -> None:
        self.unload()
        self.held.clear()
        self.before_first_run = None

    def __del__(self) -> None:
        self._interpreter = self._native = None
        while self._destructors:
            self._destructors.pop()()

    def _taken(self) -> set[NodeId]:
        steps = (step for plan in self.observer.plans().values() for step in plan)
        backend = self.binding.config.backend
        return {(step.subgraph, node) for step in steps if step.backend == backend for node in step.nodes}

    @contextmanager
    def _withholding_from(self, backend: str) -> Iterator[None]:
        """The fallback is offered every node that is left."""
        if not self.withheld or backend != self.binding.config.backend:
            yield
            return
        self._native.ModifyGraphWithDelegate(self._withholder.hide)
        yield
        self._native.ModifyGraphWithDelegate(self._withholder.reveal)

    def _apply(self, delegate: DelegateSource) -> None:
        pointer, destroy = delegate.create()
        self._destructors.append(destroy)
        self.observer.owners[pointer] = delegate.backend
        self._applying = delegate.backend
        self._native.ModifyGraphWithDelegate(pointer)
        self._applying = None

    def _resize(self, position: int, shape: Shape) -> None:
        tensor = self._subgraph.inputs[position].index
        self._native.ResizeInputTensor(tensor, np.array(shape, np.int32), False, self._index)

    def _reshape(self, shapes: list[Shape]) -> None:
        self._shapes.pop(self._index, None)  # After a failure, the next call must resize again.
        with self.chatter.captured():
            for position, shape in enumerate(shapes):
                self._resize(position, shape)
            self._native.AllocateTensors(self._index)
        self._shapes[self._index] = shapes

    def _read(self, tensor: Tensor) -> Array:
        try:
            if 0 in (shape := self._native.TensorSize(tensor.index, self._index)):
                return np.empty(shape, tensor.dtype.numpy)
            return np.asarray(self._native.GetTensor(tensor.index, self._index), tensor.dtype.numpy)
        except _RUNTIME_ERRORS as cause:
            source = self._subgraph.producer(tensor) or "no node"
            raise self.failure(
                f'read "{tensor.name}", which {source} writes, after running', cause
            ) from cause


def _scalar(value: Array) -> Array:
    """The wrapper takes the memory of a scalar string as its text. An object array holds only a pointer."""
    if value.dtype != object:
        return value
    text = value.item()
    return np.ndarray((), f"S{len(text)}", text)


@contextmanager
def _source_argument(source: Source) -> Iterator[dict[str, Any]]:
    """The runtime maps only a whole file. As bytes, all of a bundle's model would count towards the RSS."""
    if source.file is not None and source.file.isprintable():  # The wrapper takes only UTF-8 paths.
        yield {"model_path": source.file}
    elif mapping_of(source.data) and sys.platform != "win32":
        with tempfile.TemporaryFile(buffering=0) as file:  # It has no name, so a crash leaves nothing behind.
            try:
                with open(file.fileno(), "wb", closefd=False) as stream:
                    stream.writelines(streamed([source.content]))
            except OSError as cause:
                problem = f"cannot unpack {source.label} into {tempfile.gettempdir()}: {cause.strerror}."
                raise EngineError(problem, fix="Set TMPDIR to a folder with more room.") from cause
            file.seek(0)
            yield {"model_path": f"/dev/fd/{file.fileno()}"}
    else:
        yield {"model_content": source.as_bytes()}
