"""Screening a sweep's variants, timing those that are right, and ranking them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from delegatebench.commands.comparison.sides import (
    Live,
    named_engine,
    numpy_notices,
    outputs_checked,
    timing_engine,
)
from delegatebench.commands.sweep.variants import Variant, default_axes, parse_axes, variants
from delegatebench.config.schema import Config
from delegatebench.errors import EngineError, EngineUnavailableError, MemoryLimitError, UsageError
from delegatebench.kernels.allocation import available_bytes
from delegatebench.measure.interleave import Contender, ContenderError, interleave
from delegatebench.measure.ratio import ALPHA, verdict
from delegatebench.model import Model
from delegatebench.notices import Notice
from delegatebench.partitioning.planner import predict
from delegatebench.results.report import Agreement, Failure, ModelInfo, Result, distinct
from delegatebench.results.sweep import Standing, SweepReport
from delegatebench.targets.choice import REAL_ENGINE
from delegatebench.targets.host import MB, environment
from delegatebench.targets.target import RunSettings

MOST_ROUNDS = 10
IDLE_WORKER_BYTES = 80 * MB


@dataclass(frozen=True)
class Sweep:
    report: SweepReport
    best: Config | None


@dataclass
class _Entry:
    position: int
    label: str
    live: Live
    agreement: Agreement | None = None
    error: EngineError | None = None
    contender: Contender | None = None  # While it is in the running.
    notices: list[Notice] = field(default_factory=list)


def sweep(
    model: Model, config: Config, vary: Sequence[str], settings: RunSettings, threshold: float
) -> Sweep:
    engine = named_engine(settings) or REAL_ENGINE
    axes = parse_axes(vary) or default_axes(model, config, only_threads=engine == "numpy")
    chosen = variants(config, axes)
    if engine == "numpy" and set(axes) != {("threads",)} and any(v.config.backend != "cpu" for v in chosen):
        raise UsageError("numpy's time cannot rank delegates or their options. With it, vary only threads.")
    _check_room(model, chosen)
    entries = [_Entry(n, variant.label, Live(model, variant.config)) for n, variant in enumerate(chosen)]
    for entry in entries:
        _screen(entry, settings)
    if all(isinstance(entry.error, EngineUnavailableError) for entry in entries):
        raise EngineUnavailableError(f"{entries[0].error} `coverage` compares configs without timing them.")
    # The leader is chosen by the data, so any two may end up compared.
    alpha = ALPHA / max(1, math.comb(sum(bool(entry.contender) for entry in entries), 2))
    notices = [*numpy_notices(engine), *_time(engine, entries, settings, alpha, threshold)]
    ranked = rank({entry.position: entry.contender for entry in entries if entry.contender}, alpha, threshold)
    ranking = [standing.model_copy(update={"variant": entries[standing.result].label}) for standing in ranked]
    if any(standing.status == "unresolved" for standing in ranked):
        notices.append(
            Notice("no_clear_winner", "The best was not shown to beat or match every other config.")
        )
    ranking += [_unranked(entry) for entry in entries if not entry.contender]
    nothing = Failure.of(EngineError("no config both ran and gave the right outputs."))
    results = tuple(_result(entry, is_asked=bool(vary)) for entry in entries)
    notices += (notice for result in results if result.placement for notice in result.placement.warnings)
    report = SweepReport(
        results=results,
        environment=environment(),
        warnings=distinct([*notices, *(notice for entry in entries for notice in entry.notices)]),
        ranking=tuple(ranking),
        threshold=threshold,
        error=None if ranked else nothing,
    )
    return Sweep(report, chosen[ranked[0].result].config if ranked else None)


def rank(contenders: dict[int, Contender], alpha: float, threshold: float) -> list[Standing]:
    """Of those shown to be as fast as the fastest, the best has the fewest threads, then was listed first."""
    if not contenders:
        return []
    anchor = next(iter(contenders.values()))
    order = sorted(contenders, key=lambda position: contenders[position].over(anchor, alpha).estimate)
    verdicts = {n: verdict(contenders[n].over(contenders[order[0]], alpha), threshold) for n in order}
    equals = [order[0], *(n for n in order if verdicts[n] == "same")]
    best = min(equals, key=lambda n: (contenders[n].workload.binding.config.threads, n))
    standings = [Standing(result=best, variant="", status="best", rank=1)]
    for n in sorted(order, key=lambda n: verdicts[n] == "slower"):
        if n != best:
            is_slower = verdicts[n] == "slower"
            standings.append(
                Standing(
                    result=n,
                    variant="",
                    status="slower" if is_slower else "tied" if n in equals else "unresolved",
                    rank=len(standings) + 1 if is_slower else 1,
                    ratio=contenders[n].over(contenders[best], alpha),
                )
            )
    return standings


def _check_room(model: Model, chosen: Sequence[Variant]) -> None:
    """Each worker packs its own copy of the weights."""
    needed, free = len(chosen) * (IDLE_WORKER_BYTES + len(model.source.content)), available_bytes()
    if needed > free:
        raise MemoryLimitError(
            f"{len(chosen)} configs side by side need about {needed / MB:,.0f} MB, and {free / MB:,.0f} MB "
            "are free. Vary fewer values."
        )


def _screen(entry: _Entry, settings: RunSettings) -> None:
    try:
        engine = timing_engine(entry.live.config, settings)
        entry.agreement, entry.notices = outputs_checked(engine, entry.live, settings)
    except EngineError as error:
        entry.error = error
        return
    if entry.agreement is None or entry.agreement.ok:
        entry.contender = Contender(entry.live.workload)


def _time(
    engine: str, entries: Sequence[_Entry], settings: RunSettings, alpha: float, threshold: float
) -> list[Notice]:
    """One that fails midway drops out, and the rest start again."""
    running = {entry.position: entry.contender for entry in entries if entry.contender}

    def is_clear() -> bool:
        return all(standing.status != "unresolved" for standing in rank(running, alpha, threshold))

    try:
        return interleave(engine, list(running.values()), settings, is_clear, MOST_ROUNDS) if running else []
    except ContenderError as failed:
        for entry in entries:
            if entry.contender is failed.contender:
                entry.contender, entry.error = None, failed.error
            elif entry.contender:
                entry.contender = Contender(entry.live.workload)
        return _time(engine, entries, settings, alpha, threshold)


def _unranked(entry: _Entry) -> Standing:
    if entry.error:
        status = "unavailable" if isinstance(entry.error, EngineUnavailableError) else "failed"
        return Standing(result=entry.position, variant=entry.label, status=status, message=str(entry.error))
    assert entry.agreement
    found = "; ".join(filter(None, [entry.agreement.difference, entry.agreement.detail]))
    message = f"its outputs disagree with the reference: {found}"
    return Standing(result=entry.position, variant=entry.label, status="rejected", message=message)


def _result(entry: _Entry, *, is_asked: bool) -> Result:
    """A variant of our own choosing that this host cannot run is no error of the user's."""
    binding = entry.live.workload.binding
    measurements = [entry.contender.measurement()] if entry.contender else []
    observed = measurements[0].placement if measurements else None
    return Result(
        model=ModelInfo.of(binding.model),
        config=binding.config.to_dict(),
        placement=observed if binding.config.delegate.observed_only else predict(binding, advise=False),
        measurements=tuple(each.model_copy(update={"agreement": entry.agreement}) for each in measurements),
        error=Failure.of(entry.error) if entry.error and is_asked else None,
    )
