"""Which of two sides is slower: interleaved where both can run here, otherwise from what was saved."""

from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, replace

from delegatebench import codes
from delegatebench.config.margins import Margins
from delegatebench.errors import EngineError
from delegatebench.evaluate.sides import Side, numpy_notices
from delegatebench.inputs.calls import call_inputs
from delegatebench.measure.interleave import interleave, ratio_of
from delegatebench.measure.observation import Observation
from delegatebench.measure.ratio import unpaired_ratio
from delegatebench.measure.single import time_alone
from delegatebench.notices import Notice
from delegatebench.results.compare import Ratio, Statistic
from delegatebench.results.report import Measurement
from delegatebench.targets.choice import timing_engine
from delegatebench.targets.target import Target

PLAUSIBLE_MS = (1e-9, 1e12)
SEPARATE_TRIES = 3

_SAVED_STATISTICS: tuple[Statistic, ...] = ("median", "mean")


@dataclass(frozen=True)
class Costs:
    """The least that any of a side's processes needed."""

    startup_ms: float | None = None  # Init and the first inference.
    peak_rss_mb: float | None = None
    idle_rss_mb: float | None = None


@dataclass(frozen=True)
class Race:
    """The sides have their measurements, failed ones included. Without a ratio, `why_not` says why."""

    a: Side
    b: Side
    ratio: Ratio | None = None
    costs: tuple[Costs, Costs] = (Costs(), Costs())
    why_not: str = ""
    notices: tuple[Notice, ...] = ()


def race(
    a: Side,
    b: Side,
    target: Target,
    margins: Margins,
    alpha: float,
    is_settled: Callable[[Race], bool],
    *,
    is_brief: bool = False,
) -> Race:
    """Times until `is_settled`. Raises EngineUnavailableError if this host cannot time a side."""
    observations = [
        Observation(timing_engine(target, s.binding.config), s.binding) for s in (a, b) if s.binding
    ]
    if len(observations) < 2:
        return _taken_apart(a, b, target, margins, alpha, is_settled)
    first, second = observations

    def so_far() -> Race:
        return Race(a, b, ratio_of(second, first, alpha, margins.threshold), (_least(first), _least(second)))

    try:
        notices = interleave(target, observations, lambda: is_settled(so_far()), is_brief=is_brief)
    except EngineError:
        if not (first.error or second.error):
            raise
        a, b = (_with(side, each) if each.error else side for side, each in ((a, first), (b, second)))
        return Race(a, b, why_not=[*b.result.failures, *a.result.failures][0].message)
    notices += numpy_notices(first.engine)
    return replace(so_far(), a=_with(a, first), b=_with(b, second), notices=tuple(notices))


def measured(side: Side, target: Target, *, again: bool = False) -> Side:
    """A live side timed on its own, as `run` times it, unless it has been already."""
    if not side.binding or (side.measurement(target) and not again):
        return side
    observation = Observation(timing_engine(target, side.binding.config), side.binding)
    try:
        time_alone(target, observation, call_inputs(side.binding))
    except EngineError as error:
        observation.error = error
    return _with(side, observation)


def _taken_apart(
    a: Side, b: Side, target: Target, margins: Margins, alpha: float, is_settled: Callable[[Race], bool]
) -> Race:
    """One process can be unlucky, so a side that can run gets several tries, and its best figures count."""
    if why_not := _mismatch(a, b, target):
        return Race(a, b, why_not=why_not)
    tries: list[Race] = []
    while len(tries) < (SEPARATE_TRIES if a.binding or b.binding else 1):
        a, b = (measured(side, target, again=bool(tries)) for side in (a, b))
        if why_not := _mismatch(a, b, target):
            return Race(a, b, why_not=why_not)
        tries.append(_from_separate_runs(a, b, target, alpha, margins.run_noise))
        quickest = (max if a.binding else min)(
            tries, key=lambda each: each.ratio.estimate if each.ratio else 0
        )
        best = replace(
            quickest, costs=(_lowest(t.costs[0] for t in tries), _lowest(t.costs[1] for t in tries))
        )
        if not best.ratio or is_settled(best):
            break
    return best


def _least(observation: Observation) -> Costs:
    idle = observation.status.idle_rss_mb if observation.status else None
    return _lowest(Costs(process.startup_ms, process.peak_rss_mb, idle) for process in observation.processes)


def _lowest(costs: Iterable[Costs]) -> Costs:
    return Costs(
        *(min(filter(None, figures), default=None) for figures in zip(*map(astuple, costs), strict=True))
    )


def _costs_of(measurement: Measurement) -> Costs:
    init, first = measurement.init_ms, measurement.first_ms
    startup = None if init is None or first is None else init + first
    return Costs(startup, measurement.peak_rss_mb, measurement.idle_rss_mb)


def _with(side: Side, observation: Observation) -> Side:
    """There are two models, so a failure says whose it is."""
    if error := observation.error:
        observation.error = type(error)(f"{side.result.model.path}: {error}")
    return side.with_measurement(observation.measurement())


def _mismatch(a: Side, b: Side, target: Target) -> str:
    """Why the two times cannot be set against each other, from what is known of them so far."""
    engines, runtimes, devices = [], [], []
    for side in (a, b):
        if measurement := side.measurement(target):
            if measurement.error:
                return measurement.error.message
            engines.append(measurement.engine)
            runtimes.append(measurement.runtime)
            devices += [measurement.device] if measurement.device else []
        elif side.binding:
            engines.append(timing_engine(target, side.binding.config))
        else:
            wanted = f"the {target.engines[0]} engine" if target.engines else "a real engine or a device"
            return f"the saved result of {side.result.model.path} has no time from {wanted}."
    for what, values in (
        ("engines", engines),
        ("hosts", [a.host, b.host]),
        ("runtimes", runtimes),
    ):
        if len(set(filter(None, values))) > 1:
            return f"the times are from different {what} ({values[0]} and {values[1]})."
    if len(statuses := {status for device in devices for status in device.thermal_statuses}) > 1:
        return f"the device's thermal status changed ({' and '.join(map(str, sorted(statuses)))})."
    if len({device.pinned_cores for device in devices}) > 1 and a.result.config.get(
        "threads"
    ) == b.result.config.get("threads"):
        return "the times are from different cores of the device."
    return ""


def _from_separate_runs(a: Side, b: Side, target: Target, alpha: float, run_noise: float) -> Race:
    old, new = a.measurement(target), b.measurement(target)
    assert old and new
    for statistic in _SAVED_STATISTICS:
        times = [getattr(measurement.latency_ms, statistic, None) or 0 for measurement in (old, new)]
        if all(PLAUSIBLE_MS[0] < ms < PLAUSIBLE_MS[1] for ms in times):
            break
    else:
        return Race(a, b, why_not="the two results have neither a median nor a mean latency in common.")
    ratio = unpaired_ratio(times[1] / times[0], [old.samples_ms, new.samples_ms], run_noise, alpha, statistic)
    notices = [
        Notice(
            codes.NOT_INTERLEAVED,
            "The two sides were not interleaved, and one run of each cannot show how much runs differ. The "
            f"ratio is of their {statistic}s. Its interval is no confidence interval: it assumes that runs "
            f"differ by up to {run_noise * 100:g}% (--run-noise), on top of any scatter in their samples.",
        ),
        *numpy_notices(new.engine),
    ]
    if not (a.host and b.host):
        unknown = "A result does not say where it was measured. The ratio holds only for one machine."
        notices.append(Notice(codes.UNKNOWN_HOST, unknown))
    return Race(
        a.with_measurement(old),
        b.with_measurement(new),
        ratio,
        (_costs_of(old), _costs_of(new)),
        notices=tuple(notices),
    )
