"""The lengths of axes, where some change with the size of the model's inputs."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from delegatebench.model import Shape
from delegatebench.rewrite.preconditions import OpenSizeError

_SYMBOLS = itertools.count()


@dataclass(frozen=True, slots=True)
class Open:
    """A multiple of a product of unknown lengths. It equals only what has its length at every size."""

    stored: int  # At the sizes that the file has.
    symbols: tuple[int, ...]

    @classmethod
    def new(cls, stored: int) -> "Open":
        return cls(stored, (next(_SYMBOLS),))

    def __floordiv__(self, divisor: int) -> "Open":
        """Only for a division that the model fails on unless it is exact."""
        return Open(self.stored // divisor, self.symbols)


Extent: TypeAlias = int | Open
Extents: TypeAlias = tuple[Extent, ...]
Item = TypeVar("Item")


def stored(extent: Extent) -> int:
    return extent.stored if isinstance(extent, Open) else extent


def stored_shape(shape: Iterable[Extent]) -> Shape:
    return tuple(map(stored, shape))


def fixed(extent: Extent) -> int:
    """For a length that a rewrite writes into the model, or reasons from."""
    if isinstance(extent, Open):
        raise OpenSizeError
    return extent


def fixed_shape(shape: Iterable[Extent]) -> Shape:
    return tuple(map(fixed, shape))


def count_open(shape: Iterable[Extent]) -> int:
    return sum(isinstance(extent, Open) for extent in shape)


def symbols_of(shape: Iterable[Extent]) -> list[int]:
    return [symbol for extent in shape if isinstance(extent, Open) for symbol in extent.symbols]


def product(shape: Sequence[Extent]) -> Extent:
    size, symbols = math.prod(map(stored, shape)), symbols_of(shape)
    return Open(size, tuple(sorted(symbols))) if symbols else size


def total(extents: Sequence[Extent]) -> Extent:
    size = sum(map(stored, extents))
    return Open.new(size) if count_open(extents) else size


def aligned(shapes: Sequence[Extents]) -> list[Extents]:
    """At one rank, as broadcasting sees them."""
    rank = max(map(len, shapes))
    return [(1,) * (rank - len(shape)) + shape for shape in shapes]


def broadcast(extents: Sequence[Extent]) -> Extent:
    """Of one axis. An open length may be 1, so two that differ give a third."""
    stretched = set(extents) - {1}
    if len(stretched) <= 1:
        return next(iter(stretched), 1)
    known = [extent for extent in stretched if isinstance(extent, int)]
    return known[0] if known else Open.new(max(map(stored, extents)))


def with_extent(shape: Sequence[Item], axis: int, extent: Item) -> tuple[Item, ...]:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def inserted(shape: Sequence[Item], axis: int, extent: Item) -> tuple[Item, ...]:
    return (*shape[:axis], extent, *shape[axis:])


def around(shape: Sequence[Extent], axis: int) -> Extents:
    """The shape at rank 4, with all before the axis merged, and all after it. The axis is then 2."""
    return 1, product(shape[:axis]), shape[axis], product(shape[axis + 1 :])
