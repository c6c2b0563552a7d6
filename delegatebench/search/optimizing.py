"""`optimize`'s search: the rewrites that are faster, then each layer's precision, then a race."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from delegatebench import codes
from delegatebench.analysis.llm.convention import find_language_model
from delegatebench.errors import EngineUnavailableError, UsageError
from delegatebench.evaluate.bindings import on_default_delegate, with_model
from delegatebench.evaluate.closeness import measure_closeness
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.feeds import feed_of
from delegatebench.model import DType, Model, Op, Quantization
from delegatebench.notices import Notice
from delegatebench.quantize.interface import ends_to_change, with_ends
from delegatebench.quantize.units import Units
from delegatebench.results.fix import RolledBack
from delegatebench.results.optimize import OptimizeReport
from delegatebench.results.scores import similarity_text
from delegatebench.rewrite.declaration import Trigger
from delegatebench.search.candidates import Goal
from delegatebench.search.dropping_in import drop_in_fault
from delegatebench.search.improving import improve
from delegatebench.search.precision.calibrating import uncalibrated
from delegatebench.search.precision.costing import Costing
from delegatebench.search.precision.grading import HeldOut
from delegatebench.search.precision.leaving_out import why_left_out, why_not_taken
from delegatebench.search.precision.placing import Placement
from delegatebench.search.precision.quantizing import Budget, Quantizing, is_much_smaller
from delegatebench.search.precision.reporting import precision_fields
from delegatebench.search.racing import races_against, slowdown
from delegatebench.search.reporting import Findings, fix_report, saved_as
from delegatebench.search.speed import LeastWork, MeasuredTime, with_fastest_rivals
from delegatebench.search.stopwatch import Stopwatch
from delegatebench.targets.target import Target

_TRIGGERS = (Trigger.OVERFLOW, Trigger.PATTERN, Trigger.SPEED, Trigger.REFUSAL)
_LEAST_WIN = 0.02  # Of the time. Less is not worth another file.


@dataclass
class Optimizer(ExitStack):
    goal: Goal
    target: Target
    dataset: Dataset | None
    budget: Budget
    notices: list[Notice] = field(default_factory=list)
    fields: dict[str, Any] = field(default_factory=dict)  # Of the report, beside those of `fix`.

    def __post_init__(self) -> None:
        super().__init__()
        goal = self.goal
        is_language_model, config = find_language_model(goal.model), goal.configs[0]
        self.dataset = None if is_language_model else self.dataset
        self._original = Subject.of(self.target, goal.model, config, self.dataset)
        self._left_out = why_left_out(self._original.binding, sets_io=self.budget.io is not None)
        self._quantizes = bool(self.dataset) and not self._left_out
        self._needs_int8 = config.delegate.integer_only and not self._left_out
        self._must_change = self._needs_int8 or self._changes_io or bool(goal.frozen)
        self._stopwatch: Stopwatch | None = None
        self._cure: Model | None = None  # The rewritten model, if it ends a predicted failure.

    def run(self, path: Path | None) -> tuple[Model, OptimizeReport]:
        self._check()
        why_not_timed = self._start_stopwatch()
        is_last = not (self.dataset or self._changes_io)
        findings = improve(
            self._rewrite_goal(),
            self.target,
            self.dataset,
            must_change=bool(self.goal.frozen),
            is_last=is_last,
        )
        rewritten = findings.model
        self._cure = rewritten if findings.chosen and findings.search.cures(findings.chosen) else None
        if self.goal.frozen and not findings.chosen:
            self.fields["missed"] = (
                f"its sizes cannot be fixed: {'; '.join(each.why for each in findings.rolled_back)}"
            )
            model = self.goal.model
        elif is_last:
            if not self._must_change and (why := self._no_win(findings, rewritten)):
                self._roll_back(findings, why)
            self._note_most_speed_up(model := findings.model)
        else:
            model = self._within_budget(findings, rewritten)
        self.fields["missed"] = self.fields.get("missed") or self._uncured(findings)
        if not findings.races:
            self.fields["why_not_timed"] = why_not_timed
        self.notices += (
            each for race in findings.races.values() for each in race.notices if each.code == codes.NOISY
        )
        self.close()
        findings.notices += self.notices
        model = saved_as(model, None if self.fields.get("missed") else path)
        shown = fix_report(findings, self.goal, self.target, model)
        first, *others = (
            dict(page) | {"command": "optimize", "other_signatures": ()} for page in shown.pages
        )
        pages = [OptimizeReport(**first | self.fields), *(OptimizeReport(**page) for page in others)]
        return model, OptimizeReport.gather(pages, shown.skipped_signatures)

    def _uncured(self, findings: Findings) -> str | None:
        """A backend that needs int8 is asked about the int8 model, in `_fault`."""
        plans = findings.chosen.plans if findings.chosen else findings.search.before
        failing = (node for plan in plans for _, node in plan.later_failures())
        if self._needs_int8 or not (node := next(failing, None)):
            return None
        return (
            f"{self.goal.configs[0].backend} is predicted to take node {node.index} and then fail on it, "
            "and no rewrite cures that."
        )

    def _check(self) -> None:
        """Refuses at once what would be refused after the rewrites."""
        if self._left_out:
            self.notices.append(Notice(codes.NOT_QUANTIZED, self._left_out))
        if self._needs_int8 and not self.dataset:
            raise UsageError(
                f"{self.goal.configs[0].backend} computes only in integers, so this model must become int8. "
                "Give --data with real samples to calibrate on: noise would make it less accurate."
            )
        feed = feed_of(self._original.binding)
        if self.budget.needs_labels and not (feed and feed.labels):
            raise UsageError("--max-accuracy-drop needs labelled data. Give --data and --labels.")
        if self._quantizes:
            self._quantizing(self.goal.model)
        else:
            self._with_io(self.goal.model)

    def _rewrite_goal(self) -> Goal:
        goal = replace(self.goal, triggers=_TRIGGERS, objective=LeastWork)
        if self._needs_int8:  # It refuses every float node, so it is asked once they are int8.
            return replace(
                goal, configs=list(map(on_default_delegate, goal.configs)), triggers=[Trigger.SPEED]
            )
        if self._stopwatch:
            timed = partial(MeasuredTime, self._stopwatch, favours_fewer_nodes=self._quantizes)
            return with_fastest_rivals(replace(goal, objective=timed))
        return goal

    def _start_stopwatch(self) -> str | None:
        """Returns why there is none."""
        if self._needs_int8:
            return f"{self.goal.configs[0].backend} gets int8 throughout, so there was nothing to time."
        try:
            self._stopwatch = self.enter_context(Stopwatch(self._original))
        except EngineUnavailableError as error:
            return str(error)
        return None

    def _no_win(self, findings: Findings, model: Model) -> str | None:
        if model is self._cure:
            return None
        ratios = [race.ratio.estimate for race in findings.races.values() if race.ratio]
        if ratios and min(ratios) > 1 - _LEAST_WIN and not is_much_smaller(model, self.goal.model):
            return f"the model took {ratios[0]:.2f} times as long, which is no clear win"
        return None

    def _note_most_speed_up(self, model: Model) -> None:
        binding = replace(self._original.binding, model=model)
        units = Units(binding.entry.subgraph)
        if self._stopwatch and not self._left_out and not binding.config.delegate.float_only:
            costing = Costing(uncalibrated(model, units), Placement(binding), self._stopwatch)
            self.fields["most_speed_up"] = 1 / costing.time_of(costing.costs())

    def _within_budget(self, findings: Findings, rewritten: Model) -> Model:
        """The first of ever safer models that meets the budget, drops in, and is no slower."""
        for model, found in self._finalists(rewritten):
            self.fields |= {
                "min_similarity": self.budget.min_similarity,
                "max_accuracy_drop": self.budget.accuracy_drop if found.closeness.accuracy else None,
                "similarity": found.closeness.similarity,
                "closeness": found.closeness,
            }
            self.notices += found.notices
            findings.races = {}
            why = self._miss(found) or self._fault(findings, model)
            if self._must_change or not (why := why or self._no_win(findings, model)):
                self.fields["missed"] = why
                self.notices += self._caveats(model)
                return model
            self.fields.clear()
            findings.rolled_back.append(RolledBack(id="all", op="", why=why))
        self._roll_back(findings)
        return self.goal.model

    def _finalists(self, rewritten: Model) -> Iterator[tuple[Model, HeldOut]]:
        if not self._quantizes:
            model = self._with_io(rewritten)
            subject = replace(self._original, binding=with_model(self._original.binding, model))
            truth = self._original
            if self._cure:  # Under this config, the original is wrong.
                truth = replace(
                    truth, binding=replace(truth.binding, config=on_default_delegate(truth.config))
                )
            yield model, HeldOut(*measure_closeness(subject, truth))
            return
        search = self._quantizing(rewritten)
        outcome = search.run(self._for_the_backend if self._needs_int8 else lambda model: model)
        self.fields |= precision_fields(search, outcome, self._stopwatch)
        yield outcome.model, outcome.held_out
        if outcome.trial and rewritten is not self.goal.model:
            yield rewritten, search.held_out(rewritten)

    def _quantizing(self, model: Model) -> Quantizing:
        feed = feed_of(self._original.binding)
        assert feed
        return Quantizing(self._original, model, feed, self.budget, self._stopwatch)

    def _for_the_backend(self, model: Model) -> Model:
        """`fix`, on the int8 model."""
        findings = improve(replace(self.goal, model=model), self.target, self.dataset, must_change=False)
        sites = findings.search.sites_of(findings.chosen) if findings.chosen else []
        self.fields["later_rewrites"] = tuple(
            dict.fromkeys(each.id for site in sites for each in site.rewrites)
        )
        return findings.model

    def _miss(self, found: HeldOut) -> str | None:
        budget, closeness = self.budget, found.closeness
        if budget.is_met(found):
            return None
        if closeness.similarity is None:
            return f"the best candidate gives NaN or Inf, or another shape ({closeness.where})."
        if closeness.accuracy and budget.loses_accuracy(found):
            return (
                f"the best candidate's top-1 changes by {closeness.accuracy.points}. "
                f"--max-accuracy-drop {math.ceil(found.accuracy_drop * 1000) / 10:g}% would accept that."
            )
        reached = similarity_text(closeness.similarity)
        return (
            f"the best candidate has a similarity of {reached}, and the minimum is {budget.min_similarity:g}."
            + f" --min-similarity {reached} is what it can meet." * (closeness.similarity > 0.001)
        )

    def _fault(self, findings: Findings, model: Model) -> str | None:
        if model.subgraphs is self.goal.model.subgraphs:
            return None
        if (size := model.source.size) > self.goal.most_bytes:
            return f"the file would have {size:,} bytes, and --max-growth allows {self.goal.most_bytes:,.0f}"
        if self._needs_int8 and (fault := why_not_taken(with_model(self._original.binding, model))):
            return fault
        if self._stopwatch:
            self._stopwatch.rest()
        if fault := drop_in_fault(self._original, model, self.budget.error, is_frozen=bool(self.goal.frozen)):
            return fault
        originals = [
            self._original,
            *(Subject.of(self.target, self.goal.model, each) for each in self.goal.configs[1:]),
        ]
        findings.races = races_against(
            originals[: None if findings.chosen else 1], model, is_software=not self._stopwatch
        )
        return None if model is self._cure else slowdown(findings.races)

    def _roll_back(self, findings: Findings, why: str | None = None) -> None:
        findings.chosen, findings.races = None, {}
        findings.rolled_back += [RolledBack(id="all", op="", why=why)] if why else []

    @property
    def _changes_io(self) -> bool:
        graph = self._original.binding.entry.subgraph
        return self.budget.io is not None and bool(ends_to_change(graph, self.budget.io))

    def _with_io(self, model: Model) -> Model:
        def refuse(position: int) -> Quantization:
            advice = self._left_out or "Give --data with real samples."
            raise UsageError(
                f"--io {self.budget.io} needs the ranges of this model's float inputs and outputs. {advice}"
            )

        if self.budget.io is None or not self._changes_io:
            return model
        index = self._original.binding.entry.subgraph.index
        return with_ends(
            model, index, self.budget.io, refuse, is_direct=self.goal.configs[0].delegate.integer_only
        )

    def _caveats(self, model: Model) -> Iterator[Notice]:
        graph = model.subgraphs[self._original.binding.entry.subgraph.index]
        if self._changes_io and "TFLITE_METADATA" in model.metadata:
            yield Notice(
                codes.STALE_METADATA,
                "The metadata's normalisation was written for the former input type. An app that follows it "
                "must now quantize those values by the input's scale and zero point.",
            )
        if len(self.goal.configs) > 1 and (self._quantizes or self._changes_io):
            yield Notice(
                codes.NOT_QUANTIZED,
                f'The data and --io are for signature "{self._original.key}". The others got only the '
                "rewrites that keep their outputs. Run optimize on the result with --signature for each.",
            )
        in_float = [
            node
            for called in model.reachable_from(graph.index)
            for node in called.nodes
            if node.op not in (Op.QUANTIZE, Op.DEQUANTIZE)
            and any(each.dtype is DType.FLOAT32 for each in node.outputs)
        ]
        if self._needs_int8 and in_float:
            ops = ", ".join(dict.fromkeys(node.label for node in in_float))
            yield Notice(
                codes.NOT_ALL_INT8, f"These have no int8 form here, or meet a mask, and stay in float: {ops}."
            )
