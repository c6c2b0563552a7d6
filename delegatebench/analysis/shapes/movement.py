"""Ops that rearrange, join, cut or look up data."""

from math import prod

from delegatebench.analysis.dynamic import has_open_dimension
from delegatebench.analysis.facts import NotKnownError
from delegatebench.analysis.op_groups import PADS
from delegatebench.analysis.shapes.elementwise import common_shape
from delegatebench.analysis.shapes.site import (
    ContradictionError,
    Rule,
    ShapeSite,
    axis_of,
    divided,
    each,
    inserted,
    listed,
    spliced,
)
from delegatebench.model import DType, Op, OpKind, Shape


def _reshape(site: ShapeSite) -> Shape:
    operand = site.node.optional_input(1)
    if operand and operand.dtype is DType.INT32 and len(site.shape(1)) == 1:
        target = site.integers(1)
    else:
        target = site.options.new_shape or ()
        target = () if target == (0,) else target  # How old converters wrote a scalar.
    if -1 not in target and site.facts.shapes[site.node.input(0).index] is None:
        return target
    source = site.shape(0)
    if target.count(-1) == 1:
        # Empty dimensions are left out of the division when both sides have one.
        fixed = prod(extent for extent in target if extent > 0)
        total = prod(extent for extent in source if extent or 0 not in target)
        if total % fixed:
            raise ContradictionError(f"cannot reshape {total} elements to {list(target)}")
        target = spliced(target, target.index(-1), total // fixed)
    if prod(source) != prod(target):
        raise ContradictionError(
            f"cannot reshape {prod(source)} elements to {list(target)}, which holds {prod(target)} elements"
        )
    return target


def _squeeze(site: ShapeSite) -> Shape:
    shape = site.shape(0)
    if not site.options.squeeze_dims:
        return tuple(extent for extent in shape if extent != 1)
    axes = {axis_of(axis, len(shape)) for axis in site.options.squeeze_dims}
    if any(shape[axis] != 1 for axis in axes):
        raise ContradictionError(f"cannot squeeze axes {sorted(axes)} of {list(shape)}")
    return tuple(extent for axis, extent in enumerate(shape) if axis not in axes)


def _permuted(shape: Shape, permutation: Shape) -> Shape:
    axes = [axis_of(axis, len(shape)) for axis in permutation]
    if sorted(axes) != list(range(len(shape))):
        raise ContradictionError(f"cannot permute {list(shape)} by {list(permutation)}")
    return tuple(shape[axis] for axis in axes)


def _joined(shapes: list[Shape], axis: int) -> Shape:
    if not any(shapes):
        return (len(shapes),)
    if len({(len(shape), spliced(shape, axis)) for shape in shapes}) > 1:
        raise ContradictionError(f"cannot join {listed(dict.fromkeys(shapes))} along axis {axis}")
    return spliced(shapes[0], axis, sum(shape[axis] for shape in shapes))


def _unpack(site: ShapeSite) -> Shape:
    shape, axis = site.shape(0), site.options.axis
    if shape[axis] != len(site.node.outputs):
        raise ContradictionError(f"has {len(site.node.outputs)} outputs for a dimension of {shape[axis]}")
    return spliced(shape, axis)


def _split(site: ShapeSite) -> Shape:
    shape, axis = site.shape(1), site.integer(0)
    return spliced(shape, axis, divided(shape[axis], len(site.node.outputs)))


def _split_v(site: ShapeSite) -> list[Shape | None]:
    shape, sizes, axis = site.shape(0), site.integers(1), site.integer(2)
    rest = shape[axis] - sum(size for size in sizes if size != -1)
    if rest < 0 or (rest and -1 not in sizes):
        raise ContradictionError(f"cannot split a dimension of {shape[axis]} into {list(sizes)}")
    return [spliced(shape, axis, rest if size == -1 else size) for size in sizes]


def _slice(site: ShapeSite) -> Shape:
    """The kernel keeps an output shape that the file gives in full, whatever the operands say."""
    output = site.node.output
    is_fixed = output.shape and not has_open_dimension(output)
    try:
        shape, begins, sizes = site.shape(0), site.integers(1), site.integers(2)
    except NotKnownError:
        if is_fixed:
            return output.shape
        raise
    spans = list(zip(shape, begins, sizes, strict=True))
    if any(begin + max(size, 0) > extent for extent, begin, size in spans):
        raise ContradictionError(f"cannot take {list(sizes)} at {list(begins)} from {list(shape)}")
    result = tuple(extent - begin if size == -1 else size for extent, begin, size in spans)
    if is_fixed and prod(result) != output.size:
        raise ContradictionError(f"has a fixed output of {list(output.shape)}, but would cut {list(result)}")
    return output.shape if is_fixed else result


def _strided_slice(site: ShapeSite) -> Shape:
    options, remaining = site.options, list(site.shape(0))
    ends, strides = site.integers(2), site.integers(3)
    begins = ends if options.offset else site.integers(1)
    result: list[int] = []
    for position, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        bit = 1 << position
        if options.ellipsis_mask & bit:
            later = sum(not options.new_axis_mask >> other & 1 for other in range(position + 1, len(ends)))
            covered = max(len(remaining) - later, 0)
            result += remaining[:covered]
            del remaining[:covered]
        elif options.new_axis_mask & bit:
            result.append(1)
        elif remaining:
            extent = remaining.pop(0)
            if options.shrink_axis_mask & bit:
                continue
            start, stop = None if options.begin_mask & bit else begin, None if options.end_mask & bit else end
            result.append(len(range(0, end, stride) if options.offset else range(extent)[start:stop:stride]))
    return (*result, *remaining)


def _update_slice(site: ShapeSite) -> Shape:
    shape, update = site.shape(0), site.shape(1)
    if any(part > whole for part, whole in zip(update, shape, strict=True)):
        raise ContradictionError(f"cannot write {list(update)} into {list(shape)}")
    return shape


def _padded(shape: Shape, paddings: Shape) -> Shape:
    return tuple(map(sum, zip(shape, paddings[::2], paddings[1::2], strict=True)))


def _gather(site: ShapeSite) -> Shape:
    table, indices, batch_dims = site.shape(0), site.shape(1), site.options.batch_dims
    if table[: len(indices[:batch_dims])] != indices[:batch_dims]:
        raise ContradictionError(f"needs equal batch dimensions in {listed([table, indices])}")
    return spliced(table, site.options.axis, *indices[batch_dims:])


def _gather_nd(site: ShapeSite) -> Shape:
    table, (*batch, depth) = site.shape(0), site.shape(1)
    if depth > len(table):
        raise ContradictionError(f"has indices of {depth} coordinates into {list(table)}")
    return (*batch, *table[depth:])


def _space_to_depth(site: ShapeSite) -> Shape:
    (batch, height, width, depth), block = site.shape(0), site.options.block_size
    return (batch, divided(height, block), divided(width, block), depth * block * block)


def _depth_to_space(site: ShapeSite) -> Shape:
    (batch, height, width, depth), block = site.shape(0), site.options.block_size
    return (batch, height * block, width * block, divided(depth, block * block))


def _space_to_batch(site: ShapeSite) -> Shape:
    (batch, *extents, depth), blocks = site.shape(0), site.integers(1)
    padded = zip(_padded(tuple(extents), site.integers(2)), blocks, strict=True)
    return (batch * prod(blocks), *(divided(extent, block) for extent, block in padded), depth)


def _batch_to_space(site: ShapeSite) -> Shape:
    (batch, *extents, depth), blocks = site.shape(0), site.integers(1)
    crops = tuple(-crop for crop in site.integers(2))
    return (divided(batch, prod(blocks)), *_padded(_scaled(tuple(extents), blocks), crops), depth)


def _scaled(shape: Shape, factors: Shape) -> Shape:
    return tuple(map(prod, zip(shape, factors, strict=True)))


def _rows(site: ShapeSite, table: int) -> Shape:
    return (site.shape(0)[0], *site.shape(table)[1:])


RULES: dict[OpKind, Rule] = {
    Op.RESHAPE: _reshape,
    Op.SQUEEZE: _squeeze,
    Op.EXPAND_DIMS: lambda site: inserted(site.shape(0), site.integer(1), 1),
    Op.TRANSPOSE: lambda site: _permuted(site.shape(0), site.integers(1)),
    Op.CONCATENATION: lambda site: _joined(site.shapes(), site.options.axis),
    Op.PACK: lambda site: inserted(common_shape(site), site.options.axis, len(site.node.inputs)),
    Op.UNPACK: _unpack,
    Op.SPLIT: _split,
    Op.SPLIT_V: _split_v,
    Op.SLICE: _slice,
    Op.STRIDED_SLICE: _strided_slice,
    Op.DYNAMIC_UPDATE_SLICE: _update_slice,
    **each(PADS, lambda site: _padded(site.shape(0), site.integers(1))),
    Op.TILE: lambda site: _scaled(site.shape(0), site.integers(1)),
    Op.GATHER: _gather,
    Op.GATHER_ND: _gather_nd,
    Op.EMBEDDING_LOOKUP: lambda site: _rows(site, 1),
    Op.HASHTABLE_LOOKUP: lambda site: [_rows(site, 2), site.shape(0)],
    Op.HASHTABLE_FIND: lambda site: site.shape(1),
    **each([Op.HASHTABLE, Op.HASHTABLE_SIZE], lambda site: (1,)),
    Op.MATRIX_DIAG: lambda site: (*site.shape(0), site.shape(0)[-1]),
    Op.SPACE_TO_DEPTH: _space_to_depth,
    Op.DEPTH_TO_SPACE: _depth_to_space,
    Op.SPACE_TO_BATCH_ND: _space_to_batch,
    Op.BATCH_TO_SPACE_ND: _batch_to_space,
}
