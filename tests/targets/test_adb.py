"""Upstream's benchmark_model on a phone. Both it and adb are stand-ins; no adb server is started."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.reports.formats import FORMATS, render
from delegatebench.results.device import Thermal
from delegatebench.results.saved import load_report
from delegatebench.targets.benchmark_binary import tensors
from delegatebench.targets.devices import device, thermal, workspace
from delegatebench.targets.devices.adb import Adb
from delegatebench.targets.devices.workspace import Workspace, payload_of
from tests.support.board import AWKWARD, processes_naming, script, wait_for
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.faults import dense_chain, run_in_process
from tests.support.gates import checks, statuses, warning_codes
from tests.support.llm import Llama
from tests.support.phone import SERIAL, Phone, stand_in_program
from tests.support.runtimes import arithmetic, dense, software_vulkan_driver
from tests.support.stateful import accumulator

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in uses this machine's shell")


@pytest.fixture
def phone(tmp_path, monkeypatch):
    made = Phone.make(tmp_path)
    monkeypatch.setenv("PATH", f"{made.host}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("ANDROID_SERIAL", raising=False)
    monkeypatch.setattr(device, "COOLING_POLL_SECS", 0)
    monkeypatch.chdir(tmp_path)
    run_in_process(monkeypatch)
    yield made
    wait_for(lambda: not processes_naming(made.root))
    assert not list(tmp_path.rglob("INJECTED")) and not os.path.exists("/INJECTED")


@pytest.fixture
def model(phone):
    return saved(dense()[0], Path(), f"{AWKWARD}.tflite")


def measurement(report):
    return report["results"][0]["measurements"][0]


def failure(*arguments, status=3):
    return unwrapped(cli(*arguments, status=status).stderr)


def test_the_whole_flow(phone, model):
    report = cli_json("run", model, *phone.flags(), "--threads", "2", "--runs", "7", "--profile")
    found, calm = measurement(report), {"status": 0, "temperature_c": 41.5}
    assert found["device"] == {
        "kind": "adb",
        "model": "Acme One",
        "soc": "SM1234",
        "os": "Android 15",
        "governor": "walt",
        "pinned_cores": [4, 5, 6, 7],
        "before": calm,
        "after": calm,
    }
    assert (found["runs"], found["latency_ms"]["median"]) == (7, model.stat().st_size / 1000)
    assert (found["samples_ms"], found["init_ms"], found["profile"][0]["nodes"]) == ([], 12.5, [0])
    assert found["agreement"]["ok"] and not report["warnings"]
    assert set(phone.logged("masks")) == {"f0"}
    assert all((run["use_xnnpack"], run["num_threads"]) == ("true", "2") for run in phone.runs)
    assert SERIAL not in json.dumps(report)
    assert (report["environment"]["cpu"], report["environment"]["cores"]) == ("Acme One, SM1234", 8)
    assert len(phone.logged("pushes")) == 3  # The program, the model and the input.
    text = unwrapped(cli("run", model, *phone.flags()).stdout)
    assert "on Acme One over adb" in text and "pinned to cores 4,5,6,7, governor walt, 41.5 C" in text
    assert len(phone.logged("pushes")) == 3


def test_wrong_outputs_are_found_and_missing_ones_never_pass(phone, model):
    phone.tell("wrong")
    report = cli_json("diff", model, "--samples", "1", *phone.flags(), "--extract", "small.tflite", status=1)
    assert report["first_divergence"]["node"] == 0
    assert "--engine litert --device adb --device-binary" in report["extracted"]["command"]
    phone.tell("no outputs")
    assert "wrote 0 bytes of outputs" in failure("run", model, *phone.flags())


def test_literts_own_program_is_timed_and_has_no_outputs(phone, model):
    flags = (*phone.flags("litert"), "--config", "gpu")
    report = cli_json("run", model, *flags, "--set", "options.precision=fp16")
    assert measurement(report)["runtime"].startswith("benchmark_litert_model ")
    assert measurement(report)["agreement"] is None
    assert {"unchecked_outputs", "own_inputs"} <= warning_codes(report)
    assert (phone.runs[-1]["use_gpu"], phone.runs[-1]["gpu-precision"]) == ("true", "fp16")
    assert "no flag for files" in failure("diff", model, *flags)
    assert "cannot be applied" in failure("run", saved(arithmetic(), Path()), *flags, "--shape", "0=8")


def test_a_gpu_on_linux_is_known_without_the_line_that_only_android_prints(phone, model, monkeypatch):
    flags = (*phone.flags("wheel"), "--config", "gpu", "--runs", "3")
    monkeypatch.setenv("VK_ICD_FILENAMES", software_vulkan_driver())
    report = cli_json("run", model, *flags)
    assert measurement(report)["runs"] == 3 and "llvmpipe" in measurement(report)["adapter"]
    assert "software_adapter" in warning_codes(report)
    monkeypatch.setenv("VK_ICD_FILENAMES", "/no/driver.json")
    said = failure("run", model, *flags)
    assert "No adapters found" in said and "Vulkan driver" in said


def test_an_index_that_has_one_value_stays_within_its_table(phone):
    graph = GraphBuilder()
    index = graph.input((1,), DType.INT32)
    rows = graph.op(Op.GATHER, [graph.constant(np.ones((10, 4), np.float32)), index], [1, 4])
    model = saved(graph.model(graph.op(Op.ABS, [rows])), Path())
    assert measurement(cli_json("run", model, *phone.flags("wheel"), "--runs", "2"))["runs"] == 2


@pytest.mark.parametrize("value", [np.int32(0), np.int32(7), np.int8(-3), np.float32(0), np.float32(-1e9)])
def test_a_range_has_two_ends_and_one_value(value):
    _, *ends = tensors.range_flags(Binding(dense()[0], Config(backend="cpu")), [np.full(3, value)])[
        "input_layer_value_range"
    ].split(",")
    low, high = np.float32(ends)
    assert low < high
    assert np.array([low, high]).astype(value.dtype) == pytest.approx(value, abs=1e-30, rel=1e-6)


def test_outputs_come_back_from_android_8_and_a_missing_tool_is_not_a_full_disk(phone, model):
    script(phone.root / "bin" / "head", f'[ "$1" = -c ] && exit 1; exec {shutil.which("head")} "$@"')
    script(phone.root / "bin" / "tr", "exit 127")
    assert measurement(cli_json("run", model, *phone.flags()))["agreement"]["ok"]
    script(phone.root / "bin" / "base64", "echo 'base64: broken' >&2")
    said = failure("run", model, *phone.flags())
    assert "base64: broken" in said and "disk" not in said


@pytest.mark.parametrize(("counts", "differs"), [("1 1", False), ("1 2", True)])
def test_an_npus_counts_are_of_folded_partitions(phone, counts, differs):
    phone.tell("counts", counts)
    model = saved(dense_chain(3, quantized=True), Path())
    report = cli_json("run", model, "--config", "qualcomm", *phone.flags("litert"))
    assert ("placement_differs" in warning_codes(report)) == differs
    coverage = measurement(report)["placement"]["coverage"]
    assert (coverage["delegated_nodes"], coverage["total_nodes"]) == (2 if differs else 3, 3)


def test_an_npu_finds_its_libraries_beside_a_program_that_is_already_there(phone):
    stand_in_program(phone.root / "bin" / "bench", "litert", phone.root)
    model = saved(dense_chain(1, quantized=True), Path())
    report = cli_json("run", model, "--config", "qualcomm", "--device", "adb", "--device-binary", "bench")
    assert measurement(report)["latency_ms"]["median"]
    assert phone.runs[-1]["dispatch_library_path"] == str(phone.root / "bin")


def test_doctor_says_which_backends_this_program_runs(phone):
    phone.tell("counts", "2 2")
    findings = cli_json("doctor", *phone.flags())["findings"]
    assert {each["backend"] for each in findings if each["works"]} == {
        "cpu",
        "xnnpack",
        "hexagon",
        "android-gpu",
    }


def test_a_model_with_state_is_timed_and_not_judged(phone):
    report = cli_json("run", saved(accumulator(), Path()), *phone.flags())
    assert measurement(report)["agreement"] is None and "unchecked_outputs" in warning_codes(report)


def test_a_stable_delegate_gets_its_library_and_settings(phone, model):
    Path(library := f"lib {AWKWARD}.so").write_bytes(b"code")
    Path("c.yaml").write_text(json.dumps({"backend": "neuron", "options": {"library": f"./{library}"}}))
    assert "--allow-library" in failure("run", model, *phone.flags(), "--config", "c.yaml")
    cli("run", model, *phone.flags(), "--config", "c.yaml", "--allow-library")
    settings = json.loads(Path(phone.runs[-1]["stable_delegate_settings_file"]).read_text())
    sent = Path(settings["stable_delegate_loader_settings"]["delegate_path"])
    assert (sent.parents[2], sent.read_bytes()) == (phone.folder, b"code")


@pytest.mark.parametrize("backend", ["xnnpack", "external"])
def test_every_report_shows_a_placement_that_has_only_counts(phone, model, backend, one_round):
    """The first has a prediction beside it, and the second none."""
    flags = [*phone.flags(), "--config", backend, "--output", "r.json"]
    if backend == "external":
        flags += ["--set", "options.library=/vendor/lib64/libvendor.so", "--allow-library"]
    commands = [("run", "--profile"), ("diff", "--samples", "1")]
    if backend == "external":
        commands += [("sweep", "--vary", "threads=1"), ("gate", "--max-partitions", "1")]
    for command, *own in commands:
        cli(command, model, *own, *flags)
        report = load_report("r.json")
        assert report.results[0].placement.coverage.delegated_nodes == 1
        assert all(render(report, name) for name in FORMATS)


def test_a_weight_cache_is_never_another_models(phone):
    for seed in (0, 1):
        flags = (*phone.flags("classic"), "--set", "options.weight_cache_file_path=w.cache")
        cli("run", saved(dense(seed)[0], Path()), *flags)
    assert len({run["xnnpack_weight_cache_file_path"] for run in phone.runs}) == 2


def test_counts_are_held_against_the_prediction(phone):
    phone.tell("counts", "2 3")
    report = cli_json("run", saved(dense_chain(3, quantized=True), Path()), *phone.flags(), "-c", "hexagon")
    assert "placement_differs" in warning_codes(report)
    assert measurement(report)["placement"]["coverage"]["delegated_nodes"] == 2


@pytest.mark.parametrize(
    ("variant", "backend", "told", "message"),
    [
        ("classic", "hexagon", ("counts", "0 1"), "hexagon took no node on the device"),
        (
            "classic",
            "hexagon",
            ("no hardware",),
            "hexagon did not load on the device (Could not create Hexagon",
        ),
        ("classic", "metal", ("nothing",), "metal did not load"),
        ("litert", "gpu", ("no hardware",), "gpu did not load"),
        ("classic", "gpu", ("nothing",), "--use_gpu runs TFLite's GPU delegate"),
        ("litert", "hexagon", ("nothing",), "has no --use_hexagon"),
        ("litert", "cpu", ("nothing",), "has no flag for cpu"),
        ("classic", "xnnpack", ("crash",), "on the device crashed (Killed)"),
        ("classic", "xnnpack", ("full",), "disk is full"),
        ("classic", "xnnpack", ("damage",), "arrived damaged"),
        ("classic", "xnnpack", ("unplug",), "dropped. Check the cable"),
        ("classic", "xnnpack", ("flood",), "printed over 33,554,432 bytes"),
        ("classic", "xnnpack", ("devices",), "sees no phone. Plug one in"),
        ("classic", "xnnpack", ("devices", "a\tunauthorized"), "accept the prompt"),
        ("classic", "xnnpack", ("devices", "a\toffline"), "adb reconnect offline"),
        ("classic", "xnnpack", ("devices", "a\tno permissions (user x); see [y]"), "udev rule"),
        ("classic", "xnnpack", ("devices", "a\tdevice", "b\tdevice"), "several phones: a, b. Name one"),
    ],
)
def test_each_fault_is_exit_3_with_its_next_step_and_no_time(phone, model, variant, backend, told, message):
    phone.tell(*told)
    result = cli("run", model, *phone.flags(variant), "--config", backend, "--format", "json", status=3)
    assert message in unwrapped(result.stderr)
    assert not result.stdout or measurement(json.loads(result.stdout))["latency_ms"] is None
    assert not (phone.folder / "partial").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("partitioning.exclude_ops=ABS", "cannot apply partitioning"),
        ("options.runtime_flags=1", "no --xnnpack_runt"),
    ],
)
def test_a_setting_that_it_cannot_apply_is_refused(phone, model, setting, message):
    assert message in failure("run", model, *phone.flags(), "--set", setting)


def test_without_a_program_that_runs_the_error_says_where_to_get_one(phone, model):
    script(phone.root / "bin" / "uname", "echo aarch64")
    Path("x86").write_bytes(b"\x7fELF\0")
    for flags in ((), ("--device-binary", AWKWARD), ("--device-binary", "x86")):
        said = failure("run", model, "--device", "adb", *flags)
        assert "latest/android_aarch64_benchmark_model" in said and "android_arm64/benchmark_model" in said


@pytest.mark.parametrize(
    "flags",
    [
        ("--device", "pixel"),
        ("--device", "ssh:"),
        ("--device", "ssh:-V"),
        ("--device-binary", "x"),
        ("--device", "adb", "--engine", "numpy"),
        ("--device", "adb", "--device-cores", "7-4"),
        ("--device", "adb", "--device-python", "a", "--device-binary", "b"),
        ("--set", "device=adb"),
    ],
)
def test_bad_usage(phone, model, flags):
    cli("run", model, *flags, status=2)
    assert not phone.folder.exists()


def test_a_serial_chooses_among_several(phone, monkeypatch):
    phone.tell("devices", "other\toffline", f"{AWKWARD}\tdevice")
    assert Adb(AWKWARD).run("echo hello; exit 7") == (7, "hello")
    monkeypatch.setenv("ANDROID_SERIAL", AWKWARD)
    assert Adb(None).run("true").status == 0


def test_cores(phone, model):
    def pinned(*flags):
        report = cli_json("run", model, *phone.flags("litert"), *flags)
        return measurement(report)["device"]["pinned_cores"], "not_pinned" in warning_codes(report)

    assert pinned("--device-cores", "0-1, 7") == ([0, 1, 7], False) and phone.logged("masks")[-1] == "83"
    assert pinned("--threads", "6") == (None, True)
    phone.tell("no taskset")
    assert pinned() == (None, True)
    assert "cannot pin" in failure("run", model, *phone.flags(), "--device-cores", "7")


@pytest.fixture
def pair(phone):
    return saved(dense_chain(2), Path(), "a.tflite"), saved(dense_chain(3), Path(), "b.tflite")


def test_a_comparison_is_interleaved_and_a_round_in_which_the_phone_heated_is_dropped(phone, pair):
    phone.tell("thermal", 2, 1, 0, 0, 0, 1, 1, 0)
    report = cli_json("compare", *pair, *phone.flags("litert"), "--runs", "16")
    assert (report["verdict"], report["ratio"]["pairs"]) == ("slower", 4)
    timed = [run["graph"] for run in phone.runs if run["num_runs"] == "2"]
    a, b = timed[:2]
    assert timed[:8] == [a, b, b, a, b, a, a, b] and len(timed) == 5 * 4


def test_there_is_no_verdict_across_a_thermal_change(phone, pair, monkeypatch):
    monkeypatch.setattr("delegatebench.measure.interleave.MOST_UPSETS", 0)
    flags = phone.flags("litert")
    phone.tell("thermal", 0, 1)
    report = cli_json("compare", *pair, *flags)
    assert (report["verdict"], report["ratio"]) == ("inconclusive", None)
    phone.tell("thermal", 0, 1)
    report = cli_json("gate", pair[1], "--baseline", pair[0], *flags, status=3)
    assert "thermal state" in checks(report)["max_slowdown"]["message"]
    phone.tell("thermal", 0, 1)
    cli("run", pair[0], *flags, "--output", "heated.json")
    assert "thermal_change" in warning_codes(json.loads(Path("heated.json").read_text()))
    assert cli_json("compare", "heated.json", "heated.json")["ratio"] is None
    assert (
        statuses(cli_json("gate", "heated.json", "--max-latency-ms", "999", status=3))["max_latency_ms"]
        == "error"
    )


def test_a_phone_that_stays_hot_is_timed_and_says_so(phone, model, monkeypatch):
    monkeypatch.setattr(device, "COOLING_SECS", 0.1)
    phone.tell("thermal", 2)
    assert "throttled" in warning_codes(cli_json("run", model, *phone.flags("litert")))


def test_a_baseline_counts_only_on_its_own_kind_of_phone(phone, pair):
    cli("run", pair[0], *phone.flags("litert"), "--output", "old.json")
    gate = ("gate", pair[1], "--baseline", "old.json", "--accept", "interface", *phone.flags("litert"))
    assert statuses(cli_json(*gate, status=1))["max_slowdown"] == "fail"
    phone.tell("model", "Two")
    assert "different hosts" in checks(cli_json(*gate))["max_slowdown"]["message"]


def test_the_cache_is_bounded_and_a_short_file_is_sent_again(phone, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_CACHE_BYTES", 350_000)
    payloads = [payload_of("f", bytes([number]) * 100_000) for number in range(5)]
    paths = [Path(Workspace(Adb(None)).place(payloads[number])[0]) for number in (0, 1, 2, 0, 3, 4)]
    assert [path.exists() for path in paths] == [True, False, False, True, True, True]
    paths[-1].write_bytes(b"")
    Workspace(Adb(None)).place(payloads[4])
    assert paths[-1].stat().st_size == 100_000


def test_a_link_in_place_of_the_folder_is_refused(phone, model, tmp_path):
    phone.folder.symlink_to(tmp_path)
    assert "a link or another user's" in failure("run", model, *phone.flags())


def test_two_runs_take_turns(phone, caplog):
    caplog.set_level("INFO")
    first, second = Workspace(Adb(None)), Workspace(Adb(None))
    first.take_turn()
    with ThreadPoolExecutor(1) as pool:
        with closing(first.shell.turn):
            waiting = pool.submit(second.take_turn)
            wait_for(lambda: "Waiting for another run" in caplog.text)
            assert not waiting.done()
        waiting.result()
    second.end_turn()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_command_ends_the_program(phone, model, sent):
    phone.tell("hang")
    command = [sys.executable, "-m", "delegatebench", "run", model, *phone.flags()]
    parent = subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: phone.runs)
    assert processes_naming(phone.root)
    parent.send_signal(sent)
    parent.wait()
    wait_for(lambda: not processes_naming(phone.root))


def test_a_hang_is_stopped(phone, model):
    phone.tell("hang")
    assert "no answer in 0.5 s" in failure("run", model, *phone.flags(), "--timeout", "0.5")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("zone=48200\nzone=51000\nthrottled=0x50000", Thermal(status=0, temperature_c=51)),
        ("zone=85000\nthrottled=0x60006", Thermal(status=1, temperature_c=85)),
        ("cooling=pwm-fan 3\ncooling=cpufreq-cpu0 0", Thermal(status=0)),
        ("cooling=thermal-cpufreq-1 2", Thermal(status=1)),
        ("zone=\ncooling= ", Thermal()),
    ],
)
def test_a_boards_thermal_state(text, expected):
    assert thermal.of_linux(text) == expected


def test_an_old_phone_has_only_its_batterys_temperature():
    assert thermal.of_android("Can't find service: thermalservice\n  temperature: 301") == Thermal(
        temperature_c=30.1
    )


def test_a_language_model_is_timed_there_one_signature_at_a_time(phone, tmp_path):
    path = Llama(layers=1).save(tmp_path / "llama.tflite")
    assert "`run --signature all` gives" in failure("llm", path, *phone.flags())
    assert measurement(cli_json("run", path, *phone.flags()))["tokens_per_s"] > 0
