"""Running a suite's checks, on every signature of every case. One case's failure never stops the others."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext, suppress

from delegatebench.config.signatures import ALL
from delegatebench.errors import DelegateBenchError, InputError, UsageError
from delegatebench.evaluate.sides import Side, counterpart, with_data
from delegatebench.gating import placement_checks
from delegatebench.gating.accuracy_checks import accuracy_checks
from delegatebench.gating.baselines import Finder, Former, GateContext, open_baseline
from delegatebench.gating.budget_checks import budget_checks
from delegatebench.gating.conclusion import CheckedResult, conclude
from delegatebench.gating.estimate_checks import estimate_checks
from delegatebench.gating.limits import ACCEPTABLE, DATA_KEYS, GateLimits
from delegatebench.gating.output_checks import output_checks
from delegatebench.gating.suite import CHECKS_NOTHING, Suite, SuiteCase
from delegatebench.gating.timing_checks import timing_checks
from delegatebench.gating.trial import Trial
from delegatebench.gating.upper_bounds import allowing_for_bound
from delegatebench.inputs.data.dataset import open_data
from delegatebench.measure.ratio import ALPHA
from delegatebench.progress import announce
from delegatebench.results.gate import Check, GateReport, GateResult, Shard
from delegatebench.results.report import Failure, ModelInfo, Result, distinct
from delegatebench.targets.choice import named_engine
from delegatebench.verify.changes import changes_between
from delegatebench.verify.interface_changes import lacks_metadata_record


def run_gate(suite: Suite, context: GateContext, part: int = 1, count: int = 1) -> GateReport:
    """Shard `part` of `count`."""
    named_engine(context.target)
    with open_baseline(suite.baseline, suite, context) if suite.baseline else nullcontext() as find:
        judge = _Judge(suite, context, find)
        judged = [each for position in suite.positions(part, count) for each in judge.case(position)]
    if suite.is_bare and not any(c.status in ("fail", "error") for each in judged for c in each.checks):
        raise UsageError(f"this gate {CHECKS_NOTHING}")
    warnings = [
        notice if suite.is_single and len(judged) == 1 else each.result.labelled(notice)
        for each in judged
        for notice in each.result.warnings
    ]
    shard = Shard(suite=suite.digest(), parts=(part,), count=count) if count > 1 else None
    return conclude(
        judged,
        warnings,
        baseline=suite.baseline,
        strict=suite.strict,
        shard=shard,
        facts=context.target.environment(),
    )


def alpha_per_timing(suite: Suite, engines: tuple[str, ...] = ()) -> float:
    """Split over all that the whole suite could time, so that neither its size nor sharding matters."""
    timed = sum(
        case.limits.max_slowdown != "off"
        and bool(case.saved or engines or set(case.config.delegate.engines) - {"numpy"})
        for case in suite.cases
    )
    return ALPHA / max(1, timed)


class _Judge:
    def __init__(self, suite: Suite, context: GateContext, find: Finder | None) -> None:
        self.suite, self.context, self.find = suite, context, find
        self.alpha = alpha_per_timing(suite, context.target.engines)

    def case(self, position: int) -> Iterator[CheckedResult]:
        case = self.suite.cases[position]
        announce(f"Checking {case.model_path} on {case.config_name}")
        with ExitStack() as files:
            yield from self._judged(position, case, files)

    def _judged(self, position: int, case: SuiteCase, files: ExitStack) -> Iterator[CheckedResult]:
        sides = self._open(case, files)
        is_open = not all(side.result.error for side in sides)
        former = self._former(case) if is_open else None
        trials = [self._trial(case, side, former, is_first=side is sides[0]) for side in sides]
        matched = [trial for trial in trials if trial.former]
        for trial in matched:  # The first of them answers for the whole model's interface.
            assert trial.former
            trial.changes = changes_between(
                trial.former.result,
                trial.side.result,
                with_interface=trial is matched[0],
                is_named=case.config.signature not in (None, ALL),
            )
        keys = tuple(side.result.signature_key for side in (self._saved_with(case) if case.saved else sides))
        for trial in trials:
            trial.keys = keys
        checks = [list(self._checks(trial, former, self.alpha / len(trials))) for trial in trials]
        is_dead = [len(trials) > 1 and trial.is_dead for trial in trials]
        for trial, own, dead in zip(trials, checks, is_dead, strict=True):
            if dead and not all(is_dead):
                own = [_dead_signature(trial)]
            if matched and trial is matched[0]:
                own = [_interface(trial), *own]
            found = trial.result()
            result = GateResult(
                **{name: getattr(found, name) for name in Result.model_fields},
                position=position,
                config_name=case.config_name,
                changes=trial.changes,
                closeness=trial.closeness,
                warnings=distinct([*trial.notices, *trial.side.warnings]),
            )
            yield CheckedResult(
                result, trial.side.host, [_unless_accepted(check, case.limits) for check in own]
            )

    def _open(self, case: SuiteCase, files: ExitStack) -> list[Side]:
        """The first signature gets the data."""
        if case.saved:
            return [case.saved]
        info = ModelInfo(path=case.path)
        try:
            model = case.open()
            info = ModelInfo.of(model)
            dataset = files.enter_context(
                open_data(*(self.context.arrays.get(key, getattr(case.limits, key)) for key in DATA_KEYS))
            )
            return with_data(self.context.sides(model, case.config), dataset)
        except DelegateBenchError as error:
            return [Side(Result.failed(info, case.config, error), self.context.target.environment()["host"])]

    def _saved_with(self, case: SuiteCase) -> list[Side]:
        """Each signature of a saved result is a case of its own."""
        alike = (
            each
            for each in self.suite.cases
            if (each.model_path, each.backend) == (case.model_path, case.backend)
        )
        return [each.saved for each in alike if each.saved]

    def _former(self, case: SuiteCase) -> Former | Check | None:
        """The case's former self, or the check that says why there is none. None without a baseline."""
        if not self.find:
            return None
        lacking = f"the baseline {self.suite.baseline} has no {case.model_path} on {case.backend}"
        try:
            former = self.find(case)
            if former is None and self.suite.is_single:
                raise UsageError(f"{lacking}. Check the path and --config, or choose another baseline.")
            if former and all(side.holds_only_an_error for side in former.sides):
                cause = former.sides[0].result.failures[0].message
                raise UsageError(
                    f"the baseline of {case.model_path} holds only an error. Save it again. It says: {cause}"
                )
        except DelegateBenchError as error:
            return Check.failed_to_run("baseline", Failure.of(error))
        return former or Check(
            name="baseline", status="new", message=f"{lacking}, so only absolute limits apply"
        )

    def _trial(self, case: SuiteCase, side: Side, former: Former | Check | None, *, is_first: bool) -> Trial:
        trial = Trial(side, case.limits, self.context.target, has_the_data=is_first)
        trial.notices += case.notices
        if not isinstance(former, Former):
            return trial
        trial.former = counterpart(side, former.sides) or _replaced_by(side, former.sides)
        if trial.former:
            with suppress(InputError):  # Its interface may be another.
                trial.former = with_data([trial.former], side.dataset)[0]
            trial.notices += former.notices
        return trial

    def _checks(self, trial: Trial, former: Former | Check | None, alpha: float) -> Iterator[Check]:
        result, limits = trial.side.result, trial.limits
        if result.error:
            yield Check.failed_to_run("model", result.error)
            return
        for check in placement_checks.absolute_checks(result.placement, limits):
            yield allowing_for_bound(check, result.placement, limits)
        yield from estimate_checks(result.placement, limits)
        yield from budget_checks(trial)
        if trial.former and trial.changes:
            for check in placement_checks.relative_checks(trial.former.result, result, trial.changes, limits):
                yield check if trial.is_same_file else allowing_for_bound(check, result.placement, limits)
        elif former:
            yield (
                former
                if isinstance(former, Check)
                else _unmatched_signature(trial, former.sides[0].result.model)
            )
        yield from output_checks(trial)
        yield from accuracy_checks(trial)
        yield from timing_checks(trial, alpha)


def _replaced_by(side: Side, formers: Sequence[Side]) -> Side | None:
    """A first signature whose key is gone goes with today's first, so that the interface check can say so."""
    keys = {signature.key for signature in side.result.model.interface or ()}
    gone = (each for each in formers if each.is_first and each.result.signature_key not in keys)
    return next(gone, None) if side.is_first else None


def _interface(trial: Trial) -> Check:
    assert trial.former and trial.changes
    old, new = trial.former.result.model, trial.side.result.model
    if (old.interface is None or new.interface is None) and not (old.sha256 and old.sha256 == new.sha256):
        return Check.unmade("interface", "a saved result does not record it", is_asked=False)
    if breaking := [change.message for change in trial.changes.interface if change.breaks]:
        details = placement_checks.at_most(breaking[1:])
        return Check(name="interface", status="fail", message=breaking[0], details=details)
    others = [change.message for change in trial.changes.interface]
    message = "apps can still call it, but note:" if others else "unchanged"
    if old.sha256 != new.sha256 and any(lacks_metadata_record(side.interface or ()) for side in (old, new)):
        others.append("metadata was not compared, since the saved result does not record it: save it again")
    return Check(name="interface", status="pass", message=message, details=placement_checks.at_most(others))


def _unmatched_signature(trial: Trial, former: ModelInfo) -> Check:
    """The baseline's model lacks it, or a saved result left it out."""
    result = trial.side.result
    key = result.signature_key
    if former.interface is not None and all(signature.key != key for signature in former.interface):
        return Check(
            name="baseline", status="new", message=f'signature "{key}" is new, so only absolute limits apply'
        )
    if former.sha256 and former.sha256 == result.model.sha256:
        return Check.unmade("baseline", f'the same model was saved without signature "{key}"', is_asked=False)
    why = f'the baseline was saved without signature "{key}". Save it with --signature all'
    return Check.unmade("baseline", why, is_asked=bool(trial.limits.relative))


def _dead_signature(trial: Trial) -> Check:
    failure = trial.side.result.error or trial.failure
    why = failure.message if failure and not trial.side.needs_flex else "it has Flex ops"
    return Check(
        name="signature", status="skipped", message=f'"{trial.side.result.signature}" does not run: {why}'
    )


def _unless_accepted(check: Check, limits: GateLimits) -> Check:
    is_default = check.name in ACCEPTABLE and check.name not in limits.in_force
    if check.status != "fail" or not is_default:
        return check
    if check.name in limits.accept:
        return Check(**dict(check) | {"status": "accepted"})
    return Check(**dict(check) | {"details": (*check.details, f"If that is intended: --accept {check.name}")})
