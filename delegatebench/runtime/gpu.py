"""LiteRT's GPU accelerator, which only the C API's compiled model can run."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import c_size_t, c_void_p
from dataclasses import dataclass
from functools import partial
from typing import Any

from delegatebench.runtime import c_api
from delegatebench.runtime.c_api import Accelerators, Handles, StatusError
from delegatebench.runtime.gpu_buffers import Allocator, Buffer
from delegatebench.runtime.jobs import Array, Call, GpuJob
from delegatebench.runtime.runner import RealRunner

_HARDWARE = Accelerators.GPU | Accelerators.CPU


@dataclass(frozen=True)
class _Buffers:
    """One signature of the compiled model."""

    inputs: list[Buffer]
    outputs: list[Buffer]
    run: Callable[[], object]


class GpuRunner(RealRunner):
    def __init__(self, job: GpuJob) -> None:
        self._handles = Handles()
        super().__init__(job)
        self._job = job
        self._subgraphs = [call["subgraph"] for call in job["calls"]]
        self._allocated: dict[int, _Buffers] = {}
        self._handles.callback(self.observer.detach)
        self.enter(job["calls"][self._subgraphs.index(job["subgraph"])])

    def load(self, content: bytes) -> float:
        try:
            with self.chatter.captured(), Handles() as afterwards:
                # The log level is the process's, and each new environment sets it.
                afterwards.callback(afterwards.environment, Accelerators.NONE)
                start = time.perf_counter_ns()
                self._compile(content)
                return (time.perf_counter_ns() - start) / 1e6
        except StatusError as cause:
            raise self.failure("apply gpu to", cause) from cause

    def enter(self, call: Call) -> None:
        self._call, self._index = call, call["subgraph"]

    def set_inputs(self, inputs: Sequence[Array]) -> None:
        values = dict(zip((tensor for tensor, _ in self._call["inputs"]), inputs, strict=True))
        try:
            for buffer in self.buffers().inputs:
                buffer.write(values[buffer.tensor])
        except StatusError as cause:
            raise self.failure("pass inputs to", cause) from cause

    def invoke(self) -> None:
        """A run only queues the work, so reading the outputs is part of it."""
        buffers = self._allocated[self._index]
        try:
            buffers.run()
            for buffer in buffers.outputs:
                buffer.read()
        except StatusError as cause:
            with self.chatter.captured(), suppress(StatusError):
                buffers.run()  # Again, to read the reason.
            raise self.failure("run", cause) from cause

    def outputs(self) -> list[Array]:
        values = {buffer.tensor: buffer.host for buffer in self.buffers().outputs}
        return [values[tensor].copy() for tensor, _ in self._call["outputs"]]

    def lend_output(self, position: int) -> Array:
        tensor, _ = self._call["outputs"][position]
        return next(buffer.host for buffer in self.buffers().outputs if buffer.tensor == tensor)

    def close(self) -> None:
        with self.chatter.captured():
            self._handles.close()

    def __del__(self) -> None:
        self._handles.close()

    def buffers(self) -> _Buffers:
        if self._index not in self._allocated:
            environment, model, compiled = self._compiled
            number = c_size_t(self._subgraphs.index(self._index))
            signature = c_api.get("GetModelSignature", model, number)
            dtypes = dict([*self._call["inputs"], *self._call["outputs"]])
            allocator = Allocator(self._handles, environment, compiled, signature, number, dtypes)
            inputs, outputs = allocator.inputs(), allocator.outputs()
            run = partial(
                c_api.call, "RunCompiledModel", compiled, number, *_counted(inputs), *_counted(outputs)
            )
            self._allocated[self._index] = _Buffers(inputs, outputs, run)
        return self._allocated[self._index]

    def _compile(self, content: bytes) -> None:
        handles = self._handles
        environment = handles.environment(_HARDWARE, verbose=True)
        handles.accelerator(environment, self._wrap_observer)
        model = handles.model(environment, content)
        options = handles.options(
            _HARDWARE if self._job["cpu_fallback"] else Accelerators.GPU, self._job["sections"]
        )
        try:
            compiled = handles.create("CompiledModel", environment, model, options)
        except StatusError:
            self.observer.detach()
            raise
        self._compiled = environment, model, compiled
        self.buffers()

    def _wrap_observer(
        self, context: int, environment: int, accelerator: int, options: int, wrapper: Any
    ) -> int:
        status: int = c_api.function("WrapDelegate")(c_void_p(self.observer.pointer), c_api.KEEP, wrapper)
        return status


def _counted(buffers: Sequence[Buffer]) -> tuple[c_size_t, object]:
    return c_size_t(len(buffers)), (c_void_p * len(buffers))(*(buffer.handle for buffer in buffers))
