"""A file stores no rank for a tensor whose shape is found only as it runs."""

import numpy as np

import delegatebench as db
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder


def test_a_shape_operand_is_a_vector_by_its_value():
    graph = GraphBuilder()
    found = graph.op(Op.WHERE, [graph.input((4,), DType.BOOL)], (), DType.INT64)
    shape = graph.op(Op.SHAPE, [found], (), DType.INT32, out_type=DType.INT32)
    model = graph.model(graph.op(Op.RESHAPE, [found, shape], ()))
    with db.Session(model, db.load_config("cpu")) as session:
        assert session.run([np.array([True, False, True, True])])[0].tolist() == [[0], [2], [3]]
