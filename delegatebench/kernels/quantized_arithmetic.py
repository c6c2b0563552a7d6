"""Broadcasting arithmetic on quantized tensors."""

import numpy as np

from delegatebench.errors import ModelError
from delegatebench.kernels.arithmetic import require_nonzero
from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.elementwise import divide, power_of_two
from delegatebench.kernels.fixed_point.rescale import quantize_multiplier, rounding_shift_right
from delegatebench.kernels.fixed_point.transcendental import INT16
from delegatebench.kernels.fused_activation import quantized_bounds
from delegatebench.kernels.lookup import Binary, Unary, tabulated_pair
from delegatebench.kernels.quantization import centred, has_scale, rescaler, scale_of, stored
from delegatebench.kernels.registry import BYTES, QUANTIZED, Invoke, kernel
from delegatebench.model import Array, DType, Node, Op, Tensor

_SUMS: dict[Op, Binary] = {Op.ADD: np.add, Op.SUB: np.subtract}


def _finisher(node: Node) -> Unary:
    bounds = quantized_bounds(node.options.fused_activation_function, node.output)
    return lambda values: stored(values, node.output, bounds)


def _to_common_scale(node: Node, headroom: int) -> tuple[Unary, Unary, float]:
    """Converters for the two operands, and the scale that they convert to."""
    first, second = node.input(0), node.input(1)
    common = 2 * max(scale_of(first), scale_of(second))

    def converter(tensor: Tensor) -> Unary:
        to_common = rescaler(tensor.scale / common)
        return lambda x: to_common(centred(x, tensor) << headroom)

    return converter(first), converter(second), common / 2**headroom


def _scales_are_powers_of_two(node: Node) -> bool:
    tensors = (node.input(0), node.input(1), node.output)
    return node.options.pot_scale_int16 and all(power_of_two(t.scale) is not None for t in tensors)


@kernel(*_SUMS, dtypes={DType.INT16}, when=_scales_are_powers_of_two)
def shifted_sum(node: Node, context: Context) -> Invoke:
    """One operand has the output's scale, and the other is shifted to it."""
    shifts = [round(np.log2(node.output.scale / node.input(position).scale)) for position in (0, 1)]
    if min(shifts) != 0:
        raise ModelError(f"{node} has power-of-two scales, so its output needs the larger input scale.")
    combine, finish = _SUMS[node.op], _finisher(node)
    return lambda a, b: finish(combine(*map(rounding_shift_right, (a, b), shifts)))


@kernel(*_SUMS, dtypes=QUANTIZED, when=has_scale)
def quantized_sum(node: Node, context: Context) -> Invoke:
    left, right, scale = _to_common_scale(node, 20 if node.output.dtype in BYTES else 15)
    to_output = rescaler(scale / scale_of(node.output))
    combine, finish = _SUMS[node.op], _finisher(node)
    return tabulated_pair(lambda a, b: finish(to_output(combine(left(a), right(b)))), node, context)


@kernel(Op.SQUARED_DIFFERENCE, dtypes=BYTES)
def quantized_squared_difference(node: Node, context: Context) -> Invoke:
    left, right, scale = _to_common_scale(node, 7)
    to_output = rescaler(scale * scale / scale_of(node.output))
    return tabulated_pair(
        lambda a, b: stored(to_output((left(a) - right(b)) ** 2), node.output), node, context
    )


@kernel(Op.MUL, dtypes={DType.INT16}, when=lambda node: node.output.dtype in BYTES)
def narrowing_product(node: Node, context: Context) -> Invoke:
    """The runtime takes the operands for Q0.15 and the result for Q0.7, whatever their scales."""
    finish = _finisher(node)
    return lambda a, b: finish(
        rounding_shift_right(INT16.multiply(a.astype(np.int64), b.astype(np.int64)), 8)
    )


@kernel(Op.MUL, dtypes=QUANTIZED, when=has_scale)
def quantized_product(node: Node, context: Context) -> Invoke:
    first, second = node.input(0), node.input(1)
    to_output, finish = rescaler(scale_of(first) * scale_of(second) / scale_of(node.output)), _finisher(node)
    return tabulated_pair(
        lambda a, b: finish(to_output(centred(a, first) * centred(b, second))), node, context
    )


@kernel(Op.DIV, dtypes=QUANTIZED, when=has_scale)
def quantized_quotient(node: Node, context: Context) -> Invoke:
    first, second, finish = node.input(0), node.input(1), _finisher(node)
    multiplier, shift = quantize_multiplier(scale_of(first) / (scale_of(second) * scale_of(node.output)))
    quotient = tabulated_pair(
        lambda a, b: finish(divide(centred(a, first), centred(b, second), multiplier, shift)), node, context
    )

    def invoke(a: Array, b: Array) -> Array:
        require_nonzero(b, second.zero_point)
        return np.asarray(quotient(a, b))

    return invoke


@kernel(Op.PRELU, dtypes=QUANTIZED)
def quantized_prelu(node: Node, context: Context) -> Invoke:
    source, slopes, output = node.input(0), node.input(1), node.output
    positive = rescaler(scale_of(source) / scale_of(output))
    negative = rescaler(scale_of(source) * scale_of(slopes) / scale_of(output))

    def prelu(x: Array, alpha: Array) -> Array:
        values = centred(x, source)
        sloped = negative(values * centred(alpha, slopes))
        return stored(np.where(values >= 0, positive(values), sloped), output)

    return tabulated_pair(prelu, node, context)
