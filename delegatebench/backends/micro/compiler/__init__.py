"""Asking TFLite Micro about a model. It names only the first node that stops it, so each is tried alone."""

from collections.abc import Hashable, Iterator
from itertools import groupby

import numpy as np

from delegatebench.analysis.likeness import likeness
from delegatebench.backends.compiler import Compilation, CompiledStep
from delegatebench.backends.estimate import Estimate, Firmware
from delegatebench.backends.options import OptionValues
from delegatebench.backends.rules import Reason, Scope, Verdict, Violation
from delegatebench.model import DType, Model, Node, Op, Subgraph
from delegatebench.model.compiled import DISPATCH
from delegatebench.model.editing import excerpt

from ..ops import METHODS, has_cmsis_nn_path, resolver_lines
from ..rules.refusals import WHOLE, refusal
from ..rules.wrong_results import wrong_results
from .arena import peak_of
from .trials import TITLE, Trial, try_models

_MOST_REMEMBERED = 100_000
_ALONE: dict[Hashable, Trial] = {}  # A search shows it the same nodes many times.


def compile_model(model: Model, options: OptionValues) -> Compilation:
    (whole,) = try_models("measure", [model])
    refused = _refusals(model, options) if whole.status else {}
    verdicts = {
        (graph.index, node.index): Verdict(cautions=cautions)
        for graph in model.subgraphs
        for node in graph.nodes
        if (graph.index, node.index) not in refused
        and (cautions := wrong_results(node, Scope(model, graph, options)))
    }
    steps = [list(_steps(graph, refused)) for graph in model.subgraphs]
    running = {graph.index for graph in model.reachable_from(0)}
    is_explained = any(subgraph in running for subgraph, _ in refused)
    failure = None if is_explained else _failure(model, whole)
    return Compilation(steps, verdicts | refused, _estimate(model, whole), failure)


def _refusals(model: Model, options: OptionValues) -> dict[tuple[int, int], Verdict]:
    tried = [(graph, n, likeness(n)) for graph in model.subgraphs for n in graph.nodes if _runs_alone(n)]
    if len(_ALONE) > _MOST_REMEMBERED:
        _ALONE.clear()
    # Such a node points into its file for an NPU's code, so it cannot be cut out. It has no kernel either.
    _ALONE.update((key, Trial(status=1, log="")) for _, node, key in tried if node.custom_code == DISPATCH)
    new = {key: (graph, node) for graph, node, key in tried if key not in _ALONE}
    _ALONE.update(zip(new, try_models("run", [_alone(model, *each) for each in new.values()]), strict=True))
    return {
        (graph.index, node.index): refusal(
            node, Scope(model, graph, options), trial.said(of_one_node=True), has_crashed=trial.has_crashed
        )
        for graph, node, key in tried
        if (trial := _ALONE[key]).has_failed
    }


def _runs_alone(node: Node) -> bool:
    """A loop would be blamed for its body, and a variable needs the node that creates it."""
    dtypes = {tensor.dtype for tensor in (*node.present_inputs, *node.outputs)}
    is_foreign = node.kind not in METHODS or DType.STRING in dtypes
    return is_foreign or not (node.called_subgraphs or DType.RESOURCE in dtypes)


def _alone(model: Model, graph: Subgraph, node: Node) -> Model:
    fed = (tensor for tensor in node.present_inputs if not tensor.is_constant and not tensor.is_variable)
    shapes = {tensor.index: np.broadcast_to(0, tensor.shape) for tensor in fed}
    return excerpt(model, graph.index, [node], node.outputs, shapes).model


def _steps(graph: Subgraph, refused: dict[tuple[int, int], Verdict]) -> Iterator[CompiledStep]:
    for is_refused, run in groupby(range(len(graph.nodes)), lambda index: (graph.index, index) in refused):
        yield CompiledStep(tuple(run), is_accelerated=not is_refused)


def _failure(model: Model, whole: Trial) -> Reason | None:
    """A model that is only too large to wait for has had each of its nodes tried."""
    if whole.was_cut_short:
        loops = any(node.op is Op.WHILE for graph in model.subgraphs for node in graph.nodes)
        is_stuck = loops or whole.arena_bytes is None
        return WHOLE.reason(Violation("it was stopped, since it did not finish")) if is_stuck else None
    if not whole.status:
        return None
    said = whole.said()
    silence = "it ends the process" if whole.has_crashed else "it fails, and gives no reason"
    return WHOLE.reason(Violation(f"it says: {said}" if said else silence))


def _estimate(model: Model, whole: Trial) -> Estimate | None:
    """Of a model that loads, whether or not it then runs."""
    if whole.head_bytes is None:
        return None
    nodes = ((graph.index, node) for graph in model.subgraphs for node in graph.nodes)
    return Estimate(
        compiler=TITLE,
        accelerator="this host",
        system="64-bit pointers and reference kernels",
        arena_bytes=whole.arena_bytes,
        firmware=Firmware(
            head_bytes=whole.head_bytes,
            peak=peak_of(model),
            resolver=resolver_lines(model),
            cmsis_nn_nodes=tuple(
                (subgraph, node.index) for subgraph, node in nodes if has_cmsis_nn_path(node)
            ),
        ),
    )
