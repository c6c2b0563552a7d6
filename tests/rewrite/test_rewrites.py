"""Each rewrite against LiteRT's reference kernels."""

import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.engines.numpy.engine import NumpyEngine
from delegatebench.model import DType, Op, Quantization, Tensor
from delegatebench.model.builder import assemble
from delegatebench.model.writer import rebuilt
from delegatebench.rewrite.applying import Rewriter, Subject
from delegatebench.rewrite.catalogue import all_rewrites
from delegatebench.rewrite.declaration import Trigger
from delegatebench.rewrite.shaping import open_tensors, with_running_shapes
from delegatebench.rewrite.versions import needed_version
from delegatebench.verify.infinities import without_clamping
from tests.rewrite.cases import MATCHES, MISSES, Graph
from tests.support.reference import numpy_session, reference_runner

REWRITES = {each.id: each for each in all_rewrites()}
SEEDS = range(8)
CPU = db.load_config("cpu")
# Which NaN or Inf a maximum keeps is up to the order of its comparisons.
ORDER_DEPENDENT = {"pool.padding", "formula.log_softmax"}


class Forced(Rewriter):
    """Applies one rewrite to one node, whatever any backend would say."""

    def _broken_rules(self, node):
        return set()

    def force(self, node, rewrite):
        self.refused, first = {node.index}, len(self.editor.nodes)
        if not (outcome := self.attempt(node, rewrite)):
            return None
        self._substitute(node, outcome[0], first)
        self.editor.remove_dead_nodes()
        return rebuilt(self.editor.finish())


def built(build, seed):
    """The model, and the node to rewrite. Its results pass through one more node, as most do."""
    graph = Graph(np.random.default_rng(seed))
    results = build(graph)
    results = [results] if isinstance(results, Tensor) else results
    index = len(graph.nodes) - 1
    if (
        seed % 2
        or all(tensor.is_constant for tensor in graph.nodes[-1].present_inputs)
        or graph.nodes[-1].op is Op.SHAPE
    ):
        results = [graph.do(Op.EXPAND_DIMS, each, graph.ints(0)) for each in results]
    model = rebuilt(with_running_shapes(assemble([graph.subgraph(*results), *graph.callees]), {}))
    return model, model.subgraphs[0].nodes[index]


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
    peaks = {}
    if rewrite.trigger is Trigger.OVERFLOW:
        tensors = NumpyEngine(Binding(model, CPU)).replay(inputs_for(model, np.random.default_rng(0)), {})
        peaks = {0: {index: float(np.abs(value).max()) for index, value in tensors.items()}}
    return Forced(Subject(model, CPU, open_tensors(model), peaks=peaks), model, 0).force(node, rewrite)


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
            is_finite_only = id in ORDER_DEPENDENT or rewrite.exactness == "lossy"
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
