"""A file stores no rank for a tensor whose shape is found only as it runs."""

import numpy as np

import delegatebench as db
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder


def test_a_shape_operand_is_a_vector_by_its_value():
    graph = GraphBuilder()
    found = graph.op(Op.WHERE, [graph.input((4,), DType.BOOL)], (), DType.INT64)
    shape = graph.op(Op.SHAPE, [found], (), DType.INT32, out_type=DType.INT32)
    model = graph.model(graph.op(Op.RESHAPE, [found, shape], ()))
    with db.Session(model, db.load_config("cpu")) as session:
        assert session.run([np.array([True, False, True, True])])[0].tolist() == [[0], [2], [3]]


def test_a_hybrid_convolution_quantizes_as_it_does_with_a_known_rank():
    graph, rng = GraphBuilder(), np.random.default_rng(0)
    found = graph.op(Op.WHERE, [graph.input((4,), DType.BOOL)], (), DType.INT64)
    order = graph.op(Op.RESHAPE, [found, graph.constant(np.int32([-1]))], ())
    shape = graph.op(Op.GATHER, [graph.constant(np.int32([1, 2, 2, 3])), order], ())
    image = graph.op(Op.RESHAPE, [graph.input((12,)), shape], ())
    filters = graph.constant(
        rng.integers(-127, 128, (2, 1, 1, 3), np.int8), quantization=Quantization.of(0.01)
    )
    operands = [image, filters, graph.constant(np.zeros(2, np.float32))]
    model = graph.model(graph.op(Op.CONV_2D, operands, (), stride_h=1, stride_w=1))
    inputs, config = [np.ones(4, bool), rng.random(12, np.float32)], db.load_config("cpu")
    ours, theirs = (db.Session(model, config, engine).run(inputs)[0] for engine in ("numpy", "litert"))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
