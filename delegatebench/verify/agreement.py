"""Whether an engine's outputs agree with the reference, which is the numpy engine on `cpu`.

All of this runs engines, so it belongs in a worker.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from delegatebench.analysis.costs import weight_tensors
from delegatebench.analysis.op_groups import PICKING_OPS
from delegatebench.backends.options import Effect
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import EngineRequest
from delegatebench.engines.numpy.engine import NumpyEngine
from delegatebench.engines.registry import create_engine
from delegatebench.errors import DelegateBenchError, UnsupportedOpError
from delegatebench.model import Array, DType, Model, Node, Op, Subgraph, Tensor
from delegatebench.model.custom_ops import DETECTION_POSTPROCESS
from delegatebench.model.editing import is_data, with_outputs
from delegatebench.notices import Notice
from delegatebench.results.report import Agreement
from delegatebench.verify.tolerance import (
    Difference,
    Tolerance,
    difference,
    end_to_end_tolerance,
    node_tolerance,
    rounding_of_terms,
)

_RANDOM = (Op.RANDOM_UNIFORM, Op.RANDOM_STANDARD_NORMAL, Op.MULTINOMIAL)

CONSTANT_OUTPUT = Notice(
    "constant_output",
    "The reference's output is constant, so agreement proves little. "
    "Pass real inputs with --input, or another --range.",
)


@dataclass(frozen=True)
class NodeCheck:
    node: Node
    difference: Difference
    tolerance: Tolerance

    @property
    def usage(self) -> float:
        return self.tolerance.usage(self.difference)


def reference_request(binding: Binding) -> EngineRequest:
    config = binding.config
    plain = Config(backend="cpu", threads=config.threads, signature=config.signature, inputs=config.inputs)
    return EngineRequest(Binding(binding.model, plain))


def reference_outputs(binding: Binding, inputs: Sequence[Array]) -> list[Array]:
    for node in _reachable_nodes(binding):
        if node.op in _RANDOM and not (node.options.seed or node.options.seed2):
            raise UnsupportedOpError(f"{node} draws unseeded random numbers.")
    return run_once("numpy", reference_request(binding), inputs)


def run_once(engine: str, request: EngineRequest, inputs: Sequence[Array]) -> list[Array]:
    with closing(create_engine(engine, request)) as created:
        created.set_inputs(inputs)
        created.invoke()
        return created.outputs()


def on_other_model(request: EngineRequest, model: Model) -> EngineRequest:
    """The same delegate on an edited model, kept away from the original's caches."""
    config = request.binding.config
    start_up = {o.name: o.default for o in config.delegate.options if o.changes[:1] == (Effect.START_UP,)}
    return replace(
        request, binding=Binding(model, config.model_copy(update={"options": config.options | start_up}))
    )


def uses_fp16(binding: Binding) -> bool:
    return binding.config.delegate.numerics(binding.model, binding.config.options).fp16


def is_constant(outputs: Sequence[Array]) -> bool:
    """Agreement on such outputs proves nothing."""
    return any(output.size > 1 for output in outputs) and all(
        output.dtype.kind not in "OSU" and len(np.unique(output.astype(np.complex128))) <= 1
        for output in outputs
    )


def by_index(tensors: Iterable[Tensor], values: Iterable[Array]) -> dict[int, Array]:
    return {tensor.index: value for tensor, value in zip(tensors, values, strict=True)}


def output_differences(
    graph: Subgraph, actual: Sequence[Array], expected: Sequence[Array]
) -> list[Difference]:
    known = by_index(graph.outputs, expected)
    return [
        tensor_difference(graph, tensor, got, known)
        for got, tensor in zip(actual, graph.outputs, strict=True)
    ]


def tensor_difference(
    graph: Subgraph, tensor: Tensor, actual: Array, expected: Mapping[int, Array]
) -> Difference:
    return difference(*defined_values(graph, tensor, actual, expected), graph, tensor)


def defined_values(
    graph: Subgraph, tensor: Tensor, actual: Array, expected: Mapping[int, Array]
) -> tuple[Array, Array]:
    """The actual and the expected value, without the detection slots that the runtime leaves unwritten."""
    node, wanted = graph.producer(tensor), expected[tensor.index]
    is_detections = node and node.kind == DETECTION_POSTPROCESS and tensor in node.outputs[:3]
    if not (node and is_detections and wanted.size and actual.shape == wanted.shape):
        return actual, wanted
    settings, slots = node.attributes(), np.arange(wanted.shape[1])
    stride = 1 if settings.get("use_regular_nms") else settings["max_classes_per_detection"]
    if (count := expected.get(node.outputs[-1].index)) is None:
        # The reference writes zeros past its count.
        count = np.asarray(np.nonzero(wanted)[1].max(initial=-1) // stride + 1)
    written = (slots // stride < count.item()) & (slots % stride < settings["num_classes"])
    return actual[:, written], wanted[:, written]


def end_to_end(
    binding: Binding, actual: Sequence[Array], expected: Sequence[Array], rounding: float = 0
) -> Agreement:
    tolerance = replace(end_to_end_tolerance(uses_fp16(binding)), absolute=rounding)
    differences = output_differences(binding.entry.subgraph, actual, expected)
    worst = max(differences, key=tolerance.usage, default=Difference(0, 0, 0))
    return Agreement(
        ok=tolerance.allows(worst),
        rule="end_to_end",
        tolerance=str(tolerance),
        difference=str(worst),
        max_abs_error=worst.max_abs if math.isfinite(worst.max_abs) else None,
    )


def check_agreement(
    engine: str,
    request: EngineRequest,
    inputs: Sequence[Array],
    actual: Sequence[Array],
    expected: Sequence[Array],
) -> Agreement:
    """End to end; failing that, node by node where rounding or picking lets correct outputs drift."""
    binding = request.binding
    agreement = end_to_end(binding, actual, expected)
    if agreement.ok or not may_drift(binding):
        return agreement
    try:
        observed, checks = check_nodes(engine, request, inputs)
    except DelegateBenchError as error:
        return agreement.model_copy(update={"detail": f"the node-by-node check could not run: {error}"})
    failed = next((check for check in checks if check.usage > 1), None)
    shown = failed or max(checks, key=lambda check: check.usage, default=None)
    exposed = [observed[tensor.index] for tensor in binding.entry.subgraph.outputs]
    if shown is None or not (failed or end_to_end(binding, exposed, actual).ok):
        return agreement.model_copy(
            update={"detail": "exposing the nodes' outputs changes the engine's result"}
        )
    detail = f"{shown.node} is {shown.difference}" if failed else f"the worst node is {shown.difference}"
    update = {"ok": not failed, "rule": "node_by_node", "tolerance": str(shown.tolerance), "detail": detail}
    return agreement.model_copy(update=update)


def may_drift(binding: Binding) -> bool:
    return any(
        node.kind in PICKING_OPS
        or any(t.quantization or t.block_quantization for t in (*node.present_inputs, *node.outputs))
        for node in _reachable_nodes(binding)
    )


def check_nodes(
    engine: str, request: EngineRequest, inputs: Sequence[Array]
) -> tuple[dict[int, Array], list[NodeCheck]]:
    """The engine's tensors with all of them exposed, by index, and each node recomputed from those."""
    binding = request.binding
    graph, fp16 = binding.entry.subgraph, uses_fp16(binding)
    computed = map(graph.tensors.__getitem__, replay(binding, inputs, {}))
    exposed = [*graph.outputs, *(t for t in computed if t not in graph.outputs and is_data(t))]
    values = run_once(
        engine, on_other_model(request, with_outputs(binding.model, graph.index, exposed)), inputs
    )
    observed = by_index(exposed, values)
    recomputed = replay(binding, inputs, observed)
    operands = by_index(graph.inputs, inputs) | observed

    def check(node: Node, tensor: Tensor) -> NodeCheck:
        found = tensor_difference(graph, tensor, observed[tensor.index], recomputed)
        tolerance = node_tolerance(fp16 and tensor.dtype.numpy.kind == "f", _is_dynamic_range(graph, node))
        terms = operands.get(node.present_inputs[0].index) if node.present_inputs else None
        if terms is not None and not tolerance.allows(found):
            rounding = rounding_of_terms(node, terms, recomputed[tensor.index], fp16)
            tolerance = replace(tolerance, absolute=rounding)
        return NodeCheck(node, found, tolerance)

    checks = [
        check(node, tensor)
        for node in graph.nodes
        for tensor in node.outputs
        if tensor.index in observed and tensor.index in recomputed
    ]
    return observed, checks


def replay(binding: Binding, inputs: Sequence[Array], observed: dict[int, Array]) -> dict[int, Array]:
    """The reference's tensors. A fresh engine each time, so variables start as the checked engine's did."""
    with closing(NumpyEngine(reference_request(binding))) as reference:
        return reference.replay(inputs, observed)


def _is_dynamic_range(graph: Subgraph, node: Node) -> bool:
    has_integer_weights = any(t.quantization or t.block_quantization for t in weight_tensors(graph, node))
    return has_integer_weights and node.output.dtype is DType.FLOAT32


def _reachable_nodes(binding: Binding) -> Iterator[Node]:
    return (
        node for graph in binding.model.reachable_from(binding.entry.subgraph.index) for node in graph.nodes
    )
