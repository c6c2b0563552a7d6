"""Whether the samples lie in the range that each quantized input was calibrated for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from delegatebench import codes
from delegatebench.analysis.stated_ranges import real_range
from delegatebench.model import Array, Tensor
from delegatebench.notices import Notice
from delegatebench.results.accuracy import InputRange, Range

TOO_WIDE = 8  # Times the values' span: three of the bits are lost.
_MANY_CLIPPED = 0.01
_FAR_OUTSIDE = 0.25  # Of the calibrated span.


@dataclass
class RangeWatch:
    """Real values, against a quantized tensor."""

    tensor: Tensor
    low: float = math.inf
    high: float = -math.inf
    clipped: int = 0
    count: int = 0

    def add(self, values: Array) -> None:
        if not values.size:
            return
        low, high = float(values.min()), float(values.max())
        least, most = real_range(self.tensor)
        least, most = least - self.tensor.scale, most + self.tensor.scale
        if low < least or high > most:
            self.clipped += int(np.count_nonzero((values < least) | (values > most)))
        self.low, self.high = min(self.low, low), max(self.high, high)
        self.count += values.size

    @property
    def clipped_share(self) -> float:
        return self.clipped / max(1, self.count)


def range_fit(calibrated: Range, seen: Range, clipped: float) -> Literal["fits", "too_narrow", "too_wide"]:
    """A calibrated range always holds zero."""
    span = calibrated[1] - calibrated[0]
    if (
        clipped > _MANY_CLIPPED
        and max(calibrated[0] - seen[0], seen[1] - calibrated[1]) > _FAR_OUTSIDE * span
    ):
        return "too_narrow"
    return "too_wide" if span > TOO_WIDE * (max(seen[1], 0) - min(seen[0], 0)) > 0 else "fits"


class InputRanges:
    def __init__(self, names: Sequence[str], forms: Sequence[Tensor | None]) -> None:
        self._watches = {n: (names[n], RangeWatch(form)) for n, form in enumerate(forms) if form}

    def add(self, inputs: Sequence[Array]) -> None:
        for position, (_, watch) in self._watches.items():
            watch.add(inputs[position])

    def ranges(self) -> Iterator[InputRange]:
        for name, watch in self._watches.values():
            if watch.count:
                calibrated, seen, clipped = (
                    real_range(watch.tensor),
                    (watch.low, watch.high),
                    watch.clipped_share,
                )
                fit = range_fit(calibrated, seen, clipped)
                yield InputRange(name=name, calibrated=calibrated, seen=seen, clipped=clipped, fit=fit)

    @property
    def notices(self) -> Iterator[Notice]:
        return (Notice(codes.INPUT_RANGE, misfit_text(each)) for each in self.ranges() if each.fit != "fits")


def span_text(span: Range) -> str:
    return "..".join(f"{end:.0f}" if 999 < abs(end) < 1e7 else f"{end + 0:.3g}" for end in span)


def misfit_text(found: InputRange) -> str:
    (least, most), (low, high) = found.calibrated, found.seen
    effect = f"{found.clipped:.1%} of its values are clipped"
    if found.fit == "too_wide":
        effect = f"it uses {(high - low) / (most - least):.1%} of that range"
    return (
        f'Input "{found.name}" was calibrated for {span_text(found.calibrated)}, and the data lies in '
        f"{span_text(found.seen)}, so {effect}."
    )
