"""Each rewrite against LiteRT's reference kernels."""

import numpy as np
import pytest

from delegatebench.model import DType, Op, Quantization
from delegatebench.rewrite.catalogue import all_rewrites
from delegatebench.rewrite.shaping import open_inputs
from delegatebench.rewrite.versions import needed_version
from delegatebench.verify.infinities import without_clamping
from tests.rewrite.cases import FOR_FINITE_VALUES, MATCHES, MISSES, Graph
from tests.rewrite.forcing import built, forced
from tests.support.reference import numpy_session, reference_runner

REWRITES = {each.id: each for each in all_rewrites()}
SEEDS = range(8)
# Which NaN or Inf a maximum keeps is up to the order of its comparisons.
ORDER_DEPENDENT = {"pool.padding", "formula.log_softmax", "mask.division"}


def inputs_for(model, rng, odd=()):
    values = []
    for tensor in model.subgraphs[0].inputs:
        if tensor.dtype is DType.FLOAT32:
            value = np.asarray(rng.normal(0, 2, tensor.shape), np.float32)
            value.flat[rng.integers(value.size, size=len(odd))] = odd
        else:
            limits = np.iinfo(tensor.dtype.numpy) if tensor.scale else None
            low, high = (limits.min, limits.max) if limits else (0, 3)
            value = rng.integers(low, high, tensor.shape, endpoint=True).astype(tensor.dtype.numpy)
        values.append(value)
    return values


def rewritten(model, node, rewrite):
    return forced(model, node, rewrite, is_frozen=not open_inputs(model.subgraphs[0]))


def runner(model):
    """The reference kernels lack MediaPipe's ops, which ours are held to XNNPACK's for."""
    has_custom = any(node.op is Op.CUSTOM for node in model.subgraphs[0].nodes)
    return numpy_session(model).run if has_custom else reference_runner(model)


def assert_same(actual, expected, exactness):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    largest = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=0)
    allowed = {"exact": 0, "rounding": 2e-6 * largest, "step": 1, "lossy": max(1, 0.05 * largest)}[exactness]
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol=0, atol=allowed)


def test_every_rewrite_has_a_match_and_a_near_miss():
    assert set(MATCHES) == set(MISSES) == set(REWRITES)


@pytest.mark.parametrize("id", MATCHES)
def test_the_outputs_stay_the_same(id):
    rewrite, rng = REWRITES[id], np.random.default_rng(1)
    for build in MATCHES[id]:
        for seed in SEEDS:
            model, node = built(build, seed)
            fixed = rewritten(model, node, rewrite)
            assert fixed, f"seed {seed}"
            before, after = runner(model), reference_runner(fixed)
            is_finite_only = id in ORDER_DEPENDENT | FOR_FINITE_VALUES or rewrite.exactness == "lossy"
            for odd in ((),) if is_finite_only else ((), (np.inf, -np.inf), (np.nan,)):
                inputs = inputs_for(model, rng, odd)
                for actual, expected in zip(after(inputs), before(inputs), strict=True):
                    if np.inf in odd:
                        actual, expected = without_clamping(actual, expected)
                    assert_same(actual, expected, rewrite.exactness)


@pytest.mark.parametrize("id", MISSES)
def test_a_near_miss_is_left_alone(id):
    for build in MISSES[id]:
        for seed in SEEDS[:3]:
            assert rewritten(*built(build, seed), REWRITES[id]) is None, f"seed {seed}"


@pytest.mark.parametrize(
    ("op", "dtype", "rank", "version"),
    [
        (Op.TRANSPOSE, DType.FLOAT32, 6, 6),
        (Op.TRANSPOSE, DType.FLOAT32, 7, 8),
        (Op.RELU, DType.UINT8, 2, 2),
        (Op.RELU6, DType.UINT8, 2, 1),
        (Op.UNPACK, DType.UINT8, 2, 2),
        (Op.LEAKY_RELU, DType.INT8, 2, 1),
    ],
)
def test_versions_are_those_that_a_converter_writes(op, dtype, rank, version):
    graph = Graph(np.random.default_rng(0))
    x = graph.input((1,) * rank, dtype, None if dtype is DType.FLOAT32 else Quantization.of(0.1))
    graph.do(op, x, *([graph.ints(range(rank))] if op is Op.TRANSPOSE else []))
    assert needed_version(graph.nodes[0]) == version
