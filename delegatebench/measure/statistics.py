"""Summaries of one process's samples, and warnings when they should not be trusted."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from delegatebench import codes
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.results.device import Thermal
from delegatebench.results.report import Latency
from delegatebench.targets.driver import Summary

MAX_KEPT_SAMPLES = 10_000
FEWEST_TO_JUDGE = 12
NOISE_LIMIT = 0.15  # Interquartile range over median.
DRIFT_LIMIT = 0.10  # Last third's median against the first's.
SETTLED_WITHIN = 0.02  # The medians of all three thirds. Two processes differ by as much.


def steady_state(nanoseconds: Array) -> dict[str, Any]:
    """The fields of a Measurement that come from its samples."""
    ms = nanoseconds / 1e6
    median, p90, p99 = np.percentile(ms, [50, 90, 99])
    std = ms.std(ddof=1) if len(ms) > 1 else None
    kept = ms[np.linspace(0, len(ms) - 1, min(len(ms), MAX_KEPT_SAMPLES)).round().astype(int)]
    return {
        "runs": len(ms),
        "latency_ms": Latency(
            median=median, mean=ms.mean(), min=ms.min(), max=ms.max(), std=std, p90=p90, p99=p99
        ),
        "samples_ms": tuple(kept.tolist()),
    }


def combined(summaries: Sequence[Summary]) -> Summary:
    """Of several, the median is that of their medians, and the spread is not known."""
    if len(summaries) == 1:
        return summaries[0]
    counts = [each.runs for each in summaries]

    def over_all(name: str, combine: Callable[[list[float]], Any]) -> float | None:
        values = [getattr(each.latency_ms, name) for each in summaries]
        return None if None in values else float(combine(values))

    latency = Latency(
        median=over_all("median", np.median),
        mean=over_all("mean", lambda means: np.average(means, weights=counts)),
        min=over_all("min", min),
        max=over_all("max", max),
    )
    return Summary(sum(counts), latency)


def has_settled(nanoseconds: Array) -> bool:
    if len(nanoseconds) < FEWEST_TO_JUDGE:
        return False
    medians = [float(np.median(third)) for third in np.array_split(nanoseconds, 3)]
    return max(medians) <= (1 + SETTLED_WITHIN) * min(medians)


def thermal_notices(before: Thermal | None, after: Thermal | None) -> Iterator[Notice]:
    if before and after and before.status != after.status:
        change = f"The device's thermal status went from {before.status} to {after.status} while it was timed"
        yield Notice(codes.THERMAL_CHANGE, f"{change}, so these times are of no one speed.")
    elif before and before.status:
        message = f"The device stayed throttled, at thermal status {before.status}. A cool one is faster."
        yield Notice(codes.THROTTLED, message)


def sampling_notices(
    engine: str, nanoseconds: Array, other_cores: float | None, cores: int
) -> Iterator[Notice]:
    if other_cores is not None and other_cores > max(0.5, cores / 4):
        yield Notice(
            codes.BUSY_MACHINE,
            f"Other work used {other_cores:.1f} of {cores} cores while {engine} was timed.",
        )
    if len(nanoseconds) < FEWEST_TO_JUDGE:
        return
    ms = nanoseconds / 1e6
    low, median, high = np.percentile(ms, [25, 50, 75])
    early, _, late = (float(np.median(third)) for third in np.array_split(ms, 3))
    if abs(late - early) > DRIFT_LIMIT * early:
        yield Notice(
            codes.DRIFT,
            f"{engine} drifted from {early:.3g} to {late:.3g} ms between the first and last third.",
        )
    elif high - low > NOISE_LIMIT * median:
        yield Notice(
            codes.NOISY, f"{engine} is noisy: the middle half of its runs spans {low:.3g} to {high:.3g} ms."
        )
