"""Elementwise functions and activations of quantized tensors. Each becomes a table of every input."""

import math

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point import elementwise, interpolation
from delegatebench.kernels.fixed_point.rescale import round_half_away
from delegatebench.kernels.lookup import Unary, tabulated
from delegatebench.kernels.quantization import (
    centred,
    has_scale,
    integer_limits,
    quantize,
    rescaler,
    scale_of,
    stored,
)
from delegatebench.kernels.registry import BYTES, QUANTIZED, Invoke, kernel
from delegatebench.kernels.unary import RELU_BOUNDS, approximate_gelu
from delegatebench.model import Array, DType, Node, Op

_SIGNED = frozenset({DType.INT8, DType.INT16})


def _on_centred(function: Unary, node: Node, bounds: tuple[int, int] | None = None) -> Unary:
    """`function` maps the input less its zero point to the output less its zero point."""
    source = node.input(0)
    return tabulated(lambda x: stored(function(centred(x, source)), node.output, bounds), source)


def _scales(node: Node) -> tuple[np.float32, np.float32]:
    return np.float32(scale_of(node.input(0))), np.float32(scale_of(node.output))


def _ratio(node: Node) -> float:
    return scale_of(node.input(0)) / scale_of(node.output)


def _through_floats(function: Unary, node: Node) -> Unary:
    """Evaluated in float32: at every 8-bit value, or at 513 of the 16-bit ones, with lines between."""
    input_scale, output_scale = _scales(node)
    if node.input(0).dtype in BYTES:
        inverse = np.float32(1) / output_scale
        return _on_centred(
            lambda x: round_half_away(function(x.astype(np.float32) * input_scale) * inverse), node
        )
    with np.errstate(all="ignore"):
        samples = interpolation.sample(function, input_scale, 0, output_scale)
    return tabulated(lambda x: interpolation.interpolate(samples, x).astype(np.int16), node.input(0))


def _rounded_once(function: Unary) -> Unary:
    """numpy's float32 functions vary with the processor, and are further from C's than this is."""
    return lambda x: function(x.astype(np.float64)).astype(np.float32)


_exp, _expm1, _log, _tanh = map(_rounded_once, (np.exp, np.expm1, np.log, np.tanh))
_erfc = _rounded_once(np.vectorize(math.erfc))
_REAL_FUNCTIONS: dict[Op, Unary] = {
    Op.ELU: lambda x: np.where(x < 0, _expm1(x), x),
    Op.EXP: _exp,
    Op.LOGISTIC: lambda x: 1 / (1 + _exp(-x)),
    Op.TANH: _tanh,
}


@kernel(*_REAL_FUNCTIONS, dtypes=BYTES)
@kernel(Op.EXP, dtypes={DType.INT16})
def real_function(node: Node, context: Context) -> Invoke:
    return _through_floats(_REAL_FUNCTIONS[node.op], node)


@kernel(Op.GELU, dtypes=QUANTIZED)
def gelu(node: Node, context: Context) -> Invoke:
    if node.options.approximate:
        return _through_floats(lambda x: approximate_gelu(x, _tanh), node)
    return _through_floats(lambda x: 0.5 * x * _erfc(x * -math.sqrt(0.5)), node)


@kernel(Op.LOG, dtypes=_SIGNED)
def log(node: Node, context: Context) -> Invoke:
    output = node.output
    lowest = np.float32(integer_limits(output.dtype)[0] - output.zero_point) * np.float32(scale_of(output))
    return _through_floats(lambda x: np.where(x > 0, _log(x), lowest), node)


@kernel(Op.LOGISTIC, Op.TANH, dtypes={DType.INT16})
def int16_sigmoid(node: Node, context: Context) -> Invoke:
    function = interpolation.logistic if node.op is Op.LOGISTIC else interpolation.tanh
    scale = scale_of(node.input(0))
    return _on_centred(lambda x: function(x, scale), node)


@kernel(*RELU_BOUNDS, dtypes=QUANTIZED)
def relu(node: Node, context: Context) -> Invoke:
    low, high = quantize(np.array(RELU_BOUNDS[node.op], np.float32), node.output).tolist()
    return _on_centred(rescaler(_ratio(node)), node, (low, high))


@kernel(Op.LEAKY_RELU, dtypes=QUANTIZED)
def leaky_relu(node: Node, context: Context) -> Invoke:
    alpha = node.options.alpha
    positive, negative = rescaler(_ratio(node)), rescaler(_ratio(node) * abs(alpha))
    sign = -1 if alpha < 0 else 1
    return _on_centred(lambda x: np.where(x >= 0, positive(x), sign * negative(x)), node)


@kernel(Op.HARD_SWISH, dtypes=BYTES)
def hard_swish(node: Node, context: Context) -> Invoke:
    return _on_centred(lambda x: elementwise.hard_swish(x, *_scales(node)), node)


@kernel(Op.ABS, dtypes=_SIGNED, when=has_scale)
def absolute(node: Node, context: Context) -> Invoke:
    to_output = rescaler(_ratio(node))
    return _on_centred(lambda x: to_output(np.abs(x)), node)


def _of_non_negative(function: Unary, node: Node) -> Invoke:
    zero_point = node.input(0).zero_point

    def invoke(x: Array) -> Array:
        if x.size and (smallest := int(x.min())) < zero_point:
            raise ValueError(f"the input {smallest} is below its zero point {zero_point}, so it has no root")
        return function(x)

    return invoke


@kernel(Op.SQRT, dtypes=_SIGNED)
def sqrt(node: Node, context: Context) -> Invoke:
    input_scale, output_scale = _scales(node)

    def root(x: Array) -> Array:
        return np.asarray(np.trunc(np.sqrt(np.abs(x).astype(np.float32) * input_scale) / output_scale))

    return _of_non_negative(_on_centred(root, node), node)


@kernel(Op.RSQRT, dtypes=_SIGNED)
def inverse_sqrt(node: Node, context: Context) -> Invoke:
    input_scale, output_scale = _scales(node)
    if node.input(0).dtype is DType.INT16:
        highest = np.float32(32767) * output_scale
        table = _through_floats(lambda x: np.where(x > 0, 1 / np.sqrt(x), highest), node)
    else:
        factor = 1 / float(np.sqrt(input_scale) * output_scale)
        table = _on_centred(lambda x: np.where(x > 0, elementwise.inverse_sqrt(np.abs(x), factor), 255), node)
    return _of_non_negative(table, node)
