"""Generated inputs are like real ones."""

import numpy as np
import pytest

import delegatebench as db
from delegatebench.inputs.generators import Calibrated, Faded
from delegatebench.inputs.values import bind, input_values
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.metadata import described, image, values_in

LENGTH = 16


def bound(model, **inputs):
    config = db.load_config("cpu")
    return bind(model, config.model_validate(config.to_dict() | {"inputs": inputs}))


def looked_up(graph, ids):
    return graph.op(Op.GATHER, [graph.constant(np.ones(5000, np.float32)), ids], ids.shape)


def selected(graph, mask, if_true, if_false):
    branches = [graph.constant(if_true), graph.constant(if_false)]
    return graph.op(Op.SELECT_V2, [mask, *branches], dtype=DType.FLOAT32)


def cast_to_bool(graph, mask):
    return selected(graph, graph.op(Op.CAST, [mask], dtype=DType.BOOL), 0.0, -np.inf)


def as_in_tensorflow(graph, mask):
    kept = graph.op(Op.CAST, [mask], dtype=DType.FLOAT32)
    return graph.op(Op.MUL, [graph.op(Op.SUB, [graph.constant(1.0), kept], mask.shape), graph.constant(-1e4)])


def attending(dtype, name, to_scores):
    graph = GraphBuilder()
    ids, mask = graph.input([2, LENGTH], DType.INT32), graph.input([2, LENGTH], dtype, name=name)
    return graph.model(
        graph.op(Op.SOFTMAX, [graph.op(Op.ADD, [looked_up(graph, ids), to_scores(graph, mask)])])
    )


@pytest.mark.parametrize(
    ("dtype", "name", "to_scores", "within", "after"),
    [
        (DType.INT32, "args_1", cast_to_bool, 1, 0),
        (DType.INT64, "args_1", as_in_tensorflow, 1, 0),
        (DType.FLOAT32, "input_mask", lambda graph, mask: graph.op(Op.NEG, [mask]), 1, 0),
        (DType.BOOL, "args_1", lambda graph, mask: selected(graph, mask, -np.inf, 0.0), 0, 1),
        (DType.FLOAT32, "mask", lambda graph, mask: mask, 0, -1e4),
    ],
)
def test_a_mask_and_its_ids_are_padded_alike(dtype, name, to_scores, within, after):
    binding = bound(attending(dtype, name, to_scores))
    samples = [input_values(binding), Calibrated(binding, [None, None], 4).real(3), *Faded(binding, [0.5])]
    for ids, mask in samples:
        assert mask.dtype == dtype.numpy
        for row_ids, row in zip(ids, mask, strict=True):
            end = int((row == within).sum())
            assert 0 < end < LENGTH
            assert row.tolist() == [within] * end + [after] * (LENGTH - end)
            assert row_ids[:end].all()
            assert not row_ids[end:].any()


def test_a_range_turns_padding_off():
    model = attending(DType.INT32, "mask", cast_to_bool)
    assert input_values(bound(model, mask={"range": [1, 1]}))[1].all()


def test_ids_are_padded_with_the_id_that_the_model_tests_for():
    graph = GraphBuilder()
    ids = graph.input([1, LENGTH], DType.INT32)
    model = graph.model(looked_up(graph, ids), graph.op(Op.EQUAL, [ids, graph.constant(1)], dtype=DType.BOOL))
    (row,) = input_values(bound(model))[0]
    assert row[0] != 1
    assert row[-4:].tolist() == [1] * 4


@pytest.mark.parametrize(("op", "zero_rows"), [(Op.NEG, [0, 0, 2]), (Op.LOG, [0, 0, 0])])
def test_some_samples_have_rows_of_zeros_where_zero_is_valid(op, zero_rows):
    graph = GraphBuilder()
    binding = bound(graph.model(graph.op(op, [graph.input([1, 8, 5])])))
    assert [int((~input_values(binding, n)[0].any(axis=-1)).sum()) for n in range(3)] == zero_rows


def negated():
    graph = GraphBuilder()
    return graph.model(graph.op(Op.NEG, [graph.input([1, 20, 20, 3])]))


def quantizing():
    graph = GraphBuilder()
    form = Quantization.of(0.5, -128)
    return graph.model(
        graph.op(Op.QUANTIZE, [graph.input([1, 20, 20, 3])], dtype=DType.INT8, quantization=form)
    )


@pytest.mark.parametrize(
    ("model", "low", "high"),
    [
        (described(negated(), [image([0], [1])]), 0, 255),
        (described(negated(), [values_in(-40, -10)]), -40, -10),
        (quantizing(), 0, 127.5),
        (described(quantizing(), [image([0], [255])]), 0, 1),
    ],
)
def test_floats_lie_in_the_range_that_the_model_states(model, low, high):
    binding = bound(model)
    for (values,) in (input_values(binding), Calibrated(binding, [None], 1).real(0)):
        assert low <= values.min() < values.max() <= high
        assert np.ptp(values) > (high - low) / 2
