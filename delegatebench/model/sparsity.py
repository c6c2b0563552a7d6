"""The layout of a sparse constant: each dimension dense or compressed, optionally in blocks."""

import math
from dataclasses import dataclass

import numpy as np

from delegatebench.model.dtypes import Array, Shape


@dataclass(frozen=True, slots=True, eq=False)
class SparseDimension:
    """Dense with `size` entries, or compressed (CSR) with `segments` and `indices`."""

    size: int = 0
    segments: Array | None = None
    indices: Array | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Sparsity:
    traversal_order: tuple[int, ...]
    block_map: tuple[int, ...]
    dimensions: tuple[SparseDimension, ...]

    def densify(self, values: Array, shape: Shape) -> Array:
        coordinates = dict(
            zip(self.traversal_order, self._stored_coordinates(len(values), math.prod(shape)), strict=True)
        )
        position = [coordinates[axis] for axis in range(len(shape))]
        for block, axis in enumerate(self.block_map, start=len(shape)):
            block_size = self.dimensions[self.traversal_order.index(block)].size
            position[axis] = position[axis] * block_size + coordinates[block]
        dense = np.zeros(shape, values.dtype)
        dense[tuple(position)] = values[: len(position[0])]
        return dense

    def _stored_coordinates(self, stored: int, most: int) -> list[Array]:
        """Per dimension in traversal order, the coordinate of every stored value."""
        columns: list[Array] = []
        rows = 1
        for dimension in self.dimensions:
            if dimension.segments is None or dimension.indices is None:
                if rows * dimension.size > most:
                    raise ValueError("its sparse layout is larger than its shape")
                counts = np.full(rows, dimension.size)
                column = np.tile(np.arange(dimension.size), rows)
            else:
                counts = np.diff(dimension.segments[: rows + 1].astype(np.int64))
                column = dimension.indices[: counts.sum()].astype(np.int64)
                if counts.sum() != len(column):
                    raise ValueError("its sparse layout lacks indices")
            columns = [*(np.repeat(earlier, counts) for earlier in columns), column]
            rows = len(column)
        if rows > stored:
            raise ValueError(f"its sparse layout needs {rows} values, and {stored} are stored")
        return columns
