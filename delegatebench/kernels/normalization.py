"""L2_NORMALIZATION and LOCAL_RESPONSE_NORMALIZATION, along the last axis."""

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.rescale import rescale
from delegatebench.kernels.fixed_point.transcendental import inverse_sqrt_multiplier
from delegatebench.kernels.quantization import centred, stored
from delegatebench.kernels.registry import BYTES, Invoke, kernel
from delegatebench.model import Array, DType, Node, Op

_SMALLEST_NORM = np.float32(1e-6)


def _sums_of_squares(x: Array) -> Array:
    sums: Array = np.einsum("...i,...i->...", x, x)[..., None]
    return sums


@kernel(Op.L2_NORMALIZATION, dtypes={DType.FLOAT32})
def l2_normalization(node: Node, context: Context) -> Invoke:
    return lambda x: x / np.maximum(np.sqrt(_sums_of_squares(x)), _SMALLEST_NORM)


@kernel(Op.L2_NORMALIZATION, dtypes=BYTES)
def quantized_l2_normalization(node: Node, context: Context) -> Invoke:
    """The output's scale is always 1/128."""
    source, output = node.input(0), node.output
    # int8 merges the factor 128 into the shift and uint8 applies it first, so they round differently.
    merged_bits = 7 if source.dtype is DType.INT8 else 0

    def invoke(x: Array) -> Array:
        values = centred(x, source)
        multiplier, shift = inverse_sqrt_multiplier(_sums_of_squares(values))
        return stored(rescale(values << (7 - merged_bits), multiplier, shift + merged_bits), output)

    return invoke


@kernel(Op.LOCAL_RESPONSE_NORMALIZATION, dtypes={DType.FLOAT32})
def local_response_normalization(node: Node, context: Context) -> Invoke:
    """The window is the reference kernel's: it ends one channel short of the optimized kernel's."""
    options = node.options

    def invoke(x: Array) -> Array:
        squares, sums, depth = x * x, np.zeros(x.shape, x.dtype), x.shape[-1]
        for offset in range(-min(options.radius, depth), min(options.radius, depth)):
            before, after = max(-offset, 0), max(offset, 0)
            sums[..., before : depth - after] += squares[..., after : depth - before]
        return np.asarray(x * (options.bias + options.alpha * sums) ** -options.beta)

    return invoke
