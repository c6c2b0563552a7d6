"""The fastest candidate within an error: a mix for each layer, or int8 throughout."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain as joined

from delegatebench.progress import advance
from delegatebench.quantize.layers import Precision
from delegatebench.search.precision.mixing import ByUnit, Costs, Mix, chain, total
from delegatebench.search.precision.placing import Placement
from delegatebench.search.precision.sensitivity import unit_errors
from delegatebench.search.precision.trials import SMOOTHED, Trial, Trials

_PROBE_WORK, _ALL_PROBES_WORK = 8e9, 300e9  # In MACs.
_PROBE_SAMPLES, _PROBES = (2, 6), (12, 200)
_BYTE_WORK, _MODEL_WORK = 30, 1e9  # To write a model, and to load it.
_MOST_STEPS = 5
_WORTH_A_STEP = 0.005  # Of the original's time.


@dataclass
class Improving:
    """One mix, by ever better methods."""

    trials: Trials
    mix: Mix
    _seen: list[Trial] = field(default_factory=list, init=False)

    @cached_property
    def _pending(self) -> Iterator[Trial]:
        return self.trials.improvements(self.mix)

    def within(self, error: float) -> Trial:
        """The first that is, or else the best."""
        for trial in joined(list(self._seen), self._pending):
            if trial not in self._seen:
                self._seen.append(trial)
            if trial.error <= error:
                return trial
        return self._seen[-1]


@dataclass
class Mixing(Improving):
    """It starts from the fastest mix, and gives up the units that make the most error for their time."""

    offered: Costs
    placement: Placement
    work: float  # Of one sample.
    allowed: float
    errors: ByUnit = field(default=(), init=False)
    _implied: tuple[str, ...] = field(default=(), init=False)
    _chain: list[Mix] = field(default_factory=list, init=False)

    @property
    def costs(self) -> Costs:
        costs = self.offered
        for unit, precision in self.placement.barred:
            costs = costs.without(precision, [unit])
        return costs

    def within(self, error: float) -> Trial:
        if error > 0:
            if (fastest := super().within(error)).error <= error:
                return fastest
            if not self.errors:
                self._smooth(fastest)
                self.errors = self._measure_errors(fastest)
                self._chain = chain(self.costs, self.errors, self.allowed)
            for _ in range(_MOST_STEPS):
                if not (mix := self._next(fastest, error)):
                    break
                self.trials.attempt(fastest.quantizer, mix, (*fastest.methods, *self._implied))
            if passed := [each for each in self.trials.made if each.error <= error]:
                return min(passed, key=lambda each: self.offered.of(each.mix))
        return self.trials.attempt(self.trials.plain, (Precision.STORED,) * len(self.mix))

    def _smooth(self, fastest: Trial) -> None:
        """Smoothing could not be tried on a mix with no dynamic layer, and safer mixes will have some."""
        has_dynamic = any(Precision.DYNAMIC in own for own in self.offered.units)
        if has_dynamic and Precision.DYNAMIC not in fastest.mix and not fastest.quantizer.smooths:
            fastest.quantizer = replace(fastest.quantizer, smooths=True)
            self._implied = (SMOOTHED,)

    def _next(self, fastest: Trial, error: float) -> Mix | None:
        """Between the last mix that failed and the first that passed, the first that is expected to pass."""
        own = [each for each in self.trials.made if each.quantizer is fastest.quantizer]
        failed = min(
            (total(self.errors, each.mix) for each in own if each.error > error), default=float("inf")
        )
        passed = min((self.offered.of(each.mix) for each in own if each.error <= error), default=float("inf"))
        nearest = min(own, key=lambda each: max(each.error / error, error / (each.error or 1e-12)))
        factor = nearest.error / (total(self.errors, nearest.mix) or 1)
        return next(
            (
                mix
                for mix in self._chain
                if (expected := total(self.errors, mix)) < failed
                and expected * factor <= 0.95 * error
                and self.offered.of(mix) < passed - _WORTH_A_STEP
                and not any(each.mix == mix for each in own)
            ),
            None,
        )

    def _measure_errors(self, fastest: Trial) -> ByUnit:
        trials, done = self.trials, 0
        samples = trials.validation[: _between(_PROBE_WORK / self.work, *_PROBE_SAMPLES)]
        each = len(samples) * self.work + trials.plain.model.source.size * _BYTE_WORK + _MODEL_WORK
        probes = _between(_ALL_PROBES_WORK / each, *_PROBES)
        expected = min(
            probes,
            sum(len(own.keys() - {Precision.STORED, Precision.WEIGHTS}) or 1 for own in self.costs.units),
        )

        def probe(mixes: Sequence[Mix]) -> Iterator[float]:
            nonlocal done
            models = (self.placement.unchecked(fastest.quantizer, mix) for mix in mixes)
            for error in trials.grader.errors(models, samples):
                advance("Measuring each layer's error", min(done := done + 1, expected), expected)
                yield error

        return unit_errors(self.costs, probe, probes, self.allowed)


def _between(value: float, least: int, most: int) -> int:
    return min(most, max(least, round(value)))
