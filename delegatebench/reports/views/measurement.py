"""Measurements on the page, each with where it came from."""

from collections.abc import Iterator, Sequence

from delegatebench.engines.engine import CacheReport
from delegatebench.reports.blocks import Block, Facts, Line, Span, Table
from delegatebench.reports.units import number
from delegatebench.reports.views.memory import memory_row, memory_text
from delegatebench.results.device import DEVICE_ENGINE, Device
from delegatebench.results.device_log import APP
from delegatebench.results.report import Agreement, Measurement


def origin(measurement: Measurement) -> str:
    if measurement.engine == "numpy":
        caveat = ", not the delegate's" if measurement.emulated else ""
        return f"host time of our kernels{caveat}"
    device = measurement.device
    if measurement.engine == DEVICE_ENGINE and (not device or device.kind == "log"):
        name = (device and device.model) or "a device"
        if measurement.runtime == APP:
            return f"observed on {name}, imported from an app's log"
        return f"measured on {name}, imported from a {measurement.runtime} log"
    runtime = ", ".join(filter(None, [measurement.runtime, measurement.adapter]))
    if device:
        runtime += f", on {device.model or 'the device'} over {device.kind}"
    plan = measurement.placement
    if plan and plan.backend != "cpu" and plan.subgraphs and not plan.coverage.delegated_nodes:
        return f"not accelerated: {plan.backend} took no node; {runtime}"
    return (
        f"real {'builtin kernels' if plan.backend == 'cpu' else plan.backend}, {runtime}" if plan else runtime
    )


def device_line(device: Device) -> str:
    cores = ",".join(map(str, device.pinned_cores or ()))
    parts = [device.soc, device.os, f"pinned to cores {cores}" if cores else "on any core"]
    if device.governor:
        parts.append(f"governor {device.governor}")
    degrees = [
        f"{t.temperature_c:g}" for t in (device.before, device.after) if t and t.temperature_c is not None
    ]
    if degrees:
        parts.append(f"{' to '.join(dict.fromkeys(degrees))} C")
    if device.before:
        statuses = " and ".join(map(str, sorted(device.thermal_statuses))) or "unknown"
        parts.append("not throttled" if statuses == "0" else f"thermal status {statuses}")
    return ", ".join(filter(None, parts))


def real_first(measurements: Sequence[Measurement]) -> list[Measurement]:
    return sorted(measurements, key=lambda measurement: measurement.engine == "numpy")


def latency_blocks(measurements: Sequence[Measurement]) -> Iterator[Block]:
    ordered = real_first(measurements)
    if timed := [measurement for measurement in ordered if measurement.latency_ms or measurement.init_ms]:
        titles = ["Engine", ">Median ms", ">p90", ">Init", ">First", ">RSS MB", ">Runs"]
        yield Table(titles, [_latency_row(measurement) for measurement in timed])
    facts: list[tuple[str, Line]] = []
    for measurement in ordered:
        if measurement.error:
            facts.append((measurement.engine, [Span("failed: ", "bad"), measurement.error.message]))
            continue
        notes: list[Line] = [Span(origin(measurement), "dim")]
        if measurement.device and measurement.device.kind != "log":
            notes.append(Span(device_line(measurement.device), "dim"))
        if measurement.agreement and measurement.agreement.rule != "reference":
            notes.append(_brief_agreement(measurement.agreement))
        if measurement.tokens_per_s:
            notes.insert(0, Span(f"{number(measurement.tokens_per_s)} tokens/s", "strong"))
        if measurement.cache:
            notes.append(_cache_line(measurement.cache))
        facts.extend((measurement.engine if first == 0 else "", note) for first, note in enumerate(notes))
    if (headline := ordered[0]).memory:
        facts.append(("RSS MB", [f"of {headline.engine}: ", memory_text(headline.memory)]))
    yield Facts(facts)


def brief_check(measurement: Measurement) -> str:
    """Such as "agrees (litert)", after the name of its backend."""
    verb = measurement.agreement.verb if measurement.agreement else "is unchecked"
    return f"{verb} ({'emulated in numpy' if measurement.emulated else measurement.engine})"


def _brief_agreement(agreement: Agreement) -> Line:
    """A pass takes one short line. The JSON and `diff` have its tolerance."""
    if not agreement.ok:
        return agreement_line(agreement)
    how = ": outputs identical"
    if agreement.rule == "node_by_node":
        how = f" at each node. The model magnifies rounding: outputs {agreement.difference}"
    elif agreement.max_abs_error != 0:
        how = "" if agreement.max_abs_error is None else f": outputs within {agreement.max_abs_error:.2g}"
    return [Span(agreement.verb, "good"), f" with the numpy reference{how}"]


def agreement_line(agreement: Agreement) -> Line:
    verdict = Span(agreement.verb, "good" if agreement.ok else "bad")
    if agreement.is_predicted:
        return [verdict, f". {agreement.detail}"]
    text = f" with the numpy reference: outputs {agreement.difference}{agreement.when}"
    if agreement.ok and agreement.rule == "node_by_node":
        text = (
            " with the numpy reference at each node, but the model magnifies their rounding: outputs "
            f"{agreement.difference}{agreement.when}"
        )
    if agreement.detail:
        text += f"; {agreement.detail}"
    if agreement.max_abs_error != 0 and agreement.rule != "all_nan":
        allowed = "allowed per node" if agreement.rule == "node_by_node" else "allowed"
        text += f" ({allowed}: {agreement.tolerance})"
    return [verdict, text]


def measurement_row(measurement: Measurement) -> dict[str, object]:
    latency = measurement.latency_ms.to_dict() if measurement.latency_ms else {}
    return {
        "engine": measurement.engine,
        "emulated": measurement.emulated,
        "origin": origin(measurement),
        **{f"{name}_ms": value for name, value in latency.items()},
        **{name: getattr(measurement, name) for name in ("init_ms", "first_ms", "peak_rss_mb", "runs")},
        "agrees": measurement.agreement and measurement.agreement.ok,
        **({"tokens_per_s": measurement.tokens_per_s} if measurement.tokens_per_s else {}),
        **(memory_row(measurement.memory) if measurement.memory else {}),
        **({"error": measurement.error.message} if measurement.error else {}),
    }


def _latency_row(measurement: Measurement) -> list[Line]:
    latency = measurement.latency_ms
    median = number(latency.median if latency else None)
    if latency and latency.median is None and latency.mean is not None:
        median = f"mean {number(latency.mean)}"
    is_stand_in = measurement.emulated
    return [
        f"{measurement.engine} (not the delegate)" if is_stand_in else measurement.engine,
        Span(median, "dim" if is_stand_in else "strong"),
        number(latency.p90 if latency else None),
        *map(number, (measurement.init_ms, measurement.first_ms, measurement.peak_rss_mb)),
        f"{measurement.runs:,}" if measurement.runs else "-",
    ]


def _cache_line(cache: CacheReport) -> str:
    times = {"cold init": cache.cold_init_ms, "warm init": cache.warm_init_ms, "our check": cache.verify_ms}
    return f"cache {cache.status}: " + ", ".join(
        f"{name} {number(ms)} ms" for name, ms in times.items() if ms
    )
