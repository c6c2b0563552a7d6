import math
from collections import Counter
from functools import cache

import numpy as np
import pytest

from delegatebench.measure import ratio as statistics
from delegatebench.measure.ratio import (
    ALPHA,
    LOOKS,
    deciding_ratio,
    levels_of,
    paired_ratio,
    t_critical,
    unpaired_ratio,
    verdict,
)
from delegatebench.results.compare import Ratio

MACHINES = {
    "quiet": {},
    "drift": {"drift": 0.3},
    "outliers": {"stalls": 0.6},
    "offsets": {"offsets": 0.02},
    "a disturbed process": {"disturbed": 0.03},
    "everything": {"drift": 0.3, "stalls": 0.6, "offsets": 0.015, "disturbed": 0.02},
}


@pytest.fixture(autouse=True)
def remembered_quantiles(monkeypatch):
    monkeypatch.setattr(statistics, "t_critical", cache(t_critical))


def log_ratios(rng, truth, drift=0.0, stalls=0.0, offsets=0.003, disturbed=0.0, slow_share=0.0):
    """Twenty pairs of processes, with 40 runs of 3 ms each, taken in ABBA order."""
    pairs, runs = max(LOOKS), 40
    moments = np.arange(pairs * runs * 2).reshape(pairs, runs, 2)
    moments[:, 1::2] = moments[:, 1::2, ::-1].copy()
    ms = 3 * np.array([1, truth]) * (1 + drift * np.sin(moments / 300 + rng.uniform(0, 6)))
    ms *= np.exp(rng.normal(0, offsets, (pairs, 1, 2))) * (1 + 0.5 * (rng.random((pairs, 1, 2)) < disturbed))
    ms[..., 1] *= 1 + (rng.random((pairs, runs)) < slow_share)
    ms += rng.exponential(0.05, ms.shape) + 4 * rng.integers(1, 4, ms.shape) * (rng.random(ms.shape) < stalls)
    levels = [(levels_of(a * 1e6), levels_of(b * 1e6)) for a, b in ms.transpose(0, 2, 1)]
    return {name: [b[name] - a[name] for a, b in levels] for name in levels[0][0]}


def sequential(values, threshold=0.05):
    so_far = ({name: each[:look] for name, each in values.items()} for look in LOOKS)
    verdicts = (verdict(deciding_ratio(each, ALPHA, threshold), threshold) for each in so_far)
    return next((found for found in verdicts if found != "inconclusive"), "inconclusive")


@pytest.mark.parametrize("machine", MACHINES.values(), ids=MACHINES)
def test_a_tenth_more_work_is_found_and_none_is_not(machine):
    rng = np.random.default_rng(1)
    null, slowed = (
        Counter(sequential(log_ratios(rng, truth, **machine)) for _ in range(100)) for truth in (1, 1.1)
    )
    assert null["slower"] + null["faster"] <= 1
    assert null["same"] >= 90
    assert slowed["slower"] >= 95


@pytest.mark.parametrize(("slow_share", "statistic"), [(0.75, "median"), (0.2, "p90")])
def test_a_slowdown_that_spares_the_fastest_runs_is_found(slow_share, statistic):
    rng = np.random.default_rng(4)
    trials = [log_ratios(rng, 1, drift=0.3, slow_share=slow_share) for _ in range(20)]
    assert {sequential(values) for values in trials} == {"slower"}
    ratio = deciding_ratio(trials[0], ALPHA, 0.05)
    assert (ratio.statistic, ratio.estimate) == (statistic, pytest.approx(1.9, abs=0.15))


def test_looking_early_keeps_the_error_rate():
    """With no threshold to hide behind, every interval that misses 1 is a false alarm."""
    draws = np.random.default_rng(2).normal(0, 0.1, (1000, 4, max(LOOKS)))
    trials = [dict(zip(("min", "median", "p90", "mean"), each, strict=True)) for each in draws]
    alarms = sum(sequential(values, threshold=0) != "inconclusive" for values in trials)
    assert ALPHA / 4 < alarms / len(trials) < ALPHA * 1.25
    assert sum(LOOKS.values()) == pytest.approx(1)


def test_stalls_do_not_bend_the_estimate():
    values = log_ratios(np.random.default_rng(3), 1.1, stalls=0.7)
    assert deciding_ratio(values, ALPHA, 0.05).estimate == pytest.approx(1.1, abs=0.005)


def test_one_disturbed_pair_is_trimmed():
    values = np.log([1.0, 1.001, 0.999, 1.002, 0.998, 1.0, 1.7])
    assert verdict(paired_ratio(values), 0.05) == "same"


def test_one_pair_has_no_interval():
    assert paired_ratio([math.log(2)]) == Ratio(estimate=2, pairs=1, statistic="min")


@pytest.mark.parametrize(
    ("alpha", "freedom", "value"),
    [(0.05, 1, 12.706), (0.05, 3, 3.182), (0.01, 4, 4.604), (0.001, 10, 4.587), (0.0001, 3, 28.0)],
)
def test_t_matches_the_tables(alpha, freedom, value):
    assert t_critical(alpha, freedom) == pytest.approx(value, abs=0.001)


@pytest.mark.parametrize(
    ("low", "estimate", "high", "expected"),
    [
        (1.01, 1.06, 1.11, "slower"),
        (0.99, 1.20, 1.45, "inconclusive"),
        (1.01, 1.04, 1.07, "inconclusive"),
        (1.01, 1.02, 1.03, "same"),
        (0.90, 1.00, 1.04, "inconclusive"),
        (0.89, 0.94, 0.99, "faster"),
        (None, 2.00, None, "inconclusive"),
    ],
)
def test_verdicts(low, estimate, high, expected):
    assert verdict(Ratio(estimate=estimate, low=low, high=high), 0.05) == expected


def test_many_steady_samples_do_not_make_two_separate_runs_certain():
    ratio = unpaired_ratio(1.08, [[1.0] * 5000, [1.08] * 5000], run_noise=0.1)
    assert (ratio.low, ratio.high) == pytest.approx((1.08 / 1.1, 1.08 * 1.1))
    assert ratio.confidence is None


def test_drift_within_a_saved_run_widens_its_interval():
    assert unpaired_ratio(1.2, [np.linspace(1, 2, 100), []], run_noise=0.1).low < 1
