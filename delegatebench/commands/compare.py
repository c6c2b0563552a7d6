"""`compare`: two models, two configs or two saved results."""

from collections.abc import Sequence

from delegatebench import codes
from delegatebench.config.margins import Margins
from delegatebench.config.overrides import Overrides
from delegatebench.config.schema import Config
from delegatebench.config.signatures import ALL
from delegatebench.errors import (
    DelegateBenchError,
    EngineError,
    EngineUnavailableError,
    InputError,
    OptionNotAppliedError,
    ThermalError,
    UsageError,
)
from delegatebench.evaluate.checker import failure_of
from delegatebench.evaluate.closeness import measure_closeness
from delegatebench.evaluate.race import Race, race
from delegatebench.evaluate.sides import Side, counterpart, live_sides, saved_sides, with_data
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.data.samples import Samples
from delegatebench.measure.ratio import ALPHA, verdict
from delegatebench.model.loader import load_model
from delegatebench.notices import Notice
from delegatebench.results.compare import CompareReport
from delegatebench.results.hosts import with_hosts
from delegatebench.results.report import distinct, skipped_signature
from delegatebench.results.saved import is_saved_result, load_report
from delegatebench.results.scores import Closeness
from delegatebench.targets.choice import named_engine, timing_engine
from delegatebench.targets.target import Target
from delegatebench.verify.changes import changes_between

_WORST_FIRST = ("slower", "inconclusive", "faster", "same")


def compare(
    olds: Sequence[Side],
    news: Sequence[Side],
    target: Target,
    margins: Margins,
    dataset: Dataset | None = None,
) -> CompareReport:
    """Each signature that both sides have. Two sides of one signature each are compared whatever its key."""
    pairs = [(olds[0] if len(olds) == len(news) == 1 else counterpart(new, olds), new) for new in news]
    if not any(old for old, _ in pairs):
        raise UsageError("the two sides have no signature in common. Give each a config that names its own.")
    reports, skipped = [], []
    for old, new in pairs:
        if old is None:
            skipped.append(skipped_signature(new.result.signature, "A lacks it."))
            continue
        if new is news[0]:
            old, new = with_data(old, dataset), with_data(new, dataset)
        report = _compare(old, new, target, margins, ALPHA / len(pairs))
        if len(pairs) > 1 and report.failures and not any(_runs(side, target) for side in (old, new)):
            skipped.append(
                skipped_signature(
                    new.result.signature, f"it runs on neither side: {report.failures[0].message}"
                )
            )
        else:
            reports.append(report)
    compared = [old for old, _ in pairs]
    skipped += (skipped_signature(old.result.signature, "B lacks it.") for old in olds if old not in compared)
    if not reports:
        raise EngineError(f"no signature runs on either side. {skipped[0].message}")
    reports.sort(key=lambda report: (-report.exit_status, _WORST_FIRST.index(report.verdict)))
    return CompareReport.gather(reports, skipped)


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
    warnings = [*outcome.notices, *(notice for side in sides for notice in side.result.placement_warnings)]
    if not outcome.ratio:
        warnings.insert(0, Notice(codes.STRUCTURE_ONLY, f"Compared in structure only: {outcome.why_not}"))
    closeness, why_not, notices = _closeness(a, b, target)
    warnings += notices
    return CompareReport(
        results=tuple(side.result for side in sides),
        environment=with_hosts(target.environment(), [side.host for side in sides]),
        warnings=distinct(warnings),
        ratio=outcome.ratio,
        verdict=verdict(outcome.ratio, margins.threshold),
        threshold=margins.threshold,
        changes=changes_between(a.result, b.result),
        closeness=closeness,
        why_no_closeness=why_not,
    )


def _closeness(a: Side, b: Side, target: Target) -> tuple[Closeness | None, str | None, list[Notice]]:
    """Or else why there is none."""
    if not (a.binding and b.binding):
        return None, "a saved result holds no outputs.", []
    dataset = b.binding.data.dataset if isinstance(b.binding.data, Samples) else None
    try:
        found, notices = measure_closeness(target, b.binding, a.binding, dataset)
    except DelegateBenchError as error:
        if dataset and isinstance(error, InputError):
            raise
        return None, str(error), []
    return found, None, notices


def _runs(side: Side, target: Target) -> bool:
    if side.binding is None:
        return not side.result.failures
    return failure_of(target, timing_engine(target, side.binding.config), side.binding) is None


def open_sides(
    paths: Sequence[str], sources: Sequence[str], overrides: Overrides, target: Target
) -> tuple[list[Side], list[Side]]:
    """One path or one config serves both sides. For a saved file, the config picks among its results."""
    if len(paths) > 2 or len(sources) > 2 or (len(paths) == 1 and len(sources) < 2):
        raise UsageError("compare takes two models or saved results, or one model and --config twice.")

    def open_side(path: str, source: str | None) -> list[Side]:
        config = overrides.config(source)
        if is_saved_result(path):
            return _pick(path, config, is_named=source is not None)
        return live_sides(load_model(path), config, overrides, target)

    first, last = (sources[0], sources[-1]) if sources else (None, None)
    return open_side(paths[0], first), open_side(paths[-1], last)


def _pick(path: str, config: Config, *, is_named: bool) -> list[Side]:
    """One result for each signature."""
    chosen = sides = saved_sides(load_report(path))
    if is_named or len({side.result.backend for side in sides}) > 1:
        chosen = [side for side in sides if side.result.backend == config.backend]
    if len(chosen) > 1 and config.signature not in (None, ALL):
        chosen = [side for side in chosen if side.result.signature_key == config.signature]
    if not chosen or len(chosen) > len({side.result.signature_key for side in chosen}):
        backends = ", ".join(dict.fromkeys(side.result.backend for side in sides)) or "none"
        raise UsageError(
            f"{path} has {len(chosen)} results for {config.backend}, and compare takes one. --config picks "
            f"among its backends ({backends}); `gate --baseline` compares many models."
        )
    return chosen
