import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.engines.registry import why_unavailable
from delegatebench.errors import ConfigError, EngineCrashError, EngineError, EngineUnavailableError
from delegatebench.targets.target import Target
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.runtimes import (
    arithmetic,
    assert_runs_arithmetic,
    delegate_library,
    notices,
    real_engine,
    steps,
)


def external(engine="litert", config=None, **options):
    return real_engine(
        arithmetic(), "external", engine, allow_library=True, options=options, **(config or {})
    )


@pytest.mark.option("external.library")
@pytest.mark.parametrize("abi", ["external", "stable"])
def test_observes_the_delegate_and_its_fallback(name, abi):
    engine = external(name, library=delegate_library(abi))
    assert_runs_arithmetic(engine)
    assert steps(engine) == [("external", [0, 1]), ("xnnpack", [2]), ("cpu", [3]), ("external", [4])]
    assert f"{abi} ABI" in engine.adapter
    assert not engine.notices


def test_without_a_fallback_delegate(name):
    engine = external(name, {"fallback": "cpu"}, library=delegate_library("external"))
    assert steps(engine) == [("external", [0, 1]), ("cpu", [2, 3]), ("external", [4])]


def test_a_static_delegate_follows_new_shapes():
    engine = external(config={"inputs": {"0": {"shape": [9]}}}, library=delegate_library("external"))
    for size in (9, 3):
        assert_runs_arithmetic(engine, size)
        assert steps(engine)[0] == ("external", [0, 1])


@pytest.mark.option("external.library_options")
def test_options_reach_the_library_as_text(name):
    options = {"ops": "sub", "cores": 2, "fast": True}
    engine = external(name, library=delegate_library("external"), library_options=options)
    assert steps(engine) == [("xnnpack", [0, 1, 2]), ("cpu", [3]), ("external", [4])]
    assert "option cores=2\noption fast=true" in engine.observed.log


@pytest.mark.option("external.settings_file")
def test_settings_name_the_library_and_reach_it(name, tmp_path):
    (tmp_path / "vendor.so").symlink_to(delegate_library("stable"))
    settings = tmp_path / "settings.json"
    settings.write_text(
        '{stable_delegate_loader_settings: {delegate_path: "vendor.so"},'
        ' compilation_caching_settings: {model_token: "add"}}'
    )
    engine = external(name, settings_file=settings)
    assert_runs_arithmetic(engine)
    assert [nodes for backend, nodes in steps(engine) if backend == "external"] == [[0]]


@pytest.mark.option("neuron.library")
def test_neuron_gets_its_options_as_settings():
    options = {"execution_priority": "low", "compile_options": ["--a", "--b"], "model_token": "mul"}
    options["library"] = delegate_library("stable")
    engine = real_engine(arithmetic(), "neuron", allow_library=True, options=options)
    assert_runs_arithmetic(engine)
    assert ("neuron", [1]) in steps(engine)
    assert "priority 90\ncompile option 0: --a\ncompile option 1: --b" in engine.observed.log
    assert not engine.notices


@pytest.mark.parametrize("backend", ["external", "neuron"])
def test_a_config_alone_loads_nothing(backend):
    assert "options.library" in why_unavailable("litert", db.load_config(backend), True).fix
    with pytest.raises(EngineUnavailableError, match="--allow-library"):
        real_engine(arithmetic(), backend, options={"library": delegate_library("stable")})


def test_taking_nothing_is_not_acceleration():
    engine = external(library=delegate_library("external"), library_options={"ops": "none"})
    assert "not of external" in notices(engine)["nothing_delegated"]
    assert engine.placement().coverage.nodes == 0


def test_bad_libraries(tmp_path):
    (tmp_path / "text.so").write_text("hello")
    (settings := tmp_path / "settings.json").write_text("{}")
    by_options, by_settings = delegate_library("external"), delegate_library("stable")
    for options, error, message in [
        ({"library": tmp_path / "absent.so"}, EngineUnavailableError, "is not a file"),
        ({"library": tmp_path / "text.so"}, EngineUnavailableError, "cannot load"),
        ({"library": delegate_library("no")}, EngineUnavailableError, "is not a delegate"),
        (
            {"library": by_options, "library_options": {"device": "x"}},
            EngineUnavailableError,
            "no such device",
        ),
        ({"library": by_options, "settings_file": settings}, ConfigError, "has the external ABI"),
        ({"library": by_settings, "library_options": {"a": "b"}}, ConfigError, "has the stable ABI"),
        ({"settings_file": settings}, ConfigError, "delegate_path"),
        ({"settings_file": settings, "library_options": {"a": "b"}}, ConfigError, "Drop one"),
    ]:
        with pytest.raises(error, match=message):
            external(**options)


def test_a_failing_partition_names_its_nodes():
    engine = external(library=delegate_library("external"), library_options={"ops": "mul fail_to_run"})
    with pytest.raises(EngineError, match=r"external took node 1 \(MUL .*the device was unplugged"):
        assert_runs_arithmetic(engine)


def test_a_crash_in_a_worker_keeps_its_last_words():
    options = {"library": delegate_library("external"), "library_options": {"ops": "crash"}}
    binding = Binding(arithmetic(), db.load_config({"backend": "external", "options": options}))
    worker = Target(allow_library=True).start("litert", binding.config)
    with worker, pytest.raises(EngineCrashError, match="the driver gave up"):
        worker.open("litert", binding, [])


@pytest.mark.parametrize("abi", ["external", "stable"])
def test_a_whole_run_observes_partitions_and_agrees(abi, tmp_path):
    library = f"options.library={delegate_library(abi)}"
    arguments = ("run", saved(arithmetic(), tmp_path), "--config", "external", "--set", library, *QUICK)
    assert "--allow-library" in unwrapped(cli(*arguments, status=3).output)
    (result,) = cli_json(*arguments, "--allow-library")["results"]
    assert (result["placement"]["source"], result["placement"]["coverage"]["nodes"]) == ("observed", 0.6)
    assert result["measurements"][0]["agreement"]["ok"]


def test_the_systems_loader_finds_a_bare_name(tmp_path, monkeypatch):
    (tmp_path / "libvendor.so").symlink_to(delegate_library("external"))
    run = ("run", saved(arithmetic(), tmp_path), "--config", "external", "--allow-library", *QUICK)
    run += ("--set", "options.library=libvendor.so")
    assert "the system's loader" in unwrapped(cli(*run, status=3).output)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert cli_json(*run)["results"][0]["placement"]["coverage"]["delegated_nodes"] == 3
