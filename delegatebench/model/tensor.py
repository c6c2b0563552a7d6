"""A tensor's declaration and, for a constant, its stored bytes."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from delegatebench.errors import ModelError
from delegatebench.model import encoding
from delegatebench.model.dtypes import Array, DType, Shape
from delegatebench.model.sparsity import Sparsity

__all__ = ["BlockQuantization", "Quantization", "Sparsity", "Tensor"]


@dataclass(frozen=True, slots=True, eq=False)
class Quantization:
    """Affine: one scale for the tensor, or one per slice along `axis`."""

    scales: Array  # float32
    zero_points: Array  # int64
    axis: int = 0

    @classmethod
    def of(cls, scales: object, zero_points: object = 0, axis: int = 0) -> "Quantization":
        scale_array = np.atleast_1d(np.asarray(scales, np.float32))
        return cls(scale_array, np.full(scale_array.shape, zero_points, np.int64), axis)

    @property
    def per_channel(self) -> bool:
        return len(self.scales) > 1


@dataclass(frozen=True, slots=True)
class BlockQuantization:
    """One scale per block. Scales and zero points (-1: none) are other tensors of the subgraph."""

    scales_tensor: int
    zero_points_tensor: int
    block_size: int
    axis: int = 0
    block_shape: Shape | None = None
    axes: tuple[int, ...] | None = None  # Set only by the schema's multi-axis form.


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    index: int
    name: str
    dtype: DType
    shape: Shape
    shape_signature: Shape | None = None  # -1 marks a dimension that may be resized.
    quantization: Quantization | None = field(default=None, repr=False)
    block_quantization: BlockQuantization | None = field(default=None, repr=False)
    sparsity: Sparsity | None = field(default=None, repr=False)
    is_variable: bool = False
    data: memoryview | None = field(default=None, repr=False)  # Tensors that share a buffer share this view.
    has_rank: bool = field(default=False, repr=False)
    stored: Any = field(default=None, repr=False)  # Its table in the file, for the fields not named here.

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return (self.size * self.dtype.bits + 7) // 8

    @property
    def has_open_axis(self) -> bool:
        """Whether an axis other than the batch may be resized."""
        return -1 in (self.shape_signature or ())[1:]

    @property
    def is_constant(self) -> bool:
        """Stored in the file (kTfLiteMmapRo)."""
        return self.data is not None

    @property
    def scale(self) -> float:
        """As the runtime's `params.scale`: 0 unless the tensor is quantized per tensor."""
        quantization = self.quantization
        return float(quantization.scales[0]) if quantization and not quantization.per_channel else 0.0

    @property
    def zero_point(self) -> int:
        quantization = self.quantization
        return int(quantization.zero_points[0]) if quantization and not quantization.per_channel else 0

    @property
    def type_text(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"

    def value(self) -> Array:
        """The constant, dense and read-only. Plain types are views of the file, where it aligns them."""
        if self.data is None:
            raise ModelError(f'tensor {self.index} ("{self.name}") must be a constant, but has no data.')
        try:
            if self.sparsity:
                array = self.sparsity.densify(encoding.decode(self.data, self.dtype), self.shape)
            else:
                array = encoding.decode(self.data, self.dtype)[: self.size].reshape(self.shape)
        except (ValueError, IndexError, KeyError, MemoryError) as cause:
            subject = f'tensor {self.index} ("{self.name}")'
            raise ModelError(f"{subject} holds data that is not {self.type_text}: {cause}") from cause
        array.flags.writeable = False
        return array
