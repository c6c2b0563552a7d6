import re

import numpy as np
import pytest

from delegatebench.backends.registry import ranked_backends
from delegatebench.commands.benchmark_model.inputs import upstream_binding
from delegatebench.commands.benchmark_model.request import runnable_config
from delegatebench.errors import DelegateBenchError, UsageError
from delegatebench.inputs.values import input_values
from delegatebench.model import DType, Op, Signature
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.reports.upstream_log import statistics_text
from delegatebench.runtime import timing
from delegatebench.upstream.benchmark_flags import FLAGS, Support, parse_flags, spell
from delegatebench.upstream.device_log.parser import parse_log
from delegatebench.upstream.input_layers import read_layers
from tests.support.cli import cli, cli_json, saved
from tests.support.runtimes import arithmetic, delegate_library, dense, software_vulkan_driver

QUICK = ("--num_runs=5", "--min_secs=0", "--warmup_runs=2", "--warmup_min_secs=0")
NUMBER = r"[\d.]+(?:e\+\d+)?"
PHASE = (
    r"count={} (?:first=\d+ curr=\d+ min=\d+ max=\d+ avg=" + NUMBER + r" std=\d+|curr=\d+\(all same\))"
    r" p5=\d+ median=\d+ p95=\d+"
)
RUNNING = (
    "Running benchmark for at least {} iterations and at least 0 seconds"
    " but terminate if exceeding 150 seconds."
)


@pytest.fixture
def graph(tmp_path):
    return f"--graph={saved(arithmetic(), tmp_path)}"


def benchmark(*arguments, status=0):
    result = cli("benchmark-model", *arguments, *QUICK, status=status)
    assert status == 0 or "Inference (avg)" not in result.output
    return result


def inputs_of(model, *arguments):
    config, _ = runnable_config(parse_flags(["--graph=m", *arguments]), allow_library=False)
    return input_values(upstream_binding(model, config))


def passing_through(*dtypes, shape=(4000,)):
    builder = GraphBuilder()
    return builder.model(*(builder.input(shape, dtype) for dtype in dtypes))


def test_the_log_has_upstreams_lines_in_order_and_reads_back(graph, tmp_path):
    flags = "--use_xnnpack=true", "--enable_op_profiling=1", "--report_peak_memory_footprint=true"
    text = benchmark(graph, *flags, "--memory_footprint_check_interval_ms=0").stdout
    expected = [
        "STARTING!",
        "Loaded model .+",
        "Explicitly applied XNNPACK delegate, and the model graph will be partially executed by the delegate "
        "w/ 2 delegate kernels.",
        rf"The input model file size \(MB\): {NUMBER}",
        f"Initialized session in {NUMBER}ms.",
        RUNNING.format(2),
        PHASE.format(2),
        RUNNING.format(5),
        PHASE.format(5),
        rf"Inference timings in us: Init: \d+, First inference: \d+, Warmup \(avg\): {NUMBER}, "
        rf"Inference \(avg\): ({NUMBER})",
        rf"Memory footprint delta from the start of the tool \(MB\): init={NUMBER} overall={NUMBER}",
        rf"Overall peak memory footprint \(MB\) via periodic monitoring: {NUMBER}",
        "Operator-wise Profiling Info for Regular Benchmark Runs:",
    ]
    found = re.match("(?:.*\n)*?".join(f"INFO: {line}\n" for line in expected), text)
    assert found, text
    (tmp_path / "run.log").write_text(text)
    report = cli_json("import-log", tmp_path / "run.log", "--model", graph.partition("=")[2])
    (measurement,), (evidence,) = report["results"][0]["measurements"], report["evidence"]
    assert measurement["latency_ms"]["mean"] == pytest.approx(float(found[1]) / 1000)
    assert (measurement["runs"], report["warnings"]) == (5, [])
    assert evidence["device"] == evidence["predicted"]
    assert (evidence["device"]["delegated_nodes"], evidence["device"]["all_partitions"]) == (4, 3)
    assert ("CUMSUM", [3]) in [(row["op"], row["nodes"]) for row in measurement["profile"]]


@pytest.mark.parametrize(
    ("microseconds", "text"),
    [
        ([7], "count=1 curr=7"),
        ([7, 7], "count=2 curr=7(all same)"),
        (
            [1_000_000, 1_400_001],
            "count=2 first=1000000 curr=1400001 min=1000000 max=1400001 avg=1.2e+06 std=200000",
        ),
    ],
)
def test_statistics_in_upstreams_forms(microseconds, text):
    assert statistics_text(np.array(microseconds)) == text


def test_xnnpack_is_applied_unless_it_is_turned_off(graph, tmp_path):
    implicit = benchmark(graph, "--num_runs", "-graph=1", "--xnnpack_force_fp16=true").stdout
    assert "Created TensorFlow Lite XNNPACK" in implicit
    assert "Explicitly" not in implicit
    assert "WARN: Unconsumed cmdline flags: --num_runs -graph=1" in implicit
    assert "--xnnpack_force_fp16 does nothing without --use_xnnpack" in implicit
    profile = tmp_path / "ops.csv"
    plain = benchmark(
        graph, "--use_xnnpack=false", "--enable_op_profiling=1", f"--profiling_output_csv_file={profile}"
    )
    assert "XNNPACK" not in plain.stdout
    assert "Run Order" not in plain.stdout
    rows = parse_log(plain.stdout + profile.read_text())[0].profile
    assert [row.op for row in rows if row.index is not None] == ["ADD", "MUL", "ABS", "CUMSUM", "SUB"]


def test_full_delegation_a_cache_and_a_dry_run(graph, tmp_path):
    required = "--use_xnnpack=true", "--require_full_delegation=true"
    assert "Disallowed CPU fallback detected." in benchmark(graph, *required, status=1).stderr
    whole, cache = saved(dense()[0], tmp_path, "dense.tflite"), tmp_path / "weights"
    text = benchmark(
        f"--graph={whole}", *required, f"--xnnpack_weight_cache_file_path={cache}", "--dry_run=1"
    ).stdout
    assert "completely executed by the delegate." in text
    assert "count=" not in text
    assert cache.stat().st_size > 64 * 64 * 4


def test_a_library_on_the_command_line_is_loaded_and_one_in_a_file_needs_consent(graph, tmp_path):
    text = benchmark(graph, f"--external_delegate_path={delegate_library('external')}").stdout
    assert "Explicitly applied EXTERNAL delegate" in text
    assert "w/ 2 delegate kernels" in text
    settings = tmp_path / "settings.json"
    settings.write_text(
        f'{{stable_delegate_loader_settings: {{delegate_path: "{delegate_library("stable")}"}}}}'
    )
    flag = f"--stable_delegate_settings_file={settings}"
    assert "--allow-library" in benchmark(graph, flag, status=3).stderr
    assert "applied STABLE_DELEGATE delegate" in benchmark(graph, flag, "--allow-library").stdout


def test_a_delegate_that_takes_nothing_gets_no_time(tmp_path):
    model = saved(dense()[0], tmp_path)
    result = benchmark(
        f"--graph={model}", f"--external_delegate_path={delegate_library('external')}", status=3
    )
    assert "Though EXTERNAL delegate is explicitly applied" in result.stdout


def test_the_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", software_vulkan_driver())
    model = saved(dense()[0], tmp_path)
    text = benchmark(f"--graph={model}", "--use_gpu=true", "--gpu_precision_loss_allowed=false").stdout
    assert "Explicitly applied GPU delegate, and the model graph will be completely" in text
    assert re.search("WARN: The adapter.* is software", text)


@pytest.mark.parametrize("name", ["hexagon", "nnapi", "coreml", "ynnpack"])
def test_a_delegate_that_this_host_lacks(graph, name):
    stderr = benchmark(graph, f"--use_{name}=true", "--max_delegated_partitions=2", status=3).stderr
    assert "`delegatebench coverage " in stderr
    assert stderr.endswith("ERROR: Benchmarking failed.\n")


def test_every_unsupported_flag_is_refused_by_name_unless_it_has_its_default():
    refused = [flag for flag in FLAGS.values() if flag.support is Support.REFUSED]
    runnable_config(parse_flags(["--graph=m", *(spell(f.name, f.default) for f in refused)]), False)
    for flag in refused:
        other = not flag.default if isinstance(flag.default, bool) else type(flag.default)(7)
        with pytest.raises(UsageError, match=f"--{flag.name}="):
            runnable_config(parse_flags(["--graph=m", spell(flag.name, other)]), False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--num_runs=many"], "--num_runs"),
        (["--max_secs=1e999"], "--max_secs"),
        (["--use_xnnpack=1", "--use_gpu=1"], "--use_xnnpack then --use_gpu"),
        (["--use_gpu=1", "--use_xnnpack=1", "--xnnpack_force_fp16=1"], "--xnnpack_force_fp16"),
        (["--use_gpu=1", "--gpu_wait_type=aggressive"], "--gpu_wait_type"),
        (["--op_profiling_output_mode=proto"], "--op_profiling_output_mode"),
        (["--input_layer=x"], "one shape for each"),
        (["--input_layer=x", "--input_layer_shape=-1"], "no -1"),
        (["--input_layer=x", "--input_layer_shape=2,2"], "rank 1"),
        (["--input_layer=x,y", "--input_layer_shape=2:2"], "every input"),
        (["--input_layer=x", "--input_layer_shape=2", "--input_layer_value_range=y,0,1"], '"y"'),
    ],
)
def test_bad_flags(graph, arguments, message):
    assert message in benchmark(graph, *arguments, status=2).stderr


def test_the_profile_never_replaces_the_model(graph):
    target = graph.replace("--graph", "--op_profiling_output_file")
    assert "would lose it" in benchmark(graph, target, "--enable_op_profiling=1", status=2).stderr


def test_inputs_have_upstreams_ranges():
    ranges = {DType.UINT8: (0, 254), DType.INT8: (-127, 127), DType.INT64: (0, 99), DType.INT16: (0, 0)}
    ranges |= {DType.BOOL: (0, 1), DType.FLOAT32: (-0.5, 0.5), DType.FLOAT16: (-0.5, 0.5)}
    inputs = inputs_of(passing_through(*ranges))
    assert [(round(float(x.min()), 2), round(float(x.max()), 2)) for x in inputs] == list(ranges.values())


def test_input_flags_go_by_position(tmp_path):
    (tmp_path / "a:b").write_bytes(bytes([1, 2, 3]))
    (tmp_path / "words").write_bytes(b"one\0two\0")
    ranged, half, raw, words = inputs_of(
        passing_through(DType.INT32, DType.FLOAT16, DType.UINT8, DType.STRING, shape=(2,)),
        "--input_layer=a,b,c:0,d",
        "--input_layer_shape=500:500:3:2",
        "--input_layer_value_range=a,-3,3:b,5,9",
        f"--input_layer_value_files=c::0:{tmp_path}/a::b,d:{tmp_path}/words",
    )
    assert (ranged.shape, ranged.min(), ranged.max(), half.max() <= 0.5) == ((500,), -3, 3, True)
    assert (raw.tolist(), words.tolist()) == ([1, 2, 3], [b"one", b"two"])


def test_one_of_several_signatures_must_be_chosen(tmp_path):
    subgraphs = []
    for index in range(2):
        builder = GraphBuilder()
        subgraphs.append(builder.subgraph(builder.op(Op.ABS, [builder.input([index + 1])]), index=index))
    signatures = [Signature(key, index, {"x": 0}, {"y": 1}) for index, key in enumerate(["encode", "decode"])]
    model = assemble(subgraphs, signatures)
    with pytest.raises(DelegateBenchError, match="encode, decode"):
        inputs_of(model)
    assert inputs_of(model, "--signature_to_run_for=decode")[0].shape == (2,)
    listing = benchmark(f"--graph={saved(model, tmp_path)}", "--list_signatures=true").stdout
    assert listing.endswith("-> Signature Key: decode\n")


@pytest.mark.parametrize(
    ("pacing", "starts"),
    [({"pause_secs": 0.01}, [0, 40, 51, 62]), ({"pause_secs": 1, "period_secs": 0.02}, [0, 30, 40, 60])],
)
def test_sleeps_count_as_elapsed_time_and_late_runs_catch_up(monkeypatch, pacing, starts):
    class SlowAtFirst:
        now, starts = 0, ()

        def set_inputs(self, inputs):
            self.starts += (round(self.now / 1e6),)

        def invoke(self):
            self.now += 1_000_000 if self.now else 30_000_000

        def sleep(self, secs):
            self.now += round(secs * 1e9)

    engine = SlowAtFirst()
    monkeypatch.setattr(timing, "perf_counter_ns", lambda: engine.now)
    monkeypatch.setattr(timing, "sleep", engine.sleep)
    samples = timing.time_invokes(engine, [], timing.Budget(1, 0.07, **pacing))
    assert (list(engine.starts), samples.tolist()) == (starts, [30_000_000] + [1_000_000] * 3)


@pytest.mark.parametrize(
    ("flag", "step"),
    [("files=x:0:x.bin", "twice: x::0:FILE"), ("range=x:0,1,2", "call this one something else")],
)
def test_a_colon_in_a_name_gets_its_way_out(flag, step):
    flags = ("--graph=m", "--input_layer=x:0", "--input_layer_shape=1", f"--input_layer_value_{flag}")
    with pytest.raises(DelegateBenchError, match=step):
        read_layers(parse_flags(flags))


def test_every_flag_of_upstream_is_declared():
    vendors = {name for backend in ranked_backends() for name in backend.upstream.new_flags}
    flags = [flag for flag in FLAGS.values() if flag.name not in vendors]
    assert len(flags) == 84 + 1  # TensorFlow Lite's, and one of LiteRT's.
