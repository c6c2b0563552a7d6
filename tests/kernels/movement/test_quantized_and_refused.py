"""Movement ops that also rescale, and operands that they must refuse."""

import numpy as np
import pytest

from delegatebench.errors import EngineError, MemoryLimitError
from delegatebench.model import Activation, BlockQuantization, DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.reference import assert_matches_reference, numpy_session, random_inputs

HUGE = 2**31 - 1


@pytest.mark.parametrize("seed", range(20))
def test_uint8_concatenation_rescales_every_level(seed):
    rng, graph = np.random.default_rng(seed), GraphBuilder()
    first, second = (Quantization.of(rng.uniform(0.01, 0.1), rng.integers(256)) for _ in "ab")
    parts = [graph.input([256], DType.UINT8, first), graph.input([256], DType.UINT8, second)]
    model = graph.model(graph.op(Op.CONCATENATION, parts, [512]))
    assert_matches_reference(model, [np.arange(256, dtype=np.uint8)] * 2)


def test_concatenation_applies_its_activation():
    graph = GraphBuilder()
    x = graph.input([2])
    joined = graph.op(Op.CONCATENATION, [x, x], [4], fused_activation_function=Activation.RELU6)
    assert numpy_session(graph.model(joined)).run([np.float32([-1, 9])])[0].tolist() == [0, 6, 0, 6]


@pytest.mark.parametrize("dtype", [DType.INT8, DType.UINT8, DType.INT4, DType.INT2])
@pytest.mark.parametrize("scales", [1, 5])
@pytest.mark.parametrize("output", [DType.FLOAT32, DType.FLOAT16])
def test_hybrid_embedding_lookup(dtype, scales, output):
    rng, graph = np.random.default_rng(0), GraphBuilder()
    levels = rng.integers(-(2 ** (dtype.bits - 1)), 2 ** (dtype.bits - 1), (5, 8)).astype(dtype.numpy)
    table = graph.constant(levels, dtype, Quantization.of(rng.uniform(0.1, 1, scales)))
    rows = graph.op(Op.EMBEDDING_LOOKUP, [graph.input([3], DType.INT32), table], [3, 8], output)
    assert_matches_reference(graph.model(rows), [np.int32([4, 0, 2])], tolerance=0)


def test_an_asymmetric_hybrid_table_is_refused():
    graph = GraphBuilder()
    table = graph.constant(np.ones((2, 2), np.int8), DType.INT8, Quantization.of(0.5, 3))
    rows = graph.op(Op.EMBEDDING_LOOKUP, [graph.input([1], DType.INT32), table], [1, 2], DType.FLOAT32)
    with pytest.raises(EngineError, match="zero point of 0, not 3"):
        numpy_session(graph.model(rows))


def test_blockwise_embedding_lookup():
    rng, graph = np.random.default_rng(0), GraphBuilder()
    scales = graph.constant(rng.uniform(0.1, 1, (5, 2)), DType.FLOAT16)
    blocks = BlockQuantization(scales.index, -1, 32)
    table = graph.constant(rng.integers(-8, 8, (5, 64)), DType.INT4, block_quantization=blocks)
    rows = graph.op(Op.EMBEDDING_LOOKUP, [graph.input([3], DType.INT32), table], [3, 64], DType.FLOAT32)
    assert_matches_reference(graph.model(rows), [np.int32([4, 0, 2])], tolerance=0)


@pytest.mark.parametrize(
    "values", [np.float32([[1, 2], [3, 4], [5, 6]]), np.array([b"a", b"b", b"c"], object)]
)
def test_hashtable_lookup_marks_misses(values):
    graph = GraphBuilder()
    operands = [graph.input([5], DType.INT32), graph.constant([-4, 2, 9]), graph.constant(values)]
    outputs = [graph.tensor([5, *values.shape[1:]], DType.of(values.dtype)), graph.tensor([5], DType.UINT8)]
    graph.node(Op.HASHTABLE_LOOKUP, operands, outputs)
    assert_matches_reference(graph.model(*outputs), [np.int32([9, -5, 2, 3, 10])])


def test_an_empty_shape_operand_reshapes_to_a_scalar():
    graph = GraphBuilder()
    model = graph.model(graph.op(Op.RESHAPE, [graph.input([1, 1]), graph.tensor([0], DType.INT32)], []))
    assert_matches_reference(model, random_inputs(np.random.default_rng(0), model))


def run_one(op, *operands, **options):
    """Lists are int32 operands. All are inputs, so only the kernel can see what is wrong with them."""
    graph = GraphBuilder()
    values = [np.int32(value) if isinstance(value, list | int) else value for value in operands]
    inputs = [graph.input(value.shape, DType.of(value.dtype)) for value in values]
    dtype = DType.INT32 if op is Op.RANGE else DType.FLOAT32
    return numpy_session(graph.model(graph.op(op, inputs, [1], dtype, name="layer", **options))).run(values)


X = np.ones((3, 2), np.float32)
ONE = np.ones((), np.float32)


@pytest.mark.parametrize("index", [-1, 3])
@pytest.mark.parametrize(
    ("op", "operands"),
    [
        (Op.GATHER, lambda n: (X, [0, n])),
        (Op.GATHER_ND, lambda n: (X, [[n, 0]])),
        (Op.EMBEDDING_LOOKUP, lambda n: ([n], X)),
        (Op.EMBEDDING_LOOKUP_SPARSE, lambda n: ([n], [[0, 0]], [2, 2], X[0, :1], X)),
        (Op.EMBEDDING_LOOKUP_SPARSE, lambda n: ([0], [[n, 0]], [3, 2], X[0, :1], X)),
        (Op.SCATTER_ND, lambda n: ([[n]], X[:1], [3, 2])),
        (Op.SPARSE_TO_DENSE, lambda n: ([n], [3], ONE, ONE)),
        (Op.SLICE, lambda n: (X, [n, 0], [1, 1])),
    ],
)
def test_an_index_out_of_range_names_the_node(op, operands, index):
    with pytest.raises(EngineError, match=rf'node 0 \({op.name} "layer"\).* {index} is outside'):
        run_one(op, *operands(index))


@pytest.mark.parametrize(
    ("op", "operands", "options", "found"),
    [
        (Op.STRIDED_SLICE, (X, [3], [4], [1]), {"shrink_axis_mask": 1}, "index 3 is outside"),
        (Op.STRIDED_SLICE, (X, [0], [1], [0]), {}, "a stride is 0"),
        (Op.REVERSE_SEQUENCE, (X, [1, 3, 1]), {"seq_dim": 1}, "index 3 is outside"),
        (Op.MIRROR_PAD, (X, [[3, 0], [0, 0]]), {}, "too short to mirror"),
        (Op.PAD, (X, [[-1, 0], [0, 0]]), {}, "must not be negative"),
        (Op.RESHAPE, (X, [-2, 3]), {}, "below -1"),
        (Op.FILL, ([-1], ONE), {}, "negative dimension"),
        (Op.RANGE, (0, 5, 0), {}, "do not lead"),
        (Op.RANGE, (0, 5, -1), {}, "do not lead"),
    ],
)
def test_senseless_operands_are_refused(op, operands, options, found):
    with pytest.raises(EngineError, match=f"node 0 .*{found}"):
        run_one(op, *operands, **options)


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        (Op.FILL, ([HUGE, HUGE, HUGE], ONE)),
        (Op.TILE, (X, [HUGE, HUGE])),
        (Op.BROADCAST_TO, (X, [HUGE, HUGE, 3, 2])),
        (Op.PAD, (X, [[HUGE, HUGE], [HUGE, 0]])),
        (Op.DILATE, (X, [HUGE, HUGE], ONE)),
        (Op.ONE_HOT, ([0] * 50_000, HUGE, ONE, ONE)),
        (Op.SCATTER_ND, ([[0, 0]], X[0, :1], [HUGE, HUGE])),
        (Op.SPARSE_TO_DENSE, ([[0, 0]], [HUGE, HUGE], ONE, ONE)),
        (Op.RANGE, (ONE, ONE * 1e18, ONE)),
    ],
)
def test_a_shape_that_would_exhaust_memory_is_refused(op, operands):
    with pytest.raises(MemoryLimitError, match=r"node 0 .* needs .* GB, and .* is available"):
        run_one(op, *(np.asarray(x) if isinstance(x, np.generic) else x for x in operands))
