import numpy as np
import pytest

from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.reference import assert_matches_reference, random_inputs


@pytest.mark.parametrize("lengths", [(1, 16), (2, 4), (8, 32)])
@pytest.mark.parametrize("shape", [(1, 10), (3, 4, 16)])
def test_rfft2d_pads_and_crops(shape, lengths):
    graph = GraphBuilder()
    model = graph.model(
        graph.op(Op.RFFT2D, [graph.input(shape), graph.constant(lengths)], dtype=DType.COMPLEX64)
    )
    assert_matches_reference(model, random_inputs(np.random.default_rng(0), model))
