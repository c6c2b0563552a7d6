"""Judging the nodes that quantize their float input on the fly.

Each runtime does that in its own way, or not at all, so none is a reference for another. A result is compared
with exact arithmetic, and may be as far from it as quantizing that very input explains.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.linear.arithmetic import real_weights
from delegatebench.kernels.registry import find_kernel
from delegatebench.model import Activation, Array, DType, Model, Node, Op
from delegatebench.verify.agreement import NodeCheck
from delegatebench.verify.tolerance import difference

# Each output of these is one sum of inputs times weights. The value is the input's position.
_PRODUCTS = {
    Op.FULLY_CONNECTED: 0,
    Op.BATCH_MATMUL: 0,
    Op.CONV_2D: 0,
    Op.DEPTHWISE_CONV_2D: 0,
    Op.TRANSPOSE_CONV: 2,
}
_RECURRENT = (
    Op.LSTM,
    Op.UNIDIRECTIONAL_SEQUENCE_LSTM,
    Op.BIDIRECTIONAL_SEQUENCE_LSTM,
    Op.RNN,
    Op.UNIDIRECTIONAL_SEQUENCE_RNN,
    Op.BIDIRECTIONAL_SEQUENCE_RNN,
    Op.SVDF,
)
_HALF_STEPS = 2 * 127  # In the largest magnitude of a row, on the coarsest grid that a runtime uses.
_DEVIATIONS = 5
_MARGIN = 2  # On the largest error that was seen, where no deviation can be computed.


def quantizes_inputs(model: Model, node: Node) -> bool:
    """Itself, or in a subgraph that it calls."""
    graphs = (graph for index in node.called_subgraphs for graph in model.reachable_from(index))
    return _is_dynamic_range(node) or any(_is_dynamic_range(each) for graph in graphs for each in graph.nodes)


def against_exact(
    check: NodeCheck,
    context: Context,
    observed: Mapping[int, Array],
    exact: Array,
    rounded: Sequence[Array],
    squared_weights: dict[Node, Array],
) -> NodeCheck:
    """The check again, at the value that uses most of its allowance.

    `exact` is the node's result with its input left in float, and `rounded` has one for each usual scheme.
    `squared_weights` keeps the constant ones for the node's next check.
    """
    actual = observed[check.tensor.index]
    found = difference(actual, exact, context.subgraph, check.tensor)
    if found.mismatch or not found.max_abs:
        return check if found.mismatch else replace(check, difference=found)
    is_finite = np.isfinite(exact)
    finite = ... if is_finite.all() else is_finite
    true = exact[finite].ravel()
    # Equal inputs round alike, so their errors add up beyond what chance would allow.
    seen = reduce(np.maximum, (_without_inf(np.abs(each[finite].ravel() - true)) for each in rounded))
    if (deviation := _deviation(check.node, context, observed, squared_weights)) is None:
        by_chance = _MARGIN * seen.max()
    else:
        by_chance = _DEVIATIONS * _without_inf(deviation[finite].ravel(), None)
    errors, largest = np.abs(actual[finite].ravel() - true), float(np.abs(true).max())
    allowed = seen + by_chance + max(check.tolerance.relative * largest, float(np.finfo(np.float32).tiny))
    worst = np.argmax(np.divide(errors, allowed, dtype=np.float64))
    error = float(errors[worst])
    return replace(
        check,
        difference=replace(
            found, max_abs=error, relative=found.relative * error / found.max_abs, from_exact=True
        ),
        tolerance=replace(check.tolerance, input_quantization=float(allowed[worst])),
    )


def _without_inf(sizes: Array, instead: float | None = 0) -> Array:
    """NaN becomes 0, and Inf `instead`, or else the largest float."""
    return sizes if np.isfinite(sizes.max()) else np.nan_to_num(sizes, posinf=instead)


def _is_dynamic_range(node: Node) -> bool:
    return (
        (node.op in _PRODUCTS or node.op in _RECURRENT)
        and node.output.dtype is DType.FLOAT32
        and any(tensor.dtype.bits <= 8 for tensor in node.present_inputs)
    )


def _deviation(
    node: Node, context: Context, observed: Mapping[int, Array], squared_weights: dict[Node, Array]
) -> Array | None:
    """Each output's deviation if every input is rounded on its own: the same op, on squares."""
    if node.op not in _PRODUCTS:
        return None
    position = _PRODUCTS[node.op]
    operands = [node.input(n) for n in range(max(position, 1) + 1)]  # Without the bias.
    if not all(tensor.is_constant or tensor.index in observed for tensor in operands):
        return None  # One is computed from constants, which no engine shows.
    known = [tensor.value() if tensor.is_constant else observed[tensor.index] for tensor in operands]
    known[position] = _rounding_variance(node, known[position], known[1])
    if (squares := squared_weights.get(node)) is None:
        squares = real_weights(node, known[1], context)
        np.square(squares, out=squares)
        if operands[1].is_constant:
            squared_weights[node] = squares
    known[1] = squares
    linear = {"fused_activation_function": Activation.NONE}
    options = node.options.replace(**linear) if linear.keys() <= node.options.fields.keys() else node.options
    inputs = [replace(tensor, data=None) for tensor in operands]
    inputs[1] = replace(inputs[1], dtype=DType.FLOAT32, quantization=None, block_quantization=None)
    in_float = replace(node, inputs=tuple(inputs), options=options)
    with np.errstate(all="ignore"):
        deviation: Array = np.sqrt(find_kernel(in_float).prepare(in_float, context)(*known))
    return deviation


def _rounding_variance(node: Node, values: Array, weights: Array) -> Array:
    """A value moves by up to half a step of its row, and never by more than its own size."""
    if node.op is Op.FULLY_CONNECTED:
        sizes, axes = np.abs(values).reshape(-1, weights.shape[-1]), [-1]
    elif node.op is Op.BATCH_MATMUL:
        sizes, axes = np.abs(values), [-2 if node.options.adj_x else -1]
    else:
        sizes, axes = np.abs(values), list(range(1, values.ndim))
    reach = np.minimum(sizes, sizes.max(tuple(axes), keepdims=True) / _HALF_STEPS)
    variance: Array = np.square(reach).reshape(values.shape) / 3  # Of a uniform error.
    return variance
