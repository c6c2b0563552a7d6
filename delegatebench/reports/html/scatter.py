"""A scatter block's layout. Places are percentages of the frame, so the text keeps its size at any width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from delegatebench.reports.blocks import Point, Scatter

_FRAME = (250, 280)  # In pixels, on the narrowest screen. What is apart there is apart on any.
_LETTER, _LINE, _RADIUS = 7.2, 14, 6
_MOST_TICKS = 5
_Box = tuple[float, float, float, float]  # Left, top, right, bottom.


@dataclass(frozen=True)
class Label:
    text: str
    dx: float  # In pixels from its point, to its middle.
    dy: float
    leader: str  # A path from its point, unless it stands right beside that.


@dataclass(frozen=True)
class Dot:
    point: Point
    x: float
    y: float
    label: Label


@dataclass(frozen=True)
class Plot:
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    dots: list[Dot]
    is_numbered: bool  # The labels did not fit, so a key has them.


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float]) -> "_Axis":
        low, high = min(values, default=0), max(values, default=1)
        margin = 0.12 * (high - low) or 0.01 * abs(high) or 1
        return cls(low - margin, high + margin)

    def place(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def ticks(self) -> list[tuple[float, str]]:
        least = (self.high - self.low) / _MOST_TICKS
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        places = max(0, -math.floor(math.log10(step) + 1e-9))
        values = (n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1))
        return [(self.place(value), f"{value:,.{places}f}") for value in values]


def plot(block: Scatter) -> Plot:
    points = [point for point in block.points if math.isfinite(point.x) and math.isfinite(point.y)]
    across, up = _Axis.around([p.x for p in points]), _Axis.around([p.y for p in points])
    places = [(across.place(point.x), round(100 - up.place(point.y), 2)) for point in points]
    labels, collisions = _labels(places, [point.label for point in points])
    if collisions:
        labels, _ = _labels(places, [str(number) for number in range(1, len(points) + 1)])
    dots = [Dot(point, *place, label) for point, place, label in zip(points, places, labels, strict=True)]
    return Plot(across.ticks(), [(round(100 - at, 2), text) for at, text in up.ticks()], dots, collisions > 0)


def _labels(places: Sequence[tuple[float, float]], texts: Sequence[str]) -> tuple[list[Label], int]:
    """Each takes the nearest spot that is free, and the count says how many found none."""
    width, height = _FRAME
    centres = [(x * width / 100, y * height / 100) for x, y in places]
    taken = [_box(x, y, 2 * _RADIUS, 2 * _RADIUS) for x, y in centres]
    labels, collisions = [], 0
    for (x, y), text in zip(centres, texts, strict=True):
        length = _LETTER * len(text) + 4
        aside = length / 2 + _RADIUS + 0.5
        rises = (0, -18, 18, -32, 32, -46, 46)
        spots = [(dx, dy) for dy, dx in product(rises, (0, aside, -aside))]
        free = [spot for spot in spots if _is_free(_box(x + spot[0], y + spot[1], length, _LINE), taken)]
        dx, dy = (free or spots)[0]
        collisions += not free
        taken.append(_box(x + dx, y + dy, length, _LINE))
        leader = f"M0 0L{_RADIUS * np.sign(dx):g} {dy - 4 * np.sign(dy):g}" if dy else ""
        labels.append(Label(text, round(dx, 1), dy, leader))
    return labels, collisions


def _box(x: float, y: float, width: float, height: float) -> _Box:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _is_free(box: _Box, taken: Sequence[_Box]) -> bool:
    left, top, right, bottom = box
    is_inside = left >= 0 and top >= 0 and right <= _FRAME[0] and bottom <= _FRAME[1]
    return is_inside and not any(left < r and right > x and top < b and bottom > y for x, y, r, b in taken)
