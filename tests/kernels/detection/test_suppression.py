import numpy as np
import pytest

from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.reference import assert_matches_reference


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("sigma", [None, 0.0, 0.4])
def test_matches_reference_with_ties_and_flipped_boxes(sigma, seed):
    graph, rng = GraphBuilder(), np.random.default_rng(seed)
    count, limit = map(int, rng.integers(1, 60, 2))
    settings = [limit, rng.uniform(0.2, 0.8), 0.2, *([] if sigma is None else [sigma])]
    inputs = [graph.input((count, 4)), graph.input((count,)), *map(graph.constant, settings)]
    outputs = [graph.tensor((limit,), DType.INT32), graph.tensor((), DType.INT32)]
    if sigma is not None:
        outputs.insert(1, graph.tensor((limit,)))
    graph.node(Op.NON_MAX_SUPPRESSION_V4 if sigma is None else Op.NON_MAX_SUPPRESSION_V5, inputs, outputs)
    values = [rng.random((count, 4), np.float32), rng.integers(0, 8, count).astype(np.float32) / 8]
    assert_matches_reference(graph.model(*outputs), values)
