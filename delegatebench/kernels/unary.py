"""Elementwise functions and activations of floats and plain integers."""

import math

import numpy as np

from delegatebench.kernels.arithmetic import COMPLEX, INTEGERS, declare_function, is_plain
from delegatebench.kernels.context import Context
from delegatebench.kernels.layout import against
from delegatebench.kernels.lookup import Unary
from delegatebench.kernels.passes import clip
from delegatebench.kernels.registry import FLOATS, QUANTIZED, Invoke, kernel
from delegatebench.model import Array, DType, Node, Op

RELU_BOUNDS = {
    Op.RELU: (0.0, math.inf),
    Op.RELU6: (0.0, 6.0),
    Op.RELU_N1_TO_1: (-1.0, 1.0),
    Op.RELU_0_TO_1: (0.0, 1.0),
}
# Abramowitz and Stegun 7.1.26, highest power first: erfc within 1.5e-7.
_ERFC_SERIES = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)
_ERFC_SLOPE = 0.3275911
_ZERO, _THREE, _SIX, _LOWEST, _HIGHEST = (np.array(x, np.float32) for x in (0, 3, 6, -math.inf, math.inf))


def _logistic(x: Array) -> Array:
    result = np.negative(x)
    np.exp(result, out=result)
    result += 1
    return np.asarray(np.divide(1, result, out=result))


def _hard_swish(x: Array) -> Array:
    result: Array = x + _THREE
    clip(result, _ZERO, _SIX, result)
    result *= x
    result /= _SIX
    return result


def _gelu(x: Array) -> Array:
    """max(x, 0) less |x| times the normal tail beyond |x|, which keeps small results accurate."""
    magnitude = np.abs(x).clip(0, 20)  # The tail is zero from here on; infinity would make it NaN.
    t = 1 / (magnitude * (_ERFC_SLOPE * math.sqrt(0.5)) + 1)
    tail = t * (_ERFC_SERIES[0] / 2)
    for coefficient in _ERFC_SERIES[1:]:
        tail += coefficient / 2
        tail *= t
    tail *= magnitude
    magnitude *= magnitude
    magnitude *= -0.5
    tail *= np.exp(magnitude, out=magnitude)
    if not x.min(initial=0) > -math.inf:
        tail[x == -math.inf] = math.nan  # The runtime multiplies it by zero.
    return np.asarray(np.subtract(x.clip(0, math.inf), tail, out=tail))


def approximate_gelu(x: Array, tanh: Unary = np.tanh) -> Array:
    result: Array = 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return result


def _float_kernel(function: Unary, node: Node) -> Invoke:
    """`function` gets an array of float32 or wider, and never one of rank 0, which it could not write to."""
    dtype = node.input(0).dtype.numpy
    if dtype.itemsize < 4:
        return lambda x: function(x.astype(np.float32).reshape(-1)).astype(dtype).reshape(x.shape)
    return lambda x: function(x) if x.ndim else function(x.reshape(1)).reshape(())


_FLOAT_FUNCTIONS: dict[Op, Unary] = {
    Op.CEIL: np.ceil,
    Op.COS: np.cos,
    Op.ELU: lambda x: np.maximum(x, np.expm1(x.clip(-math.inf, 0))),
    Op.EXP: np.exp,
    Op.FLOOR: np.floor,
    Op.HARD_SWISH: _hard_swish,
    Op.LOG: np.log,
    Op.LOGISTIC: _logistic,
    Op.ROUND: np.rint,
    Op.RSQRT: lambda x: 1 / np.sqrt(x),
    Op.SIN: np.sin,
    Op.SQRT: np.sqrt,
    Op.SQUARE: np.square,
    Op.TANH: np.tanh,
}


@kernel(*_FLOAT_FUNCTIONS, dtypes=FLOATS)
def float_function(node: Node, context: Context) -> Invoke:
    return _float_kernel(_FLOAT_FUNCTIONS[node.op], node)


@kernel(Op.GELU, dtypes=FLOATS)
def gelu(node: Node, context: Context) -> Invoke:
    return _float_kernel(approximate_gelu if node.options.approximate else _gelu, node)


@kernel(*RELU_BOUNDS, dtypes=FLOATS)
def relu(node: Node, context: Context) -> Invoke:
    low, high = (np.array(bound, node.input(0).dtype.numpy) for bound in RELU_BOUNDS[node.op])
    return lambda x: clip(x, low, high).astype(x.dtype, copy=False)


def _selected(x: Array, slopes: Array) -> Array:
    return np.where(x >= 0, x, x * slopes)


def _gently_sloped(x: Array, slopes: Array) -> Array:
    """With no slope above 1, the larger of x and slope * x is the answer, and cheaper than a selection."""
    scaled: Array = np.asarray(x * slopes)
    np.maximum(scaled, x, out=scaled)
    return scaled


def _finitely_sloped(x: Array, slopes: Array) -> Array:
    """The sum of the two sides, one of which is zero. A selection stalls on signs that it cannot foresee."""
    below: Array = np.asarray(clip(x, _LOWEST, _ZERO) * slopes)
    below += clip(x, _ZERO, _HIGHEST)
    return below


@kernel(Op.LEAKY_RELU, dtypes=FLOATS)
def leaky_relu(node: Node, context: Context) -> Invoke:
    slope = np.array(node.options.alpha, np.float32)
    sloped = _gently_sloped if 0 < node.options.alpha <= 1 else _selected
    return _float_kernel(lambda x: sloped(x, slope), node)


@kernel(Op.PRELU, dtypes=FLOATS)
def prelu(node: Node, context: Context) -> Invoke:
    constant = context.constant(node.input(1))
    if constant is None:
        return _selected
    steep = (
        _finitely_sloped if node.output.dtype is DType.FLOAT32 and np.isfinite(constant).all() else _selected
    )
    sloped = against(_gently_sloped if (constant <= 1).all() else steep, constant)
    return lambda x, slopes: sloped(x)


@kernel(Op.ABS, dtypes=FLOATS | INTEGERS, when=is_plain)
def absolute(node: Node, context: Context) -> Invoke:
    return np.abs


_SIGNED = FLOATS | (INTEGERS - QUANTIZED)
_FUNCTIONS: list[tuple[Op, frozenset[DType], Invoke]] = [
    (Op.NEG, _SIGNED | {DType.INT8, DType.INT16}, np.negative),  # As stored, whatever the zero point.
    (Op.SIGN, _SIGNED, lambda x: np.subtract(x > 0, x < 0, dtype=np.int8).astype(x.dtype)),  # 0 for NaN.
    (Op.LOGICAL_NOT, frozenset({DType.BOOL}), np.logical_not),
    (Op.REAL, COMPLEX, lambda x: x.real.copy()),
    (Op.IMAG, COMPLEX, lambda x: x.imag.copy()),
    (Op.COMPLEX_ABS, COMPLEX, np.abs),
]
for _entry in _FUNCTIONS:
    declare_function(*_entry)
