import numpy as np
import pytest

from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.reference import assert_matches_reference, numpy_session, random_inputs

SEEDS = {"seed": -(2**40) - 3, "seed2": 2**35 + 9}


def random_floats(op, **seeds):
    graph = GraphBuilder()
    return graph.model(graph.op(op, [graph.constant([3, 7])], (3, 7), DType.FLOAT32, **seeds))


@pytest.mark.parametrize("op", [Op.RANDOM_UNIFORM, Op.RANDOM_STANDARD_NORMAL])
def test_seeded_floats_follow_the_runtime_from_call_to_call(op):
    assert_matches_reference(random_floats(op, **SEEDS), [], tolerance=1e-6, calls=3)


def test_unseeded_sessions_differ():
    model = random_floats(Op.RANDOM_UNIFORM)
    assert not np.array_equal(numpy_session(model).run([])[0], numpy_session(model).run([])[0])


@pytest.mark.parametrize("dtype", [DType.INT32, DType.INT64])
def test_multinomial(dtype):
    graph = GraphBuilder()
    model = graph.model(
        graph.op(Op.MULTINOMIAL, [graph.input((3, 9)), graph.constant(5)], (3, 5), dtype, **SEEDS)
    )
    (logits,) = random_inputs(np.random.default_rng(0), model)
    logits[:, 2], logits[1, 4] = -np.inf, np.nan
    assert_matches_reference(model, [logits], calls=3)


@pytest.mark.parametrize("dtype", [DType.UINT32, DType.INT64])
@pytest.mark.parametrize(("algorithm", "state_size"), [(0, 2), (1, 3), (2, 2)])
def test_bit_generator(algorithm, state_size, dtype):
    graph = GraphBuilder()
    outputs = [graph.tensor((state_size,), DType.UINT64), graph.tensor((3, 5), dtype)]
    graph.node(
        Op.STABLEHLO_RNG_BIT_GENERATOR,
        [graph.input((state_size,), DType.UINT64)],
        outputs,
        algorithm=algorithm,
    )
    state = np.array([2**63 + 12345, 2**64 - 2, 2**40 + 1], np.uint64)[:state_size]
    assert_matches_reference(graph.model(*outputs), [state])
