"""Judging composites as a delegate does that first replaces them with their decompositions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from delegatebench.backends.rules import RuleSet, Scope, Verdict, Violation
from delegatebench.errors import ModelError
from delegatebench.model import Model, Node, Op, Subgraph, Tensor
from delegatebench.partitioning.core_rules import INLINED

MAX_DEPTH = 16
MAX_INLINED_NODES = 1_000_000
_Path = tuple[tuple[int, int], ...]  # Subgraph and node indices.


def judge_inlined(
    rules: RuleSet, scopes: Sequence[Scope], verdicts: Sequence[Sequence[Verdict]]
) -> list[list[Verdict]]:
    """The verdicts again, with a refused composite's replaced by those of the nodes that it becomes.

    Those nodes are judged with the caller's operands, since a weight passed in is a constant there.
    """
    judged = [list(row) for row in verdicts]
    in_place: dict[tuple[int, int], Verdict] = {}
    model = scopes[0].model
    composites = [
        node for graph in model.subgraphs for node in graph.nodes if node.op is Op.STABLEHLO_COMPOSITE
    ]
    decompositions = {index for node in composites for index in node.called_subgraphs}
    for scope in (scope for scope in scopes if scope.subgraph.index not in decompositions):
        flat = _Flattener(model, verdicts, list(scope.subgraph.tensors))
        flat.add(scope.subgraph, {tensor.index: tensor for tensor in scope.subgraph.tensors}, ())
        graph = replace(scope.subgraph, tensors=tuple(flat.tensors), nodes=tuple(flat.nodes))
        flat_scope = Scope(model, graph, scope.options, scope.persistent)
        for node, (*callers, origin) in zip(flat.nodes, flat.paths, strict=True):
            if not callers:
                continue
            verdict = rules.judge(node, flat_scope)
            whole = Verdict()
            if verdict.refusals:
                found = f"it does not take {node.label}, node {origin[1]} of subgraph {origin[0]}"
                whole = Verdict((INLINED.reason(Violation(found)),))
            for place, outcome in [(origin, verdict), *((caller, whole) for caller in callers)]:
                if not in_place.setdefault(place, outcome).refusals:
                    in_place[place] = outcome
    for (subgraph, index), verdict in in_place.items():
        judged[subgraph][index] = verdict
    return judged


@dataclass
class _Flattener:
    model: Model
    verdicts: Sequence[Sequence[Verdict]]
    tensors: list[Tensor]
    nodes: list[Node] = field(default_factory=list)
    paths: list[_Path] = field(default_factory=list)  # Each node's callers, then the node itself.

    def add(self, graph: Subgraph, actual: Mapping[int, Tensor], callers: _Path) -> None:
        if len(callers) > MAX_DEPTH or len(self.nodes) > MAX_INLINED_NODES:
            limits = f"{MAX_DEPTH} levels or {MAX_INLINED_NODES:,} nodes"
            raise ModelError(f"the model's composites expand past the limit of {limits}.")
        for node in graph.nodes:
            path = (*callers, (graph.index, node.index))
            inputs = tuple(tensor and actual[tensor.index] for tensor in node.inputs)
            outputs = tuple(actual[tensor.index] for tensor in node.outputs)
            is_refused = bool(self.verdicts[graph.index][node.index].refusals)
            if node.op is Op.STABLEHLO_COMPOSITE and is_refused:
                body = self.model.subgraphs[node.called_subgraphs[0]]
                passed = [*zip(body.inputs, inputs, strict=False), *zip(body.outputs, outputs, strict=False)]
                self.add(
                    body, self._bind(body, {inner.index: outer for inner, outer in passed if outer}), path
                )
            else:
                self.nodes.append(replace(node, index=len(self.nodes), inputs=inputs, outputs=outputs))
                self.paths.append(path)

    def _bind(self, body: Subgraph, passed: dict[int, Tensor]) -> dict[int, Tensor]:
        for tensor in body.tensors:
            if tensor.index not in passed:
                passed[tensor.index] = replace(tensor, index=len(self.tensors))
                self.tensors.append(passed[tensor.index])
        return passed
