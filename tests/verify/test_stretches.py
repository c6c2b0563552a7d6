import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.evaluate.checker import Checker
from delegatebench.evaluate.excerpts import stretches
from delegatebench.inputs.calls import call_inputs
from delegatebench.verify.verdict import Verdict
from tests.support.cli import cli_json
from tests.support.faults import WIDTH, InProcessTarget, checker_of, dense_chain, inject
from tests.support.llm import Llama


@pytest.mark.parametrize(
    ("weights", "engine"), [("int8", "litert"), ("dequantized", "litert"), ("int8", "numpy")]
)
def test_stretches_check_the_same_nodes_and_end_on_the_same_outputs(monkeypatch, weights, engine):
    binding = Binding(Llama(weights=weights, composite_norms=True).model(), db.load_config("xnnpack"))
    with InProcessTarget().start("litert", binding.config) as worker:
        checker = Checker(worker, binding, call_inputs(binding))
        assert not stretches(binding)
        (whole,) = checker.check_nodes(engine)
        monkeypatch.setattr("delegatebench.evaluate.excerpts.MOST_AT_ONCE", 100_000)
        assert len(stretches(binding)) > 3
        (cut,) = checker.check_nodes(engine)
    assert [(c.node, c.tensor, c.ok) for c in cut.checks] == [(c.node, c.tensor, True) for c in whole.checks]
    assert set(cut.observed) == {tensor.index for tensor in binding.entry.subgraph.outputs}
    for tensor in binding.entry.subgraph.outputs:
        np.testing.assert_array_equal(cut.observed[tensor.index], whole.observed[tensor.index])


def test_samples_of_different_shapes_are_each_checked_at_their_own(monkeypatch):
    binding = Binding(dense_chain(6), db.load_config("xnnpack"))
    calls = [
        [np.random.default_rng(rows).normal(size=(rows, WIDTH)).astype(np.float32)] for rows in (4, 2, 4)
    ]
    checker = checker_of(binding, calls)
    monkeypatch.setattr("delegatebench.evaluate.excerpts.MOST_AT_ONCE", 5_000)
    assert len(stretches(binding)) > 1
    for (observed, checks), (expected,) in zip(checker.check_nodes("litert"), checker.expected, strict=True):
        assert [check.ok for check in checks] == [True] * 6
        np.testing.assert_allclose(*observed.values(), expected, atol=1e-5)


@pytest.mark.parametrize(
    "limits", [{"exclude_nodes": [1]}, {"exclude_nodes": [1], "max_delegated_partitions": 1}]
)
def test_nodes_that_the_config_keeps_off_the_real_delegate_stay_off_in_stretches(monkeypatch, limits):
    config = db.load_config({"backend": "xnnpack", "options": {"flags": 7}, "partitioning": limits})
    binding = Binding(dense_chain(6), config)
    checker = checker_of(binding, call_inputs(binding))
    (whole,) = checker.check_nodes("litert")
    monkeypatch.setattr("delegatebench.evaluate.excerpts.MOST_AT_ONCE", 5_000)
    (cut,) = checker.check_nodes("litert")
    (output,) = binding.entry.subgraph.outputs
    np.testing.assert_array_equal(cut.observed[output.index], whole.observed[output.index])


def test_a_wrong_node_is_still_found(monkeypatch, tmp_path):
    inject(monkeypatch, "0/up/product")
    monkeypatch.setattr("delegatebench.evaluate.excerpts.MOST_AT_ONCE", 50_000)
    path = Llama(layers=1, weights="int8").save(tmp_path / "llama.tflite")
    report = cli_json("diff", path, "--signature", "decode", "--samples", "1", status=1)
    assert report["first_divergence"]["name"] == "0/up/product"


def judged_in_short_stretches(monkeypatch, samples=3):
    """Also returns how many calls each check of the whole model at once had."""
    binding = Binding(
        Llama(layers=1, weights="int8").model(), db.load_config({"backend": "xnnpack", "signature": "decode"})
    )
    monkeypatch.setattr("delegatebench.evaluate.checker.QUICK_AT_ONCE", 1)
    monkeypatch.setattr("delegatebench.evaluate.excerpts._LEAST_ROOM", 30_000)
    monkeypatch.setattr(Verdict, "needs_nodes", True)
    whole, check_nodes = [], Checker.check_nodes

    def counted(checker, engine):
        whole.append(len(checker.calls))
        return check_nodes(checker, engine)

    monkeypatch.setattr(Checker, "check_nodes", counted)
    checker = checker_of(binding, [call_inputs(binding, n)[0] for n in range(samples)])
    return checker.agreements("litert", checker.outputs("litert"), 1), whole


def test_samples_that_pass_in_short_stretches_are_never_exposed_whole(monkeypatch):
    found, whole = judged_in_short_stretches(monkeypatch)
    assert ([(each.ok, each.rule) for each in found], whole) == ([(True, "node_by_node")] * 3, [])
    assert len({each.detail for each in found}) > 1


def test_a_failure_in_short_stretches_is_judged_on_the_whole_model(monkeypatch):
    inject(monkeypatch, "0/up/product")
    found, whole = judged_in_short_stretches(monkeypatch, 2)
    assert whole == [1, 1]
    assert all(not each.ok and "0/up/product" in each.detail for each in found)
