"""Applying one rewrite to one node, whatever any backend would say."""

from dataclasses import replace

import numpy as np

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.engines.numpy.engine import NumpyEngine
from delegatebench.model import Op, Tensor
from delegatebench.model.builder import assemble
from delegatebench.model.editing import without_uncalled
from delegatebench.model.writer import rebuilt
from delegatebench.rewrite.applying import EVERYTHING, Rewritable, Rewriter
from delegatebench.rewrite.declaration import Trigger
from delegatebench.rewrite.shaping import with_running_shapes
from tests.rewrite.cases import Graph
from tests.support.reference import random_inputs

CPU = db.load_config("cpu")


def finished(graph, *outputs):
    """With the shapes that inference gives."""
    return rebuilt(with_running_shapes(assemble([graph.subgraph(*outputs), *graph.callees]), {}))


def built(build, seed, graph_type=Graph):
    """The model, and the node to rewrite. Its results often pass through one more node, as most do."""
    graph = graph_type(np.random.default_rng(seed))
    results = build(graph)
    results = [results] if isinstance(results, Tensor) else results
    last = graph.nodes[-1]
    if not graph.inputs:  # As in a model, what follows from constants alone then meets an input.
        results = [graph.do(Op.ADD, each, graph.input((1,), each.dtype)) for each in results]
    elif seed % 2 or all(tensor.is_constant for tensor in last.present_inputs) or last.op is Op.SHAPE:
        results = [graph.do(Op.EXPAND_DIMS, each, graph.ints(0)) for each in results]
    model = finished(graph, *results)
    return model, model.subgraphs[0].nodes[last.index]


def peaks_of(model):
    inputs = random_inputs(np.random.default_rng(0), model)
    tensors = NumpyEngine(Binding(model, CPU)).replay(inputs, {})
    return {0: {index: float(np.abs(value).max()) for index, value in tensors.items()}}


class _Forced(Rewriter):
    def _broken_rules(self, node):
        return set()

    def force(self, node, rewrite):
        self.refused, first = {node.index}, len(self.editor.nodes)
        outcome = self.attempt(node, rewrite)
        if outcome and self._commit(node, outcome, first, EVERYTHING):
            self.editor.remove_dead_nodes()
        return bool(outcome) and not self.safeguard(is_last=True)


def forced(model, node, rewrite, *, is_frozen):
    """None if the rewrite declines."""
    subject = Rewritable(model, CPU, {0} if is_frozen else set())
    if rewrite.trigger is Trigger.OVERFLOW:
        subject = replace(subject, peaks=peaks_of(model))
    rewriter = _Forced(subject, model, 0)
    return (
        rebuilt(without_uncalled(rewriter.editor.finish(), model)) if rewriter.force(node, rewrite) else None
    )
