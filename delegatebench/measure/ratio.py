"""The ratio of two latencies, its interval and its verdict.

Samples from one process share its memory layout and its moment, so they are not independent. Each pair of
processes yields one number, the log of its ratio, and the interval comes from how those numbers scatter.
"""

import math
from collections.abc import Sequence

import numpy as np

from delegatebench.model import Array
from delegatebench.results.compare import Ratio, Verdict

ALPHA = 0.02  # Two-sided and over all looks, so a false "slower" has a chance of at most 1%.
# After how many pairs we look, and the share of alpha that each look spends. Starting a pair costs more than
# timing it, so the first look gets the most.
LOOKS = {4: 0.4, 7: 0.2, 10: 0.15, 15: 0.15, 20: 0.1}
FIRST_LOOK = min(LOOKS)
BATCHES = 5  # That one saved run's samples are cut into.


def verdict(ratio: Ratio | None, threshold: float) -> Verdict:
    if ratio is None or ratio.low is None or ratio.high is None:
        return "inconclusive"
    limit = 1 + threshold
    if ratio.low > 1 and ratio.estimate > limit:
        return "slower"
    if ratio.high < 1 and ratio.estimate < 1 / limit:
        return "faster"
    return "same" if ratio.low >= 1 / limit and ratio.high <= limit else "inconclusive"


def undisturbed(nanoseconds: Array) -> float:
    """One process's figure: the log of its fastest run.

    Other work only adds time, and in whole scheduler slices, which bend even a ratio of medians towards 1.
    """
    return math.log(max(1, nanoseconds.min()))


def paired_ratio(log_ratios: Sequence[float], alpha: float = ALPHA) -> Ratio:
    """A trimmed mean with Tukey and McLaughlin's interval, so that one disturbed pair decides nothing.

    Sampling that ran out of time between two looks spends the share of the look that it did not reach.
    """
    pairs = len(log_ratios)
    cut = _trimmed(pairs)
    kept = np.sort(log_ratios)[cut : pairs - cut]
    centre = float(kept.mean())
    if pairs < 2:
        return Ratio(estimate=math.exp(centre), pairs=pairs)
    winsorized = np.clip(log_ratios, kept[0], kept[-1])
    error = math.sqrt(pairs * winsorized.var() / (len(kept) * (len(kept) - 1)))
    share = next(share for look, share in LOOKS.items() if look >= pairs)
    return _around(centre, error * t_critical(alpha * share, len(kept) - 1), pairs, 1 - alpha)


def _trimmed(pairs: int) -> int:
    """From each end: up to a fifth, always keeping five pairs, below which the interval is not reliable."""
    return max(0, min(pairs // 5, (pairs - 5) // 2))


def unpaired_ratio(
    estimate: float, samples: Sequence[Sequence[float]], run_noise: float, alpha: float = ALPHA
) -> Ratio:
    """For two runs taken apart. Their samples show only the noise within each run.

    How much whole runs differ cannot be learnt from one of each, so `run_noise` is an allowance for it.
    """
    within = math.hypot(*map(_error_of_median, samples)) * t_critical(alpha, BATCHES - 1)
    return _around(math.log(estimate), within + math.log1p(run_noise))


def _error_of_median(samples: Sequence[float]) -> float:
    """From consecutive batches, since neighbouring samples drift together."""
    logs = np.log([sample for sample in samples if sample > 0])
    if len(logs) < BATCHES:
        return 0.0
    medians = [np.median(batch) for batch in np.array_split(logs, BATCHES)]
    return float(np.std(medians, ddof=1)) / math.sqrt(BATCHES)


def _around(centre: float, reach: float, pairs: int | None = None, confidence: float | None = None) -> Ratio:
    """An interval of a thousandfold either way says nothing, and is left out."""
    low, high = (
        (None, None) if reach > math.log(1000) else (math.exp(centre - reach), math.exp(centre + reach))
    )
    return Ratio(estimate=math.exp(centre), low=low, high=high, pairs=pairs, confidence=confidence)


def t_critical(alpha: float, freedom: int) -> float:
    """The value that Student's |t| exceeds with probability alpha."""
    # With t = sqrt(freedom) / tan(angle), the density is proportional to sin(angle) ** (freedom - 1).
    angles = np.linspace(0, math.pi / 2, 20_001)
    density = np.sin(angles) ** (freedom - 1)
    tail = np.concatenate([[0], np.cumsum(density[1:] + density[:-1])])
    return math.sqrt(freedom) / math.tan(np.interp(alpha, tail / tail[-1], angles))
