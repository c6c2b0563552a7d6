"""Candidates for the result, each with its error on the validation samples, and the methods that lower it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from delegatebench.model import Model
from delegatebench.progress import announce
from delegatebench.quantize.equalizing import Region, equalized, worthwhile_regions
from delegatebench.quantize.gains import Gains
from delegatebench.quantize.layers import Precision
from delegatebench.quantize.quantizer import Quantizer
from delegatebench.quantize.units import Units
from delegatebench.search.precision.calibrating import Calibrator
from delegatebench.search.precision.grading import Grader
from delegatebench.search.precision.mixing import Mix

SMOOTHED = "smoothed inputs"
_EQUALIZED, _COMPENSATED = "equalized channels", "rounding by covariance"
# Of the error. Some methods seldom do harm, and their gain may be hidden by that of a few bad layers.
_BETTER, _NO_WORSE = 0.95, 1.05


@dataclass(eq=False)
class Trial:
    model: Model
    quantizer: Quantizer
    mix: Mix
    error: float  # On the samples or the blank, whichever is worse.
    similarity: float  # On the samples.
    methods: tuple[str, ...] = ()
    time: float | None = None  # Over the original's, once it is measured.


@dataclass
class Trials:
    """It starts with plain rounding, and takes up another method only while the error is too large."""

    plain: Quantizer
    calibrator: Calibrator
    grader: Grader
    validation: list[int]
    write: Callable[[Quantizer, Mix], tuple[Model, Mix]]
    made: list[Trial] = field(default_factory=list)

    def attempt(self, quantizer: Quantizer, mix: Mix, methods: tuple[str, ...] = ()) -> Trial:
        for trial in self.made:
            if trial.quantizer is quantizer and trial.mix == mix:
                return trial
        announce(activity := f"Trying candidate {len(self.made) + 1}")
        model, mix = self.write(quantizer, mix)
        on_samples = self.grader.error(model, self.validation, activity)
        error = max(on_samples, self.grader.blank_error(model))
        self.made.append(Trial(model, quantizer, mix, error, 1 - on_samples, methods))
        return self.made[-1]

    def improvements(self, mix: Mix) -> Iterator[Trial]:
        """The best so far, after each method that may help the mix. No method wins on every model."""
        yield (best := self.attempt(self.plain, mix))
        has_static, has_dynamic = (each in best.mix for each in (Precision.STATIC, Precision.DYNAMIC))
        if (has_static or has_dynamic) and (found := self._equalized(with_gates=False)):
            yield (best := self._better(best, found, _EQUALIZED, _NO_WORSE))
        if has_dynamic:
            smoothed = replace(best.quantizer, smooths=True)
            if any(smoothed.gains(each) is not None for each in smoothed.units.layers if not each.is_uint8):
                yield (best := self._better(best, smoothed, SMOOTHED, _BETTER))
        if (found := self._compensating(best.quantizer)).covariances:
            yield (best := self._better(best, found, _COMPENSATED, _NO_WORSE))
        if has_static and not all(layer.is_uint8 for layer in self.plain.units.layers):
            yield (best := self._better(best, replace(best.quantizer, clips=False), "full ranges", _BETTER))
        # A gate costs a node. Where float is to be had, its layer does better to stay in that.
        if self.plain.units.is_whole and (found := self._equalized(with_gates=True)):
            found = self._compensating(replace(found, clips=best.quantizer.clips))
            methods = tuple(dict.fromkeys([_EQUALIZED, _COMPENSATED, *best.methods, "gated activations"]))
            yield min(best, self.attempt(found, whole_mix(found.units), methods), key=lambda each: each.error)

    def _better(self, best: Trial, quantizer: Quantizer, method: str, share: float) -> Trial:
        trial = self.attempt(quantizer, best.mix, (*best.methods, method))
        return trial if trial.error < share * best.error else best

    @cached_property
    def _regions(self) -> dict[Region, Gains]:
        return worthwhile_regions(self.plain.units, self.plain.values)

    def _equalized(self, *, with_gates: bool) -> Quantizer | None:
        regions = {each: gains for each, gains in self._regions.items() if with_gates or not each.gates}
        if not any(bool(each.gates) is with_gates for each in regions):
            return None
        model = equalized(self.plain.model, self.plain.units, regions)
        units = Units(model.subgraphs[self.plain.units.graph.index], self.plain.units.is_whole)
        return self.calibrator.quantizer(model, units)

    def _compensating(self, quantizer: Quantizer) -> Quantizer:
        return replace(quantizer, covariances=self.calibrator.covariances(quantizer))


def whole_mix(units: Units) -> Mix:
    return tuple(layer.precisions[-1] for layer in units.layers)
