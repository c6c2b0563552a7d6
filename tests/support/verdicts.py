"""Tables of one-node graphs, each with the rules that it breaks."""

from dataclasses import dataclass, replace

import numpy as np

import delegatebench as db
from delegatebench.backends.rules import Scope
from delegatebench.model import DType, Model, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.graph import Source
from delegatebench.model.options import absent_options

IMAGE = (1, 8, 8, 4)
HALF_STEPS = Quantization.of(0.5)


@dataclass(frozen=True)
class Operand:
    dtype: DType
    shape: tuple = IMAGE
    quantization: Quantization | None = None
    value: object = None

    def __call__(self, *shape):
        return replace(self, shape=shape)

    def scaled(self, scales, zero_point=0):
        """None removes the quantization."""
        return replace(self, quantization=None if scales is None else Quantization.of(scales, zero_point))

    def holding(self, value):
        return replace(self, shape=np.shape(value), value=value)

    @property
    def stored(self):
        return self.holding(np.ones(self.shape))

    def add_to(self, graph):
        if self.value is None:
            return graph.input(self.shape, self.dtype, self.quantization)
        return graph.constant(np.asarray(self.value, self.dtype.numpy), self.dtype, self.quantization)


f16, f32, f64 = map(Operand, (DType.FLOAT16, DType.FLOAT32, DType.FLOAT64))
i32, i64, boolean = map(Operand, (DType.INT32, DType.INT64, DType.BOOL))
i4, i8, u8, i16 = (
    Operand(t, quantization=HALF_STEPS) for t in (DType.INT4, DType.INT8, DType.UINT8, DType.INT16)
)
ints = i32.holding


class Case:
    """`breaks` is the rule ids without the backend's name, joined by spaces; `!` marks a later failure."""

    def __init__(self, breaks, kind, inputs, *outputs, no_options=False, **options):
        self.breaks, self.kind, self.options, self.no_options = breaks.split(), kind, options, no_options
        self.inputs, self.outputs = inputs, outputs or inputs[:1]

    def __str__(self):
        return f"{self.kind}-{'+'.join(self.breaks) or 'accepted'}"

    def verdict(self, backend, **options):
        graph = GraphBuilder()
        inputs = [operand and operand.add_to(graph) for operand in self.inputs]
        outputs = [graph.tensor(out.shape, out.dtype, out.quantization) for out in self.outputs]
        node = graph.node(self.kind, inputs, outputs, **self.options)
        if self.no_options:
            graph.nodes[0] = replace(node, options=absent_options(node.op))
        return judge(backend, graph, **options)[0]


def judge(backend, graph, persistent=(), **options):
    """Every node's verdict. The graph is not written to a file, so it may be one that no reader accepts."""
    subgraph = graph.subgraph()
    folded = frozenset(tensor.index for tensor in persistent)
    scope = Scope(
        Model((subgraph,), Source("", memoryview(b""))),
        subgraph,
        {**backend.default_options(), **options},
        folded,
    )
    return [backend.rules.judge(node, scope) for node in subgraph.nodes]


def broken(verdict):
    refusals = [reason.rule.partition(".")[2] for reason in verdict.refusals]
    return sorted(refusals + ["!" + reason.rule.partition(".")[2] for reason in verdict.cautions])


def rules_missing_from(backend, cases):
    reached = {f"{backend.name}.{name.lstrip('!')}" for case in cases for name in case.breaks}
    return {rule.id for rule in backend.rules.rules.values() if rule.check} - reached


def placement(model, backend, **config):
    """The backend's partitions in subgraph 0, and every node's entry."""
    plan = db.partition(model, db.load_config({"backend": backend, **config})).to_dict()["subgraphs"][0]
    return [list(part["nodes"]) for part in plan["partitions"] if part["backend"] == backend], plan["nodes"]


def islands(sizes, supported, refused, operand=i8):
    """A chain of runs of the supported op, with one refused op between each two."""
    graph = GraphBuilder()
    tensor = operand.add_to(graph)
    for position, size in enumerate(sizes):
        for kind in [refused] * (position > 0) + [supported] * size:
            tensor = graph.op(kind, [tensor])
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
