"""Running a suite's checks. One subject's failure never stops the others."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

from delegatebench.commands.comparison.changes import changes_between
from delegatebench.commands.comparison.sides import Side, named_engine
from delegatebench.commands.gate import placement_checks
from delegatebench.commands.gate.baselines import Context, Finder, open_baseline
from delegatebench.commands.gate.conclusion import conclude
from delegatebench.commands.gate.run_checks import Trial
from delegatebench.commands.gate.suite import Subject, Suite
from delegatebench.errors import DelegateBenchError, UsageError
from delegatebench.measure.ratio import ALPHA
from delegatebench.model.loader import load_model
from delegatebench.notices import Notice
from delegatebench.results.gate import Check, GateReport, GateResult, Shard, subject_prefix
from delegatebench.results.report import Failure, ModelInfo, Result
from delegatebench.targets.host import environment


def run_gate(suite: Suite, context: Context, part: int = 1, count: int = 1) -> GateReport:
    """Shard `part` of `count`."""
    named_engine(context.settings)
    judged = []
    warnings: list[Notice] = []
    with open_baseline(suite.baseline, suite, context) if suite.baseline else nullcontext() as find:
        judge = _Judge(suite, context, find)
        for position in suite.positions(part, count):
            subject = suite.subjects[position]
            context.settings.progress(f"Checking {subject.model_path} on {subject.config_name}")
            side, checks, notices = judge.subject(subject)
            named = side.result.model_copy(update={"position": position, "config_name": subject.config_name})
            judged.append((replace(side, result=named, live=None), checks))
            about = "" if suite.is_single else subject_prefix(subject.model_path, subject.config_name)
            warnings.extend(Notice(notice.code, about + notice.message) for notice in notices)
    shard = Shard(suite=suite.digest(), parts=(part,), count=count) if count > 1 else None
    return conclude(judged, warnings, baseline=suite.baseline, strict=suite.strict, shard=shard)


def alpha_per_timing(suite: Suite, engines: tuple[str, ...] = ()) -> float:
    """Split over all that the whole suite could time, so that neither its size nor sharding matters."""
    timed = sum(
        subject.limits.max_slowdown != "off"
        and bool(subject.saved or engines or set(subject.config.delegate.engines) - {"numpy"})
        for subject in suite.subjects
    )
    return ALPHA / max(1, timed)


class _Judge:
    def __init__(self, suite: Suite, context: Context, find: Finder | None) -> None:
        self.suite, self.context, self.find = suite, context, find
        self.alpha = alpha_per_timing(suite, context.settings.engines)

    def subject(self, subject: Subject) -> tuple[Side, list[Check], list[Notice]]:
        side = self._open(subject)
        own = {name: getattr(side.result, name) for name in Result.model_fields}
        side = replace(side, result=GateResult(**own))
        if side.result.error:
            return side, [Check.failed_to_run("model", side.result.error)], []
        plan = side.result.placement
        trial = Trial(
            side, subject.limits, self.context.settings, [*subject.notices, *(plan.warnings if plan else ())]
        )
        checks = [*placement_checks.absolute_checks(plan, subject.limits), *trial.absolute_checks()]
        checks.extend(self._against_baseline(subject, trial))
        return trial.side, checks, trial.notices

    def _open(self, subject: Subject) -> Side:
        if subject.saved:
            return subject.saved
        info = ModelInfo(path=subject.path)
        try:
            model = load_model(subject.path)
            info = ModelInfo.of(model)
            return self.context.side(model, subject.config)
        except DelegateBenchError as error:
            return Side(Result.failed(info, subject.config, error), environment()["host"])

    def _against_baseline(self, subject: Subject, trial: Trial) -> Iterator[Check]:
        if not self.find:
            return
        lacking = f"the baseline {self.suite.baseline} has no {subject.model_path} on {subject.backend}"
        try:
            former = self.find(subject)
            if former is None and self.suite.is_single:
                raise UsageError(f"{lacking}. Check the path and --config, or choose another baseline.")
        except DelegateBenchError as error:
            yield Check.failed_to_run("baseline", Failure.of(error))
            return
        if former is None:
            yield Check(name="baseline", status="new", message=f"{lacking}, so only absolute limits apply")
            return
        before, after = former.side.result, trial.side.result
        changes = changes_between(before, after)
        trial.side = replace(trial.side, result=after.model_copy(update={"changes": changes}))
        trial.notices.extend(former.notices)
        yield from placement_checks.relative_checks(before, after, changes, subject.limits)
        if subject.limits.max_slowdown != "off":
            yield trial.slowdown(former.side, changes, self.alpha)
