import numpy as np
import pytest

from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.layers import random_quantization
from tests.support.reference import assert_matches_reference, random_inputs, random_value
from tests.support.single_ops import pick

F32, I8, I16, I32 = DType.FLOAT32, DType.INT8, DType.INT16, DType.INT32


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [(F32, F32, F32), (F32, I8, F32), (I8, I8, I8), (I8, I8, I32), (I16, I8, I16), (I16, I16, I16)],
    ids=str,
)
def test_batch_matmul_matches_the_reference(left, right, result):
    rng = np.random.default_rng(1)
    for _ in range(30):
        graph, (rows, columns), depth = GraphBuilder(), rng.integers(1, 40, 2), pick(rng, [1, 7, 40, 1100])
        adj_x, adj_y, asymmetric = (rng.random(3) < 0.5).tolist()
        batch = rng.integers(1, 4, rng.integers(0, 3))
        left_batch, right_batch = ([pick(rng, [extent, extent, 1]) for extent in batch] for _ in range(2))
        if (
            left is not right and left is F32
        ):  # The runtime misplaces its row scales under a second batch axis.
            left_batch, right_batch = left_batch[:1], []
        left_scale, right_scale = rng.uniform(1, 4, 2) / [2**left.bits, 2**right.bits]
        left_shape = (*left_batch, *(rows, depth)[:: -1 if adj_x else 1])
        right_shape = (*right_batch[rng.integers(0, 2) :], *(depth, columns)[:: -1 if adj_y else 1])
        x = graph.input(left_shape, left, random_quantization(rng, left, left_scale))
        quantization = random_quantization(rng, right, right_scale)
        if left is not right:
            quantization = Quantization.of(right_scale)
        y = graph.input(right_shape, right, quantization)
        if rng.random() < 0.5:
            y = graph.constant(random_value(rng, y), right, quantization)
        scaled = None if result is I32 else random_quantization(rng, result, left_scale * depth**0.8)
        options = {"adj_x": adj_x, "adj_y": adj_y, "asymmetric_quantize_inputs": asymmetric}
        model = graph.model(graph.op(Op.BATCH_MATMUL, [x, y], (), result, scaled, **options))
        assert_matches_reference(model, random_inputs(rng, model), calls=1)
