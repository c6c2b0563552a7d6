import numpy as np
import pytest

from tests.support.numerics import dot_model, output_of


@pytest.mark.option("neuron.allow_fp16_precision_for_fp32")
@pytest.mark.parametrize(
    ("weights", "x", "exact", "relaxed"),
    [([2049, -2048], [1, 1], 1, 0), ([1, -1], [2049, 2048], 1, 0), ([300], [300], 90000, np.inf)],
    ids=["weights", "inputs", "outputs"],
)
def test_relaxed_computation_rounds(weights, x, exact, relaxed):
    model, inputs = dot_model(weights), [np.float32([x])]
    assert output_of(model, inputs, "neuron") == exact
    assert output_of(model, inputs, "neuron", allow_fp16_precision_for_fp32=True) == relaxed
