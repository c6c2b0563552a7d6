"""What an engine cannot apply is never timed, ranked or cleared as that config."""

import pytest

import delegatebench as db
from delegatebench.targets.target import Target
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.runtimes import arithmetic, dense

RUNTIME_FLAGS = ("--set", "options.runtime_flags=1")


@pytest.fixture
def model(tmp_path):
    return saved(dense()[0], tmp_path)


@pytest.mark.parametrize(
    ("engine", "config", "keys"),
    [
        ("litert", {"options": {"runtime_flags": 1, "flags": 1}}, ["options.runtime_flags"]),
        ("tflite-runtime", {"options": {"flags": 1}}, ["options.flags"]),
        ("litert", {"options": {"handle_variable_ops": True}}, []),
        ("litert", {"partitioning": {"exclude_ops": ["ADD"]}}, []),
        (
            "litert",
            {"partitioning": {"exclude_nodes": [0]}, "fallback": "xnnpack"},
            ["partitioning.exclude_nodes"],
        ),
        (
            "litert",
            {"backend": "gpu", "partitioning": {"exclude_ops": ["ADD"]}},
            ["partitioning.exclude_ops"],
        ),
        ("litert", {"backend": "ynnpack", "options": {"fast_math": True}}, []),
        ("numpy", {"backend": "ynnpack", "options": {"fast_math": True}}, ["options.fast_math"]),
    ],
)
def test_it_is_known_before_anything_runs(engine, config, keys):
    assert Target().unapplied(engine, db.load_config({"backend": "xnnpack", **config})) == keys


@pytest.mark.parametrize("command", ["run", "diff", "diff --engine numpy", "sweep", "gate --outputs-agree"])
def test_no_command_runs_it(model, command):
    name, *rest = command.split()
    result = cli(name, model, *rest, *RUNTIME_FLAGS, status=3)
    assert "cannot apply options.runtime_flags" in unwrapped(result.output)


def test_compare_does_not_time_it(model):
    assert "cannot apply" in cli("compare", model, model, *RUNTIME_FLAGS, status=3).stderr


def test_a_gate_does_not_pass_it_against_a_baseline(model, tmp_path):
    retrained = saved(dense(seed=1)[0], tmp_path, "new.tflite")
    result = cli("gate", retrained, "--baseline", model, *RUNTIME_FLAGS, status=3)
    assert "cannot apply options.runtime_flags" in unwrapped(result.output)


def test_the_api_does_not_run_it():
    config = db.load_config({"backend": "xnnpack", "options": {"runtime_flags": 1}})
    with pytest.raises(db.EngineUnavailableError, match="cannot apply"):
        db.benchmark(arithmetic(), config)
    with pytest.raises(db.EngineUnavailableError, match="cannot apply"):
        db.Session(arithmetic(), config, engine="litert")


def test_a_run_observes_its_exclusions(tmp_path):
    setting = ("--set", "partitioning.exclude_ops=MUL")
    report = cli_json("run", saved(arithmetic(), tmp_path), "--engine", "litert", *setting, *QUICK)
    placement = report["results"][0]["measurements"][0]["placement"]
    assert placement["subgraphs"][0]["nodes"][1]["status"] == "excluded"
    assert "placement_mismatch" not in {warning["code"] for warning in report["warnings"]}


def test_a_sweep_saves_neither_an_idle_delegate_nor_a_config_that_never_ran(model, tmp_path):
    vary = ("--vary", "partitioning.exclude_ops=[FULLY_CONNECTED],[]", "--vary", "options.runtime_flags=1,0")
    report = cli_json("sweep", model, *vary, "--save-best", tmp_path / "best.yaml", *QUICK, status=3)
    assert [each["status"] for each in report["ranking"]] == ["best", "unavailable", "idle", "unavailable"]
    assert db.load_config(tmp_path / "best.yaml").changed_values().keys() <= {"backend", "benchmark"}
