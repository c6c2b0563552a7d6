"""No command loses a file, leaks a folder or leaves litter."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import delegatebench as db
from delegatebench.model.writer import save_model
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.runtimes import ROOT, dense
from tests.support.stateful import accumulator

LITERT = ("--engine", "litert", *QUICK)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, value, _ = dense()
    for name in ("a.tflite", "b.tflite"):
        saved(model, tmp_path, name)
    np.save("x.npy", value)
    np.savez("x.npz", value)
    Path("config.yaml").write_text("backend: xnnpack\n")
    Path("gates.yaml").write_text("models: [b.tflite]\n")
    Path("settings.json").write_text('{"delegate": "XNNPACK"}', encoding="utf-16")
    Path("notes.txt").write_text("Remember the milk.")


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("coverage b.tflite -o", "a.tflite"),
        ("coverage b.tflite -o", "x.npy"),
        ("coverage b.tflite -o", "config.yaml"),
        ("coverage b.tflite -o", "settings.json"),
        ("inspect b.tflite -o fine.json -o", "a.tflite"),
        ("run b.tflite --trace", "settings.json"),
        ("run b.tflite --save-outputs", "x.npy"),
        ("run b.tflite --save-outputs", "notes.txt"),
        ("diff b.tflite --extract", "notes.txt"),
        ("sweep b.tflite --save-best", "gates.yaml"),
        ("sweep b.tflite --vary inputs.0.file=x.npy --save-best", "x.npy"),
        ("config init --force -o", "a.tflite"),
        (
            "benchmark-model --graph=b.tflite --enable_op_profiling=true --op_profiling_output_file=",
            "a.tflite",
        ),
    ],
)
def test_no_file_is_replaced_by_another_kind(command, victim):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    words = (command + victim if command.endswith("=") else f"{command} {victim}").split()
    assert "would be replaced by" in cli(*words, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_every_output_is_written_and_replaces_its_own_kind():
    names = ["r.json", "r.md", "r.csv", "r.html", "r.xml", "r.out"]
    files = [word for name in names for word in ("-o", name)]
    for _ in range(2):
        cli("run", "a.tflite", *LITERT, *files, "--trace", "t.json", "--save-outputs", "out.npz")
        cli("report", "r.json", "--format", "github-action-benchmark", "-o", "bench.json")
        cli("rules", "-o", "rules.json", "-o", "rules.md", "-o", "rules.txt")
        cli("inspect", "a.tflite", "-o", "inspect.json")
    starts = [Path(name).read_text().lower()[:5].strip() for name in names]
    assert [starts[0][0], starts[1][0], *starts[3:5]] == ["{", "#", "<!doc", "<?xml"]
    assert len({Path(name).read_text() for name in names}) == len(names)


def test_among_several_outputs_format_is_for_those_without_a_suffix():
    cli("coverage", "a.tflite", "--format", "json", "-o", "plain", "-o", "r.html")
    assert json.loads(Path("plain").read_text())["command"] == "coverage"
    assert "<html" in Path("r.html").read_text()
    cli("config", "export", "xnnpack", "-o", "s.json", "-o", "s.sh")
    assert (Path("s.json").read_text()[0], Path("s.sh").read_text()[:3]) == ("{", "adb")


def test_an_option_for_one_file_is_not_given_twice():
    assert "Give it once" in cli("run", "a.tflite", "--trace", "1.json", "--trace", "2.json", status=2).stderr


def test_a_sweep_does_not_replace_what_a_variant_reads():
    vary = ("--vary", "inputs.0.file=notes.txt")
    assert "as an input" in cli("sweep", "a.tflite", *vary, "-o", "notes.txt", status=2).stderr


def test_an_extract_replaces_only_the_inputs_of_an_earlier_one():
    before = Path("x.npz").read_bytes()
    assert "also writes x.npz" in unwrapped(cli("diff", "a.tflite", "--extract", "x.tflite", status=2).stderr)
    assert Path("x.npz").read_bytes() == before
    saved(accumulator(), Path())
    for _ in range(2):
        cli("diff", "model.tflite", "--set", "options.flags=7", "--extract", "bug.tflite", status=1)
        assert Path("bug.npz").exists()


def test_relative_paths_stay_relative(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("configs", "out/deep"):
        os.makedirs(name)
    Path("configs/c.yaml").write_text(
        "backend: xnnpack\ninputs: {0: {file: ../x.npy}}\noptions: {weight_cache_file_path: ~/w.cache}"
    )
    config = ("-c", tmp_path / "configs/c.yaml")
    report = cli_json("run", "a.tflite", *config, *QUICK)
    assert report["results"][0]["config"]["inputs"]["0"]["file"] == "x.npy"
    assert Path("w.cache").exists()
    swept = cli_json(
        "sweep", "a.tflite", *config, "--vary", "threads=1", "--save-best", "out/deep/b.yaml", *QUICK
    )
    best = Path("out/deep/b.yaml").read_text()
    assert "../../x.npy" in best
    assert "~/w.cache" in best
    assert str(tmp_path) not in json.dumps([report, swept, best])


def test_a_loaded_config_keeps_its_files_when_the_directory_changes(monkeypatch):
    model = db.load_model("a.tflite")
    sampling = {"runs": 1, "min_secs": 0}
    config = db.load_config({"backend": "cpu", "inputs": {0: {"file": "x.npy"}}, "benchmark": sampling})
    os.mkdir("elsewhere")
    monkeypatch.chdir("elsewhere")
    report = db.benchmark(model, config, engines=["litert"]).to_dict()
    assert report["results"][0]["config"]["inputs"]["0"]["file"] == os.path.join("..", "x.npy")


@pytest.mark.parametrize("engine", ["numpy", "litert"])
@pytest.mark.parametrize("name", ["a.tflite", "a.task"])
def test_a_session_keeps_its_model(engine, name):
    with zipfile.ZipFile("a.task", "w") as bundle:
        bundle.write("a.tflite")
    _, value, expected = dense()
    model, config = db.load_model(name), db.load_config("cpu")
    with db.Session(model, config, engine) as session:
        for content in (bytes(dense(seed=1)[0].source.content), b""):
            Path(name).write_bytes(content)
            np.testing.assert_allclose(session.run([value])[0], expected, atol=1e-4)
    for use in (db.Session, db.partition, db.benchmark):
        with pytest.raises(db.ModelError, match="written to after it was loaded"):
            use(model, config)


def test_a_model_rewritten_at_the_same_size_is_refused():
    os.utime("a.tflite", (0, 0))
    model = db.load_model("a.tflite")
    Path("a.tflite").write_bytes(bytes(dense(seed=1)[0].source.content))
    with pytest.raises(db.ModelError, match="Load it again"):
        db.Session(model, db.load_config("cpu"))


def test_a_model_whose_file_was_replaced_is_still_the_one_that_runs():
    model = db.load_model("a.tflite")
    save_model(dense(width=8)[0], Path("a.tflite"))
    config = db.load_config({"backend": "cpu", "benchmark": {"runs": 1, "min_secs": 0}})
    (result,) = db.benchmark(model, config).results
    assert result.model.sha256 == db.load_model("b.tflite").source.sha256
    assert result.headline.agreement.ok


_TERMINATED = {
    "a write": """
from delegatebench.files import atomic_writer
with atomic_writer(Path("new.json")):
    terminate()""",
    "a cache's build": """
from delegatebench.runtime.cache_store import open_cache
open_cache(Path("w.cache"), "key", terminate)""",
    "a git baseline": """
from delegatebench.cli.main import main
from delegatebench.gating.git import Revision
Revision.resolve = terminate
main(["gate", "a.tflite", "--baseline", "git:HEAD"])""",
}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without telling it")
@pytest.mark.parametrize("during", _TERMINATED)
def test_sigterm_leaves_nothing_behind(during, tmp_path):
    start = (
        "import signal\nfrom pathlib import Path\nterminate = lambda *_: signal.raise_signal(signal.SIGTERM)"
    )
    before = {*os.listdir(), "w.cache.delegatebench.lock"}
    variables = os.environ | {"TMPDIR": str(tmp_path), "PYTHONPATH": str(ROOT)}
    process = subprocess.run([sys.executable, "-c", start + _TERMINATED[during]], env=variables)
    assert process.returncode == -signal.SIGTERM
    assert set(os.listdir()) <= before
