import json
import random

import pytest

from delegatebench.errors import InputError
from delegatebench.reports.formats import render
from delegatebench.results.saved import parse_report
from delegatebench.upstream.device_log.importer import import_runs
from delegatebench.upstream.device_log.logcat import MAX_LOG_LINES
from delegatebench.upstream.device_log.parser import MAX_LOGGED_RUNS, parse_log
from tests.support.device_logs import LITERT_SUMMARY, OLDEST, PHASES, SUMMARY, hexagon_log

WHEN = "03-14 09:26:53.589"
LOGCAT = {
    "brief": "I/{tag:<8}({pid:>5}): {line}",
    "brief uid": "I/{tag:<8}(shell:{pid:>5}): {line}",
    "process": "I({pid:>5}) {line}  ({tag})",
    "tag": "I/{tag:<8}: {line}",
    "thread": "I({pid:>5}:{pid:>5}) {line}",
    "time": WHEN + " I/{tag:<8}({pid:>5}): {line}",
    "threadtime": WHEN + " {pid:>5} {pid:>5} I {tag:<8}: {line}",
    "year usec zone": "2025-" + WHEN + "793 +0100 {pid:>5} {pid:>5} I {tag:<8}: {line}",
    "epoch": "         1741944413.589 {pid:>5} {pid:>5} I {tag:<8}: {line}",
    "monotonic": "    93.589 {pid:>5} {pid:>5} I {tag:<8}: {line}",
    "uid name": WHEN + " shell {pid:>5} {pid:>5} I {tag:<8}: {line}",
    "uid number": WHEN + " 10123 {pid:>5} {pid:>5} I {tag:<8}: {line}",
    "color": "\x1b[38;5;40m" + WHEN + " {pid:>5} {pid:>5} I {tag:<8}: {line}\x1b[0m",
    "long": "[ " + WHEN + " {pid:>5}:{pid:>5} I/{tag:<8} ]\n{line}\n",
    "old studio": "2021-" + WHEN + " {pid}-{pid}/org.example.bench I/{tag}: {line}",
    "new studio": "2024-" + WHEN + " {pid:>5}-{pid:<5} {tag:<23} org.example.bench      I  {line}",
}
DECOY = "count=3 first=1 curr=2 min=1 max=3 avg=2 std=1 Failed to apply, failed to invoke"


def only(text):
    (run,) = parse_log(text)
    return run


def counts(*lines):
    delegate = only("\n".join([*lines, SUMMARY])).delegates[0]
    return delegate.backend, delegate.counts_in(0).model_dump(exclude_none=True)


def test_every_figure_of_a_log():
    run = only(hexagon_log())
    assert (run.graph, run.threads, run.model_size_mb) == ("/data/local/tmp/net.tflite", 2, 0.25)
    assert (run.init_ms, run.first_ms, run.warmup_mean_ms) == (412.5, 21, 8.2505)
    assert (run.runs, run.mean_ms, run.min_ms, run.max_ms, run.std_ms) == (124, 8.02025, 7.8, 9.1, 0.14)
    assert (run.median_ms, run.failure) == (None, None)
    assert (run.init_footprint_mib, run.overall_footprint_mib, run.peak_memory_mib) == (12.5, 20.25, 100)
    assert [delegate.backend for delegate in run.delegates] == ["hexagon", "xnnpack"]
    assert [(row.op, row.name, row.index, row.ms) for row in run.profile] == [
        ("TfLiteHexagonDelegate", "pool/Mean", 9, 7),
        ("Copy (NC, X8) Identity", "Delegate/Copy", 0, 0.25),
        ("SOFTMAX", "STARTING!, b:1", 8, 0.75),
    ]


@pytest.mark.parametrize("form", LOGCAT.values(), ids=LOGCAT)
def test_logcat_among_other_programs_gives_the_plain_result(form):
    lines = ["--------- beginning of main"]
    for line in hexagon_log().splitlines():
        lines += [
            form.format(tag="tflite", pid=4321, line=line),
            form.format(tag="Radio", pid=77, line=DECOY),
        ]
    assert parse_log("\r\r\n".join(lines)) == parse_log(hexagon_log())


@pytest.mark.parametrize("prefix", ["INFO: ", "2025-03-14T09:26:53.5897932Z INFO: "])
def test_prefixed_lines(prefix):
    head, _, table = hexagon_log().partition("Profiling Info")
    assert only("".join(prefix + line for line in head.splitlines(True)) + "Profiling Info" + table) == only(
        hexagon_log()
    )


def test_an_android_studio_export():
    entries = [{"header": {"pid": 5, "tag": "tflite"}, "message": hexagon_log()}]
    entries.insert(0, {"header": {"pid": 5, "tag": "Radio"}, "message": DECOY})
    assert parse_log(json.dumps({"metadata": {}, "logcatMessages": entries})) == parse_log(hexagon_log())


def test_two_processes_at_once_and_an_app_that_is_no_benchmark():
    form, slow = LOGCAT["threadtime"], hexagon_log().replace("8020.25", "1.2e+06")
    app = "Replacing 3 node(s) with delegate (TfLiteGpuDelegateV2) node, yielding 1 partitions."
    lines = [
        form.format(tag="tflite", pid=pid, line=line)
        for pair in zip(hexagon_log().splitlines(), slow.splitlines(), strict=True)
        for pid, line in enumerate([*pair, app], 100)
    ]
    assert [run.mean_ms for run in parse_log("\n".join(lines))] == [8.02025, 1200]


@pytest.mark.parametrize("text", [hexagon_log(), OLDEST, PHASES + SUMMARY, SUMMARY, LITERT_SUMMARY])
def test_runs_in_a_row(text):
    assert parse_log(text * 3) == parse_log(text) * 3


def test_the_oldest_format():
    run = only(OLDEST)
    assert (run.init_ms, run.first_ms, run.mean_ms, run.runs) == (412.5, 21, 8.02025, 124)
    assert [(row.op, row.name, row.index, row.ms) for row in run.profile] == [
        ("CONV_2D", "conv/Relu6", None, 8)
    ]


def test_the_newer_tool_is_in_milliseconds_and_its_phases_are_finer():
    run = only(LITERT_SUMMARY)
    assert (run.tool, run.signature, run.peak_memory_mib) == ("benchmark_litert_model", None, None)
    assert (run.init_ms, run.first_ms, run.mean_ms, run.runs, run.std_ms) == (412.5, 21, 8.02, 124, 0.14)
    run = only(PHASES.replace("std=140", "std=140 p5=7900 median=8000 p95=8300") + LITERT_SUMMARY)
    assert (run.mean_ms, run.p5_ms, run.median_ms, run.p95_ms) == (8.02025, 7.9, 8, 8.3)
    assert not only("Created TensorFlow Lite XNNPACK delegate for CPU.\n" + LITERT_SUMMARY).delegates


def test_phases_without_a_spread():
    run = only("STARTING!\ncount=1 curr=9000\ncount=4 curr=8000(all same)\n")
    assert (run.first_ms, run.runs, run.mean_ms, run.max_ms, run.std_ms) == (9, 4, 8, 8, None)


def test_without_a_warm_up_there_is_no_first_inference():
    summary = "Inference timings in us: Init: 5, First inference: 0, Warmup (avg): -nan, Inference (avg): 7"
    run = only(f"STARTING!\ncount=0\ncount=1 curr=7\n{summary}")
    assert (run.first_ms, run.warmup_mean_ms, run.mean_ms) == (None, None, 0.007)


def test_each_line_counts_its_own_thing():
    replacing = (
        "Replacing 20 out of 30 node(s) with delegate ({}) node, yielding {} partitions for subgraph {}."
    )
    nodes = {"delegated_nodes": 20, "total_nodes": 30}
    assert counts(replacing.format("TfLiteXNNPackDelegate", 5, 0)) == (
        "xnnpack",
        nodes | {"all_partitions": 5},
    )
    assert counts(replacing.format("LITERT_CL", 3, 1), replacing.format("LITERT_CL", 4, 0)) == (
        "gpu",
        nodes | {"all_partitions": 4, "partitions": 2},
    )
    assert counts(
        "INFO: TfLiteHexagonDelegate delegate: 20 nodes delegated out of 30 nodes with 6 partitions."
    ) == (
        "hexagon",
        nodes | {"candidate_partitions": 6},
    )
    assert counts(
        "Created TensorFlow Lite delegate for Metal.",
        "20 operations will run on the GPU, and the remaining 10 operations will run on the CPU.",
        "Applied GPU delegate, and the model graph will be partially executed w/ the delegate.",
    ) == ("metal", nodes)
    assert counts(
        "TfLiteFlexDelegate delegate: 1 nodes delegated out of 30 nodes with 1 partitions.",
        "NeuronDelegate delegate: 20 nodes delegated out of 30 nodes with 3 partitions.",
        "Explicitly applied STABLE_DELEGATE delegate, and the model graph will be partially executed by the "
        "delegate w/ 3 delegate kernels.",
    ) == ("neuron", nodes | {"candidate_partitions": 3, "partitions": 3})
    assert counts(
        replacing.format("TfLiteGpuDelegateV2", 2, 0),
        "ERROR: Restored original execution plan after delegate application failure.",
    ) == ("android-gpu", {"delegated_nodes": 0, "total_nodes": 30, "partitions": 0})


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("STARTING!\nERROR: Failed to apply GPU delegate.\nERROR: Benchmarking failed.", "apply GPU"),
        (PHASES + "ERROR: Node number 3 (GATHER) failed to invoke.\n" + SUMMARY, "GATHER"),
        ("STARTING!\nERROR: No room.\nERROR: Benchmarking failed.", "No room"),
        (PHASES[: PHASES.index("8020.25") + 3], "ends before"),
        ("STARTING!\nLoaded model m\nSegmentation fault", "Segmentation"),
        ("count=0\ncount=0\n" + SUMMARY.replace("8020.25", "nan"), "dry_run"),
    ],
)
def test_a_failed_run_has_no_latency(text, why):
    run = only(text)
    assert why in run.failure
    assert (run.mean_ms, run.runs, run.min_ms) == (None, None, None)


def test_a_crash_on_the_way_out_keeps_the_timings():
    assert only(hexagon_log() + "Segmentation fault\n").mean_ms == 8.02025


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found no run"),
        ("Loaded model m\nCreated TensorFlow Lite XNNPACK delegate for CPU.", "found no run"),
        ('{"logcatMessages": [1]}', "damaged"),
        ("\n" * (MAX_LOG_LINES + 1), "limit"),
        ("STARTING!\n" * (MAX_LOGGED_RUNS + 1), "limit"),
    ],
    ids=range(5),
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse_log(text)


def test_a_damaged_log_is_refused_or_gives_a_result_that_reads_back():
    rng, imported = random.Random(0), 0
    junk = ["0", "-", "9" * 30, "e+99", "nan", "\n", "\u0663", "]", "%", "\x00", "\ud800", ""]
    for _ in range(150):
        text = rng.choice([hexagon_log(), OLDEST, LITERT_SUMMARY])
        for _ in range(rng.randint(1, 12)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(junk) + text[at + rng.choice([0, 1, 40]) :]
        try:
            report = import_runs(parse_log(text), "log")
        except InputError:
            continue
        assert parse_report(report.to_dict(), "saved").to_dict() == report.to_dict()
        assert "imported from a" in render(report, "markdown")
        imported += 1
    assert imported > 100
