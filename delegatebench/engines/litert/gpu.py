"""A config and a model as a job for LiteRT's GPU accelerator."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import get_args

from delegatebench import codes
from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.backends.gpu.options import Precision, WaitType
from delegatebench.backends.rules import Reason
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.link import Link
from delegatebench.engines.litert import gpu_log
from delegatebench.engines.litert.base import RuntimeEngine, call_of
from delegatebench.engines.litert.steps import Failed
from delegatebench.errors import EngineError, EngineUnavailableError, UnsupportedOpError
from delegatebench.model import Array, DType, Model, Op, Shape, Signature
from delegatebench.model.writer import rebuilt
from delegatebench.notices import Notice
from delegatebench.runtime.jobs import LITERT, GpuJob, Settings

GET_A_GPU = (
    "Install a GPU driver (Vulkan on Linux), or run scripts/install-software-vulkan to test without one."
)

_NO_DEVICE = re.compile(r"Failed to initialize (?!kernel)")  # A kernel is one model's failure.
_XNNPACK_REFUSAL = re.compile(r"failed to delegate \w+ node #|XNNPACK runtime")
_INVALID_SHADER = re.compile(
    r"Validation error: (?:Error while parsing WGSL: [:\d]+ error: )?(.*?)\.?$", re.MULTILINE
)
_NO_FIXED_BUFFER = (DType.STRING, DType.RESOURCE, DType.VARIANT, DType.INT4, DType.UINT4, DType.INT2)


class GpuEngine(RuntimeEngine):
    asynchronous = True

    def __init__(self, binding: Binding, link: Link) -> None:
        super().__init__(binding, LITERT, link)
        self._shapes: dict[int, list[Shape]] = {}  # Of each entry subgraph that is compiled.
        self._enter()
        self.init_ms = self._load(self.binding.input_shapes)
        if (adapter := gpu_log.adapter(self.observed.log)) is None:
            raise EngineUnavailableError(f"{self.runtime} has no GPU accelerator that loads on this machine.")
        self.adapter = adapter.name
        if adapter.is_software:
            message = (
                f"The adapter, {adapter.name}, is software that runs on the CPU. "
                "Its placement and outputs are real, but its times say nothing about a GPU."
            )
            self.notices.append(Notice(codes.SOFTWARE_ADAPTER, message))
        self.note_if_idle()

    def _enter(self) -> None:
        subgraph = self.binding.entry.subgraph
        for tensor in (*subgraph.inputs, *subgraph.outputs):
            if tensor.dtype in _NO_FIXED_BUFFER:
                raise UnsupportedOpError(
                    f'gpu cannot pass "{tensor.name}", a {tensor.dtype} tensor, in or out. Use xnnpack.'
                )
        self._index = subgraph.index
        super()._enter()

    def set_inputs(self, inputs: Sequence[Array]) -> None:
        shapes = [value.shape for value in inputs] or self.binding.input_shapes
        if shapes != self._shapes.get(self._index):
            self._load(shapes)
        super().set_inputs(inputs)

    def refusals(self) -> Mapping[tuple[int, int], Sequence[Reason]]:
        return gpu_log.refusals(self.observed.log, self._model)

    def explain(self, failed: Failed) -> EngineError:
        lines = failed.said.splitlines() if failed.doing.startswith("apply") else ()
        if problem := next((line for line in lines if _NO_DEVICE.search(line)), None):
            return EngineUnavailableError(f"found no usable GPU ({problem}).", fix=GET_A_GPU)
        if _XNNPACK_REFUSAL.search(failed.said):
            failed = failed.model_copy(update={"doing": "apply XNNPACK, the fallback of gpu, to"})
        return super().explain(failed)

    def _load(self, shapes: list[Shape]) -> float:
        """The accelerator compiles for fixed shapes, so new ones mean a new model."""
        model, config = self.binding.model, self.binding.config
        wanted, self._shapes = {**_sharing_state(self.binding), **self._shapes, self._index: shapes}, {}
        self._model = _standalone(model, wanted)
        self.link.send_model(self._model.source)
        job = GpuJob(
            backend=config.backend,
            subgraphs=len(model.subgraphs),
            sections=_sections(config),
            cpu_fallback=config.options["cpu_fallback"],
            calls=[call_of(model.subgraphs[index]) for index in wanted],
            subgraph=self._index,
        )
        init_ms = self.observe("load_gpu", job=job).init_ms
        if invalid := _INVALID_SHADER.search(self.observed.log):  # It would run on, and skip that kernel.
            raise EngineError(f"{self.runtime} cannot build a shader for the model: {invalid[1]}.")
        self._shapes = wanted
        return init_ms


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
