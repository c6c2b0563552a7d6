"""Putting nodes and small graphs to a delegate's rules and policy."""

import importlib

import delegatebench as db
from delegatebench.backends.rules import Scope
from delegatebench.model import Model, Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.graph import Source
from tests.support.nodes import i8, i32


def cases_of(backend):
    return importlib.import_module(f"tests.backends.{backend.name.replace('-', '_')}.cases")


def judge(backend, graph, persistent=(), **options):
    """Every node's verdict. The graph is not written to a file, so it may be one that no reader accepts."""
    subgraph = graph.subgraph()
    model = Model((subgraph,), Source("", memoryview(b"")))
    folded = frozenset(tensor.index for tensor in persistent)
    scope = Scope(model, subgraph, {**backend.default_options(), **options}, folded)
    return [backend.rules.judge(node, scope) for node in subgraph.nodes]


def verdict(backend, case):
    return judge(backend, case.graph(), **case.settings)[-1]


def broken(verdict):
    """The rules' names, in order of the alphabet. `!` marks one that lets the node in, to fail later."""
    refusals = [reason.rule.partition(".")[2] for reason in verdict.refusals]
    return sorted(refusals + ["!" + reason.rule.partition(".")[2] for reason in verdict.cautions])


def placement(model, backend, **config):
    """The backend's partitions in subgraph 0, and every node's entry."""
    plan = db.partition(model, db.load_config({"backend": backend, **config})).to_dict()["subgraphs"][0]
    return [list(part["nodes"]) for part in plan["partitions"] if part["backend"] == backend], plan["nodes"]


def islands(sizes, supported, refused, operand=i8):
    """A chain of runs of the supported op, with one refused op between each two."""
    graph = GraphBuilder()
    tensor = operand.add_to(graph)
    for position, size in enumerate(sizes):
        if position:
            tensor = graph.op(refused, [tensor])
        for _ in range(size):
            tensor = graph.op(supported, [tensor])
    return graph.model(tensor)


def reshaped_at_run_time(activation, operand=i8):
    """Nodes 0, 1 and 3 are the activation; node 2 is a RESHAPE that makes a dynamic tensor."""
    graph = GraphBuilder()
    tensor = graph.op(activation, [graph.op(activation, [operand.add_to(graph)])])
    tensor = graph.op(Op.RESHAPE, [tensor, i32(4).add_to(graph)])
    return graph.model(graph.op(activation, [tensor]))


def notices(backend, model, **options):
    """Each code's messages, joined."""
    found = {}
    for notice in backend.notices(
        model, db.load_config({"backend": backend.name, "options": options}).options
    ):
        found[notice.code] = f"{found.get(notice.code, '')} {notice.message}".strip()
    return found
