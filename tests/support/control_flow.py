"""Models whose subgraphs call each other."""

from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder, assemble


def counted_loop(limit=5, start=0, step=1, compare=Op.LESS, work=None):
    """`for (i = start; compare(i, limit); i += step) x = work(x)`. A limit of None is the model's input 1."""

    def arguments(graph):
        return graph.input([], DType.INT32), graph.input([], DType.INT32), graph.input([2, 3])

    cond = GraphBuilder("cond")
    counter, bound, _ = arguments(cond)
    again = cond.op(compare, [counter, bound], dtype=DType.BOOL)

    body = GraphBuilder("body")
    counter, bound, x = arguments(body)
    results = (
        body.op(Op.ADD, [counter, body.constant(step)]),
        bound,
        work(body, x) if work else body.op(Op.NEG, [x]),
    )

    main = GraphBuilder()
    x = main.input([2, 3])
    bound = main.input([], DType.INT32) if limit is None else main.constant(limit)
    outputs = [main.tensor([], DType.INT32), main.tensor([], DType.INT32), main.tensor([2, 3])]
    main.node(
        Op.WHILE, [main.constant(start), bound, x], outputs, cond_subgraph_index=1, body_subgraph_index=2
    )
    return assemble(
        [main.subgraph(*outputs), cond.subgraph(again, index=1), body.subgraph(*results, index=2)]
    )


def caller(index, *callees):
    """A subgraph that passes its input through a composite for each callee."""
    graph = GraphBuilder(f"graph{index}")
    x = graph.input([2, 3])
    for callee in callees:
        x = graph.op(Op.STABLEHLO_COMPOSITE, [x], decomposition_subgraph_index=callee)
    return graph.subgraph(graph.op(Op.NEG, [x]), index=index)


def composite(name, inner):
    """Of three inputs, around one binary op."""
    main, body = GraphBuilder(), GraphBuilder("body")
    inputs, inner_inputs = ([graph.input((1, 4, 4, 4)) for _ in range(3)] for graph in (main, body))
    y = main.tensor(inputs[0].shape)
    main.node(Op.STABLEHLO_COMPOSITE, inputs, [y], name=name, decomposition_subgraph_index=1)
    return assemble([main.subgraph(y), body.subgraph(body.op(inner, inner_inputs[:2]), index=1)])
