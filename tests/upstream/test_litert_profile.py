"""The profile of LiteRT's own benchmark_model, as the wheel's libLiteRt prints it."""

import re

import pytest

from delegatebench.upstream.device_log.parser import parse_log
from tests.support import litert_benchmark
from tests.support.cli import saved
from tests.support.faults import dense_chain

HEADING = (
    "===== Run Order =====\n[node type] [start] [first] [avg ms] [%] [cdf%] [mem KB] [times called] [Name]"
)


def profile(*rows, mean_ms=100):
    """Each row is its op, the start and time of its first call, its summed time and its calls."""
    total = sum(row[3] for row in rows)
    lines = [
        f"{op} {start:.3f} {first:.3f} {ms / calls:.3f} {100 * ms / total:.3f}% 0.000% 0.000 {calls} "
        f"[{'Delegate' if '/' in op else 'Builtin'}]:{index}"
        for index, (op, start, first, ms, calls) in enumerate(rows)
    ]
    summary = f"Model initialization: 1.00 ms\nInference (avg): {mean_ms} ms (9 runs)"
    (run,) = parse_log("\n".join([summary, HEADING, *lines]))
    return [(row.op, pytest.approx(row.ms, abs=1e-3)) for row in run.profile]


def test_the_real_table_is_divided_among_all_inferences(tmp_path, capfd):
    graph = str(saved(dense_chain(3), tmp_path))
    litert_benchmark.main({"graph": graph, "warmup_runs": 2, "num_runs": 48, "use_profiler": "true"})
    log = re.sub(r"avg=\S+", "avg=9e+06", capfd.readouterr().err)  # So that no first inference is left out.
    (run,) = parse_log(log)
    total_us = int(re.search(r"Timings \(microseconds\): count=\d+ curr=(\d+)", log)[1])
    assert sum(row.ms for row in run.profile) == pytest.approx(total_us / 1000 / 50, rel=1e-3)


def test_operators_of_two_partitions_may_share_a_row():
    rows = profile(("Delegate/Add (ND)", 0, 1, 20, 20), ("CUMSUM", 1, 3, 30, 10))
    assert rows == [("Delegate/Add (ND)", 2), ("CUMSUM", 3)]


def test_a_called_subgraph_is_not_counted_again():
    rows = profile(
        ("WHILE", 0, 5, 50, 10),
        ("LESS", 0.1, 0.1, 4, 40),
        ("Delegate/Add (ND)", 0, 1, 30, 30),
        ("Delegate/Copy (NC, X32)", 0, 1, 10, 10),
        ("IF", 6, 2, 20, 10),
        ("NEG", 6.1, 1, 10, 10),
        ("Delegate/Abs (NC)", 0, 0.5, 5, 10),
        ("CUMSUM", 8, 1, 10, 10),
        ("EXP", 40, 1, 3, 3),
    )
    assert rows == [("WHILE", 5), ("Delegate/Copy (NC, X32)", 1), ("IF", 2), ("CUMSUM", 1)]


def test_a_gpus_kernel_holds_its_operators_and_not_its_first_inference():
    rows = profile(
        ("LITERT_WEBGPU", 0, 500, 518, 10),
        ("Delegate/abs -> neg", 0, 1, 10, 10),
        ("Delegate/Add (ND)", 0, 1, 10, 10),
        mean_ms=3,
    )
    assert rows == [("LITERT_WEBGPU", 2), ("Delegate/Add (ND)", 1)]
