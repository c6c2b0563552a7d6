import random

import pytest

from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.partitioning.subsets import Order, Step
from tests.support.partition_oracle import preview_partitions
from tests.support.stateful import handle

NODE_SETS = 25


def random_model(rng, stateful):
    graph = GraphBuilder()
    values = [graph.input([2]) for _ in range(rng.randint(1, 3))] + [graph.constant([1.0, 2.0])]
    variables = []
    kinds = ["unary", "binary", "binary", "pair", *(["handle", "read", "assign", "once"] if stateful else [])]
    reach = rng.choice([2, 5, 100])  # From chains to wide graphs.
    for _ in range(rng.randint(1, 40)):
        kind, (a, b) = rng.choice(kinds), rng.choices(values[-reach:], k=2)
        if kind == "unary":
            values.append(graph.op(Op.ABS, [a]))
        elif kind == "binary":
            values.append(graph.op(Op.ADD, [a, b]))
        elif kind == "pair":
            values += graph.node(Op.UNPACK, [a], [graph.tensor([]), graph.tensor([])], num=2).outputs
        elif kind == "once":
            graph.node(Op.CALL_ONCE, [], [], init_subgraph_index=1)
        elif kind == "handle" or not variables:
            variables.append(handle(graph, f"variable{len(variables)}"))
        elif kind == "read":
            values.append(graph.op(Op.READ_VARIABLE, [rng.choice(variables)], [2], DType.FLOAT32))
        else:
            graph.node(Op.ASSIGN_VARIABLE, [rng.choice(variables), a], [])
    outputs = {values[-1], *rng.choices(values, k=2)}
    main = graph.subgraph(*sorted(outputs, key=lambda tensor: tensor.index))
    return assemble([main, GraphBuilder("setup").subgraph(index=1)])


@pytest.mark.parametrize("stateful", [False, True])
def test_partitions_equal_the_runtimes(stateful):
    rng, most_partitions = random.Random(stateful), 0
    for _ in range(60):
        model = random_model(rng, stateful)
        steps = [Step.of(node) for node in model.subgraphs[0].nodes]
        shares = [rng.random() for _ in range(NODE_SETS)]
        node_sets = [{n for n in range(len(steps)) if rng.random() < share} for share in shares]
        for nodes, expected in zip(node_sets, preview_partitions(model, node_sets), strict=True):
            subsets = Order(steps).independent_subsets([n in nodes for n in range(len(steps))])
            assert [subset for subset in subsets if subset[0] in nodes] == expected
            most_partitions = max(most_partitions, len(expected))
    assert most_partitions >= 5
