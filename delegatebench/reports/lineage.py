"""Which nodes of a changed model come from which of the original's, read from the two plans.

A node goes by its output's name. A rewrite keeps that name for its result, and marks those that it adds.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from delegatebench.model.names import REWRITTEN, layer_of
from delegatebench.partitioning.plan import NodePlacement, Plan, SubgraphPlan
from delegatebench.reports.blocks import NodeId
from delegatebench.results.fix import UsedRewrite


@dataclass(frozen=True)
class Lineage:
    origins: Mapping[NodeId, NodeId]  # For a node of the result, the one that it is or helps to replace.
    kept: Mapping[NodeId, NodeId]  # The part of those with the same name and op.

    @classmethod
    def between(cls, before: Plan, after: Plan, rewrites: Sequence[UsedRewrite]) -> "Lineage":
        origins, kept = {}, {}
        for old, new in _paired(before.subgraphs, after.subgraphs):
            namesakes = _namesakes(old.nodes, new.nodes)
            rewritten = {n for used in rewrites if used.subgraph == old.index for n in used.nodes}
            for index, origin in (_parts(old, new, namesakes, rewritten) | namesakes).items():
                origins[new.index, index] = old.index, origin
                if index in namesakes and new.nodes[index].label == old.nodes[origin].label:
                    kept[new.index, index] = old.index, origin
        return cls(origins, kept)

    def made_by(self, used: UsedRewrite) -> list[NodeId]:
        """The nodes of the result that stand for those that it rewrote."""
        replaced = {(used.subgraph, index) for index in used.nodes}
        return sorted(node for node, origin in self.origins.items() if origin in replaced)


def _paired(
    before: Sequence[SubgraphPlan], after: Sequence[SubgraphPlan]
) -> Iterator[tuple[SubgraphPlan, SubgraphPlan]]:
    """Subgraphs keep their order, but one that was inlined everywhere is gone."""
    if len(before) == len(after):
        yield from zip(before, after, strict=True)
        return
    rest = iter(before)
    for new in after:
        names = {layer_of(node.name) for node in new.nodes}
        alike = (
            old for old in rest if old.name == new.name and names & {layer_of(n.name) for n in old.nodes}
        )
        if old := next(alike, None):
            yield old, new


def _namesakes(old: Sequence[NodePlacement], new: Sequence[NodePlacement]) -> dict[int, int]:
    """Names may repeat or be missing, so nodes of the same op are paired first, in order."""
    found: dict[int, int] = {}
    for with_op in (True, False):
        waiting: dict[tuple[str, str], deque[int]] = defaultdict(deque)
        taken = set(found.values())
        for node in old:
            if node.index not in taken:
                waiting[node.name, node.label * with_op].append(node.index)
        for node in new:
            if node.index not in found and (alike := waiting[node.name, node.label * with_op]):
                found[node.index] = alike.popleft()
    return found


def _parts(
    old: SubgraphPlan, new: SubgraphPlan, namesakes: Mapping[int, int], rewritten: set[int]
) -> dict[int, int]:
    """An added node belongs to the rewritten node that it leads to, or else to one of its layer."""
    layers = {layer_of(node.name): node.index for node in reversed(old.nodes) if node.index in rewritten}
    leads_to: dict[int, int] = {}
    found = {}
    for node in reversed(new.nodes):
        origin = namesakes.get(node.index)
        if origin is None and f"{REWRITTEN}part" in node.name:  # Not a guard on a size, or a copy.
            origin = leads_to.get(node.index, layers.get(layer_of(node.name)))
        if origin in rewritten:
            found[node.index] = origin
            leads_to.update(dict.fromkeys(node.producers, origin))
    # A second output's name was no node's. The node that now writes it follows the others of its rewrite.
    for node in new.nodes:
        is_new = node.index not in namesakes and REWRITTEN not in node.name
        if is_new and node.op not in ("QUANTIZE", "DEQUANTIZE") and node.index - 1 in found:
            found[node.index] = found[node.index - 1]
    return found
