"""Small models with control flow and state."""

import numpy as np

from delegatebench.model import DType, Op, Signature
from delegatebench.model.builder import GraphBuilder, assemble


def counted_loop(step, shape=(2,), op=Op.WHILE):
    """Inputs are a trip count and a value, which `step(body, value)` advances on each trip."""
    main, condition, body = graphs = [GraphBuilder(name) for name in ("main", "condition", "body")]
    for graph in graphs:
        graph.input([], DType.INT32)
        graph.input(shape)
    results = [main.tensor([], DType.INT32), main.tensor(shape)]
    main.node(op, main.inputs, results, cond_subgraph_index=1, body_subgraph_index=2)
    more = condition.op(Op.GREATER, [condition.inputs[0], condition.constant(0)], [], DType.BOOL)
    left = body.op(Op.SUB, [body.inputs[0], body.constant(1)])
    value = step(body, body.inputs[1])
    return assemble(
        [main.subgraph(results[1]), condition.subgraph(more, index=1), body.subgraph(left, value, index=2)]
    )


def handle(graph, name="total"):
    resource = graph.tensor([], DType.RESOURCE)
    graph.node(Op.VAR_HANDLE, [], [resource], shared_name=name)
    return resource


def store_and_add():
    """Signature `store` keeps its input, [7, 7] at first. `add` adds its own to that, and keeps the sum."""
    store, add, setup = (GraphBuilder(name) for name in ("store", "add", "setup"))
    for graph in (store, add):
        graph.input([2])
        graph.node(Op.CALL_ONCE, [], [], init_subgraph_index=2)
    kept = store.op(Op.ABS, store.inputs)
    store.node(Op.ASSIGN_VARIABLE, [handle(store), kept], [])
    variable = handle(add)
    total = add.op(Op.ADD, [add.op(Op.READ_VARIABLE, [variable], [2], DType.FLOAT32), add.inputs[0]])
    add.node(Op.ASSIGN_VARIABLE, [variable, total], [])
    setup.node(Op.ASSIGN_VARIABLE, [handle(setup), setup.constant(np.float32([7, 7]))], [])
    graphs = [store.subgraph(kept), add.subgraph(total, index=1), setup.subgraph(index=2)]
    signatures = [
        Signature(graph.name, graph.index, {"x": graph.inputs[0].index}, {"y": graph.outputs[0].index})
        for graph in graphs[:2]
    ]
    return assemble(graphs, signatures=signatures)


def accumulator(step=35_000):
    """Adds `step` and its input to a total on each call. The second call's total does not fit fp16."""
    main, setup = GraphBuilder(), GraphBuilder("setup")
    x = main.input([1, 8])
    main.node(Op.CALL_ONCE, [], [], init_subgraph_index=1)
    variable = handle(main)
    before = main.op(Op.READ_VARIABLE, [variable], [1, 8], DType.FLOAT32)
    total = main.op(Op.ADD, [before, main.op(Op.ADD, [x, main.constant([float(step)])])], name="total")
    main.node(Op.ASSIGN_VARIABLE, [variable, total], [])
    setup.node(Op.ASSIGN_VARIABLE, [handle(setup), setup.constant(np.zeros((1, 8), np.float32))], [])
    return assemble([main.subgraph(main.op(Op.ABS, [total])), setup.subgraph(index=1)])


def delay_line(**input_fields):
    """Returns the input of the call before, and [7, 7] at first."""
    main, setup = GraphBuilder(), GraphBuilder("setup")
    x = main.input([2], **input_fields)
    main.node(Op.CALL_ONCE, [], [], init_subgraph_index=1)
    variable = handle(main)
    before = main.op(Op.READ_VARIABLE, [variable], [2], DType.FLOAT32)
    main.node(Op.ASSIGN_VARIABLE, [variable, x], [])
    setup.node(Op.ASSIGN_VARIABLE, [handle(setup), setup.constant(np.float32([7, 7]))], [])
    return assemble([main.subgraph(before), setup.subgraph(index=1)])
