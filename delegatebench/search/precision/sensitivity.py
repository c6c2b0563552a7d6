"""How much of the outputs' error each unit makes. Small errors add, so each can be measured alone."""

import heapq
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from delegatebench.model import Array
from delegatebench.quantize.layers import Precision
from delegatebench.search.precision.mixing import ByUnit, Costs, Mix

_NEGLIGIBLE = 0.02  # Of the allowed error.
_FIRST_GROUPS = 0.35  # Of the probes.


def unit_errors(
    costs: Costs, probe: Callable[[Sequence[Mix]], Iterable[float]], probes: int, allowed: float
) -> ByUnit:
    """With too few probes for every unit, neighbours share one, and the worst groups are split."""
    errors: list[dict[Precision, float]] = [{} for _ in costs.units]
    offered = {
        precision: [unit for unit, own in enumerate(costs.units) if precision in own]
        for precision in list(Precision)[1:]
    }
    # A unit's weights alone matter little beside its arithmetic, so one probe does for all that have both.
    faster = {unit for each in (Precision.STATIC, Precision.DYNAMIC) for unit in offered[each]}
    lesser = [unit for unit in offered[Precision.WEIGHTS] if unit in faster]
    offered[Precision.WEIGHTS] = [unit for unit in offered[Precision.WEIGHTS] if unit not in faster]
    count, worst = sum(map(len, offered.values())), list[tuple[float, Precision, list[int]]]()

    def measure(precision: Precision, parts: Iterable[Array]) -> int:
        groups: list[list[int]] = [each.tolist() for each in parts]
        mixes = [
            tuple(precision if unit in group else Precision.STORED for unit in range(len(errors)))
            for group in groups
        ]
        for group, error in zip(groups, probe(mixes), strict=True):
            # Unevenly, or the whole group would be given up at once.
            for unit, share in zip(group, np.linspace(1.3, 0.7, len(group) + 2)[1:-1].tolist(), strict=True):
                errors[unit][precision] = share * error / len(group)
            if len(group) > 1 and error > _NEGLIGIBLE * allowed:
                heapq.heappush(worst, (-error, precision, group))
        return len(groups)

    share = 1 if probes >= count else _FIRST_GROUPS * probes / count
    for precision, units in offered.items():
        if units:
            probes -= measure(precision, np.array_split(units, max(1, round(share * len(units)))))
    while worst and probes >= 2:
        _, precision, group = heapq.heappop(worst)
        probes -= measure(precision, np.array_split(group, 2))
    if lesser:
        least = {unit: min(errors[unit].values()) for unit in lesser}
        measure(Precision.WEIGHTS, [np.array(lesser)])
        share = sum(errors[unit][Precision.WEIGHTS] for unit in lesser) / (sum(least.values()) or 1)
        for unit in lesser:
            errors[unit][Precision.WEIGHTS] = least[unit] * min(1, share)
    return errors
