"""The ratio of two latencies, its interval and its verdict.

Samples from one process share its memory layout and its moment, so they are not independent. Each pair of
processes yields one number per statistic, the log of its ratio. The interval comes from how those scatter.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from delegatebench.model import Array
from delegatebench.results.compare import Ratio, Statistic, Verdict
from delegatebench.results.report import Latency

ALPHA = 0.02  # Two-sided and over all looks, so a false "slower" has a chance of at most 1%.
# After how many pairs we look, and the share of alpha that each look spends. Starting a pair costs more than
# timing it, so the first look gets the most.
LOOKS = {4: 0.3, 7: 0.15, 10: 0.15, 15: 0.1, 20: 0.1, 28: 0.1, 40: 0.1}
FIRST_LOOK = min(LOOKS)
OTHER_STATISTICS: tuple[Statistic, ...] = ("median", "p90", "mean")
OTHERS_SHARE = 0.1  # Of alpha, for each of those.
SUSPECT_ERRORS = 2  # Standard errors above the threshold.
BATCHES = 5  # That one saved run's samples are cut into.


def verdict(ratio: Ratio | None, threshold: float) -> Verdict:
    """Noise moves every statistic but the fastest run, so the others must clear the whole threshold."""
    if ratio is None or ratio.low is None or ratio.high is None:
        return "inconclusive"
    limit = 1 + threshold
    floor = limit if ratio.pairs and ratio.statistic in OTHER_STATISTICS else 1
    if ratio.low > floor and ratio.estimate > limit:
        return "slower"
    if ratio.high < 1 / floor and ratio.estimate < 1 / limit:
        return "faster"
    return "same" if ratio.low >= 1 / limit and ratio.high <= limit else "inconclusive"


def levels_of(nanoseconds: Array) -> dict[Statistic, float]:
    """One process's figures, as logarithms."""
    runs = np.maximum(nanoseconds, 1)
    median, p90 = np.percentile(runs, [50, 90])
    return {
        "min": math.log(runs.min()),
        "median": math.log(median),
        "p90": math.log(p90),
        "mean": math.log(runs.mean()),
    }


def levels_of_summary(latency: Latency) -> dict[Statistic, float]:
    """Those that it has. Its times are whole microseconds, so a fast run may be 0."""
    names: tuple[Statistic, ...] = ("min", *OTHER_STATISTICS)
    known = {name: getattr(latency, name) for name in names}
    return {name: math.log(max(ms, 1e-3) * 1e6) for name, ms in known.items() if ms is not None}


def deciding_ratio(log_ratios: Mapping[Statistic, Sequence[float]], alpha: float, threshold: float) -> Ratio:
    """That of the fastest runs, which other work disturbs least, unless the other runs tell another story.

    A typical or tail ratio that looks too high, and is not yet shown to be, keeps the verdict open.
    """
    fastest = paired_ratio(
        log_ratios["min"], alpha * (1 - OTHERS_SHARE * len(OTHER_STATISTICS)), "min", 1 - alpha
    )
    names = [name for name in OTHER_STATISTICS if name in log_ratios]
    others = [paired_ratio(log_ratios[name], alpha * OTHERS_SHARE, name, 1 - alpha) for name in names]
    for other in others:
        if verdict(other, threshold) == "slower" and other.low and other.low > fastest.estimate:
            return other
    if verdict(fastest, threshold) == "slower":
        return fastest
    for name, other in zip(names, others, strict=True):
        centre, error, _ = _trimmed_mean(log_ratios[name])
        if centre - SUSPECT_ERRORS * error > max(math.log1p(threshold), math.log(fastest.estimate)):
            return other
    faster = (other for other in others if verdict(other, threshold) == "faster")
    return next((other for other in faster if other.high and other.high < fastest.estimate), fastest)


def paired_ratio(
    log_ratios: Sequence[float],
    alpha: float = ALPHA,
    statistic: Statistic = "min",
    confidence: float | None = None,
) -> Ratio:
    """A trimmed mean with Tukey and McLaughlin's interval, so that one disturbed pair decides nothing.

    Sampling that ran out of time between two looks spends the share of the look that it did not reach.
    """
    pairs = len(log_ratios)
    centre, error, freedom = _trimmed_mean(log_ratios)
    if not freedom:
        return Ratio(estimate=math.exp(centre), pairs=pairs, statistic=statistic)
    share = next(share for look, share in LOOKS.items() if look >= pairs)
    reach = error * t_critical(alpha * share, freedom)
    return _around(centre, reach, statistic, pairs, confidence or 1 - alpha)


def _trimmed_mean(values: Sequence[float]) -> tuple[float, float, int]:
    """With its standard error and degrees of freedom."""
    count, cut = len(values), _trimmed(len(values))
    kept = np.sort(values)[cut : count - cut]
    if count < 2:
        return float(kept.mean()), math.inf, 0
    winsorized = np.clip(values, kept[0], kept[-1])
    return (
        float(kept.mean()),
        math.sqrt(count * winsorized.var() / (len(kept) * (len(kept) - 1))),
        len(kept) - 1,
    )


def _trimmed(pairs: int) -> int:
    """From each end: up to a fifth, always keeping five pairs, below which the interval is not reliable."""
    return max(0, min(pairs // 5, (pairs - 5) // 2))


def unpaired_ratio(
    estimate: float,
    samples: Sequence[Sequence[float]],
    run_noise: float,
    alpha: float = ALPHA,
    statistic: Statistic = "median",
) -> Ratio:
    """For two runs taken apart. Their samples show only the noise within each run.

    How much whole runs differ cannot be learnt from one of each, so `run_noise` is an allowance for it.
    """
    within = math.hypot(*map(_error_of_median, samples)) * t_critical(alpha, BATCHES - 1)
    return _around(math.log(estimate), within + math.log1p(run_noise), statistic)


def _error_of_median(samples: Sequence[float]) -> float:
    """From consecutive batches, since neighbouring samples drift together."""
    logs = np.log([sample for sample in samples if sample > 0])
    if len(logs) < BATCHES:
        return 0.0
    medians = [np.median(batch) for batch in np.array_split(logs, BATCHES)]
    return float(np.std(medians, ddof=1)) / math.sqrt(BATCHES)


def _around(
    centre: float,
    reach: float,
    statistic: Statistic,
    pairs: int | None = None,
    confidence: float | None = None,
) -> Ratio:
    """An interval of a thousandfold either way says nothing, and is left out."""
    low, high = (
        (None, None) if reach > math.log(1000) else (math.exp(centre - reach), math.exp(centre + reach))
    )
    return Ratio(
        estimate=math.exp(centre), low=low, high=high, pairs=pairs, confidence=confidence, statistic=statistic
    )


@cache
def t_critical(alpha: float, freedom: int) -> float:
    """The value that Student's |t| exceeds with probability alpha."""
    # With t = sqrt(freedom) / tan(angle), the density is proportional to sin(angle) ** (freedom - 1).
    angles = np.linspace(0, math.pi / 2, 20_001)
    density = np.sin(angles) ** (freedom - 1)
    tail = np.concatenate([[0], np.cumsum(density[1:] + density[:-1])])
    return math.sqrt(freedom) / math.tan(np.interp(alpha, tail / tail[-1], angles))
