"""Between real numbers and a tensor's integers: the helpers, QUANTIZE, DEQUANTIZE and FAKE_QUANT."""

from collections.abc import Callable

import numpy as np

from delegatebench.errors import ModelError, UnsupportedOpError
from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.rescale import quantize_multiplier, rescale, round_half_away
from delegatebench.kernels.lookup import Unary, tabulated
from delegatebench.kernels.registry import FLOATS, QUANTIZED, Invoke, kernel
from delegatebench.model import Array, DType, Node, Op, Tensor
from delegatebench.model.names import readable

SUB_BYTE = frozenset({DType.INT4, DType.UINT4, DType.INT2})
_NARROW_FLOATS = frozenset({DType.FLOAT16, DType.BFLOAT16, DType.FLOAT8_E4M3FN, DType.FLOAT8_E5M2})
# Adding this away from zero and truncating is C's round(); adding 0.5 would round 0.49999997 up.
_UNDER_HALF = np.nextafter(np.float32(0.5), np.float32(0))


def integer_limits(dtype: DType) -> tuple[int, int]:
    lowest = 0 if dtype.numpy.kind == "u" else -(1 << (dtype.bits - 1))
    return lowest, lowest + (1 << dtype.bits) - 1


def has_scale(node: Node) -> bool:
    """Tells quantized 8- and 16-bit operands from plain integers."""
    return node.input(0).scale != 0


def scale_of(tensor: Tensor) -> float:
    if not 0 < tensor.scale < np.inf:
        raise ModelError(
            f'tensor {tensor.index} ("{readable(tensor.name)}") needs one positive quantization scale.'
        )
    return tensor.scale


def centred(values: Array, tensor: Tensor) -> Array:
    """Less the zero point, as int64."""
    return values.astype(np.int64) - tensor.zero_point


def stored(values: Array, tensor: Tensor, bounds: tuple[int, int] | None = None) -> Array:
    """The inverse of `centred`, saturating at `bounds` or else at the type's limits."""
    low, high = bounds or integer_limits(tensor.dtype)
    clamped: Array = np.minimum(np.maximum(values + tensor.zero_point, low), high)
    return clamped.astype(tensor.dtype.numpy)


def rescaler(factor: float) -> Callable[[Array], Array]:
    """Multiplication of int32 values by `factor`, as the runtime rounds it."""
    multiplier, shift = quantize_multiplier(factor)
    return lambda values: rescale(values, multiplier, shift)


def quantize(values: Array, tensor: Tensor) -> Array:
    """As QUANTIZE does, per tensor or per channel. Out-of-range values saturate."""
    return quantizer(tensor)(values)


def dequantize(values: Array, tensor: Tensor) -> Array:
    """As DEQUANTIZE does, per tensor or per channel, to float32."""
    return dequantizer(tensor)(values)


def quantizer(tensor: Tensor) -> Unary:
    """`quantize`, with the work that depends on the tensor alone done once."""
    scales, zero_points = _affine_parameters(tensor)
    dtype = tensor.dtype.numpy
    # float32 cannot hold the limits of int32.
    real = np.float32 if dtype.itemsize <= 2 else np.float64
    low, high = ((limit - zero_points).astype(real) for limit in integer_limits(tensor.dtype))
    offsets = zero_points.astype(dtype)

    def convert(values: Array) -> Array:
        steps = np.asarray(np.divide(values, scales, dtype=np.float32))
        steps += np.copysign(_UNDER_HALF, steps)
        whole: Array = steps.clip(low, high).astype(np.int32).astype(dtype)
        return np.asarray(np.add(whole, offsets))  # Wraps back into the type's range.

    return convert


def dequantizer(tensor: Tensor) -> Unary:
    """`dequantize`, with the work that depends on the tensor alone done once."""
    scales, zero_points = _affine_parameters(tensor)
    real = np.float32 if tensor.dtype.bits <= 16 else np.float64
    offsets = zero_points.astype(real)

    def convert(values: Array) -> Array:
        result: Array = values.astype(real)
        result -= offsets
        result *= scales
        return result.astype(np.float32, copy=False)

    return convert


def _affine_parameters(tensor: Tensor) -> tuple[Array, Array]:
    """Scales and zero points, shaped to broadcast against the tensor."""
    quantization = tensor.quantization
    if quantization is None or not quantization.per_channel:
        return np.array(tensor.scale, np.float32), np.array(tensor.zero_point, np.int64)
    shape = (-1,) + (1,) * (tensor.rank - 1 - quantization.axis)
    return quantization.scales.reshape(shape), quantization.zero_points.reshape(shape)


def _block_parameters(tensor: Tensor, context: Context) -> tuple[Array, Array]:
    """Scales and zero points, repeated to the tensor's shape. Blocks run along the last axis by default."""
    blocks = tensor.block_quantization
    assert blocks is not None
    block = blocks.block_shape or (1,) * (tensor.rank - 1) + (blocks.block_size,)
    if blocks.axes is not None or len(block) != tensor.rank or min(block) < 1:
        raise UnsupportedOpError("quantization along several axes")
    grid = [-(-extent // size) for extent, size in zip(tensor.shape, block, strict=True)]
    block_of = np.ix_(*(np.arange(extent) // size for extent, size in zip(tensor.shape, block, strict=True)))

    def spread(index: int) -> Array:
        values = context.subgraph.tensors[index].value().astype(np.float32)
        return values.reshape(()) if values.size == 1 else values.reshape(grid)[block_of]

    no_zero_points = blocks.zero_points_tensor < 0
    zero_points = np.zeros((), np.float32) if no_zero_points else spread(blocks.zero_points_tensor)
    return spread(blocks.scales_tensor), zero_points


def _is_integer(tensor: Tensor) -> bool:
    return tensor.dtype in QUANTIZED | SUB_BYTE | {DType.INT32}


@kernel(Op.QUANTIZE, dtypes=FLOATS, when=lambda node: _is_integer(node.output))
def quantize_floats(node: Node, context: Context) -> Invoke:
    if node.output.block_quantization is None:
        if node.output.quantization is None:
            raise ModelError(f"{node} has an output without quantization parameters.")
        return quantizer(node.output)
    scales, zero_points = _block_parameters(node.output, context)
    return lambda x: stored(round_half_away(x.astype(np.float32) / scales) + zero_points, node.output)


@kernel(Op.QUANTIZE, dtypes=QUANTIZED | {DType.INT32}, when=lambda node: _is_integer(node.output))
def requantize(node: Node, context: Context) -> Invoke:
    source, output = node.input(0), node.output
    to_output = rescaler(scale_of(source) / scale_of(output))
    return tabulated(lambda x: stored(to_output(centred(x, source)), output), source)


@kernel(Op.DEQUANTIZE, dtypes=_NARROW_FLOATS)
def widen_floats(node: Node, context: Context) -> Invoke:
    return lambda x: x.astype(np.float32)


@kernel(Op.DEQUANTIZE, when=lambda node: _is_integer(node.input(0)))
def dequantize_integers(node: Node, context: Context) -> Invoke:
    source = node.input(0)
    if source.block_quantization is None:
        return dequantizer(source)
    scales, zero_points = _block_parameters(source, context)
    return lambda x: (x.astype(np.float32) - zero_points) * scales


@kernel(Op.FAKE_QUANT, dtypes={DType.FLOAT32}, when=lambda node: not node.options.narrow_range)
def fake_quantize(node: Node, context: Context) -> Invoke:
    smallest, largest = np.float32(node.options.min), np.float32(node.options.max)
    if not smallest < largest or not 1 <= node.options.num_bits <= 16:
        raise ModelError(f"{node} cannot divide [{smallest}, {largest}] into {node.options.num_bits} bits.")
    steps = np.float32((1 << node.options.num_bits) - 1)
    scale = (largest - smallest) / steps
    # The range moves so that zero falls on a step.
    zero_point = np.float32(round_half_away(min(max(-smallest / scale, np.float32(0)), steps)))
    low, high, inverse = -zero_point * scale, (steps - zero_point) * scale, np.float32(1) / scale
    return lambda x: round_half_away((x.clip(low, high) - low) * inverse) * scale + low
