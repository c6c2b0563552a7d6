"""Rounding float32 values to the nearest that fp16 can hold. Overflow gives an infinity."""

import numpy as np

from delegatebench.model import Array

_EXPONENT_BITS = np.int32(0x7F800000)
_LOWEST_NORMAL, _FIRST_TOO_LARGE = np.array([2.0**-14, 2.0**16], np.float32).view(np.int32)
_SHIFTER = np.float32(1.5 * 2**13)  # float32 has 13 more bits than fp16.
_TO_FLOAT32_LIMIT, _FROM_FLOAT32_LIMIT = np.float32(2.0**112), np.float32(2.0**-112)


def rounded(values: Array) -> Array:
    return np.asarray(values).astype(np.float16).astype(np.float32)


def round_in_place(values: Array, spare: Array) -> None:
    """`rounded`, several times faster, except that -0 becomes 0. It overwrites `spare`, of the same shape.

    Adding a number whose last bit is worth one fp16 step, and taking it off again, drops the lower bits.
    """
    exponents = spare.view(np.int32)
    np.bitwise_and(values.view(np.int32), _EXPONENT_BITS, out=exponents)
    exponents.clip(_LOWEST_NORMAL, _FIRST_TOO_LARGE, out=exponents)
    spare *= _SHIFTER
    values += spare
    values -= spare
    values *= _TO_FLOAT32_LIMIT
    values *= _FROM_FLOAT32_LIMIT
