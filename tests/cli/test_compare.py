import json

import pytest

from delegatebench.errors import EngineCrashError
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.gates import SPLIT, WHOLE, Machine, by_node_count, chain, warning_codes, write_result


@pytest.fixture
def models(tmp_path):
    return [saved(chain(*["ABS"] * count), tmp_path, f"{count}.tflite") for count in (10, 11)]


def test_real_workers_time_both_sides(models):
    report = cli_json("compare", *models, *QUICK, "--max-secs", "0")
    assert [result["measurements"][0]["engine"] for result in report["results"]] == ["litert", "litert"]
    assert (report["ratio"]["pairs"], report["ratio"]["low"], report["verdict"]) == (1, None, "inconclusive")
    assert "few_runs" in warning_codes(report)


@pytest.mark.parametrize(
    ("a", "b", "verdict", "ratio"), [(0, 1, "slower", 1.1), (1, 0, "faster", 0.909), (0, 0, "same", 1)]
)
def test_a_clear_verdict_stops_at_the_first_look(models, monkeypatch, a, b, verdict, ratio):
    machine = Machine(by_node_count).install(monkeypatch)
    report = cli_json("compare", models[a], models[b])
    assert report["verdict"] == verdict
    assert report["ratio"]["estimate"] == pytest.approx(ratio, abs=0.01)
    assert (report["ratio"]["pairs"], machine.workers) == (4, 8 + 2)  # Two compare the outputs.


def test_turns_are_balanced_and_each_side_starts_in_turn(models, monkeypatch):
    machine = Machine(by_node_count).install(monkeypatch)
    cli("compare", *models)
    order = "".join("AB"[label == str(models[1])] for label in machine.turns)
    assert order == ("AB" + "ABBA" * 6 + "BA" + "BAAB" * 6) * 2


def test_processes_that_differ_widely_are_inconclusive(models, monkeypatch):
    Machine(by_node_count, offsets=0.2).install(monkeypatch)
    report = cli_json("compare", models[0], models[0])
    assert (report["verdict"], report["ratio"]["pairs"]) == ("inconclusive", 40)


def test_two_configs_and_a_threshold(models, monkeypatch):
    Machine(lambda binding: 1.1 if binding.config.backend == "cpu" else 1).install(monkeypatch)
    arguments = ("compare", models[0], "--config", "xnnpack", "--config", "cpu")
    assert "backend was xnnpack, and is cpu" in cli(*arguments).stdout
    assert cli_json(*arguments)["verdict"] == "slower"
    assert cli_json(*arguments, "--threshold", "20%")["verdict"] == "same"


def test_a_crash_names_its_side(models, monkeypatch):
    def cost(binding):
        if by_node_count(binding) == 11:
            raise EngineCrashError("it crashed.")
        return 1

    Machine(cost).install(monkeypatch)
    report = cli_json("compare", *models, status=3)
    assert report["ratio"] is None
    assert report["results"][1]["measurements"][0]["error"]["message"] == f"{models[1]}: it crashed."


def test_a_delegate_that_cannot_run_here_is_compared_in_structure(tmp_path):
    pair = saved(chain(*WHOLE), tmp_path, "a.tflite"), saved(chain(*SPLIT), tmp_path, "b.tflite")
    report = cli_json("compare", *pair, "--config", "metal")
    assert (report["ratio"], report["verdict"]) == (None, "inconclusive")
    assert not any(result["measurements"] for result in report["results"])
    assert '(CUMSUM "running_total") is new' in unwrapped(cli("compare", *pair, "--config", "metal").stdout)
    cli("compare", *pair, "--config", "metal", "--engine", "litert", status=3)


def test_numpy_is_timed_only_by_name_and_says_so(models, monkeypatch):
    Machine(by_node_count).install(monkeypatch)
    assert "numpy_time" in warning_codes(
        cli_json("compare", *models, "--config", "metal", "--engine", "numpy")
    )


@pytest.mark.parametrize(
    ("mean", "noise", "verdict"),
    [(15, "10%", "slower"), (10.8, "10%", "inconclusive"), (10.8, "2%", "slower"), (10.1, "2%", "same")],
)
def test_device_means_get_a_ratio_with_a_warning(tmp_path, mean, noise, verdict):
    a, b = (write_result(tmp_path / f"{ms}.json", latency_ms={"mean": ms}) for ms in (10, mean))
    report = cli_json("compare", a, b, "--run-noise", noise)
    assert (report["verdict"], report["ratio"]["estimate"]) == (verdict, pytest.approx(mean / 10))
    assert warning_codes(report) == {"not_interleaved"}


@pytest.mark.parametrize(
    ("other", "why"),
    [
        ({"host": "galaxy"}, "different hosts"),
        ({"engine": "litert"}, "different engines"),
        ({"runtime": "2.0"}, "different runtimes"),
        ({"engine": "numpy"}, "no time from a real engine"),
        ({"latency_ms": {"median": 20}}, "neither a median nor a mean"),
        ({"latency_ms": {"mean": 0}}, "neither a median nor a mean"),
    ],
)
def test_times_that_do_not_belong_together_get_no_ratio(tmp_path, other, why):
    usual = {"runtime": "1.0", "latency_ms": {"mean": 10}}
    report = cli_json(
        "compare",
        write_result(tmp_path / "a.json", **usual),
        write_result(tmp_path / "b.json", **usual | other),
    )
    assert report["ratio"] is None
    assert why in report["warnings"][0]["message"]


def test_an_unnamed_device_is_warned_about(tmp_path):
    path = write_result(tmp_path / "a.json", host=None, latency_ms={"mean": 10})
    assert "unknown_host" in warning_codes(cli_json("compare", path, path))


@pytest.mark.parametrize("name", ["table", "json", "markdown", "csv", "junit"])
def test_a_saved_comparison_renders_as_the_live_one(tmp_path, name):
    a, b = (write_result(tmp_path / f"{ms}.json", latency_ms={"mean": ms}) for ms in (10, 15))
    (tmp_path / "saved.json").write_text(json.dumps(cli_json("compare", a, b)))
    live = cli("compare", a, b, "--format", name).stdout
    assert "slower" in live
    assert cli("report", tmp_path / "saved.json", "--format", name).stdout == live


def test_bad_usage(models):
    assert "--config twice" in cli("compare", models[0], status=2).stderr
    assert "--threshold" in cli("compare", *models, "--threshold", "much", status=2).stderr
    assert (
        "one --engine" in cli("compare", *models, "--engine", "numpy", "--engine", "litert", status=2).stderr
    )
