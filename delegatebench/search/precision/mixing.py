"""From each unit's costs and errors to the mixes of precisions that are worth trying. Nothing is run."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from delegatebench.quantize.layers import Precision

Mix: TypeAlias = tuple[Precision, ...]  # By unit.
ByUnit: TypeAlias = Sequence[Mapping[Precision, float]]

_PRICES = np.geomspace(1e-3, 1e2, 120)  # Of the allowed error, in the costs' units.
_NOT_STATIC = (Precision.STORED, Precision.WEIGHTS, Precision.DYNAMIC)  # The first wins a tie.
_STATIC, _OTHER = -1, -2
_NEVER, _NOTHING = 1e9, 1e-12


@dataclass(frozen=True)
class Costs:
    """In shares of the original's time. A unit has only the precisions that it may take."""

    units: ByUnit
    borders: Mapping[tuple[int, int], float]  # Paid where only one of the two units is in static int8.

    def of(self, mix: Mix) -> float:
        crossed = (
            cost
            for (first, second), cost in self.borders.items()
            if (mix[first] is Precision.STATIC) != (mix[second] is Precision.STATIC)
        )
        return total(self.units, mix) + sum(crossed)

    def without(self, precision: Precision, units: Sequence[int] | None = None) -> "Costs":
        fewer = [
            {each: cost for each, cost in own.items() if each is not precision}
            if units is None or unit in units
            else own
            for unit, own in enumerate(self.units)
        ]
        return Costs(fewer, self.borders)

    def cheapest(self, errors: ByUnit = (), price: float = 0) -> Mix:
        """The mix with the least cost plus price times error. Borders make it a minimum cut."""
        priced = [
            {each: cost + (price and price * errors[unit].get(each, 0)) for each, cost in own.items()}
            for unit, own in enumerate(self.units)
        ]
        others = [min((each for each in _NOT_STATIC if each in own), key=own.__getitem__) for own in priced]
        room: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for unit, (own, other) in enumerate(zip(priced, others, strict=True)):
            saving = own[other] - own.get(Precision.STATIC, _NEVER)
            room[_STATIC][unit], room[unit][_OTHER] = max(0, saving), max(0, -saving)
        for (first, second), cost in self.borders.items():
            room[first][second] += cost
            room[second][first] += cost
        static = _near_side_of_cut(room)
        return tuple(Precision.STATIC if unit in static else other for unit, other in enumerate(others))


def total(figures: ByUnit, mix: Mix) -> float:
    return sum(own.get(precision, 0) for own, precision in zip(figures, mix, strict=True))


def chain(costs: Costs, errors: ByUnit, allowed: float) -> list[Mix]:
    """From the fastest mix to the safest, which changes nothing. Each has less error than the one before."""
    safest = (Precision.STORED,) * len(errors)
    return list(
        dict.fromkeys(
            [*(costs.cheapest(errors, price / (allowed or _NOTHING)) for price in (0, *_PRICES)), safest]
        )
    )


def _near_side_of_cut(room: dict[int, dict[int, float]]) -> set[int]:
    """Sends flow along shortest paths until none is left (Edmonds and Karp)."""
    while True:
        came_from, pending = {_STATIC: _STATIC}, deque([_STATIC])
        while pending and _OTHER not in came_from:
            for reached, left in room[here := pending.popleft()].items():
                if left > _NOTHING and reached not in came_from:
                    came_from[reached] = here
                    pending.append(reached)
        if _OTHER not in came_from:
            return set(came_from)
        path = [(came_from[_OTHER], _OTHER)]
        while (here := path[-1][0]) != _STATIC:
            path.append((came_from[here], here))
        flow = min(room[start][end] for start, end in path)
        for start, end in path:
            room[start][end] -= flow
            room[end][start] += flow
