"""Running a suite's checks. One case's failure never stops the others."""

from collections.abc import Iterator
from contextlib import nullcontext

from delegatebench.commands.comparison.changes import changes_between
from delegatebench.commands.comparison.sides import Side
from delegatebench.commands.gate import placement_checks
from delegatebench.commands.gate.baselines import Context, Finder, open_baseline
from delegatebench.commands.gate.conclusion import Judged, conclude
from delegatebench.commands.gate.run_checks import Trial
from delegatebench.commands.gate.suite import Case, Suite
from delegatebench.errors import DelegateBenchError, UsageError
from delegatebench.measure.ratio import ALPHA
from delegatebench.model.loader import load_model
from delegatebench.progress import announce
from delegatebench.results.gate import Check, GateReport, GateResult, Shard
from delegatebench.results.report import Failure, ModelInfo, Result, distinct
from delegatebench.targets.choice import named_engine
from delegatebench.targets.host import environment


def run_gate(suite: Suite, context: Context, part: int = 1, count: int = 1) -> GateReport:
    """Shard `part` of `count`."""
    named_engine(context.target)
    with open_baseline(suite.baseline, suite, context) if suite.baseline else nullcontext() as find:
        judge = _Judge(suite, context, find)
        judged = [judge.case(position) for position in suite.positions(part, count)]
    warnings = [
        notice if suite.is_single else each.result.labelled(notice)
        for each in judged
        for notice in each.result.warnings
    ]
    shard = Shard(suite=suite.digest(), parts=(part,), count=count) if count > 1 else None
    return conclude(judged, warnings, baseline=suite.baseline, strict=suite.strict, shard=shard)


def alpha_per_timing(suite: Suite, engines: tuple[str, ...] = ()) -> float:
    """Split over all that the whole suite could time, so that neither its size nor sharding matters."""
    timed = sum(
        case.limits.max_slowdown != "off"
        and bool(case.saved or engines or set(case.config.delegate.engines) - {"numpy"})
        for case in suite.cases
    )
    return ALPHA / max(1, timed)


class _Judge:
    def __init__(self, suite: Suite, context: Context, find: Finder | None) -> None:
        self.suite, self.context, self.find = suite, context, find
        self.alpha = alpha_per_timing(suite, context.target.engines)

    def case(self, position: int) -> Judged:
        case = self.suite.cases[position]
        announce(f"Checking {case.model_path} on {case.config_name}")
        trial = Trial(self._open(case), case.limits, self.context.target)
        if error := trial.side.result.error:
            checks = [Check.failed_to_run("model", error)]
        else:
            trial.notices += [*case.notices, *trial.side.result.placement_warnings]
            checks = [
                *placement_checks.absolute_checks(trial.side.result.placement, case.limits),
                *trial.absolute_checks(),
                *self._against_baseline(case, trial),
            ]
        result = GateResult(
            **{name: getattr(trial.side.result, name) for name in Result.model_fields},
            position=position,
            config_name=case.config_name,
            changes=trial.changes,
            warnings=distinct(trial.notices),
        )
        return Judged(result, trial.side.host, checks)

    def _open(self, case: Case) -> Side:
        if case.saved:
            return case.saved
        info = ModelInfo(path=case.path)
        try:
            model = load_model(case.path)
            info = ModelInfo.of(model)
            return self.context.side(model, case.config)
        except DelegateBenchError as error:
            return Side(Result.failed(info, case.config, error), environment()["host"])

    def _against_baseline(self, case: Case, trial: Trial) -> Iterator[Check]:
        if not self.find:
            return
        lacking = f"the baseline {self.suite.baseline} has no {case.model_path} on {case.backend}"
        try:
            former = self.find(case)
            if former is None and self.suite.is_single:
                raise UsageError(f"{lacking}. Check the path and --config, or choose another baseline.")
        except DelegateBenchError as error:
            yield Check.failed_to_run("baseline", Failure.of(error))
            return
        if former is None:
            yield Check(name="baseline", status="new", message=f"{lacking}, so only absolute limits apply")
            return
        before, after = former.side.result, trial.side.result
        trial.changes = changes = changes_between(before, after)
        trial.notices.extend(former.notices)
        yield from placement_checks.relative_checks(before, after, changes, case.limits)
        if case.limits.max_slowdown != "off":
            yield trial.slowdown(former.side, changes, self.alpha)
