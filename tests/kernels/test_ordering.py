import numpy as np
import pytest

from delegatebench.errors import DelegateBenchError
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.reference import assert_matches_reference, numpy_session


def top_k(dtype, k, index_dtype=DType.INT32):
    graph = GraphBuilder()
    outputs = [graph.tensor((2, 3, k), dtype), graph.tensor((2, 3, k), index_dtype)]
    graph.node(Op.TOPK_V2, [graph.input((2, 3, 40), dtype), graph.constant(k)], outputs)
    return graph.model(*outputs)


@pytest.mark.parametrize("k", [1, 7, 40])
@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.INT8, DType.UINT8, DType.INT64])
def test_top_k_prefers_the_earlier_of_a_tie(dtype, k):
    values = np.random.default_rng(k).choice([-128, -1, 0, 3, 127], (2, 3, 40)).astype(dtype.numpy)
    assert_matches_reference(top_k(dtype, k, DType.INT16 if k == 7 else DType.INT32), [values])


def test_k_beyond_the_row_is_an_error():
    with pytest.raises(DelegateBenchError, match="k is 41"):
        numpy_session(top_k(DType.FLOAT32, 41)).run([np.zeros((2, 3, 40), np.float32)])


@pytest.mark.parametrize("index_dtype", [DType.INT32, DType.INT64])
@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.INT8])
def test_unique_keeps_the_order_of_appearance(dtype, index_dtype):
    graph = GraphBuilder()
    outputs = [graph.tensor((1,), dtype), graph.tensor((30,), index_dtype)]
    graph.node(Op.UNIQUE, [graph.input((30,), dtype)], outputs, idx_out_type=int(index_dtype))
    values = np.random.default_rng(0).integers(-5, 5, 30).astype(dtype.numpy)
    assert_matches_reference(graph.model(*outputs), [values])


@pytest.mark.parametrize("dtype", [DType.FLOAT32, DType.FLOAT64, DType.INT32, DType.INT64])
def test_bucketize(dtype):
    graph = GraphBuilder()
    output = graph.op(
        Op.BUCKETIZE, [graph.input((6,), dtype)], dtype=DType.INT32, boundaries=(-1, 0.5, 2**25)
    )
    assert_matches_reference(graph.model(output), [np.array([-2, -1, 0, 1, 2**25 - 1, 2**26], dtype.numpy)])
