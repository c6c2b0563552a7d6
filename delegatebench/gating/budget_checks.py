"""Fixed limits on size, time and memory. They share one run; a saved result answers from its figures."""

from collections.abc import Iterator

from delegatebench.analysis.llm.convention import phase_of
from delegatebench.errors import DelegateBenchError, ThermalError
from delegatebench.evaluate.race import measured
from delegatebench.gating.trial import Trial, origin
from delegatebench.results.gate import Check
from delegatebench.results.report import Failure
from delegatebench.targets.host import MB

_RATES = {"min_prefill_tokens_per_s": "prefill", "min_decode_tokens_per_s": "decode"}


def budget_checks(trial: Trial) -> Iterator[Check]:
    key, size = trial.side.key, trial.side.result.model.size_bytes
    for name in trial.limits.of_family("budget"):
        if name == "max_size_mb":
            yield _within(name, "the file's size", size and size / MB, getattr(trial.limits, name), "MB")
        elif name not in _RATES or phase_of(key or "") == _RATES[name]:
            yield _budget(trial, name)
        elif key == trial.keys[0] and all(phase_of(each or "") != _RATES[name] for each in trial.keys):
            yield Check.impossible(name, f"no {_RATES[name]} signature is among those that are judged")


def _budget(trial: Trial, name: str) -> Check:
    try:
        trial.side = measured(trial.side, trial.target)
    except DelegateBenchError as error:
        return trial.not_run(name, Failure.of(error), is_asked=True)
    if not (measurement := trial.side.measurement(trial.target)):
        return Check.impossible(name, "the result has no measurement from a real engine or a device")
    if measurement.error:
        return trial.not_run(name, measurement.error, is_asked=True)
    if (
        name in ("max_latency_ms", *_RATES)
        and measurement.device
        and len(measurement.device.thermal_statuses) > 1
    ):
        changed = ThermalError("the device's thermal state changed while it was timed. Let it cool.")
        return Check.failed_to_run(name, Failure.of(changed))
    median, mean = (getattr(measurement.latency_ms, statistic, None) for statistic in ("median", "mean"))
    what, value, unit = {
        "max_latency_ms": ("the median latency" if median else "the mean latency", median or mean, "ms"),
        "max_init_ms": ("init", measurement.init_ms, "ms"),
        "max_memory_mb": ("peak memory", measurement.peak_rss_mb, "MB"),
        **{
            rate: (f"the {phase} rate", measurement.tokens_per_s, "tokens/s")
            for rate, phase in _RATES.items()
        },
    }[name]
    return _within(name, f"{what} {origin(measurement)}", value, getattr(trial.limits, name), unit)


def _within(name: str, what: str, value: float | None, limit: float, unit: str) -> Check:
    if value is None or value <= 0:
        return Check.impossible(name, f"{what} is unknown")
    bound, is_within = ("minimum", value >= limit) if name in _RATES else ("maximum", value <= limit)
    figure = f"{value:.0f}" if name in _RATES and value >= 1000 else f"{value:.4g}"
    message = f"{what} is {figure} {unit}; the {bound} is {limit:g} {unit}"
    return Check(name=name, status="pass" if is_within else "fail", message=message, value=value, limit=limit)
