import numpy as np
import pytest

from delegatebench.errors import DelegateBenchError
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.reference import assert_matches_reference, numpy_session, random_inputs

UNSORTED = [
    Op.UNSORTED_SEGMENT_SUM,
    Op.UNSORTED_SEGMENT_PROD,
    Op.UNSORTED_SEGMENT_MAX,
    Op.UNSORTED_SEGMENT_MIN,
]


def segmented(op, dtype, *constants):
    graph = GraphBuilder()
    return graph.model(graph.op(op, [graph.input((4, 2, 3), dtype), *map(graph.constant, constants)]))


@pytest.mark.parametrize("ids", [[2, -1, 0, 2], [[0, 1], [3, 3], [-1, 0], [1, 0]]])
@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.INT32])
@pytest.mark.parametrize("op", UNSORTED)
def test_unsorted_with_empty_and_dropped_segments(op, dtype, ids):
    model = segmented(op, dtype, ids, 4)
    assert_matches_reference(model, random_inputs(np.random.default_rng(0), model), tolerance=0)


@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.INT32])
def test_sorted(dtype):
    model = segmented(Op.SEGMENT_SUM, dtype, [0, 0, 1, 2])
    assert_matches_reference(model, random_inputs(np.random.default_rng(0), model))


@pytest.mark.parametrize(
    ("op", "constants", "message"),
    [(Op.SEGMENT_SUM, [[0, 1, 0, 1]], "0 at position 2"), (UNSORTED[0], [[0, 1, 5, 1], 3], "segment id 5")],
)
def test_bad_ids_are_errors(op, constants, message):
    with pytest.raises(DelegateBenchError, match=message):
        numpy_session(segmented(op, DType.FLOAT32, *constants)).run([np.zeros((4, 2, 3), np.float32)])
