"""Which of two sides is slower: interleaved where both can run here, otherwise from what was saved."""

from collections.abc import Callable
from dataclasses import dataclass

from delegatebench.commands.comparison.sides import Side, numpy_notices, timing_engine
from delegatebench.errors import EngineError
from delegatebench.measure.interleave import Contender, ContenderError, interleave
from delegatebench.measure.ratio import unpaired_ratio
from delegatebench.measure.single import measure
from delegatebench.notices import Notice
from delegatebench.results.compare import Ratio
from delegatebench.results.report import Failure, Measurement
from delegatebench.targets.target import RunSettings

PLAUSIBLE_MS = (1e-9, 1e12)


@dataclass(frozen=True)
class Race:
    """The sides have their measurements, failed ones included. Without a ratio, `why_not` says why."""

    a: Side
    b: Side
    ratio: Ratio | None = None
    why_not: str = ""
    notices: tuple[Notice, ...] = ()


def race(
    a: Side,
    b: Side,
    settings: RunSettings,
    *,
    is_clear: Callable[[Ratio], bool],
    alpha: float,
    run_noise: float,
) -> Race:
    """Raises EngineUnavailableError if this host cannot time a side that has to be run."""
    engines = [timing_engine(side.live.config, settings) for side in (a, b) if side.live]
    if a.live and b.live:
        first, second = Contender(a.live.workload), Contender(b.live.workload)
        try:
            notices = interleave(
                engines[0], [first, second], settings, lambda: is_clear(second.over(first, alpha))
            )
        except ContenderError as failed:
            if failed.contender is first:
                return _unfinished(_failed(a, engines[0], failed.error), b)
            return _unfinished(a, _failed(b, engines[0], failed.error))
        notices += [*numpy_notices(engines[0]), *a.live.workload.notices, *b.live.workload.notices]
        a, b = a.with_measurement(first.measurement()), b.with_measurement(second.measurement())
        return Race(a, b, second.over(first, alpha), notices=tuple(notices))
    if why_not := _mismatch(a, b, settings):
        return Race(a, b, why_not=why_not)
    a, b = measured(a, settings), measured(b, settings)
    if why_not := _mismatch(a, b, settings):
        return Race(a, b, why_not=why_not)
    return _from_separate_runs(a, b, settings, alpha, run_noise)


def measured(side: Side, settings: RunSettings) -> Side:
    """A live side timed on its own, as `run` times it, unless it has been already."""
    if not side.live or side.measurement(settings):
        return side
    engine = timing_engine(side.live.config, settings)
    try:
        return side.with_measurement(measure(engine, side.live.workload, settings).measurement)
    except EngineError as error:
        return _failed(side, engine, error)


def _failed(side: Side, engine: str, error: EngineError) -> Side:
    failure = Failure(code=error.code, message=f"{side.result.model.path}: {error}")
    emulated = engine == "numpy" and side.result.backend != "cpu"
    return side.with_measurement(Measurement(engine=engine, emulated=emulated, error=failure))


def _unfinished(a: Side, b: Side) -> Race:
    return Race(a, b, why_not=[*b.result.failures, *a.result.failures][0].message)


def _mismatch(a: Side, b: Side, settings: RunSettings) -> str:
    """Why the two times cannot be set against each other, from what is known of them so far."""
    engines, runtimes = [], []
    for side in (a, b):
        if measurement := side.measurement(settings):
            if measurement.error:
                return measurement.error.message
            engines.append(measurement.engine)
            runtimes.append(measurement.runtime)
        elif side.live:
            engines.append(timing_engine(side.live.config, settings))
        else:
            wanted = f"the {settings.engines[0]} engine" if settings.engines else "a real engine or a device"
            return f"the saved result of {side.result.model.path} has no time from {wanted}."
    for what, values in (("engines", engines), ("hosts", [a.host, b.host]), ("runtimes", runtimes)):
        if len(set(filter(None, values))) > 1:
            return f"the times are from different {what} ({values[0]} and {values[1]})."
    return ""


def _from_separate_runs(a: Side, b: Side, settings: RunSettings, alpha: float, run_noise: float) -> Race:
    old, new = a.measurement(settings), b.measurement(settings)
    assert old and new
    for statistic in ("median", "mean"):
        times = [getattr(measurement.latency_ms, statistic, None) or 0 for measurement in (old, new)]
        if all(PLAUSIBLE_MS[0] < ms < PLAUSIBLE_MS[1] for ms in times):
            break
    else:
        return Race(a, b, why_not="the two results have neither a median nor a mean latency in common.")
    ratio = unpaired_ratio(times[1] / times[0], [old.samples_ms, new.samples_ms], run_noise, alpha)
    notices = [
        Notice(
            "not_interleaved",
            "The two sides were not interleaved, and one run of each cannot show how much runs differ. The "
            f"ratio is of their {statistic}s. Its interval is no confidence interval: it assumes that runs "
            f"differ by up to {run_noise * 100:g}% (--run-noise), on top of any scatter in their samples.",
        ),
        *numpy_notices(new.engine),
    ]
    if not (a.host and b.host):
        unknown = "A result does not say where it was measured. The ratio holds only for one machine."
        notices.append(Notice("unknown_host", unknown))
    return Race(a.with_measurement(old), b.with_measurement(new), ratio, notices=tuple(notices))
