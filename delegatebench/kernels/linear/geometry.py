"""Where a sliding window falls on its input."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from delegatebench.model import Options, Padding, Shape


class WindowSpan(NamedTuple):
    """The stretch of padded input under some windows: `source` of the input lies at `inside` of it."""

    length: int
    inside: slice
    source: slice

    @property
    def is_padded(self) -> bool:
        return bool(self.inside.stop - self.inside.start < self.length)


@dataclass(frozen=True)
class Axis:
    """One axis of the input, with the window that slides along it."""

    extent: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    padding: Padding = Padding.VALID

    @property
    def width(self) -> int:
        """From the first tap to the last."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def count(self) -> int:
        """The output's extent."""
        return max(0, (self.extent - (1 if self.padding is Padding.SAME else self.width)) // self.stride + 1)

    @property
    def before(self) -> int:
        """The padding ahead of the input. An odd total puts the larger part behind."""
        return max(0, (self.count - 1) * self.stride + self.width - self.extent) // 2

    def span(self, start: int, stop: int) -> WindowSpan:
        """What the outputs from `start` to `stop` read."""
        first, length = start * self.stride - self.before, (stop - start - 1) * self.stride + self.width
        low, high = max(first, 0), min(first + length, self.extent)
        return WindowSpan(length, slice(low - first, high - first), slice(low, high))

    def tap(self, tap: int) -> tuple[slice, slice]:
        """The outputs for which this tap lies on the input, and the input elements under it."""
        offset = tap * self.dilation - self.before
        start = max(0, -(offset // self.stride))
        count = max(0, min(self.count, (self.extent - 1 - offset) // self.stride + 1) - start)
        first = start * self.stride + offset
        return slice(start, start + count), slice(first, first + count * self.stride, self.stride)


def spread_extent(extent: int, taps: int, stride: int, padding: Padding) -> int:
    """The output's extent in MediaPipe's transposed convolution, which has no operand that gives it."""
    last = min(taps, (extent - 1) % stride + 1) if padding is Padding.SAME else taps
    return (extent - 1) * stride + last


@dataclass(frozen=True)
class Window:
    """How a window moves over the spatial axes of a channels-last tensor."""

    strides: Shape = ()
    dilations: Shape = ()
    padding: Padding = Padding.VALID

    def __post_init__(self) -> None:
        if min(self.strides + self.dilations, default=1) < 1:
            raise ValueError(f"strides {self.strides} and dilations {self.dilations} must be positive")

    @classmethod
    def of(cls, options: Options) -> "Window":
        letters = [letter for letter in "dhw" if f"stride_{letter}" in options.fields]
        return cls(
            tuple(options.fields[f"stride_{letter}"] for letter in letters),
            tuple(options.fields.get(f"dilation_{letter}_factor", 1) for letter in letters),
            options.padding,
        )

    def axes(self, shape: Sequence[int], taps: Sequence[int]) -> list[Axis]:
        """Every axis but the channels. The batch comes first, under a window of one tap."""
        if len(shape) != len(self.strides) + 2 or len(taps) != len(self.strides) or min(taps, default=1) < 1:
            raise ValueError(f"a window of {list(taps)} does not fit a tensor of {list(shape)}")
        spatial = zip(shape[1:-1], taps, self.strides, self.dilations, strict=True)
        return [Axis(shape[0]), *(Axis(*fields, self.padding) for fields in spatial)]
