"""The values that an input may take, found by looking at what consumes it and at what the model states."""

from dataclasses import dataclass
from functools import cache
from math import inf

import numpy as np

from delegatebench.analysis.facts import KnownValues
from delegatebench.analysis.input_flow import FOREIGN, Flow, uses
from delegatebench.analysis.operand_bounds import least_positive, operand_bounds, spread
from delegatebench.analysis.stated_ranges import stated_range
from delegatebench.model import Array, DType, Model, Node, Op, Subgraph, Tensor

# The position of the operand that must be the smaller one for a comparison to hold.
_SMALLER_SIDE = {Op.LESS: 0, Op.LESS_EQUAL: 0, Op.GREATER: 1, Op.GREATER_EQUAL: 1}
_LOOP_START, _LOOP_LIMIT = (1.0, 1.0), (2.0, 3.0)  # Few trips, since a body may index by its counter.


@dataclass(frozen=True)
class Domain:
    """Inclusive bounds on stored values, both None when any will do; or else the one value to use."""

    low: float | None = None  # Python integers for an integer tensor.
    high: float | None = None
    exact: Array | None = None


def usual_range(dtype: DType) -> tuple[float, float]:
    """What to draw from when nothing constrains an input of a numeric type."""
    if dtype.numpy.kind not in "iu":
        return -1.0, 1.0
    limits = np.iinfo(dtype.numpy)
    return (limits.min, limits.max) if limits.bits <= 16 else (0, 99)


def input_domain(model: Model, subgraph: Subgraph, tensor: Tensor) -> Domain:
    """Pass the prepared model, so that bounds follow resized inputs.

    Shapes, axes and the like get the values that reproduce the file's shapes, which later nodes expect.
    Where two consumers cannot both be satisfied, the nearer one wins.
    """
    if not tensor.size or tensor.dtype.numpy.kind in "bOc" or tensor.dtype is DType.RESOURCE:
        return Domain()
    facts_of = cache(lambda graph: KnownValues(model, graph))
    limits = _Limits(tensor)
    for flow, node, position in uses(model, subgraph, tensor):
        bounds = operand_bounds(node, position, facts_of(flow.subgraph)) or _loop_bounds(flow, node, position)
        if bounds:
            limits.narrow(flow, *bounds)
    return limits.domain(stated_range(model, subgraph, tensor))


def _loop_bounds(flow: Flow, node: Node, position: int) -> tuple[Array, Array] | None:
    if not flow.decides_loop or node.op not in _SMALLER_SIDE:
        return None
    if flow.tensor.dtype.numpy.kind in "iu":
        return spread(_LOOP_START if position == _SMALLER_SIDE[node.op] else _LOOP_LIMIT, flow.tensor)
    return spread((least_positive(flow.tensor), inf), flow.tensor)


class _Limits:
    """Bounds on an input: one pair for all its elements, until a consumer tells them apart."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.is_integer = tensor.dtype.numpy.kind in "iu"
        self.low: Array = np.array([-inf])
        self.high: Array = np.array([inf])

    def narrow(self, flow: Flow, low: Array, high: Array) -> None:
        if not low.size or not 0 < abs(flow.gain) < inf:
            return
        low, high = (low - flow.offsets[0]) / flow.gain, (high - flow.offsets[1]) / flow.gain
        if flow.gain < 0:
            low, high = high, low
        if self.is_integer:
            low, high = np.ceil(low.round(6)), np.floor(high.round(6))
        if flow.origins is not None and flow.origins.size == low.size:
            low, high = self._by_origin(flow.origins, low, high)
        elif flow.tensor is not self.tensor or low.max() <= high.min():
            low, high = low.max(keepdims=True), high.min(keepdims=True)
        low, high = np.maximum(self.low, low), np.minimum(self.high, high)
        least, greatest = self._representable()
        if (np.maximum(low, least) <= np.minimum(high, greatest)).all():
            self.low, self.high = low, high

    def domain(self, stated: tuple[float, float] | None) -> Domain:
        low, high = float(self.low.max()), float(self.high.min())
        if stated and max(low, stated[0]) < min(high, stated[1]):
            return Domain(max(low, stated[0]), min(high, stated[1]))
        if (low, high) == (-inf, inf):
            return Domain()
        is_pinned = self.low == self.high
        if low > high or is_pinned.any():
            # Elements that nothing constrains are 1, which suits most sizes, indices and divisors.
            exact = np.broadcast_to(np.clip(1, self.low, self.high), self.tensor.size)
            return Domain(exact=exact.reshape(self.tensor.shape).astype(self.tensor.dtype.numpy))
        usual_low, usual_high = usual_range(self.tensor.dtype)
        if high == inf:
            low, high = max(low, usual_low), max(low + 1, usual_high)
        elif low == -inf:
            low, high = min(high - 1, usual_low), min(high, usual_high)
        least, greatest = self._representable()
        low, high = max(low, least), min(high, greatest)
        return Domain(int(low), int(high)) if self.is_integer else Domain(low, high)

    def _by_origin(self, origins: Array, low: Array, high: Array) -> tuple[Array, Array]:
        ours = origins != FOREIGN
        lows, highs = np.full(self.tensor.size, -inf), np.full(self.tensor.size, inf)
        np.maximum.at(lows, origins[ours], low[ours])
        np.minimum.at(highs, origins[ours], high[ours])
        return lows, highs

    def _representable(self) -> tuple[float, float]:
        if not self.is_integer:
            return -inf, inf
        limits = np.iinfo(self.tensor.dtype.numpy)
        return float(limits.min), float(limits.max)
