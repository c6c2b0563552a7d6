"""What the reports say, and what they leave out."""

import json
from pathlib import Path

import numpy as np
import pytest

from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.reports import views
from delegatebench.reports.blocks import Facts, Table, plain
from delegatebench.reports.views import placement
from delegatebench.results.saved import parse_report
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.field_cases import side_branch
from tests.support.gates import chain
from tests.support.llm import Llama


def test_a_failed_gate_starts_with_its_failures(tmp_path):
    saved(chain("ABS"), tmp_path, "a.tflite")
    split = saved(side_branch(), tmp_path, "b.tflite")
    limits = ("-c", "xnnpack", "--min-coverage", "1%", "--max-partitions", 9, "--must-delegate", "CUMSUM")
    text = cli("gate", split, *limits, status=1).stdout
    assert text.index("- fail must_delegate") < text.index("- pass")
    (tmp_path / "gates.yaml").write_text("models: '*.tflite'\nconfigs: xnnpack\nmust_delegate: [CUMSUM]")
    text = cli("gate", tmp_path / "gates.yaml", status=1).stdout
    assert text.index("b.tflite") < text.index("a.tflite")


@pytest.mark.parametrize("command", ["gate", "compare"])
def test_a_rule_is_spelt_out_once_for_all_the_nodes_that_newly_break_it(command, tmp_path):
    steps = {"old": ("ABS:a", "ABS:b", "ABS:c"), "new": ("CUMSUM:a", "ZEROS_LIKE:b", "CUMSUM:c")}
    old, new = (tmp_path / f"{name}.json" for name in steps)
    for path in (old, new):
        cli("coverage", saved(chain(*steps[path.stem]), tmp_path), "-c", "xnnpack", "--output", path)
    arguments = (new, "--baseline", old) if command == "gate" else (old, new)
    text = unwrapped(cli(command, *arguments, status=int(command == "gate")).stdout)
    assert (text.count("[xnnpack.op]"), text.count("Requires that")) == (3, 1)


@pytest.mark.parametrize(("share", "shown"), [(0.9999, "<=100%"), (0.5, "<=50%"), (1e-5, "<0.1%")])
def test_an_upper_bound_has_one_sign(share, shown, tmp_path):
    report = cli_json("coverage", saved(chain("ABS"), tmp_path), "-c", "xnnpack")
    report["results"][0]["placement"]["upper_bound"] = True
    report["results"][0]["placement"]["coverage"] |= {"macs": share, "nodes": share}
    plan = parse_report(report, "coverage").results[0].placement
    assert placement.mac_share(plan).text == shown
    assert ">" not in plain(placement.coverage_line(plan))


def test_top_5_is_only_the_accuracy_against_labels():
    stored = json.loads((Path(__file__).parents[1] / "fixtures/v1/accuracy.json").read_text("utf-8"))
    blocks = views.blocks(parse_report(stored | {"top5": stored["accuracy"]}, "accuracy"))
    labels = [label for block in blocks if isinstance(block, Facts) for label, _ in block.rows]
    labels += [title for block in blocks if isinstance(block, Table) for title, _ in block.columns]
    assert [label for label in labels if label.startswith("Top-")] == ["Top-1", "Top-5"]


def test_advice_that_wins_next_to_nothing_is_only_in_the_json(tmp_path):
    graph = GraphBuilder()
    first = graph.op(Op.ZEROS_LIKE, [graph.op(Op.CUMSUM, [graph.input((1, 4)), graph.constant(1)])])
    weights = graph.constant(np.ones((512, 4), np.float32))
    model = saved(graph.model(graph.op(Op.FULLY_CONNECTED, [first, weights], shape=(1, 512))), tmp_path)
    advice = cli_json("coverage", model, "-c", "xnnpack")["results"][0]["placement"]["advice"]
    assert "under +1% of MACs, still 1 partition" in advice[0]["summary"]
    for flags in ((), ("-c", "cpu"), ("--format", "html")):
        assert "under +1%" not in cli("coverage", model, "-c", "xnnpack", *flags).stdout


def test_a_number_above_the_count_of_nodes_is_explained(tmp_path):
    graph = GraphBuilder()
    weights = graph.op(Op.DEQUANTIZE, [graph.constant(np.ones((1, 4), np.float16))], dtype=DType.FLOAT32)
    added = graph.op(Op.ADD, [graph.input((1, 4)), weights])
    model = saved(graph.model(graph.op(Op.CUMSUM, [added, graph.constant(1)])), tmp_path)
    text = unwrapped(cli("coverage", model, "-c", "xnnpack").stdout)
    assert "2 nodes (and 1 that only unpacks constants)" in text
    assert "node 2 " in text
    text = unwrapped(cli("fix", model, "-c", "hexagon", "--save", tmp_path / "fixed.tflite").stdout)
    assert "the numbers include 1 that only unpacks constants" in text


def test_inspect_lists_a_kv_cache_as_its_keys_and_values(tmp_path):
    model = saved(Llama(layers=6).model(), tmp_path)
    text = cli("inspect", model).stdout
    assert all(name in text for name in ("kv_cache_k_{0-5}", "kv_cache_v_{0-5}", "tokens"))
    assert "kv_cache_k_3" not in text
    assert "kv_cache_k_3" in cli("inspect", model, "--format", "json").stdout
