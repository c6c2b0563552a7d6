"""The rules by which two sets of outputs agree. Nothing here runs a model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from delegatebench import codes
from delegatebench.analysis.op_groups import PICKING_OPS
from delegatebench.config.binding import Binding
from delegatebench.model import Array, Node, Subgraph, Tensor
from delegatebench.model.custom_ops import DETECTION_POSTPROCESS
from delegatebench.notices import Notice
from delegatebench.results.report import Agreement
from delegatebench.verify.criteria import end_to_end_tolerance, node_tolerance
from delegatebench.verify.tolerance import Difference, Tolerance, difference, rounding_of_terms

_ALL_NAN = Difference(math.inf, math.inf, math.inf, mismatch="NaN throughout, in the reference too")
CONSTANT_OUTPUT = Notice(
    codes.CONSTANT_OUTPUT,
    "The reference's output is constant, so agreement proves little. "
    "Pass real inputs with --input, or another --range.",
)


@dataclass(frozen=True)
class Judged:
    difference: Difference
    tolerance: Tolerance

    @property
    def usage(self) -> float:
        return self.tolerance.usage(self.difference)

    @property
    def ok(self) -> bool:
        return self.usage <= 1


@dataclass(frozen=True)
class NodeCheck(Judged):
    node: Node
    tensor: Tensor


def uses_fp16(binding: Binding) -> bool:
    return binding.config.delegate.numerics(binding.model, binding.config.options).fp16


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


@dataclass(frozen=True)
class EndToEnd(Judged):
    """The judgement of the output that is furthest off."""

    is_all_nan: bool = False  # An output is, on both sides, so there was nothing to compare.

    def agreement(
        self, detail: str | None = None, by_node: NodeCheck | None = None, *, call: int = 0, calls: int = 1
    ) -> Agreement:
        """With `by_node`, the check of that node decides. `call` counts from 0."""
        return Agreement(
            ok=(by_node or self).ok,
            rule="all_nan" if self.is_all_nan else "node_by_node" if by_node else "end_to_end",
            tolerance=str((by_node or self).tolerance),
            difference=str(self.difference),
            max_abs_error=self.difference.max_abs if math.isfinite(self.difference.max_abs) else None,
            detail=detail,
            calls=calls,
            call=call + 1,
        )


def end_to_end(
    binding: Binding, actual: Sequence[Array], expected: Sequence[Array], rounding: float = 0
) -> EndToEnd:
    tolerance = replace(end_to_end_tolerance(uses_fp16(binding)), absolute=rounding)
    if any(is_all_nan(got) and is_all_nan(wanted) for got, wanted in zip(actual, expected, strict=True)):
        return EndToEnd(_ALL_NAN, tolerance, is_all_nan=True)
    differences = output_differences(binding.entry.subgraph, actual, expected)
    return EndToEnd(max(differences, key=tolerance.usage, default=Difference(0, 0, 0)), tolerance)


def is_all_nan(values: Array) -> bool:
    return values.size > 0 and values.dtype.kind not in "OSU" and bool(np.isnan(values).all())


def node_checks(
    binding: Binding, observed: Mapping[int, Array], recomputed: Mapping[int, Array]
) -> list[NodeCheck]:
    """An engine's tensors and inputs, against each node as the reference computes it from those."""
    graph, fp16 = binding.entry.subgraph, uses_fp16(binding)

    def check(node: Node, tensor: Tensor) -> NodeCheck:
        found = tensor_difference(graph, tensor, observed[tensor.index], recomputed)
        tolerance = node_tolerance(fp16 and tensor.dtype.numpy.kind == "f")
        terms = observed.get(node.present_inputs[0].index) if node.present_inputs else None
        if terms is not None and not tolerance.allows(found):
            rounding = rounding_of_terms(node, terms, recomputed[tensor.index], fp16)
            tolerance = replace(tolerance, absolute=rounding)
        return NodeCheck(found, tolerance, node, tensor)

    return [
        check(node, tensor)
        for node in graph.nodes
        for tensor in node.outputs
        if tensor.index in observed and tensor.index in recomputed
    ]


def may_drift(binding: Binding) -> bool:
    return any(
        node.kind in PICKING_OPS
        or any(t.quantization or t.block_quantization for t in (*node.present_inputs, *node.outputs))
        for node in binding.reachable_nodes
    )
