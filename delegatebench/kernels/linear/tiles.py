"""A layer as a list of tiles, each a few numpy calls whose arguments are bound once."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from operator import setitem
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from delegatebench.kernels.layout import has_long_planes, memory_order, spread, with_short_buffers
from delegatebench.kernels.linear.scratch import Frame, Scratch
from delegatebench.kernels.passes import Apply, Cast, Pass
from delegatebench.model import Array, Shape

Run: TypeAlias = Callable[[Array], Array]
Step: TypeAlias = Callable[[], object]
Block: TypeAlias = tuple[slice, ...]

VECTOR = 16  # The floats in a cache line, and in the widest vector.
_LONG_RUN_BYTES = 2048


@dataclass(frozen=True)
class TiledLayer:
    """`weights` is [*taps, inputs per group, outputs], in the type that the sums are computed in."""

    weights: Array
    passes: Sequence[Pass]  # From the sums to the output, apart from the cast to `dtype`.
    dtype: np.dtype[Any]
    zero_point: int  # The input's, and so the value of padding.
    scratch: Scratch

    @property
    def channels(self) -> int:
        return int(self.weights.shape[-1])

    @property
    def bytes_per_sum(self) -> int:
        """The sum itself, and its widest cast."""
        casts = (step.dtype.itemsize for step in self.passes if isinstance(step, Cast))
        return self.weights.itemsize + max(casts, default=0)

    def budget(self, elements: int) -> int:
        """The bytes that one tile may use, when the layer reads and writes `elements`."""
        return self.scratch.budget(elements, self.weights)

    def blocks(
        self, shape: Shape, sums_each: int, operands: Callable[[Shape], int], budget: int, least: int = 1
    ) -> Iterator[Block]:
        """The largest blocks of `shape` that fit in `budget` bytes.

        `operands` counts what a block of given extents stages. A cast later takes the operands' place.
        """
        most = budget // (sums_each * self.bytes_per_sum)
        while most > least and 0 not in shape:
            sizes = extents(next(blocks(shape, most)))
            count = math.prod(sizes)
            needed = (count * sums_each + operands(sizes)) * self.weights.itemsize
            if needed <= budget:
                break
            most = count * budget // needed
        return blocks(shape, max(most, least))


class Tile(NamedTuple):
    source: Block
    clear: Step | None
    load: Callable[[Array], object]
    steps: Sequence[Step]
    store: Callable[[Array], object]
    target: Block


def blocks(shape: Shape, most: int, multiple: int = 1) -> Iterator[Block]:
    """Even blocks of at most `most` elements, each of them one run in row-major order.

    Where there is room, they are cut at multiples of `multiple`.
    """
    whole = len(shape)
    while whole > 1 and math.prod(shape[whole - 1 :]) <= most:
        whole -= 1
    *outer, split = shape[:whole]
    longest = max(1, most // math.prod(shape[whole:]))
    if longest < multiple or longest >= split:
        multiple = 1
    pieces = max(1, -(-split // (longest - longest % multiple)))
    length = max(1, -(-split // (pieces * multiple))) * multiple
    inner = [slice(0, extent) for extent in shape[whole:]]
    for *index, start in product(*map(range, outer), range(0, split, length)):
        yield *(slice(at, at + 1) for at in index), slice(start, min(start + length, split)), *inner


def extents(block: Block) -> Shape:
    return tuple(part.stop - part.start for part in block)


def copier(target: Array) -> Callable[[Array], None]:
    """Assignment, which casts as C does and has less overhead than `np.copyto`."""
    return partial(setitem, target, ...)


def strided(array: Array, shape: Shape, strides: Shape, dtype: np.dtype[Any] | None = None) -> Array:
    """Another view of a dense array's memory. Unlike `as_strided`, it checks the bounds."""
    return np.ndarray(shape, dtype or array.dtype, array.ravel("K"), 0, strides)


def gather_step(target: Array, dense: Array, strides: Shape) -> Step:
    """Fills `target` from a strided view of `dense`, which must have one spare element behind the view."""
    along_runs = min(zip(target.strides, strides, target.shape, strict=True), key=lambda a: (a[2] == 1, a[0]))
    if along_runs[:2] == (4, 8) and target.itemsize == 4:
        # Narrowing pairs to their first halves is vectorized, and a strided copy is not.
        return partial(
            setitem, target.view("<i4"), ..., strided(dense, target.shape, strides, np.dtype("<i8"))
        )
    target, source = _as_runs(target, strided(dense, target.shape, strides))
    return partial(setitem, target, ..., source)


def _as_runs(target: Array, source: Array) -> tuple[Array, Array]:
    """Views in which each short run that is dense in both is one item, since numpy copies those faster."""
    order = sorted(range(target.ndim), key=lambda axis: (target.shape[axis] > 1, -target.strides[axis]))
    target, source, length = target.transpose(order), source.transpose(order), target.itemsize
    outer = target.ndim
    while outer and target.strides[outer - 1] == source.strides[outer - 1] == length:
        outer -= 1
        length *= target.shape[outer]
    if not target.itemsize < length < _LONG_RUN_BYTES:
        return target, source
    shape, item = (*target.shape[:outer], -1), f"V{length}"
    return target.reshape(shape).view(item), source.reshape(shape).view(item)


class Sums:
    """One tile's sums in the scratch, and their way to the output."""

    def __init__(self, layer: TiledLayer, frame: Frame, shape: Shape, planar: bool) -> None:
        self._layer, self._start, self._planar = layer, frame.fork(), planar
        self.values = frame.take(shape, layer.weights.dtype, memory_order(len(shape), planar))
        self.spare = frame.fork  # What follows the sums: first the product's operands, later a cast.

    def finishing(
        self, channels: slice = slice(None), values: Array | None = None
    ) -> tuple[list[Step], Callable[[Array], object]]:
        """The layer's passes on the sums, or on the part of them in `values`, and the call that stores."""
        values = self.values if values is None else values
        calls: list[Callable[..., Any]] = []  # Each still takes the array that it writes.
        written: list[Array] = []
        # A second cast is never wider than the sums, and takes their place.
        frames = [self.spare(), self._start]
        is_long = has_long_planes(values)
        for step in self._layer.passes:
            if isinstance(step, Apply):
                operands = [spread(each[channels], values) if each.ndim else each for each in step.operands]
                call = partial(step.function, values, *operands)
                calls.append(with_short_buffers(call) if is_long else call)
            elif step.dtype.itemsize == values.itemsize == 1:  # The same bits, with or without a sign.
                values = values.view(step.dtype)
                continue
            elif step.dtype != values.dtype:
                calls.append(partial(_assign, values))
                values = (
                    frames[0].fork().take(values.shape, step.dtype, memory_order(values.ndim, self._planar))
                )
                frames.reverse()
            else:
                continue
            written.append(values)
        store = calls.pop() if calls and values.dtype == self._layer.dtype else partial(_assign, values)
        return [partial(call, out) for call, out in zip(calls, written, strict=False)], store


def _assign(source: Array, target: Array) -> None:
    target[...] = source


def tiled(tiles: Sequence[Tile], shape: Shape, dtype: np.dtype[Any], planar: bool) -> Run:
    """Runs the tiles into a new array of `shape`."""
    stored = (shape[-1], *shape[:-1]) if planar else shape
    channels_last = (*range(1, len(shape)), 0)

    if len(tiles) == 1:
        return _untiled(tiles[0], stored, dtype, channels_last if planar else None)

    def run(x: Array) -> Array:
        out = np.empty(stored, dtype)
        if planar:
            out = out.transpose(channels_last)
        for source, clear, load, steps, store, target in tiles:
            if clear:
                clear()
            load(x[source])
            for step in steps:
                step()
            store(out[target])
        return out

    return run


def _untiled(tile: Tile, stored: Shape, dtype: np.dtype[Any], axes: Shape | None) -> Run:
    """A small layer, where each Python operation counts."""
    (source, clear, load, steps, store, _), empty = tile, np.empty

    def run(x: Array) -> Array:
        if clear:
            clear()
        load(x[source])
        for step in steps:
            step()
        out = empty(stored, dtype).transpose(axes) if axes else empty(stored, dtype)
        store(out)
        return out

    return run


def finish_whole(layer: TiledLayer, sums: Array) -> Array:
    """The layer's passes on sums that a kernel computed by itself."""
    rows = sums.reshape(-1, layer.channels)
    tiles = []
    for block in layer.blocks(rows.shape[:1], layer.channels, lambda sizes: 0, layer.budget(sums.size)):
        part = Sums(layer, Frame(layer.scratch), (*extents(block), layer.channels), False)
        tiles.append(Tile(block, None, copier(part.values), *part.finishing(), block))
    return tiled(tiles, rows.shape, layer.dtype, False)(rows).reshape(sums.shape)
