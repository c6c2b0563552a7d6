import numpy as np
import pytest

from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.reference import assert_matches_reference, random_inputs


@pytest.mark.parametrize("sentence", [b"a bb  c\td e f ", b" lost a b c", b"  a b c", b" one", b""])
@pytest.mark.parametrize(("size", "skip", "include_all"), [(1, 0, False), (2, 1, False), (3, 2, True)])
def test_skip_gram(sentence, size, skip, include_all):
    graph = GraphBuilder()
    options = {"ngram_size": size, "max_skip_size": skip, "include_all_ngrams": include_all}
    output = graph.op(Op.SKIP_GRAM, [graph.constant(np.array([sentence], object))], **options)
    assert_matches_reference(graph.model(output), [])


@pytest.mark.parametrize("row_bytes", [1, 4, 12, 13, 28, 29, 60, 61, 124, 200])
@pytest.mark.parametrize(("kind", "weighted"), [(1, True), (2, False)])
def test_lsh_projection_on_every_class_of_key_length(kind, weighted, row_bytes):
    graph = GraphBuilder()
    inputs = [graph.input((5, 8)), graph.input((6, row_bytes), DType.UINT8)]
    inputs += [graph.input((6,))] if weighted else []
    model = graph.model(graph.op(Op.LSH_PROJECTION, inputs, dtype=DType.INT32, type=kind))
    assert_matches_reference(model, random_inputs(np.random.default_rng(0), model))
