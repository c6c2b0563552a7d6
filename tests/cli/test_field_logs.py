"""Logs as vendors' delegates and apps write them."""

import json

import pytest

from delegatebench.model.samples import tiny_cnn
from delegatebench.reports.formats import FORMATS
from delegatebench.upstream.device_log.parser import parse_log
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.device_logs import LITERT_SUMMARY, PHASES, PROFILE, SUMMARY, hexagon_log

GPU_LISTING = """\
ERROR: Following operations are not supported by GPU delegate:
CUSTOM Mystery: Mystery
DEQUANTIZE:
GATHER: Only support 1D indices: got 2
8 operations will run on the GPU, and the remaining 4 operations will run on the CPU."""


def replacing(name, taken=8, total=12, partitions=2, subgraph=0):
    return (
        f"Replacing {taken} out of {total} node(s) with delegate ({name}) node, "
        f"yielding {partitions} partitions for subgraph {subgraph}."
    )


def applied(name):
    return (
        f"Explicitly applied {name} delegate, and the model graph will be partially executed by the delegate "
        "w/ 1 delegate kernels."
    )


def benchmark(*lines, flags=""):
    return "\n".join(
        ["STARTING!", flags, "Loaded model m", *lines, "Initialized session in 4ms.", PHASES + SUMMARY]
    )


def library(name):
    return f"External delegate path: [{name}]"


@pytest.fixture
def log(tmp_path):
    def write(text):
        (tmp_path / "run.log").write_text(text, encoding="utf-8")
        return tmp_path / "run.log"

    return write


def codes(report):
    return {warning["code"] for warning in report["warnings"]}


@pytest.mark.parametrize(
    ("flags", "lines", "backend", "title"),
    [
        (library("d.so"), [replacing("TfLiteQnnDelegate"), applied("EXTERNAL")], "external", "Qualcomm QNN"),
        (library("/usr/lib/libvx_delegate.so"), [applied("EXTERNAL")], "external", "VeriSilicon VX"),
        (library("libedgetpu.so.1"), [applied("EXTERNAL")], "external", "Edge TPU"),
        ("", [replacing("EdgeTpuDelegateForCustomOp")], "external", "Edge TPU"),
        (
            "",
            ["TfLiteArmnnDelegate: Created TfLite ArmNN delegate.", applied("EXTERNAL")],
            "external",
            "Arm NN",
        ),
        (library("/opt/qnn/mine.so"), [replacing("HomeMade"), applied("EXTERNAL")], "external", "HomeMade"),
        ("Use NNAPI: [1]", [replacing("TfLiteNnapiDelegate"), applied("NNAPI")], "nnapi", "NNAPI"),
        ("Use gpu: [1]", [replacing("TfLiteGpuDelegateV2"), applied("GPU")], "android-gpu", "Android GPU"),
        ("Use gpu: [1]", [applied("GPU")], "android-gpu", "Android GPU"),
        ("Use gpu: [1]", [GPU_LISTING, replacing("TfLiteMetalDelegate"), applied("GPU")], "metal", "Metal"),
        ("Use gpu: [1]", [GPU_LISTING, replacing("LITERT_CL"), applied("GPU")], "gpu", "GPU"),
    ],
)
def test_the_delegate_has_its_own_name(log, flags, lines, backend, title):
    file = log(benchmark(*lines, flags=flags))
    report = cli_json("import-log", file)
    assert [each["backend"] for each in report["evidence"][0]["log"]["delegates"]] == [backend]
    assert (report["results"][0]["config"]["backend"], codes(report)) == (backend, set())
    assert title in cli("import-log", file).stdout.splitlines()[0]


def test_a_config_goes_only_with_its_own_delegate(log):
    for name, config in (
        ("TfLiteGpuDelegateV2", "gpu"),
        ("LITERT_CL", "metal"),
        ("TfLiteQnnDelegate", "neuron"),
    ):
        cli("import-log", log(benchmark(replacing(name))), "--config", config, status=2)
    cli("import-log", log(benchmark(applied("GPU"))), "--config", "metal")
    assert parse_log(GPU_LISTING + "\n" + LITERT_SUMMARY)[0].delegates[0].backend == "gpu"


@pytest.mark.parametrize(
    ("lines", "refusals"),
    [
        (
            [GPU_LISTING, "SOFTMAX: not a row of that list"],
            [("Mystery", "Mystery"), ("DEQUANTIZE", None), ("GATHER", "Only support 1D indices: got 2")],
        ),
        (["WARNING: Operator PAD (v3) refused by NNAPI delegate: Too new"] * 2, [("PAD", "Too new")]),
        (
            [
                "Operator TILE [69] is not supported by armnn_delegate.",
                "WARNING: ADD: not supported by armnn: No",
            ],
            [("TILE", None), ("ADD", "No")],
        ),
        ([f"Fallback unsupported op {n} to TfLite" for n in (32, 999)], [("CUSTOM", None), ("op 999", None)]),
    ],
)
def test_a_delegates_reasons_are_kept(log, lines, refusals):
    file = log(benchmark(*lines))
    (delegate,) = cli_json("import-log", file)["evidence"][0]["log"]["delegates"]
    assert [(each["op"], each["reason"]) for each in delegate["refusals"]] == refusals
    table = unwrapped(cli("import-log", file).stdout)
    assert all(op in table and (reason or "no reason given") in table for op, reason in refusals)


def logcat(*lines, pid=100):
    return "".join(f"01-02 03:04:05.100 {pid} {pid} I tflite  : {line}\n" for line in lines)


def test_an_apps_log_gives_placement_and_no_time(log, tmp_path):
    file = log(
        logcat("NPU accelerator could not be loaded and registered: kNo.", replacing("TfLiteXNNPackDelegate"))
    )
    report = cli_json("import-log", file)
    (result,) = report["results"]
    assert (result["config"]["backend"], result["placement"]["coverage"]["nodes"]) == ("xnnpack", 8 / 12)
    assert (result["measurements"][0]["latency_ms"], result["error"]) == (None, None)
    assert [each["message"] for each in report["warnings"]] == ["The NPU accelerator did not load: kNo."]
    for name in FORMATS:
        assert "measured on" not in cli("import-log", file, "--format", name).stdout
    cli("import-log", file, "--output", result := tmp_path / "app.json")
    cli("gate", result, "--min-node-coverage", "60%")
    cli("gate", result, "--min-node-coverage", "70%", status=1)
    assert cli_json("compare", result, result)["ratio"] is None


INIT_FAILS = [
    "TfLiteGpuDelegate Init: MUL: Shapes differ",
    "Created 0 GPU delegate kernels.",
    "TfLiteGpuDelegate Prepare: delegate is not initialized",
    "Node number 12 (TfLiteGpuDelegateV2) failed to prepare.",
]
RESTORED = "Restored original execution plan after delegate application failure."
NO_OPENCL = [
    'Can not open OpenCL library on this device - "libOpenCL.so" not found',
    "Falling back to OpenGL",
]
GPU = replacing("TfLiteGpuDelegateV2")
XNNPACK = replacing("TfLiteXNNPackDelegate", 12, 12, 1)
GPU_CREATED = "Created TensorFlow Lite delegate for GPU."
XNNPACK_CREATED = "Created TensorFlow Lite XNNPACK delegate for CPU."
ONE_KERNEL, NO_KERNEL = (f"Created {count} GPU delegate kernels." for count in (1, 0))
DYNAMIC = "Attempting to use a delegate that only supports static-sized tensors with a graph that has others."
DEFAULT = "the default TensorFlow Lite delegate indexed at 0"
IGNORED = f"Ignoring failed application of {DEFAULT}."
REVERTED = f"Error in applying {DEFAULT}, and all previously applied delegates are reverted."
NO_DISPATCH = "Failed to create a dispatch delegate kernel: No usable Dispatch runtime found"


def crash(pid=100, tag="libc", line="Fatal signal 11 (SIGSEGV), code 1 (SEGV_MAPERR)"):
    return logcat(line, pid=pid).replace("I tflite  ", f"F {tag}")


def thrown(*lines, tag="AndroidRuntime"):
    first = f"java.lang.IllegalArgumentException: Internal error: {lines[0]}"
    frames = ["\tat org.tensorflow.lite.NativeInterpreterWrapper.init(Native Method)", "x failed to invoke"]
    return logcat(first, *lines[1:], *frames).replace("I tflite  ", f"E {tag}")


FAILED_LOADS = {
    "init": (logcat(GPU, *INIT_FAILS), "MUL: Shapes differ. Node number 12", "delegatebench coverage"),
    "restored": (logcat(GPU, RESTORED), "Restored original", "delegatebench coverage"),
    "no OpenCL": (logcat(GPU, *NO_OPENCL, *INIT_FAILS), "MUL: Shapes differ", "uses-native-library"),
    "GPU alone": (
        logcat(
            *GPU_LISTING.splitlines(), replacing("LITERT_CL"), "Failed to create compiled model: [a.cc:1]"
        ),
        "Failed to create compiled model",
        "Ask for the CPU too",
    ),
    "exception alone": (
        thrown(*f"Failed to apply delegate: {GPU_LISTING}".splitlines(), *INIT_FAILS),
        "MUL: Shapes differ",
        "delegatebench coverage",
    ),
    "exception after": (
        logcat(GPU) + thrown(f"Failed to apply delegate: {INIT_FAILS[0]}", tag="MyApp"),
        "MUL: Shapes differ",
        "delegatebench coverage",
    ),
    "missing op": (
        logcat(GPU)
        + thrown("Cannot create interpreter: Didn't find op for builtin opcode 'ADD' version '9'"),
        "version '9'",
        "delegatebench inspect",
    ),
    "plugin": (
        logcat(
            "Partitioned subgraph<0>, selected 8 ops, from a total of 12 ops. resulted in 1 partitions.",
            "0 compiler plugins were applied successfully: ",
            "Plugin errs: Acme no such SoC",
        ),
        "Acme no such SoC",
        "vendor's SDK",
    ),
    "dispatch": (
        logcat(replacing("DispatchDelegate", 1, 1, 1), NO_DISPATCH),
        "No usable",
        "dispatch library",
    ),
    "dispatch, then a crash": (
        logcat(replacing("DispatchDelegate", 1, 1, 1), NO_DISPATCH) + crash(),
        "No usable",
        "dispatch library",
    ),
    "no kernel": (logcat(GPU, NO_KERNEL), "Created 0", "delegatebench coverage"),
    "no verdict": (logcat(GPU, *INIT_FAILS[:3]), "MUL: Shapes differ", "delegatebench coverage"),
    "dynamic": (logcat(GPU_CREATED, DYNAMIC), "static-sized", "whose shape"),
    "default refused": (benchmark(XNNPACK_CREATED, DYNAMIC), "static-sized", "whose shape"),
    "default ignored": (logcat(XNNPACK, IGNORED), "Ignoring failed", "delegatebench coverage"),
    "default ignored, timed": (benchmark(XNNPACK, DYNAMIC, IGNORED), "static-sized", "whose shape"),
    "reverted": (logcat(GPU, ONE_KERNEL, REVERTED), "are reverted", "delegatebench coverage"),
    "never loaded": (benchmark(XNNPACK, flags="Use Hexagon: [1]"), "hexagon was asked for", "libraries"),
    "accelerator never loaded": (
        "\n".join(
            [
                "STARTING!",
                "Use gpu: [1]",
                "GPU accelerator could not be loaded and registered",
                XNNPACK,
                LITERT_SUMMARY,
            ]
        ),
        "gpu was asked for",
        "libraries",
    ),
    "timed anyway": (benchmark(GPU, *INIT_FAILS, RESTORED), "MUL: Shapes differ", "delegatebench coverage"),
}


@pytest.mark.parametrize(("text", "reason", "step"), FAILED_LOADS.values(), ids=FAILED_LOADS)
def test_a_failed_delegate_has_no_node_and_passes_no_gate(log, tmp_path, text, reason, step):
    cli("import-log", log(text), "--output", file := tmp_path / "failed.json", status=3)
    (result,) = json.loads(file.read_text())["results"]
    assert reason in result["error"]["message"] and step in result["error"]["message"]
    assert "failed to invoke" not in result["error"]["message"]
    assert result["placement"]["coverage"]["delegated_nodes"] == 0
    assert result["measurements"][0]["latency_ms"] is None
    cli("gate", file, "--max-partitions", "9", status=3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_an_exception_as_windows_saves_it(log, encoding):
    file = log(text := FAILED_LOADS["exception alone"][0])
    plain = cli_json("import-log", file, status=3)
    assert len(plain["evidence"][0]["log"]["delegates"][0]["refusals"]) == 3
    file.write_text(text, encoding=encoding, newline="\r\n")
    assert cli_json("import-log", file, status=3) == plain


def test_a_failure_is_not_covered_by_the_prediction(log, tmp_path):
    model = tiny_cnn(quantized=False)
    nodes = len(model.subgraphs[0].nodes)
    file = log(logcat(replacing("TfLiteGpuDelegateV2", nodes, nodes, 1), *INIT_FAILS))
    report = cli_json("import-log", file, "--model", saved(model, tmp_path), status=3)
    assert (report["results"][0]["placement"]["coverage"]["nodes"], codes(report)) == (0, set())


def test_an_apps_second_try_is_a_result_of_its_own():
    first, second = parse_log(logcat(GPU, *INIT_FAILS, RESTORED, replacing("TfLiteXNNPackDelegate", 12)))
    assert ([each.backend for each in first.delegates], bool(first.failure)) == (["android-gpu"], True)
    assert (second.delegates[0].counts_in(0).delegated_nodes, second.failure) == (12, None)


@pytest.mark.parametrize(
    ("created", "backend"),
    [(GPU_CREATED, "android-gpu"), ("Created TensorFlow Lite delegate for Metal.", "metal")],
)
def test_a_delegate_that_an_app_creates_and_that_replaces_nothing_took_no_node(log, created, backend):
    report = cli_json("import-log", log(logcat(created, XNNPACK_CREATED, XNNPACK)))
    (result,) = report["results"]
    coverage = result["placement"]["coverage"]
    assert (result["config"]["backend"], coverage["nodes"], coverage["total_nodes"]) == (backend, 0, 12)
    assert codes(report) == {"nothing_delegated"}


@pytest.mark.parametrize(("again", "first"), [([], "xnnpack"), ([GPU_CREATED], "android-gpu")])
def test_a_delegate_may_be_created_for_a_later_model(again, first):
    runs = parse_log(logcat(GPU_CREATED, XNNPACK, *again, GPU, ONE_KERNEL))
    assert [run.delegates[0].backend for run in runs] == [first, "android-gpu"]


@pytest.mark.parametrize(
    "line",
    [
        applied("GPU"),
        applied("GPU").partition(" w/")[0],
        "Replacing 8 node(s) with delegate (TfLiteGpuDelegateV2) node, yielding 2 partitions.",
    ],
)
def test_a_model_that_was_delegated_completely_and_now_partially_fails_a_gate(log, tmp_path, line):
    whole = (
        "Explicitly applied GPU delegate, and the model graph will be completely executed by the delegate."
    )
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    for text, file in ((whole, old), (line, new)):
        cli("import-log", log(benchmark(text)), "--output", file)
    said = unwrapped(cli("gate", new, "--baseline", old, status=1).stdout)
    assert "max_new_undelegated: at least 1 newly left behind" in said
    cli("gate", old, "--baseline", new)


FAILED_RUNS = {
    "signal": (crash(), "SIGSEGV"),
    "uncaught": (crash(tag="AndroidRuntime", line="FATAL EXCEPTION: main"), "FATAL EXCEPTION"),
    "shell": (logcat("Segmentation fault (core dumped)"), "Segmentation"),
    "invoke": (logcat("[a.cc:1] Failed to invoke the compiled model"), "compiled model"),
    "delegate": (logcat("TfLiteGpuDelegate Invoke: Out of memory"), "Out of memory"),
    "LiteRT-LM": (crash(tag="App", line="a.LiteRtLmJniException: Failed to decode"), "Failed to decode"),
}


@pytest.mark.parametrize(("ending", "reason"), FAILED_RUNS.values(), ids=FAILED_RUNS)
def test_an_app_that_fails_after_loading_passes_no_gate(log, tmp_path, ending, reason):
    cli(
        "import-log", log(logcat(GPU, ONE_KERNEL) + ending), "--output", file := tmp_path / "r.json", status=3
    )
    (result,) = json.loads(file.read_text())["results"]
    assert reason in result["error"]["message"]
    cli("gate", file, "--min-node-coverage", "1%", status=3)


def test_only_the_crash_of_our_own_process_counts():
    for text in (logcat(GPU, ONE_KERNEL), logcat(*hexagon_log().splitlines())):
        assert parse_log(crash(pid=77) + text + crash(pid=78)) == parse_log(text)
    assert "SIGSEGV" in parse_log(logcat("STARTING!", GPU) + crash())[0].failure
    assert "SIGSEGV" in parse_log(logcat(GPU_CREATED) + crash())[0].failure


@pytest.mark.parametrize(
    "lines", [[GPU_CREATED, DYNAMIC], [GPU, NO_KERNEL], ["Hexagon Delegate is not supported."]]
)
def test_an_apps_fall_back_to_xnnpack_passes_no_gate(log, tmp_path, lines):
    cli("import-log", log(logcat(GPU, ONE_KERNEL)), "--output", before := tmp_path / "before.json")
    file = log(logcat(*lines, XNNPACK_CREATED, XNNPACK))
    cli("import-log", file, "--output", after := tmp_path / "after.json", status=3)
    assert [bool(each["error"]) for each in json.loads(after.read_text())["results"]] == [True, False]
    cli("gate", after, "--min-node-coverage", "1%", status=3)
    cli("gate", after, "--baseline", before, status=3)


def test_a_default_delegate_that_is_ignored_leaves_the_chosen_one():
    (run,) = parse_log(logcat(replacing("TfLiteNnapiDelegate"), XNNPACK_CREATED, DYNAMIC, IGNORED))
    assert (run.failure, [each.is_undone for each in run.delegates]) == (None, [False, True])


def test_no_kernel_for_a_later_model_is_not_the_earlier_ones():
    runs = parse_log(logcat(GPU, ONE_KERNEL, NO_KERNEL))
    assert [(run.failure, run.delegates[0].counts_in(0).partitions) for run in runs] == [(None, 1), (None, 0)]


@pytest.mark.parametrize(
    "before",
    [GPU, applied("GPU"), "Explicitly applied GPU delegate, and the model graph will be completely executed"],
)
def test_losing_every_node_fails_without_a_count(log, tmp_path, before):
    none = "Though GPU delegate is explicitly applied, the model graph will not be executed by the delegate."
    old, new = tmp_path / "old.json", tmp_path / "new.json"
    cli("import-log", log(benchmark(before)), "--output", old)
    cli("import-log", log(benchmark(NO_KERNEL, none, XNNPACK)), "--output", new)
    checks = cli_json("gate", new, "--baseline", old, status=1)["checks"]
    assert [check["name"] for check in checks if check["status"] == "fail"] == ["max_new_undelegated"]
    cli("gate", old, "--baseline", new)
    cli("gate", new, "--baseline", new)


def test_errors_that_stop_nothing_are_no_failure():
    harmless = [
        "Failed to apply compiler plugins: No compiler plugin found",
        "1 compiler plugins were applied successfully: Acme",
        "Plugin errs: Other no such SoC",
        f"Failed to apply {DEFAULT} because of unresolved ops (which could be resolved by another delegate).",
    ]
    assert [run.failure for run in parse_log(logcat(*harmless, GPU))] == [None]


def test_a_fall_back_to_opengl(log):
    (warning,) = cli_json("import-log", log(logcat(GPU, *NO_OPENCL)))["warnings"]
    assert warning["code"] == "opengl_fallback" and "uses-native-library" in warning["message"]
    (warning,) = cli_json("import-log", log(benchmark(GPU, *NO_OPENCL)))["warnings"]
    assert "libOpenCL.so" in warning["message"] and "manifest" not in warning["message"]


def test_a_plugins_own_counts_are_those_of_the_model():
    selected = "Partitioned subgraph<0>, selected 30 ops, from a total of 31 ops. resulted in 2 partitions."
    for lines in ([selected], [selected, replacing("DispatchDelegate", 2, 3, 3)]):
        counts = parse_log(benchmark(*lines))[0].delegates[0].counts_in(0)
        assert (counts.delegated_nodes, counts.total_nodes, counts.partitions) == (30, 31, 2)


def test_each_model_of_an_app_is_a_result(log, tmp_path):
    model = tiny_cnn(quantized=False)
    nodes = len(model.subgraphs[0].nodes)
    whole = replacing("TfLiteXNNPackDelegate", nodes, nodes, 1)
    split = [
        *GPU_LISTING.splitlines(),
        replacing("TfLiteGpuDelegateV2", 8, 40),
        "Created 1 GPU delegate kernels.",
    ]
    rest, other = replacing("TfLiteXNNPackDelegate", 30, 33), replacing("TfLiteNnapiDelegate", 70, 90)
    text = logcat(whole, whole, *split, rest, other)
    shown = [[(d.backend, len(d.refusals)) for d in run.delegates] for run in parse_log(text)]
    assert shown == [[("xnnpack", 0)], [("android-gpu", 3), ("xnnpack", 0)], [("nnapi", 0)]]
    report = cli_json("import-log", log(text), "--model", saved(model, tmp_path))
    assert [bool(result["model"]["sha256"]) for result in report["results"]] == [True, False, False]


@pytest.mark.parametrize("space", ["\u00a0", "\u202f", " \u200b"])
def test_unusual_spaces(space):
    text = logcat(*hexagon_log().splitlines())
    assert parse_log(text.replace(" ", space)) == parse_log(hexagon_log())


def test_xnnpack_turned_off(log):
    flags = "Log parameter values verbosely: [{}]\nUse xnnpack: [0]"
    file = log(benchmark(flags=flags.format(0)))
    assert not codes(cli_json("import-log", file))
    cli("import-log", file, "--config", "xnnpack", status=2)
    assert codes(cli_json("import-log", log(benchmark(flags=flags.format(1))))) == {"no_delegate_named"}


def test_a_slow_first_inference(log):
    report = cli_json("import-log", log(hexagon_log().replace("21000", "31000000")))
    assert [each["code"] for each in report["warnings"] if "31.0 s" in each["message"]] == [
        "slow_first_inference"
    ]


def test_a_cut_profile_keeps_its_shares(log):
    file = log(benchmark() + PROFILE[: PROFILE.index("0.125")])
    report = cli_json("import-log", file)
    rows = [(row["op"], row["ms"]) for row in report["results"][0]["measurements"][0]["profile"]]
    assert rows == [("TfLiteHexagonDelegate", 7), ("missing from the log", pytest.approx(1))]
    assert "profile_cut_short" in codes(report)
    assert "7.00 88% missing from the log 1.00" in unwrapped(cli("import-log", file).stdout)
