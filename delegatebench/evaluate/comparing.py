"""Two sides against each other: in time, in structure and in their outputs."""

from collections.abc import Sequence

from delegatebench import codes
from delegatebench.config.margins import Margins
from delegatebench.errors import (
    DelegateBenchError,
    EngineUnavailableError,
    InputError,
    OptionNotAppliedError,
    ThermalError,
    UsageError,
)
from delegatebench.evaluate.closeness import measure_closeness
from delegatebench.evaluate.foreseen import with_predicted_fault
from delegatebench.evaluate.race import Race, race
from delegatebench.evaluate.sides import Side, counterpart, with_data
from delegatebench.evaluate.signatures import each_signature
from delegatebench.measure.ratio import ALPHA, verdict
from delegatebench.notices import Notice
from delegatebench.results.compare import CompareReport
from delegatebench.results.hosts import with_hosts
from delegatebench.results.report import distinct, skipped_signature
from delegatebench.results.scores import Closeness
from delegatebench.targets.choice import named_engine
from delegatebench.targets.target import Target
from delegatebench.verify.changes import changes_between

_WORST_FIRST = ("slower", "inconclusive", "faster", "same")


def compare_sides(
    olds: Sequence[Side], news: Sequence[Side], target: Target, margins: Margins
) -> CompareReport:
    """Compares each signature that both sides have. Two lone signatures are compared whatever their keys."""
    found = ((new, olds[0] if len(olds) == len(news) == 1 else counterpart(new, olds)) for new in news)
    if not (pairs := {new: old for new, old in found if old}):
        raise UsageError("the two sides have no signature in common. Give each a config that names its own.")
    reports, dead = each_signature(
        list(pairs),
        lambda new: _compare(
            with_data([pairs[new]], new.dataset)[0], new, target, margins, ALPHA / len(news)
        ),
        lambda new: [new, pairs[new]],
    )
    skipped = [
        *(skipped_signature(new.key, "A lacks it.") for new in news if new not in pairs),
        *dead,
        *(skipped_signature(old.key, "B lacks it.") for old in olds if old not in pairs.values()),
    ]
    return CompareReport.gather(
        sorted(reports, key=lambda report: _WORST_FIRST.index(report.verdict)), skipped
    )


def _compare(a: Side, b: Side, target: Target, margins: Margins, alpha: float) -> CompareReport:
    """Without a named engine, a backend that this host cannot time is compared in structure only."""

    def is_settled(so_far: Race) -> bool:
        return not (a.binding and b.binding) or verdict(so_far.ratio, margins.threshold) != "inconclusive"

    named = named_engine(target)
    try:
        outcome = race(a, b, target, margins, alpha, is_settled)
    except EngineUnavailableError as error:
        if named or isinstance(error, OptionNotAppliedError):
            raise
        outcome = Race(a, b, why_not=str(error))
    except ThermalError as error:
        outcome = Race(a, b, why_not=str(error))
    sides = outcome.a, outcome.b
    closeness, why_not, notices = _closeness(a, b)
    warnings = [*outcome.notices, *outcome.a.warnings, *outcome.b.warnings, *notices]
    if not outcome.ratio:
        warnings.insert(0, Notice(codes.STRUCTURE_ONLY, f"Compared in structure only: {outcome.why_not}"))
    return CompareReport(
        results=tuple(side.result for side in sides),
        environment=with_hosts(target.environment(), [side.host for side in sides]),
        warnings=distinct(warnings),
        ratio=outcome.ratio,
        verdict=verdict(outcome.ratio, margins.threshold),
        threshold=margins.threshold,
        changes=changes_between(a.result, b.result),
        similarity=closeness.similarity if closeness else None,
        closeness=closeness,
        why_no_closeness=why_not,
    )


def _closeness(a: Side, b: Side) -> tuple[Closeness | None, str | None, list[Notice]]:
    """How far B's outputs are from A's, or why that is not known."""
    if not (a.subject and b.subject):
        return None, "a saved result holds no outputs.", []
    try:
        found, notices = measure_closeness(b.subject, a.subject)
    except DelegateBenchError as error:
        if b.subject.dataset and isinstance(error, InputError):
            raise
        return None, str(error), []
    return with_predicted_fault(found, b, a), None, notices
