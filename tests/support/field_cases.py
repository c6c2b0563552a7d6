"""Minimal models for problems that people meet with delegates."""

import numpy as np

from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder, assemble

INT8 = (DType.INT8, Quantization.of(0.1))


def side_branch():
    graph = GraphBuilder()
    source = graph.input((1, 16))
    positive = graph.op(Op.ABS, [source])
    aside = graph.op(Op.CUMSUM, [source, graph.constant(1)])
    return graph.model(graph.op(Op.NEG, [positive]), aside)


def islands(*sizes):
    """Runs of int8 ADDs, with a node that no delegate takes between them."""
    graph = GraphBuilder()
    value = graph.input((1, 4, 4, 4), *INT8)
    for position, size in enumerate(sizes):
        if position:
            value = graph.op(Op.ZEROS_LIKE, [value])
        for _ in range(size):
            value = graph.op(Op.ADD, [value, value], version=2)
    return graph.model(value)


def rank5_add():
    graph = GraphBuilder()
    value = graph.input((1, 2, 2, 2, 4), *INT8)
    return graph.model(graph.op(Op.ADD, [graph.op(Op.ADD, [value, value], version=2), value], version=2))


def runtime_shape():
    graph = GraphBuilder()
    data, shape = graph.input((1, 16)), graph.input((2,), DType.INT32)
    reshaped = graph.op(Op.RESHAPE, [graph.op(Op.ABS, [data]), shape], (4, 4))
    return graph.model(graph.op(Op.NEG, [reshaped]))


def fixed_reshape():
    graph = GraphBuilder()
    positive = graph.op(Op.ABS, [graph.input((1, 16))])
    return graph.model(graph.op(Op.RESHAPE, [positive, graph.constant([4, 4])], (4, 4)))


def rank7_dense():
    graph = GraphBuilder()
    source, weights = graph.input((1, 1, 1, 1, 1, 2, 4)), graph.constant(np.ones((3, 4), np.float32))
    return graph.model(
        graph.op(Op.FULLY_CONNECTED, [source, weights, None], (1, 1, 1, 1, 1, 2, 3), keep_num_dims=True)
    )


def ten_row_gather():
    graph = GraphBuilder()
    table = graph.constant(np.arange(40, dtype=np.float32).reshape(10, 4))
    return graph.model(graph.op(Op.GATHER, [table, graph.input((1, 64), DType.INT32)], (1, 64, 4)))


def custom_op(code="Mystery", name="mystery"):
    graph = GraphBuilder()
    return graph.model(graph.op(code, [graph.op(Op.ABS, [graph.input((1, 8))])], name=name))


def endless_loop():
    condition, body, main = GraphBuilder("condition"), GraphBuilder("body"), GraphBuilder()
    value = condition.input((1,))
    always = condition.op(Op.EQUAL, [value, value], dtype=DType.BOOL)
    negated = body.op(Op.NEG, [body.input((1,))])
    result = main.op(Op.WHILE, [main.input((1,))], cond_subgraph_index=1, body_subgraph_index=2)
    return assemble(
        [main.subgraph(result), condition.subgraph(always, index=1), body.subgraph(negated, index=2)]
    )
