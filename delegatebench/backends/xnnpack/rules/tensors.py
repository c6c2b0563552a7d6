"""Which of a node's tensors carry data, and which quantized tensors XNNPACK can describe."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from delegatebench.backends.checks import (
    FLOATS,
    Operands,
    all_operands,
    all_outputs,
    input_and_outputs,
    inputs,
    joined,
)
from delegatebench.backends.rules import Scope
from delegatebench.model import DType, Node, Op, OpKind, Tensor

from ..ops import BINARY

_DATA: dict[OpKind, Operands] = {
    **dict.fromkeys((*BINARY, Op.CONCATENATION), all_operands),
    Op.SPLIT: joined(inputs(input=1), all_outputs),
    Op.TRANSPOSE_CONV: joined(inputs(input=2), all_outputs),
    Op.ASSIGN_VARIABLE: inputs(value=1),
    Op.READ_VARIABLE: all_outputs,
}
_FILTER_AND_BIAS = inputs(filter=1, bias=2)
_WEIGHTS: dict[OpKind, Operands] = {
    Op.TRANSPOSE_CONV: inputs(filter=1, bias=3),
    Op.BATCH_MATMUL: inputs(right_operand=1),
    **dict.fromkeys((Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED), _FILTER_AND_BIAS),
}
_ZERO_POINTS = {
    DType.UINT8: range(256),
    DType.INT8: range(-128, 128),
    DType.INT4: range(-8, 8),
    DType.INT2: range(-2, 2),
    DType.INT32: range(1),
}


def activations(node: Node) -> Iterable[tuple[str, Tensor]]:
    """The tensors that flow through the node, without its weights, shapes and axes."""
    return _DATA.get(node.kind, input_and_outputs)(node)


def checked_activations(node: Node) -> Iterable[tuple[str, Tensor]]:
    """Those that XNNPACK looks at before it claims the node."""
    return inputs(input=0)(node) if node.op is Op.TRANSPOSE else activations(node)


def weights(node: Node) -> Iterable[tuple[str, Tensor]]:
    return _WEIGHTS[node.kind](node) if node.kind in _WEIGHTS else ()


def input_of(node: Node) -> Tensor:
    return node.input(2 if node.op is Op.TRANSPOSE_CONV else 0)


def bias_of(node: Node) -> Tensor | None:
    return node.optional_input(3 if node.op is Op.TRANSPOSE_CONV else 2)


def is_normal(values: ArrayLike) -> bool:
    """Every value is a positive, normal float32."""
    limits, array = np.finfo(np.float32), np.asarray(values)
    return bool(np.all((array >= limits.tiny) & (array <= limits.max)))


def scale_ratio(numerator: float, denominator: float) -> float:
    """Rounded to float32, as upstream's is, which decides a ratio that lies on a bound."""
    with np.errstate(all="ignore"):
        return float(np.float32(numerator) / np.float32(denominator))


def bad_parameters(tensor: Tensor, scope: Scope) -> str | None:
    """Scales or zero points that no XNNPACK value can have."""
    if not (quantization := tensor.quantization) or tensor.dtype not in _ZERO_POINTS:
        return None
    if not is_normal(quantization.scales):
        return f"has scale {next(scale for scale in quantization.scales if not is_normal(scale)):g}"
    if not quantization.per_channel:
        if tensor.zero_point in _ZERO_POINTS[tensor.dtype]:
            return None
        return f"has zero point {tensor.zero_point}"
    if not quantization.zero_points.any():
        return None
    allowed = {0, 8} if tensor.dtype is DType.INT4 else {0}
    if wrong := set(np.unique(quantization.zero_points).tolist()) - allowed:
        return f"has per-channel zero point {min(wrong)}"
    return None


def undefinable(tensor: Tensor, scope: Scope) -> str | None:
    """Why XNNPACK has no datatype for the tensor."""
    if tensor.dtype in FLOATS:
        return None
    if tensor.dtype not in _ZERO_POINTS:
        return f"is {tensor.dtype}"
    if not (blocks := tensor.block_quantization):
        return bad_parameters(tensor, scope) if tensor.quantization else f"is {tensor.dtype} with no scale"
    if tensor.dtype is not DType.INT4 or blocks.axes is not None:
        return f"is blockwise {tensor.dtype}" if blocks.axes is None else "is quantized along several axes"
    scales = scope.subgraph.tensors[blocks.scales_tensor]
    if not scales.size or tensor.size // scales.size != blocks.block_size:
        return f"has {scales.size} scales for {tensor.size} values in blocks of {blocks.block_size}"
    return None
