"""A model with state is checked over several calls, and NaN on both sides is no agreement."""

import numpy as np
import pytest

from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.faults import run_in_process
from tests.support.gates import warning_codes
from tests.support.stateful import accumulator, delay_line

FP16 = ("--set", "options.flags=7")


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    run_in_process(monkeypatch)


def test_diff_finds_an_overflow_on_the_second_call(tmp_path):
    extract = ("--extract", tmp_path / "bug.tflite")
    report = cli_json("diff", saved(accumulator(), tmp_path), *FP16, *extract, status=1)
    agreement = report["results"][0]["measurements"][0]["agreement"]
    assert (agreement["call"], agreement["calls"]) == (2, 5)
    found = report["first_divergence"]
    assert (found["name"], found["cause"]["kind"]) == ("total", "fp16_overflow")
    assert "70,00" in found["cause"]["message"]
    assert report["extracted"]["nodes"] == [found["node"]]


def test_run_gate_and_sweep_see_it_too(tmp_path):
    model = saved(accumulator(), tmp_path)
    assert "outputs_disagree" in warning_codes(cli_json("run", model, *FP16, *QUICK))
    assert (
        "on call 2 of 5"
        in cli_json("gate", model, *FP16, "--outputs-agree", status=1)["checks"][-1]["message"]
    )
    ranking = cli_json("sweep", model, "--vary", "options.flags=3,7", *QUICK)["ranking"]
    assert [standing["status"] for standing in ranking] == ["best", "rejected"]


@pytest.mark.parametrize("build", [accumulator, delay_line])
def test_sound_state_agrees(build, tmp_path):
    assert "over 5 calls" in unwrapped(cli("diff", saved(build(), tmp_path)).stdout)


def test_nan_in_the_reference_too_fails_and_is_traced(tmp_path):
    graph = GraphBuilder()
    broken = graph.op(Op.MUL, [graph.op(Op.ABS, [graph.input([4])]), graph.constant([np.nan])], name="broken")
    report = cli_json("diff", saved(graph.model(graph.op(Op.NEG, [broken])), tmp_path), status=1)
    assert report["results"][0]["measurements"][0]["agreement"]["rule"] == "all_nan"
    assert (report["first_divergence"]["name"], report["first_divergence"]["cause"]["kind"]) == (
        "broken",
        "nan",
    )
