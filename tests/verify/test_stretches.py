import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.evaluate.checker import Checker
from delegatebench.evaluate.excerpts import stretches
from delegatebench.inputs.calls import call_inputs
from delegatebench.verify.verdict import Verdict
from tests.support.cli import cli_json
from tests.support.faults import InProcessTarget, checker_of, inject
from tests.support.llm import Llama


@pytest.mark.parametrize("weights", ["int8", "dequantized"])
def test_stretches_check_the_same_nodes_and_end_on_the_same_outputs(monkeypatch, weights):
    binding = Binding(Llama(weights=weights, composite_norms=True).model(), db.load_config("xnnpack"))
    with InProcessTarget().start("litert", binding.config) as worker:
        checker = Checker(worker, binding, call_inputs(binding))
        assert not stretches(binding)
        (whole,) = checker.check_nodes("litert")
        monkeypatch.setattr("delegatebench.evaluate.excerpts.MOST_AT_ONCE", 100_000)
        assert len(stretches(binding)) > 3
        (cut,) = checker.check_nodes("litert")
    assert [(c.node, c.tensor, c.ok) for c in cut.checks] == [(c.node, c.tensor, True) for c in whole.checks]
    assert set(cut.observed) == {tensor.index for tensor in binding.entry.subgraph.outputs}
    for tensor in binding.entry.subgraph.outputs:
        np.testing.assert_array_equal(cut.observed[tensor.index], whole.observed[tensor.index])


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
