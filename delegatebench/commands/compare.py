"""`compare`: two models, two configs or two saved results."""

from collections.abc import Sequence

from delegatebench.commands.comparison.changes import changes_between
from delegatebench.commands.comparison.race import Race, race
from delegatebench.commands.comparison.sides import Side, live_side, saved_sides, with_hosts
from delegatebench.config.gate_file import Margins
from delegatebench.config.overrides import Overrides
from delegatebench.config.schema import Config
from delegatebench.errors import EngineUnavailableError, UsageError
from delegatebench.measure.ratio import ALPHA, verdict
from delegatebench.model.loader import load_model
from delegatebench.notices import Notice
from delegatebench.results.compare import CompareReport
from delegatebench.results.report import distinct
from delegatebench.results.saved import is_saved_result, load_report
from delegatebench.targets.choice import named_engine
from delegatebench.targets.host import environment
from delegatebench.targets.target import Target


def compare(a: Side, b: Side, target: Target, margins: Margins) -> CompareReport:
    """Without a named engine, a backend that this host cannot time is compared in structure only."""
    named = named_engine(target)
    try:
        outcome = race(
            a,
            b,
            target,
            is_clear=lambda ratio: verdict(ratio, margins.threshold) != "inconclusive",
            alpha=ALPHA,
            run_noise=margins.run_noise,
        )
    except EngineUnavailableError as error:
        if named:
            raise
        outcome = Race(a, b, why_not=str(error))
    sides = outcome.a, outcome.b
    warnings = [*outcome.notices, *(notice for side in sides for notice in side.result.placement_warnings)]
    if not outcome.ratio:
        warnings.insert(0, Notice("structure_only", f"Compared in structure only: {outcome.why_not}"))
    return CompareReport(
        results=tuple(side.result for side in sides),
        environment=with_hosts(environment(), [side.host for side in sides]),
        warnings=distinct(warnings),
        ratio=outcome.ratio,
        verdict=verdict(outcome.ratio, margins.threshold),
        threshold=margins.threshold,
        changes=changes_between(a.result, b.result),
    )


def open_sides(
    paths: Sequence[str], sources: Sequence[str], overrides: Overrides, target: Target
) -> tuple[Side, Side]:
    """One path or one config serves both sides. For a saved file, the config picks among its results."""
    if len(paths) > 2 or len(sources) > 2 or (len(paths) == 1 and len(sources) < 2):
        raise UsageError("compare takes two models or saved results, or one model and --config twice.")

    def open_side(path: str, source: str | None) -> Side:
        config = overrides.config(source)
        if is_saved_result(path):
            return _pick(path, config, is_named=source is not None)
        model = load_model(path)
        return live_side(model, overrides.for_model(config, model), target)

    first, last = (sources[0], sources[-1]) if sources else (None, None)
    return open_side(paths[0], first), open_side(paths[-1], last)


def _pick(path: str, config: Config, *, is_named: bool) -> Side:
    sides = saved_sides(load_report(path))
    chosen = sides
    if is_named or len(sides) > 1:
        chosen = [side for side in sides if side.result.backend == config.backend]
    if len(chosen) != 1:
        backends = ", ".join(dict.fromkeys(side.result.backend for side in sides)) or "none"
        raise UsageError(
            f"{path} has {len(chosen)} results for {config.backend}, and compare takes one. --config picks "
            f"among its backends ({backends}); `gate --baseline` compares many models."
        )
    return chosen[0]
