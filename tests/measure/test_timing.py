import numpy as np
import pytest

from delegatebench.measure.statistics import sampling_notices, steady_state
from delegatebench.runtime import timing


class ClockedEngine:
    """Setting inputs takes 9 ms of a pretend clock, and an inference 1 ms."""

    now = 0

    def set_inputs(self, inputs):
        self.now += 9_000_000

    def invoke(self):
        self.now += 1_000_000


@pytest.mark.parametrize(
    ("budget", "runs"),
    [
        (timing.Budget(5), 5),
        (timing.Budget(5, min_secs=0.1), 10),
        (timing.Budget(50, 0, 0.025), 3),
        (timing.Budget(5, 0, 0), 1),
    ],
)
def test_only_the_invoke_is_timed_and_both_minimums_hold(monkeypatch, budget, runs):
    engine = ClockedEngine()
    monkeypatch.setattr(timing, "perf_counter_ns", lambda: engine.now)
    assert timing.time_invokes(engine, [], budget).tolist() == [1_000_000] * runs


def test_statistics_use_every_sample_though_few_are_kept():
    nanoseconds = np.full(50_001, 1_000_000)
    nanoseconds[1] = 9_000_000
    summary = steady_state(nanoseconds)
    assert (summary["runs"], len(summary["samples_ms"]), max(summary["samples_ms"])) == (50_001, 10_000, 1)
    assert (summary["latency_ms"].median, summary["latency_ms"].max) == (1, 9)


def test_one_sample_has_no_deviation():
    assert steady_state(np.array([5]))["latency_ms"].std is None


@pytest.mark.parametrize(
    ("ms", "other_cores", "codes"),
    [
        ([1.0] * 30, 0.0, []),
        ([1.0, 2.0] * 15, None, ["noisy"]),
        (np.linspace(1, 2, 30), None, ["drift"]),
        ([1.0], 999.0, ["busy_machine"]),
    ],
)
def test_untrustworthy_samples_are_flagged(ms, other_cores, codes):
    assert [notice.code for notice in sampling_notices("litert", np.array(ms) * 1e6, other_cores, 2)] == codes
