import tracemalloc

import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.engines.registry import create_engine
from delegatebench.inputs.values import input_values
from tests.support.llm import Llama


def replayed(binding):
    """Every tensor that it computes, the bytes that it holds afterwards, and its warnings."""
    inputs = input_values(binding)
    tracemalloc.start()
    engine = create_engine("numpy", binding)
    engine.replay(inputs, {})
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return engine.replay(inputs, {}), held, [notice.code for notice in engine.notices]


@pytest.mark.parametrize("weights", ["int8", "dequantized"])
@pytest.mark.parametrize(("backend", "signature"), [("cpu", "prefill_8"), ("xnnpack", "decode")])
def test_weights_past_the_allowance_are_not_held_and_give_the_same(monkeypatch, weights, backend, signature):
    model = Llama(layers=2, width=256, hidden=1024, weights=weights).model()
    binding = Binding(model, db.load_config(backend).model_copy(update={"signature": signature}))
    expected, held, notices = replayed(binding)
    assert held > 4e6 and not notices
    monkeypatch.setattr("delegatebench.engines.numpy.memory.HELD_WEIGHT_BYTES", 300_000)
    actual, held, notices = replayed(binding)
    assert held < 2e6 and notices == ["weights_unheld"]
    assert actual.keys() == expected.keys()
    for index, value in expected.items():
        np.testing.assert_allclose(actual[index], value, rtol=1e-4, atol=1e-4)
