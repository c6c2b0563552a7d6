"""How each op's result follows the lengths of its operands, and which lengths it insists on.

A rule may be missing, or fail on an operand that is no constant. Every axis is then taken to change.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from delegatebench.analysis.op_groups import PADS, REDUCERS, RESIZES
from delegatebench.analysis.shapes.elementwise import BROADCASTING, SAME_SHAPE
from delegatebench.model import Node, Op, OpKind, Padding, Tensor, custom_ops
from delegatebench.rewrite.sizes.extents import (
    Extent,
    Extents,
    aligned,
    broadcast,
    fixed,
    fixed_shape,
    inserted,
    product,
    stored,
    with_extent,
)
from delegatebench.rewrite.sizes.pins import Pins
from delegatebench.rewrite.strides import NEW_AXIS, strided_items


@dataclass(frozen=True)
class Operands:
    node: Node
    extents: Callable[[Tensor], Extents]
    pins: Pins
    lengths: Mapping[int, Extents]  # The values of the tensors that were put together from shapes.

    def shape(self, position: int) -> Extents:
        return self.extents(self.node.input(position))

    def shapes(self) -> list[Extents]:
        return list(map(self.extents, self.node.present_inputs))

    def integers(self, position: int) -> list[int]:
        return [int(value) for value in self.node.input(position).value().flat]

    def values(self, position: int) -> Extents:
        """Of a constant, or of lengths that the model read from a shape."""
        return self.lengths.get(self.node.input(position).index) or tuple(self.integers(position))

    def axis(self, position: int, rank: int) -> int:
        return self.integers(position)[0] % rank

    def following(self, axis: int, *sources: Extent, is_one_to_one: bool = True) -> Extent:
        """The result's length along an axis that follows from the sources."""
        return self.pins.derived(self.node.output.shape[axis], sources, is_one_to_one=is_one_to_one)


Rule: TypeAlias = Callable[[Operands], Extents | list[Extents]]  # One shape for all outputs, or a list.


def _broadcast(operands: Operands, shapes: list[Extents]) -> Extents:
    result = []
    for extents in zip(*aligned(shapes), strict=True):
        if not isinstance(extent := broadcast(extents), int) and extent not in extents:
            extent = operands.pins.derived(extent.stored, extents, is_one_to_one=extent.stored == 1)
        result.append(extent)
    return tuple(result)


def _common(operands: Operands, free_axis: int | None = None) -> Extents:
    first, *others = operands.shapes()
    for other in others:
        for axis, pair in enumerate(zip(first, other, strict=True)):
            if axis != free_axis:
                operands.pins.equate(*pair)
    return first


def _slid(operands: Operands) -> Extents:
    """A convolution or a pool."""
    node, (batch, *image, channels) = operands.node, operands.shape(0)
    if node.op in (Op.CONV_2D, Op.DEPTHWISE_CONV_2D):
        fixed_shape(operands.shape(1))
        operands.pins.pin([channels])
        channels = node.output.shape[3]
    strides, is_same = (node.options.stride_h, node.options.stride_w), node.options.padding is Padding.SAME
    slid = (
        extent if is_same and stride == 1 else operands.following(axis, extent, is_one_to_one=stride == 1)
        for axis, (extent, stride) in enumerate(zip(image, strides, strict=True), 1)
    )
    return (batch, *slid, channels)


def _scaled_image(operands: Operands) -> Extents:
    batch, height, width, channels = operands.shape(0)
    return (
        batch,
        operands.following(1, height, is_one_to_one=False),
        operands.following(2, width, is_one_to_one=False),
        operands.following(3, channels, is_one_to_one=False),
    )


def _between_batches(operands: Operands) -> Extents:
    operands.integers(1), operands.integers(2)
    *leading, channels = operands.shape(0)
    return (*(operands.following(axis, extent) for axis, extent in enumerate(leading)), channels)


def _written_in(position: int) -> Rule:
    return lambda operands: operands.values(position)


def _dense(operands: Operands) -> Extents:
    source, (units, depth) = operands.shape(0), operands.shape(1)
    if not operands.node.options.keep_num_dims:
        rows = product(source) // fixed(depth)
        # The builtin kernel drops what does not fill a row, so several sizes give the same number.
        return rows if source[-1] == depth else operands.following(0, rows, is_one_to_one=False), units
    operands.pins.equate(source[-1], depth)
    return (*source[:-1], units)


def _matmul(operands: Operands) -> Extents:
    (left, right), options = operands.shapes(), operands.node.options
    rows, depth = left[-2:][:: -1 if options.adj_x else 1]
    right_depth, columns = right[-2:][:: -1 if options.adj_y else 1]
    operands.pins.equate(depth, right_depth)
    return (*_broadcast(operands, [left[:-2], right[:-2]]), rows, columns)


def _reshape(operands: Operands) -> Extents:
    """A written-in shape pins every length. Others with the same product would only scramble the values."""
    node, size = operands.node, product(operands.shape(0))
    operand = node.optional_input(1)
    target = operands.values(1) if operand and operand.rank == 1 else tuple(node.options.new_shape or ())
    if -1 in target:
        rest = -fixed(product(target))
        return tuple(size // rest if extent == -1 else extent for extent in target)
    if stored(size) == node.output.size:
        operands.pins.imply(target, [size])
    return target


def lengths_in(operands: Operands) -> Extents | None:
    """The values of the node's result, where it reads a shape or moves such values about."""
    node = operands.node
    if node.op is Op.SHAPE:
        return operands.shape(0)
    if not any(tensor.index in operands.lengths for tensor in node.present_inputs) or node.output.rank > 1:
        return None
    if node.op in (Op.PACK, Op.CONCATENATION):
        return tuple(value for position in range(len(node.inputs)) for value in operands.values(position))
    if node.op is Op.STRIDED_SLICE:
        (item,), values = strided_items(node, Tensor.value), operands.values(0)
        return values[item] if isinstance(item, slice) else None if item is NEW_AXIS else (values[item],)
    return None


def _squeeze(operands: Operands) -> Extents:
    shape, listed = operands.shape(0), operands.node.options.squeeze_dims
    if not listed:  # Its rank then depends on the sizes.
        return tuple(extent for extent in fixed_shape(shape) if extent != 1)
    axes = {axis % len(shape) for axis in listed}
    for axis in axes:
        operands.pins.equate(shape[axis], 1)
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def _reduce(operands: Operands) -> Extents:
    shape = operands.shape(0)
    axes = {axis % len(shape) for axis in operands.integers(1)}
    if operands.node.options.fields.get("keep_dims"):
        return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def _concatenation(operands: Operands) -> Extents:
    axis = operands.node.options.axis % operands.node.output.rank
    parts = [shape[axis] for shape in operands.shapes()]
    is_one_to_one = len({part for part in parts if not isinstance(part, int)}) == 1
    return with_extent(
        _common(operands, axis), axis, operands.following(axis, *parts, is_one_to_one=is_one_to_one)
    )


def _unpack(operands: Operands) -> Extents:
    shape = operands.shape(0)
    axis = operands.node.options.axis % len(shape)
    operands.pins.equate(shape[axis], len(operands.node.outputs))
    return (*shape[:axis], *shape[axis + 1 :])


def _split(operands: Operands) -> Extents:
    shape = operands.shape(1)
    axis = operands.axis(0, len(shape))
    return with_extent(shape, axis, shape[axis] // len(operands.node.outputs))


def _split_v(operands: Operands) -> list[Extents]:
    shape, sizes = operands.shape(0), operands.integers(1)
    axis = operands.axis(2, len(shape))
    if -1 not in sizes:
        operands.pins.equate(shape[axis], sum(sizes))
    rest = operands.pins.derived(stored(shape[axis]) - sum(sizes) - 1, [shape[axis]], is_one_to_one=True)
    return [with_extent(shape, axis, rest if size == -1 else size) for size in sizes]


def _slice(operands: Operands) -> Extents:
    cuts = zip(operands.shape(0), operands.integers(1), operands.integers(2), strict=True)
    return tuple(
        size if size != -1 else operands.following(axis, extent) if start else extent
        for axis, (extent, start, size) in enumerate(cuts)
    )


def _strided_slice(operands: Operands) -> Extents:
    extents, result = iter(operands.shape(0)), list[Extent]()
    for item in strided_items(operands.node, Tensor.value):
        extent = 1 if item is NEW_AXIS else next(extents)
        if item is NEW_AXIS or item in (slice(None, None, 1), slice(0, None, 1), slice(None, None, -1)):
            result.append(extent)
        elif isinstance(item, slice):
            result.append(operands.following(len(result), extent, is_one_to_one=False))
    return tuple(result)


def _pad(operands: Operands) -> Extents:
    table = operands.integers(1)
    return tuple(
        operands.following(axis, extent) if any(table[2 * axis : 2 * axis + 2]) else extent
        for axis, extent in enumerate(operands.shape(0))
    )


def _gather(operands: Operands) -> Extents:
    (table, indices), options = operands.shapes(), operands.node.options
    axis = options.axis % len(table)
    return (*table[:axis], *indices[options.batch_dims :], *table[axis + 1 :])


def _expand_dims(operands: Operands) -> Extents:
    shape = operands.shape(0)
    return inserted(shape, operands.axis(1, len(shape) + 1), 1)


def _stacked(operands: Operands, shape: Extents, extent: int) -> Extents:
    return inserted(shape, operands.node.options.axis % (len(shape) + 1), extent)


_WINDOWED = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, Op.L2_POOL_2D)
_SCALING = (Op.SPACE_TO_DEPTH, Op.DEPTH_TO_SPACE, custom_ops.MAX_POOL_WITH_ARGMAX, custom_ops.MAX_UNPOOL)
_RECURRENT = (Op.UNIDIRECTIONAL_SEQUENCE_LSTM, Op.UNIDIRECTIONAL_SEQUENCE_RNN, Op.RNN, Op.SVDF)
_RULES: list[tuple[tuple[OpKind, ...], Rule]] = [
    ((*SAME_SHAPE, Op.DYNAMIC_UPDATE_SLICE), lambda o: o.shape(0)),
    ((*BROADCASTING, Op.SELECT_V2), lambda o: _broadcast(o, o.shapes())),
    ((Op.SELECT,), lambda o: o.shape(1)),
    ((Op.ADD_N, Op.ATAN2), _common),
    ((*REDUCERS, Op.ARG_MAX, Op.ARG_MIN), _reduce),
    (_WINDOWED, _slid),
    (_SCALING, _scaled_image),
    ((custom_ops.TRANSPOSE_CONV_BIAS,), lambda o: (*_scaled_image(o)[:3], o.shape(1)[0])),
    ((Op.SPACE_TO_BATCH_ND, Op.BATCH_TO_SPACE_ND), _between_batches),
    (RESIZES, lambda o: (o.shape(0)[0], *o.integers(1), o.shape(0)[3])),
    ((Op.TRANSPOSE_CONV,), _written_in(0)),
    ((Op.BROADCAST_TO,), _written_in(1)),
    ((Op.FULLY_CONNECTED,), _dense),
    ((Op.BATCH_MATMUL,), _matmul),
    (_RECURRENT, lambda o: (*o.shape(0)[:-1], o.node.output.shape[-1])),
    ((Op.RESHAPE,), _reshape),
    ((Op.SQUEEZE,), _squeeze),
    ((Op.EXPAND_DIMS,), _expand_dims),
    ((Op.TRANSPOSE,), lambda o: tuple(o.shape(0)[axis] for axis in o.integers(1))),
    ((Op.CONCATENATION,), _concatenation),
    ((Op.PACK,), lambda o: _stacked(o, _common(o), len(o.node.inputs))),
    ((Op.ONE_HOT,), lambda o: _stacked(o, o.shape(0), o.integers(1)[0])),
    ((Op.UNPACK,), _unpack),
    ((Op.SPLIT,), _split),
    ((Op.SPLIT_V,), _split_v),
    ((Op.SLICE,), _slice),
    ((Op.STRIDED_SLICE,), _strided_slice),
    (PADS, _pad),
    ((Op.TILE,), lambda o: tuple(map(product, zip(o.shape(0), o.integers(1), strict=True)))),
    ((Op.GATHER,), _gather),
    ((Op.GATHER_ND,), lambda o: (*o.shape(1)[:-1], *o.shape(0)[fixed(o.shape(1)[-1]) :])),
    ((Op.EMBEDDING_LOOKUP,), lambda o: (o.shape(0)[0], *o.shape(1)[1:])),
    ((Op.TOPK_V2,), lambda o: (*o.shape(0)[:-1], o.integers(1)[0])),
    ((Op.SHAPE, Op.RANK), lambda o: o.node.output.shape),
]
RULES: dict[OpKind, Rule] = {kind: rule for kinds, rule in _RULES for kind in kinds}
