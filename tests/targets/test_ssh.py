"""Our worker on a board, through a real ssh and sshd."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from delegatebench.measure import interleave
from delegatebench.targets import target
from delegatebench.targets.devices import workspace
from tests.support.board import AWKWARD, HOST, SSHD, bare_python, script, started_board, wait_for
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.faults import InProcess, dense_chain
from tests.support.field_cases import endless_loop
from tests.support.gates import SPLIT, WHOLE, chain, statuses
from tests.support.llm import Llama
from tests.support.phone import stand_in_program
from tests.support.runtimes import arithmetic, delegate_library, dense

pytestmark = pytest.mark.skipif(not SSHD, reason="needs OpenSSH's server")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with started_board(tmp_path_factory.mktemp("board")) as started:
        yield started


@pytest.fixture
def board(server, tmp_path, monkeypatch):
    def only_the_reference(engine, *rest):
        assert engine == "numpy"
        return InProcess(engine)

    monkeypatch.setenv("PATH", server.path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(target, "local_process", only_the_reference)
    monkeypatch.setattr(interleave, "LOOKS", range(1, 21))
    yield server
    wait_for(lambda: not server.processes())
    assert not [*server.home.rglob("INJECTED"), *tmp_path.rglob("INJECTED")]


def measurement(report):
    (found,) = report["results"][0]["measurements"]
    return found


def failure(*arguments):
    return unwrapped(cli(*arguments, status=3).stderr)


def test_run_observes_profiles_and_checks_over_one_connection(board):
    logins = board.logins
    report = cli_json(
        "run", saved(arithmetic(), Path(), f"{AWKWARD}.tflite"), *board.flags, *QUICK, "--profile"
    )
    found = measurement(report)
    assert (found["engine"], found["device"]["kind"], len(found["samples_ms"])) == ("litert", "ssh", 3)
    partitions = found["placement"]["subgraphs"][0]["partitions"]
    assert [(each["backend"], each["nodes"]) for each in partitions] == [
        ("xnnpack", [0, 1, 2]),
        ("cpu", [3]),
        ("xnnpack", [4]),
    ]
    assert found["agreement"]["ok"]
    assert {node for row in found["profile"] for node in row["nodes"]} == {0, 1, 2, 3, 4}
    assert report["environment"]["host"] == target.Target().environment()["host"]  # It is the same hardware.
    assert HOST not in json.dumps(report) and "127.0.0.1" not in json.dumps(report)
    assert board.logins == logins + 1
    assert board.folder.stat().st_mode & 0o777 == 0o700
    assert subprocess.run([board.python, "-I", "-c", "import pydantic"], capture_output=True).returncode


def test_new_weights_run_as_themselves_and_nothing_is_sent_twice(board):
    cache = ("--set", "options.weight_cache_file_path=weights.cache")
    stamps = []
    for seed, status in ((0, "miss"), (1, "rebuilt"), (1, "hit")):
        model, value, expected = dense(seed)
        np.save("x.npy", value)
        flags = (*board.flags, *QUICK, *cache, "--input", "x.npy", "--save-outputs", "y.npz")
        assert measurement(cli_json("run", saved(model, Path()), *flags))["cache"]["status"] == status
        np.testing.assert_allclose(np.load("y.npz")["output_0"], expected, atol=1e-4)
        stamps.append((board.folder / "files" / model.source.sha256 / "model.tflite").stat().st_ctime_ns)
    assert stamps[1] == stamps[2]
    assert not Path("weights.cache").exists()


def test_compare_and_sweep(board, one_round):
    a, b = saved(chain(*WHOLE), Path(), "a.tflite"), saved(chain(*SPLIT), Path(), "b.tflite")
    report = cli_json("compare", a, b, *board.flags, *QUICK)
    assert report["ratio"]["pairs"] == 1
    swept = cli_json("sweep", a, "--vary", "threads=1,2", *board.flags, *QUICK)
    assert [standing["rank"] for standing in swept["ranking"]] == [1, 1]
    for result in (*report["results"], *swept["results"]):
        assert result["measurements"][0]["device"]["kind"] == "ssh"


def test_gate_against_git(board, one_round, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    saved(chain(*WHOLE), Path())
    identity = "-c user.name=test -c user.email=test@example.invalid"
    subprocess.run(f"git init -q && git add . && git {identity} commit -qm first", shell=True, check=True)
    saved(chain(*SPLIT), Path())
    report = cli_json("gate", "model.tflite", "--baseline", "git:HEAD", *board.flags, *QUICK, status=1)
    assert statuses(report)["max_new_undelegated"] == "fail"
    slowdown = next(check for check in report["checks"] if check["name"] == "max_slowdown")
    assert "on litert on the device" in slowdown["message"]


def test_diff_accuracy_and_doctor(board):
    model, reference = (
        saved(dense_chain(2, quantized=True), Path()),
        saved(dense_chain(2), Path(), "f.tflite"),
    )
    found = measurement(cli_json("diff", model, "--samples", "1", *board.flags))
    assert found["agreement"]["ok"] and found["device"]["kind"] == "ssh"
    report = cli_json("accuracy", model, "--reference", reference, "--samples", "2", *board.flags)
    assert report["outputs"] and measurement(report)["device"]["kind"] == "ssh"
    findings = {each["backend"]: each for each in cli_json("doctor", *board.flags)["findings"]}
    assert findings["xnnpack"]["works"] and "--device-binary" in findings["hexagon"]["fix"]


def library_flags(ops=None):
    library = shutil.copy(delegate_library("external"), f"lib {AWKWARD}.so")
    Path("c.yaml").write_text(
        json.dumps(
            {"backend": "external", "options": {"library": f"./{library}", "library_options": ops or {}}}
        )
    )
    return "--config", "c.yaml", "--allow-library"


def test_a_delegate_library_is_sent_and_only_with_consent(board):
    arguments = ("run", saved(arithmetic(), Path()), *board.flags, *QUICK, *library_flags())
    assert "--allow-library" in failure(*arguments[:-1])
    found = measurement(cli_json(*arguments))
    assert "external ABI" in found["adapter"] and found["agreement"]["ok"]
    assert list(board.folder.glob("files/*/lib*.so"))


def test_a_crash_is_not_a_dropped_connection(board):
    said = failure("run", saved(arithmetic(), Path()), *board.flags, *library_flags({"ops": "crash"}))
    assert "on the device crashed (Abort" in said and "the driver gave up" in said


def test_benchmark_model_runs_over_ssh_too(board):
    program = stand_in_program(board.home / "tools" / "benchmark_model", "classic", board.home)
    flags = ("--device", f"ssh:{HOST}", "--device-binary", f"~/tools/{program.name}")
    found = measurement(cli_json("run", saved(dense()[0], Path()), *flags))
    assert (found["engine"], found["device"]["kind"], found["agreement"]["ok"]) == ("device", "ssh", True)


def test_each_thing_that_is_missing_has_its_next_step(board):
    def with_python(python):
        return failure("run", model, "--device", f"ssh:{HOST}", "--device-python", python)

    model = saved(arithmetic(), Path())
    assert "Host key verification failed" in failure("run", model, "--device", "ssh:impostor")
    said = with_python("no-python")
    assert "not found" in said and "--device-python" in said and "_benchmark_model" in said
    assert "it has no numpy" in with_python(bare_python(Path("bare").absolute()))
    said = with_python(bare_python(Path("numpy only").absolute(), "numpy"))
    assert "ai-edge-litert is not installed" in said and "pip install" in said
    assert "--device-binary" in failure("run", model, "--config", "hexagon", *board.flags)


def test_a_reply_that_is_no_message_ends_the_worker(board):
    liar = script(Path("python").absolute(), '[ "$1" = -c ] || { echo; echo delegatebench worker; yes; }')
    said = failure("run", saved(arithmetic(), Path()), "--device", f"ssh:{HOST}", "--device-python", liar)
    assert "answered with a header of" in said


def test_a_dropped_connection(board):
    with ThreadPoolExecutor(1) as pool:
        dropping = pool.submit(lambda: wait_for(board.is_busy) and board.drop_connections())
        said = failure("run", saved(endless_loop(), Path()), *board.flags, "--timeout", "60")
        dropping.result()
    assert "connection to the device dropped" in said and "power and network" in said


def test_a_second_run_waits_and_ctrl_c_leaves_nothing_there(board, monkeypatch):
    command = [sys.executable, "-m", "delegatebench", "run", saved(endless_loop(), Path()), *board.flags]
    first = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for(board.is_busy)
        monkeypatch.setattr(workspace, "TURN_SECS", 0.3)
        assert "another run has held the device" in failure("doctor", *board.flags)
    finally:
        os.killpg(first.pid, signal.SIGINT)  # As a terminal does.
    assert first.communicate()[1] == b"error: interrupted.\n"
    assert first.returncode == 130


@pytest.mark.skipif(not find_spec("tflite_runtime"), reason="needs tflite-runtime")
def test_a_board_with_only_tflite_runtime(board):
    python = bare_python(Path("legacy").absolute(), "numpy", "tflite_runtime")
    flags = ("--device", f"ssh:{HOST}", "--device-python", python, *QUICK, "--profile")
    found = measurement(cli_json("run", saved(arithmetic(), Path()), *flags))
    assert (found["engine"], found["agreement"]["ok"]) == ("tflite-runtime", True)
    assert found["profile"] and found["placement"]["coverage"]["delegated_nodes"] == 4


def test_a_language_model_generates_on_the_board(board, tmp_path):
    report = cli_json("llm", Llama().save(tmp_path / "llama.tflite"), *board.flags, "--min-secs", "0")
    assert report["llm"]["decode_tokens_per_s"] > 0
    assert measurement(report)["device"]["kind"] == "ssh"
    assert measurement(report)["memory"]["mapped_weights"]["mb"] > 0
