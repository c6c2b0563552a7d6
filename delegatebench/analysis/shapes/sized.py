"""Ops whose output size is the value of an operand, or depends on their data."""

import math

import numpy as np

from delegatebench.analysis.op_groups import FILLS, RESIZES, SUPPRESSIONS, UNSORTED_SEGMENTS
from delegatebench.analysis.shapes.site import (
    ContradictionError,
    Rule,
    ShapeSite,
    broadcast,
    each,
    inserted,
    spliced,
)
from delegatebench.model import Op, OpKind, Shape

_DENSE_PROJECTION = 2


def _shape(site: ShapeSite) -> list[Shape | None]:
    source = site.facts.shapes[site.node.input(0).index]
    return [] if source is None else [(len(source),)]  # The file's rank holds even where extents are open.


def _broadcast_to(site: ShapeSite) -> Shape:
    target, source = site.integers(1), site.facts.shapes[site.node.input(0).index]
    if source is not None and broadcast(source, target) != target:
        raise ContradictionError(f"cannot broadcast {list(source)} to {list(target)}")
    return target


def _range(site: ShapeSite) -> Shape:
    start, limit, delta = (site.value(position).reshape(())[()] for position in range(3))
    if delta == 0 or (limit != start and (limit > start) != (delta > 0)):
        raise ContradictionError(f"cannot count from {start} to {limit} in steps of {delta}")
    if isinstance(delta, np.integer):
        return (-((int(start) - int(limit)) // int(delta)),)
    return (math.ceil((limit - start) / delta),)


def _top_k(site: ShapeSite) -> Shape:
    shape, count = site.shape(0), site.integer(1)
    if count > shape[-1]:
        raise ContradictionError(f"cannot pick the top {count} of {shape[-1]}")
    return spliced(shape, -1, count)


def _resize(site: ShapeSite) -> Shape:
    (batch, _, _, depth), (height, width) = site.shape(0), site.integers(1)
    return (batch, height, width, depth)


def _segments(site: ShapeSite, count: int) -> Shape:
    data, ids = site.shape(0), site.shape(1)
    if data[: len(ids)] != ids:
        raise ContradictionError(f"has segment ids of shape {list(ids)} for data of shape {list(data)}")
    return (count, *data[len(ids) :])


def _suppression(site: ShapeSite) -> list[Shape | None]:
    return [*[(site.integer(2),)] * (len(site.node.outputs) - 1), ()]


def _projection(site: ShapeSite) -> Shape:
    functions, bits = site.shape(0)
    return (functions * bits if site.options.type == _DENSE_PROJECTION else functions,)


def _variable(site: ShapeSite) -> list[Shape | None]:
    output = site.node.output
    return [output.shape if output.shape or output.has_rank else None]


RULES: dict[OpKind, Rule] = {
    Op.SHAPE: _shape,
    Op.RANK: lambda site: (),
    **each(FILLS, lambda site: site.integers(0)),
    Op.SPARSE_TO_DENSE: lambda site: site.integers(1),
    Op.SCATTER_ND: lambda site: site.integers(2),
    Op.BROADCAST_TO: _broadcast_to,
    Op.BROADCAST_ARGS: lambda site: max(site.shapes()),
    Op.RANGE: _range,
    Op.ONE_HOT: lambda site: inserted(site.shape(0), site.options.axis, site.integer(1)),
    Op.MULTINOMIAL: lambda site: (site.shape(0)[0], site.integer(1)),
    Op.TOPK_V2: _top_k,
    **each(RESIZES, _resize),
    Op.RFFT2D: lambda site: (*site.shape(0)[:-2], site.integer(1), site.integers(1)[1] // 2 + 1),
    Op.SEGMENT_SUM: lambda site: _segments(site, max(site.integers(1), default=-1) + 1),
    **each(UNSORTED_SEGMENTS, lambda site: _segments(site, site.integer(2))),
    **each(SUPPRESSIONS, _suppression),
    Op.WHERE: lambda site: (int(np.count_nonzero(site.value(0))), len(site.shape(0))),
    Op.UNIQUE: lambda site: [None, site.shape(0)],
    **each([Op.SKIP_GRAM, Op.EMBEDDING_LOOKUP_SPARSE], lambda site: [None]),
    Op.LSH_PROJECTION: _projection,
    Op.READ_VARIABLE: _variable,
    Op.VAR_HANDLE: lambda site: [],
}
