"""LiteRT's GPU accelerator, which only the C API's compiled model can run."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from ctypes import c_size_t, c_void_p
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.backends.gpu.options import Precision, WaitType
from delegatebench.backends.options import Where
from delegatebench.backends.rules import Reason
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.litert import c_api, gpu_log
from delegatebench.engines.litert.base import RuntimeEngine
from delegatebench.engines.litert.c_api import Handles, Hardware, Settings, StatusError
from delegatebench.engines.litert.gpu_buffers import Allocator, Buffer
from delegatebench.engines.litert.observer import Observer
from delegatebench.errors import EngineError, EngineUnavailableError, UnsupportedOpError
from delegatebench.model import Array, DType, Model, Op, Shape, Signature
from delegatebench.model.writer import rebuilt
from delegatebench.notices import Notice

GET_A_GPU = (
    "Install a GPU driver (Vulkan on Linux), or run scripts/install-software-vulkan to test without one."
)

_HARDWARE = Hardware.GPU | Hardware.CPU
_NO_FIXED_BUFFER = (DType.STRING, DType.RESOURCE, DType.VARIANT, DType.INT4, DType.UINT4, DType.INT2)


@dataclass(frozen=True)
class _Call:
    """One signature of the compiled model, with its buffers."""

    inputs: list[Buffer]
    outputs: list[Buffer]
    run: Callable[[], object]


class GpuEngine(RuntimeEngine):
    asynchronous = True

    def __init__(self, binding: Binding) -> None:
        self._handles = Handles()
        super().__init__(binding, Where.LITERT)
        self._shapes: dict[int, list[Shape]] = {}  # Of each entry subgraph that is compiled.
        self._enter()
        self.init_ms = self._load(self.binding.input_shapes)
        if (adapter := gpu_log.adapter(self.chatter.text)) is None:
            raise EngineUnavailableError(f"{self.runtime} has no GPU accelerator that loads on this host.")
        self.device = adapter.name
        if adapter.is_software:
            message = (
                f"The adapter, {adapter.name}, is software that runs on the CPU. "
                "Its placement and outputs are real, but its times say nothing about a GPU."
            )
            self.notices.append(Notice("software_adapter", message))
        self.note_if_idle()

    def _enter(self) -> None:
        subgraph = self.binding.entry.subgraph
        for tensor in (*subgraph.inputs, *subgraph.outputs):
            if tensor.dtype in _NO_FIXED_BUFFER:
                raise UnsupportedOpError(
                    f'gpu cannot pass "{tensor.name}", a {tensor.dtype} tensor, in or out. Use xnnpack.'
                )
        self._index = subgraph.index

    def set_inputs(self, inputs: Sequence[Array]) -> None:
        if (shapes := [value.shape for value in inputs]) != self._shapes.get(self._index):
            self._load(shapes)
        values = dict(zip((t.index for t in self.binding.entry.subgraph.inputs), inputs, strict=True))
        try:
            for buffer in self._call().inputs:
                buffer.write(values[buffer.tensor.index])
        except StatusError as cause:
            raise self.failure("pass inputs to", cause) from cause

    def invoke(self) -> None:
        """A run only queues the work, so reading the outputs is part of it."""
        call = self._calls[self._index]
        try:
            call.run()
            for buffer in call.outputs:
                buffer.read()
        except StatusError as cause:
            with self.chatter.captured(), suppress(StatusError):
                call.run()  # Again, to read the reason.
            raise self.failure("run", cause) from cause

    def outputs(self) -> list[Array]:
        values = {buffer.tensor.index: buffer.host for buffer in self._call().outputs}
        return [values[tensor.index].copy() for tensor in self.binding.entry.subgraph.outputs]

    def refusals(self) -> Mapping[tuple[int, int], Sequence[Reason]]:
        return gpu_log.refusals(self.chatter.text, self._model)

    def close(self) -> None:
        with self.chatter.captured():
            self._handles.close()

    def __del__(self) -> None:
        self._handles.close()

    def _load(self, shapes: list[Shape]) -> float:
        """The accelerator compiles for fixed shapes, so new ones mean a new model."""
        self.close()
        self._handles = Handles()
        self._calls: dict[int, _Call] = {}
        wanted, self._shapes = {**_sharing_state(self.binding), **self._shapes, self._index: shapes}, {}
        self.observer = Observer(len(self.binding.model.subgraphs), self.binding.config.backend)
        self._handles.callback(self.observer.detach)
        self._model = _standalone(self.binding.model, wanted)
        content, self.chatter.text = self._model.source.as_bytes(), ""
        try:
            with self.chatter.captured(), Handles() as afterwards:
                # The log level is the process's, and each new environment sets it.
                afterwards.callback(afterwards.environment, Hardware.NONE)
                start = time.perf_counter_ns()
                self._compile(content)
                init_ms = (time.perf_counter_ns() - start) / 1e6
        except StatusError as cause:
            raise self._compile_failure(cause) from cause
        self._shapes = wanted
        return init_ms

    def _compile_failure(self, cause: StatusError) -> EngineError:
        if problem := next((line for line in self.chatter.errors() if "Failed to initialize" in line), None):
            return EngineUnavailableError(f"found no usable GPU ({problem}).", fix=GET_A_GPU)
        return self.failure("apply gpu to", cause)

    def _compile(self, content: bytes) -> None:
        handles = self._handles
        environment = handles.environment(_HARDWARE, verbose=True)
        handles.accelerator(environment, self._wrap_observer)
        model = handles.model(environment, content)
        options = handles.options(_HARDWARE, _sections(self.binding.config))
        try:
            compiled = handles.create("CompiledModel", environment, model, options)
        except StatusError:
            self.observer.detach()
            raise
        self._compiled = environment, model, compiled
        self._call()

    def _call(self) -> _Call:
        if self._index not in self._calls:
            environment, model, compiled = self._compiled
            number = c_size_t([signature.subgraph for signature in self._model.signatures].index(self._index))
            signature = c_api.get("GetModelSignature", model, number)
            allocator = Allocator(self._handles, environment, compiled, signature, number)
            tensors = self.binding.entry.subgraph.tensors
            inputs = allocator.inputs([tensors[int(name)] for name in allocator.names("Input")])
            outputs = allocator.outputs([tensors[int(name)] for name in allocator.names("Output")])
            run = partial(
                c_api.call, "RunCompiledModel", compiled, number, *_counted(inputs), *_counted(outputs)
            )
            self._calls[self._index] = _Call(inputs, outputs, run)
        return self._calls[self._index]

    def _wrap_observer(
        self, context: int, environment: int, accelerator: int, options: int, wrapper: Any
    ) -> int:
        status: int = c_api.function("WrapDelegate")(c_void_p(self.observer.pointer), c_api.KEEP, wrapper)
        return status


def _counted(buffers: Sequence[Buffer]) -> tuple[c_size_t, object]:
    return c_size_t(len(buffers)), (c_void_p * len(buffers))(*(buffer.handle for buffer in buffers))


def _sections(config: Config) -> dict[str, Settings]:
    return {
        "gpu_options": {
            "precision": get_args(Precision).index(config.options["precision"]),
            "wait_type": get_args(WaitType).index(config.options["wait_type"]),
        },
        "cpu_options": {
            "num_threads": config.threads,
            "kernel_mode": "delegate" if config.fallback == DEFAULT_DELEGATE else "builtin",
        },
    }


def _sharing_state(binding: Binding) -> dict[int, list[Shape]]:
    """Compiling again resets variables, so a model that has them gets all its signatures at once."""
    model = binding.model
    if not any(node.op is Op.VAR_HANDLE for graph in model.subgraphs for node in graph.nodes):
        return {}
    entries = (model.subgraphs[signature.subgraph] for signature in model.signatures)
    return {entry.index: [tensor.shape for tensor in entry.inputs] for entry in entries}


def _standalone(model: Model, shapes: Mapping[int, Sequence[Shape]]) -> Model:
    """The model with these entries and input shapes. Its signatures give each tensor its index as a name."""
    subgraphs, signatures = list(model.subgraphs), []
    for index, input_shapes in shapes.items():
        entry = model.subgraphs[index]
        tensors = list(entry.tensors)
        for tensor, shape in zip(entry.inputs, input_shapes, strict=True):
            tensors[tensor.index] = replace(tensor, shape=shape)
        # The runtime renames tensors after the signature, so its log uses these names.
        for tensor in (*entry.inputs, *entry.outputs):
            tensors[tensor.index] = replace(tensors[tensor.index], name=str(tensor.index))
        subgraphs[index] = replace(entry, tensors=tuple(replace(t, shape_signature=None) for t in tensors))
        inputs, outputs = ({str(t.index): t.index for t in side} for side in (entry.inputs, entry.outputs))
        signatures.append(Signature(f"run{index}", index, inputs, outputs))
    return rebuilt(replace(model, subgraphs=tuple(subgraphs), signatures=tuple(signatures)))
