"""From a model and data to the fastest file that meets the budget on samples that were held out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

from delegatebench.config.binding import Binding
from delegatebench.engines.numpy.threads import BlasThreads
from delegatebench.evaluate.bindings import on_default_delegate, without_caches
from delegatebench.evaluate.paired import start_callers
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.feeds import Blank, Feed
from delegatebench.model import DType, Model, Quantization
from delegatebench.partitioning.planner import predict
from delegatebench.quantize.interface import ends_to_change, with_ends
from delegatebench.quantize.layers import Precision
from delegatebench.quantize.quantizer import Quantizer
from delegatebench.quantize.ranges import covering
from delegatebench.quantize.units import Units
from delegatebench.quantize.writing import write
from delegatebench.rewrite.versions import with_stated_runtime
from delegatebench.search.precision.calibrating import Calibrator, uncalibrated
from delegatebench.search.precision.costing import Costing, unit_macs
from delegatebench.search.precision.finding import Improving, Mixing
from delegatebench.search.precision.grading import (
    Grader,
    HeldOut,
    WeightedBlank,
    allowed_on_blank,
    usable_blank,
)
from delegatebench.search.precision.mixing import Costs, Mix
from delegatebench.search.precision.placing import Placement
from delegatebench.search.precision.splitting import split
from delegatebench.search.precision.trials import Trial, Trials, whole_mix
from delegatebench.search.stopwatch import Stopwatch
from delegatebench.targets.choice import REAL_ENGINE
from delegatebench.targets.target import Target
from delegatebench.verify.criteria import ACCURACY_DROP

_AIM = 0.8  # Of the allowed error. The search fits the validation samples, and others fare a little worse.
_MOST_FALL_BACKS = 2
_LOOSER = 10  # Times the allowed error, for the trade-off.
_MUCH_SMALLER = 0.9
_LITTLE_GAIN = 0.12
_OUTPUT_WORK = 500  # For each value, in MACs.


@dataclass(frozen=True)
class Budget:
    min_similarity: float
    max_accuracy_drop: float | Literal["off"] | None = None  # None: the default, with labels.
    io: DType | None = None

    @property
    def error(self) -> float:
        return 1 - self.min_similarity

    @property
    def needs_labels(self) -> bool:
        return self.max_accuracy_drop is not None and self.accuracy_drop is not None

    @property
    def accuracy_drop(self) -> float | None:
        """The limit that holds where there are labels."""
        if self.max_accuracy_drop == "off":
            return None
        return ACCURACY_DROP if self.max_accuracy_drop is None else self.max_accuracy_drop

    def loses_accuracy(self, found: HeldOut) -> bool:
        return self.accuracy_drop is not None and found.accuracy_drop > self.accuracy_drop

    def is_met(self, found: HeldOut) -> bool:
        return found.error <= self.error and not self.loses_accuracy(found)


@dataclass(frozen=True)
class Outcome:
    """The last candidate that was held to the budget, whether or not it met it."""

    model: Model
    trial: Trial | None  # None: no precision was worth trying.
    held_out: HeldOut
    fall_backs: int = 0
    looser: tuple[float, Trial] | None = None  # A lower similarity, and what it would allow.


class Quantizing:
    def __init__(
        self, original: Subject, model: Model, feed: Feed, budget: Budget, stopwatch: Stopwatch | None
    ) -> None:
        """`model` is the original after its rewrites. Outputs are always compared on this host."""
        self.budget, self._feed, self._stopwatch = budget, feed, stopwatch
        self._here = Target(timeout=original.target.timeout) if original.target.is_device else original.target
        self._binding = Binding(model, without_caches(original.config), given=original.binding.given)
        plain = on_default_delegate(original.config)
        self._original = Subject(
            replace(self._here, engines=(REAL_ENGINE,)), replace(original.binding, config=plain)
        )
        self.units = Units(self._binding.entry.subgraph, original.config.delegate.integer_only)
        self.placement, self.macs = Placement(self._binding), unit_macs(self._binding, self.units)
        plan = predict(Binding(model, plain), advise=False)
        self.all_macs = sum(node.macs or 0 for _, node in plan.counted_nodes())
        self._work = sample_work(self._binding, self.units)
        self.split = split(feed, self._work, budget.accuracy_drop if budget.needs_labels else None)
        self.finder: Improving | None = None

    @cached_property
    def costing(self) -> Costing | None:
        """None where there is nothing to choose."""
        if self.units.is_whole or self._binding.config.delegate.float_only or not self.units.layers:
            return None
        return Costing(uncalibrated(self._binding.model, self.units), self.placement, self._stopwatch)

    def run(self, finish: Callable[[Model], Model]) -> Outcome:
        """`finish` is the last change to a candidate."""
        costs = self.costing and self.costing.costs()
        mix = costs.cheapest() if costs else (Precision.STORED,) * len(self.units.layers)
        may_stay = not self.units.is_whole and self.budget.io is None
        if may_stay and set(mix) <= {Precision.STORED}:
            return Outcome(self._binding.model, None, self.held_out(self._binding.model))
        if self._stopwatch:
            self._stopwatch.rest()
        own = Subject(self._here, self._binding)
        # Our own kernels are slow, so XNNPACK stands in for them until the held-out samples.
        with (
            self._grader(self._original if own.engine == "numpy" else own) as grader,
            BlasThreads(1),  # Idle threads spin, on the cores that the two workers need.
        ):
            trials = Trials(self._plain, self._calibrator, grader, self.split.validation, self._write)
            if costs and self._is_static_hopeless(costs, trials):
                mix = (costs := costs.without(Precision.STATIC)).cheapest()
            self.finder = finder = (
                Mixing(trials, mix, costs, self.placement, self._work, self.budget.error)
                if costs
                else Improving(trials, whole_mix(self.units) if self.units.is_whole else mix)
            )
            held_out = self.held_out if own.engine == "numpy" else partial(self._held_out, grader)
            outcome = self._accepted(finder, finish, held_out)
            is_float = outcome.trial and set(outcome.trial.mix) <= {Precision.STORED, Precision.WEIGHTS}
            if may_stay and is_float and not is_much_smaller(outcome.model, self._binding.model):
                outcome = Outcome(self._binding.model, None, held_out(self._binding.model))
            looser = _LOOSER * self.budget.error
            if isinstance(finder, Mixing) and finder.errors and 0 < looser < 0.5:
                outcome = replace(outcome, looser=(round(1 - looser, 12), finder.within(_AIM * looser)))
        return outcome

    def _is_static_hopeless(self, costs: Costs, trials: Trials) -> bool:
        """It wins little and loses much, as on a transformer. Then its layers need not be probed."""
        assert self.costing
        gain = 1 - self.costing.time_of(costs) / self.costing.time_of(costs.without(Precision.STATIC))
        if not 0 < gain < _LITTLE_GAIN:
            return False
        return trials.attempt(trials.plain, costs.cheapest()).error > _LOOSER * self.budget.error

    def held_out(self, model: Model) -> HeldOut:
        with self._grader(Subject(self._here, self._binding)) as grader:
            return self._held_out(grader, model)

    def _held_out(self, grader: Grader, model: Model) -> HeldOut:
        return grader.held_out(model, self.split.held_out, needs_labels=self.budget.needs_labels)

    def _accepted(
        self, finder: Improving, finish: Callable[[Model], Model], held_out: Callable[[Model], HeldOut]
    ) -> Outcome:
        """After a miss, the search aims lower by as much. Its last resort is the safest candidate."""
        budget, outcome = self.budget, None
        aim = budget.error * (1 if self.units.is_whole else _AIM)
        for fall_backs in range(_MOST_FALL_BACKS + 2):
            trial = finder.within(aim if fall_backs <= _MOST_FALL_BACKS else 0)
            if outcome and trial is outcome.trial:
                continue
            model = finish(trial.model)
            outcome = Outcome(
                model, trial, found := held_out(model), outcome.fall_backs + 1 if outcome else 0
            )
            if budget.is_met(found):
                break
            over = max(found.error / (budget.error or 1), 4 if budget.loses_accuracy(found) else 1)
            aim = trial.error * _AIM / over
        assert outcome
        return outcome

    @cached_property
    def _blank(self) -> Blank | None:
        """Real data seldom has one, and rounding errors that cancel on a photo add up on it."""
        return usable_blank(self._original, self._feed)

    @cached_property
    def _calibrator(self) -> Calibrator:
        return Calibrator(self._original.target, self._feed, self.split.calibration, self._blank)

    @cached_property
    def _plain(self) -> Quantizer:
        return self._calibrator.quantizer(self._binding.model, self.units)

    def _write(self, quantizer: Quantizer, mix: Mix) -> tuple[Model, Mix]:
        quantized, mix = (
            (write(quantizer, mix), mix) if self.units.is_whole else self.placement.written(quantizer, mix)
        )
        model, graph = quantized.model, self.units.graph
        if (io := self.budget.io) is not None and ends_to_change(graph, io):
            model = with_ends(model, graph.index, io, self._range_of_end, is_direct=self.units.is_whole)
        return with_stated_runtime(model, self._original.binding.model), mix

    def _range_of_end(self, position: int) -> Quantization:
        graph = self.units.graph
        values = self._plain.values[(*graph.inputs, *graph.outputs)[position].index]
        return covering(float(values.lows.min()), float(values.highs.max()))

    @contextmanager
    def _grader(self, subject: Subject) -> Iterator[Grader]:
        weight = self.budget.error / allowed_on_blank(self.budget.error)
        blank = WeightedBlank(self._blank, weight) if self._blank else None
        with start_callers(subject, self._original) as callers:
            yield Grader(subject, self._original, self._feed, callers, blank)


def sample_work(binding: Binding, units: Units) -> float:
    """Of running one sample and judging its outputs, in MACs."""
    outputs = binding.prepared.model.subgraphs[units.graph.index].outputs
    return 1 + float(unit_macs(binding, units).sum()) + _OUTPUT_WORK * sum(tensor.size for tensor in outputs)


def is_much_smaller(model: Model, original: Model) -> bool:
    return model.source.size < _MUCH_SMALLER * original.source.size
