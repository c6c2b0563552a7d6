"""One node's error over the samples, and what it is made of."""

import math
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from delegatebench.analysis.stated_ranges import real_range
from delegatebench.inputs.real_values import is_quantized, to_real
from delegatebench.kernels.dynamic_range import quantize_rows
from delegatebench.kernels.quantization import quantize
from delegatebench.model import Array, Node, Tensor
from delegatebench.results.accuracy import LayerCause, Range
from delegatebench.verify.fidelity.input_ranges import RangeWatch
from delegatebench.verify.tolerance import relative, squared_error

HISTOGRAM_BINS = 40
NO_ERROR = 1e-4  # Float arithmetic alone stays below this.
_KEPT_PER_SAMPLE = 256
_MASKED = -1e3  # At or below it, a value stands for -inf: in a softmax's mask, or in a pool's padding.
_TINY = 1e-30
_EXPLAINS = 0.2  # A cause this much smaller than the error may still be behind it: layers amplify.


@dataclass
class Fit:
    """How well a tensor's quantization, if it has any, holds the values that it should."""

    tensor: Tensor
    squares: Array = field(default_factory=lambda: np.zeros(3))  # Of clipping, rounding and the values.
    kept: list[Array] = field(default_factory=list)
    low: float = math.inf
    high: float = -math.inf

    def __post_init__(self) -> None:
        self.watch = RangeWatch(self.tensor) if is_quantized(self.tensor) else None

    def add(self, values: Array, truth: Array) -> None:
        """`truth` is the reference's own tensor, which is what calibration should have seen."""
        if not (truth := truth[np.isfinite(truth)]).size:
            return
        self.low, self.high = min(self.low, float(truth.min())), max(self.high, float(truth.max()))
        self.kept.append(
            truth[np.random.default_rng(len(self.kept)).integers(0, truth.size, _KEPT_PER_SAMPLE)]
        )
        if self.watch:
            values = values[np.isfinite(values)]
            self.watch.add(values)
            inside = values.clip(*real_range(self.tensor))
            clipping, size = squared_error(inside, values)
            rounded = to_real(quantize(inside, self.tensor), self.tensor)
            self.squares += (clipping, squared_error(rounded, inside)[0], size)

    def add_dynamic(self, values: Array) -> None:
        """For an input that the kernel quantizes to 8 bits as it runs."""
        if values.size and values.ndim and np.isfinite(values).all():
            self.add(values, values)
            axes = (1, 2, 3) if values.ndim == 4 else (-1,)
            steps, scales = quantize_rows(values.astype(np.float32), asymmetric=True, axis=axes)
            self.squares[1:] += squared_error(steps * scales, values)

    @property
    def causes(self) -> dict[LayerCause, float]:
        clipping, rounding, size = self.squares
        return {"clipping": relative(clipping, size), "coarse_scale": relative(rounding, size)}

    @property
    def error(self) -> float:
        return math.hypot(*self.causes.values())

    @property
    def seen(self) -> Range | None:
        return (self.low, self.high) if self.kept else None

    def histogram(self) -> tuple[int, ...]:
        if not self.kept:
            return ()
        places = (np.concatenate(self.kept).astype(np.float64) - self.low) / (self.high - self.low or 1)
        return tuple(np.histogram(places.clip(0, 1), HISTOGRAM_BINS, (0, 1))[0].tolist())


@dataclass
class NodeError:
    node: Node
    output: Fit
    inputs: list[Fit]  # Those whose rounding is this node's doing: the model's own, and dynamic ones.
    weights_error: float | None = None
    channel_error: float = 0  # Of the median channel, for weights that share one scale.
    bias_gap: float = 0
    may_hold: Literal["mask", "padding"] | None = None  # Values whose size means nothing.
    mask_value: float = 0  # The lowest, if it did hold a mask.
    mask_leak: float = 0  # The weight that a softmax would give a masked score, against one that is not.
    is_variance: bool = False
    root_error: float = 0  # Of a variance's median root, on the worst sample. A few large ones hide the rest.
    own: Array = field(default_factory=lambda: np.zeros(2))  # Squares of the error and of the values.
    total: Array = field(default_factory=lambda: np.zeros(2))
    values: int = 0

    def add(self, alone: Array, ideal: Array, truth: Array, observed: Array | None) -> None:
        """`alone` is from the reference's inputs, as the model stores them. `ideal` is from the same."""
        if self.may_hold:
            alone, ideal = self._unmasked(alone.ravel(), ideal.ravel())
            is_kept = truth.ravel() > _MASKED
            if observed is not None and observed.size == truth.size:
                observed = observed.ravel()[is_kept]
            truth = truth.ravel()[is_kept]
        if self.is_variance and self.output.watch and ideal.size:
            got, wanted = (np.sqrt(np.nan_to_num(each.ravel()).clip(0)) for each in (alone, ideal))
            shares = np.abs(got - wanted) / np.maximum(got, wanted).clip(_TINY)
            self.root_error = max(self.root_error, float(np.median(shares)))
        error, size = squared_error(alone, ideal)
        true_size = squared_error(truth, truth)[1]
        self.own += (min(error, 1e300), max(size, true_size))
        self.values += ideal.size
        self.output.add(ideal, truth)
        if observed is not None and observed.size == truth.size:
            self.total += (squared_error(observed, truth)[0], true_size)

    def _unmasked(self, alone: Array, ideal: Array) -> tuple[Array, Array]:
        """A mask would hide every other error by its size, and its own loss by being infinite."""
        masked = ideal <= _MASKED
        if self.may_hold == "mask" and masked.any() and not masked.all():
            gap = float(alone[masked].max()) - float(alone[~masked].mean(dtype=np.float64))
            self.mask_value = min(self.mask_value, float(ideal[masked].min()))
            self.mask_leak = max(self.mask_leak, math.exp(min(gap, 0)))
        return alone[~masked], ideal[~masked]

    @property
    def own_error(self) -> float:
        return max(min(relative(*self.own), 1e9), self.mask_leak, self.root_error)

    @property
    def total_error(self) -> float | None:
        return error if math.isfinite(error := relative(*self.total)) else None

    def without_rest(self) -> "NodeError":
        """With only the error that its output's quantization explains."""
        return replace(self, own=np.array([self.output.error**2, 1]) * self.own[1])

    def without_output(self) -> "NodeError":
        """With only the error that its output's quantization does not explain."""
        rest = max(0, self.own_error**2 - self.output.error**2)
        output = copy(self.output)
        output.squares = self.output.squares * (0, 0, 1)
        return replace(self, output=output, own=np.array([rest, 1]) * self.own[1])

    def cause(self) -> tuple[LayerCause | None, Fit]:
        """With the tensor that it lies in."""
        if self.own_error < NO_ERROR:
            return None, self.output
        is_widened = self.mask_value and self.output.watch and real_range(self.output.tensor)[0] <= _MASKED
        if self.mask_leak >= self.own_error or is_widened:
            return "mask", self.output
        found = [(error, cause, self.output) for cause, error in self.output.causes.items()]
        rest = math.sqrt(max(0, min(relative(*self.own), 1e9) ** 2 - self.output.error**2))
        if rest > max(error for error, _, _ in found):
            bias_error = relative(self.bias_gap**2 * self.values, self.own[1])
            found = [(error, cause, fit) for fit in self.inputs for cause, error in fit.causes.items()]
            found.append(
                (max(self.weights_error or 0, self.channel_error, bias_error), "weights", self.output)
            )
            # A dynamic input's error can be any share of the result: its outliers may meet small weights.
            dynamic = next((fit for fit in self.inputs if not fit.watch), None)
            found.append(
                (rest * _EXPLAINS, "coarse_scale" if dynamic else "arithmetic", dynamic or self.output)
            )
        _, cause, fit = max(found, key=lambda each: each[0])
        return cause, fit
