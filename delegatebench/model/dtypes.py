"""Element types, as the schema numbers them, and how numpy holds each."""

from enum import IntEnum
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


class DType(IntEnum):
    FLOAT32 = 0
    FLOAT16 = 1
    INT32 = 2
    UINT8 = 3
    INT64 = 4
    STRING = 5
    BOOL = 6
    INT16 = 7
    COMPLEX64 = 8
    INT8 = 9
    FLOAT64 = 10
    COMPLEX128 = 11
    UINT64 = 12
    RESOURCE = 13
    VARIANT = 14
    UINT32 = 15
    UINT16 = 16
    INT4 = 17
    BFLOAT16 = 18
    INT2 = 19
    UINT4 = 20
    FLOAT8_E4M3FN = 21
    FLOAT8_E5M2 = 22

    def __str__(self) -> str:
        return self._name_.lower()

    @property
    def numpy(self) -> np.dtype[Any]:
        """Sub-byte integers widen to a byte; strings are bytes objects; a resource is its int32 id."""
        return _numpy_dtype(self)

    @property
    def bits(self) -> int:
        return _PACKED_BITS.get(self) or self.numpy.itemsize * 8

    @classmethod
    def of(cls, dtype: DTypeLike) -> "DType":
        wanted = np.dtype(dtype)
        return cls.STRING if wanted.kind in "OSU" else cls[wanted.name.upper()]


_PACKED_BITS = {DType.INT4: 4, DType.UINT4: 4, DType.INT2: 2}
_HELD_AS: dict[DType, DTypeLike] = {
    DType.STRING: object,
    DType.RESOURCE: np.int32,
    DType.VARIANT: object,
    DType.INT4: np.int8,
    DType.INT2: np.int8,
    DType.UINT4: np.uint8,
}


@cache
def _numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype in (DType.BFLOAT16, DType.FLOAT8_E4M3FN, DType.FLOAT8_E5M2):
        import ml_dtypes  # Slower to import than numpy itself, and few models need it.

        scalar_type: type[np.generic] = getattr(ml_dtypes, dtype.name.lower())
        return np.dtype(scalar_type)
    return np.dtype(_HELD_AS.get(dtype, dtype.name.lower()))
