import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import delegatebench as db
from delegatebench.inputs.values import bind, input_values
from delegatebench.measure import single
from delegatebench.targets.driver import Timings
from delegatebench.targets.worker import Worker
from tests.support import field_cases as cases
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.faults import run_in_process

SAMPLE = "models/tiny_cnn_int8.tflite"


def codes(report):
    return [warning["code"] for warning in report["warnings"]]


def test_both_engines_run_and_the_prediction_is_observed(tmp_path):
    flags = ("--config", "configs/xnn.yaml", "--threads", "2", "--save-outputs", tmp_path / "out.npz")
    report = cli_json("run", SAMPLE, *flags, *QUICK)
    (result,) = report["results"]
    numpy, litert = result["measurements"]
    assert (report["schema_version"], result["config"]["threads"]) == (1, 2)
    assert [(m["engine"], m["emulated"], m["agreement"]["ok"]) for m in (numpy, litert)] == [
        ("numpy", True, True),
        ("litert", False, True),
    ]
    assert (result["placement"]["source"], litert["placement"]["source"], numpy["placement"]) == (
        "predicted",
        "observed",
        None,
    )
    assert litert["placement"]["subgraphs"] == result["placement"]["subgraphs"]
    assert len(litert["samples_ms"]) == 3
    assert litert["latency_ms"]["median"] == sorted(litert["samples_ms"])[1]
    assert min(litert[figure] for figure in ("init_ms", "first_ms", "peak_rss_mb")) > 0
    model, config = db.load_model(SAMPLE), db.load_config("xnnpack")
    (expected,) = db.Session(model, config, engine="litert").run(input_values(bind(model, config)))
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["output_0"], expected)


def test_the_table_fits_80_columns_and_says_where_each_figure_came_from():
    text = cli("demo", *QUICK).stdout
    assert max(map(len, text.splitlines())) <= 80
    for phrase in (
        "observed the same",
        "real xnnpack",
        "not the delegate's",
        "1 SOFTMAX unsupported",
        "agrees",
    ):
        assert phrase in unwrapped(text)


def test_a_named_engine_runs_alone_and_is_not_checked():
    (measurement,) = cli_json("run", SAMPLE, "--engine", "litert", *QUICK)["results"][0]["measurements"]
    assert (measurement["engine"], measurement["agreement"]) == ("litert", None)


def test_a_named_engine_is_never_swapped():
    assert (
        "cannot run hexagon"
        in cli("run", SAMPLE, "--config", "hexagon", "--engine", "litert", status=3).stderr
    )


def test_an_op_that_no_engine_has_is_named_and_the_prediction_kept(tmp_path):
    (result,) = cli_json("run", saved(cases.custom_op(), tmp_path), *QUICK, status=3)["results"]
    assert "Mystery" in result["error"]["message"]
    assert result["placement"]["coverage"]["nodes"] == 0.5


def test_a_node_that_xnnpack_fails_to_prepare_is_named(tmp_path):
    result = cli("run", saved(cases.rank7_dense(), tmp_path), "--engine", "litert", status=3)
    assert "node 0 (FULLY_CONNECTED" in result.stderr


def test_a_contradicting_shape_is_exit_2(tmp_path):
    message = cli("run", saved(cases.fixed_reshape(), tmp_path), "--shape", "t0=1,32", status=2).stderr
    assert all(word in message for word in ("RESHAPE", "32", "16"))


def test_a_constant_output_is_not_taken_as_proof(tmp_path):
    assert "constant_output" in codes(
        cli_json("run", saved(cases.islands(1, 1), tmp_path), "-c", "hexagon", *QUICK)
    )


def test_an_option_for_an_engine_that_did_not_run_says_so():
    settings = ("--engine", "numpy", "--set", "options.weights_cache=shared")
    assert "option_unused" in codes(cli_json("run", SAMPLE, *settings, *QUICK))


@pytest.mark.option("hexagon.print_graph_profile")
def test_hexagons_profile_is_ours_and_says_so():
    report = cli_json("run", SAMPLE, "-c", "hexagon", "--set", "options.print_graph_profile=true", *QUICK)
    assert len(report["results"][0]["measurements"][0]["profile"]) == 13
    assert "host_profile" in codes(report)


def test_a_profile_covers_each_node_once_and_exports_as_a_trace(tmp_path):
    text = cli("run", SAMPLE, "--engine", "litert", "--trace", tmp_path / "trace.json", *QUICK).stdout
    assert all(title in text for title in ("GFLOP/s", "Partition", "Op"))
    slices = [
        event
        for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
        if event["ph"] == "X"
    ]
    nodes = [index for event in slices for index in event["args"]["nodes"]]
    assert len(nodes) == len(set(nodes)) >= 11
    assert [event["ts"] for event in slices] == sorted(event["ts"] for event in slices)


def test_an_unusable_output_path_is_refused_before_any_work(tmp_path):
    model = saved(cases.side_branch(), tmp_path)
    content = model.read_bytes()
    assert "no directory" in cli("run", model, "--output", tmp_path / "absent" / "x.json", status=2).stderr
    assert "would lose it" in cli("run", model, "--output", model, status=2).stderr
    assert model.read_bytes() == content


def test_the_python_api_returns_the_same_json_and_raises_what_fails():
    config = db.load_config({"backend": "cpu", "benchmark": {"runs": 2, "min_secs": 0}})
    (result,) = db.benchmark(cases.ten_row_gather(), config).to_dict()["results"]
    assert [(m["emulated"], m["agreement"]["ok"]) for m in result["measurements"]] == [(False, True)] * 2
    with pytest.raises(db.UnsupportedOpError, match="Mystery"):
        db.benchmark(cases.custom_op(), config, engines=["numpy"])


def test_a_cache_descriptor_reaches_the_worker(tmp_path):
    with (tmp_path / "weights.cache").open("w+b") as file:
        setting = f"options.weight_cache_file_descriptor={file.fileno()}"
        reports = [cli_json("run", SAMPLE, "--engine", "litert", "--set", setting, *QUICK) for _ in range(2)]
    assert [report["results"][0]["measurements"][0]["cache"]["status"] for report in reports] == [
        "miss",
        "hit",
    ]


@pytest.mark.parametrize("call", [db.partition, db.Session])
def test_the_python_api_says_what_it_wants_in_place_of_a_path(call):
    with pytest.raises(db.UsageError, match="load_model and load_config"):
        call(SAMPLE, "xnnpack")


@pytest.mark.parametrize(
    ("flags", "is_brief"), [((), True), (("--runs", "50"), False), (("--engine", "numpy"), False)]
)
def test_numpy_gets_a_brief_turn_unless_its_time_was_asked_for(tmp_path, monkeypatch, flags, is_brief):
    budgets, sample = {}, Worker.sample

    def recorded(worker, budget, **settings):
        budgets[type(worker.driver).__name__] = budget
        return sample(worker, replace(budget, min_secs=0), **settings)

    run_in_process(monkeypatch)
    monkeypatch.setattr(Worker, "sample", recorded)
    monkeypatch.setattr(single, "has_settled", lambda nanoseconds: True)
    monkeypatch.setattr(single, "BRIEF", replace(single.BRIEF, max_secs=60))
    (numpy, *real) = cli_json("run", saved(cases.side_branch(), tmp_path), *flags)["results"][0][
        "measurements"
    ]
    assert (numpy["engine"], numpy["runs"], numpy["agreement"]["rule"]) == ("numpy", 50, "reference")
    assert budgets.pop("NumpyDriver").min_secs == (0 if is_brief else 0.25)
    assert [budget.min_secs for budget in budgets.values()] == [0.25] * len(real)


@pytest.mark.parametrize(
    ("flags", "times", "least_secs"),
    [
        ((), [1000, 1000, 1015], [0.25]),
        ((), [1000, 1000, 1030, *[1000] * 3], [0.25] * 2),
        ((), range(1000, 2200, 100), [0.25] * 4),
        (("--min-secs", "1"), [1000] * 3, [1]),
        (("--min-secs", "0"), [1000, 1000, 2000], [0]),
    ],
)
def test_timing_stops_early_only_by_default_and_once_the_median_has_settled(
    tmp_path, monkeypatch, flags, times, least_secs
):
    asked = []

    def sample(worker, budget):
        asked.append(budget.min_secs)
        nanoseconds = np.repeat(times[3 * len(asked) - 3 : 3 * len(asked)], 20)
        return Timings(nanoseconds, nanoseconds, None, None)

    run_in_process(monkeypatch)
    monkeypatch.setattr(Worker, "sample", sample)
    monkeypatch.setattr(single, "time", SimpleNamespace(perf_counter=lambda: sum(asked)))
    model = saved(cases.side_branch(), tmp_path)
    (result,) = cli_json("run", model, "--engine", "litert", "--warmup", "0", *flags)["results"]
    assert (asked, result["measurements"][0]["runs"]) == (least_secs, 60 * len(least_secs))


def test_a_slow_numpy_runs_once(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    monkeypatch.setattr(single, "has_settled", lambda nanoseconds: True)
    monkeypatch.setattr(single, "BRIEF", replace(single.BRIEF, max_secs=0))
    report = cli_json("run", saved(cases.side_branch(), tmp_path))
    numpy, real = report["results"][0]["measurements"]
    assert (numpy["runs"], numpy["latency_ms"]["median"]) == (1, pytest.approx(numpy["first_ms"]))
    assert real["agreement"]["ok"]
    assert not [warning for warning in report["warnings"] if "numpy" in warning["message"]]
