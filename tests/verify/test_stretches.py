import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.evaluate.checker import Checker
from delegatebench.evaluate.excerpts import stretches
from delegatebench.inputs.calls import call_inputs
from tests.support.cli import cli_json
from tests.support.faults import InProcessTarget, inject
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
