"""Where the time goes in a real runtime, as rows of the file's nodes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from delegatebench.analysis.node_labels import NodeLabels, shared_label
from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.engines.engine import ProfileRow
from delegatebench.engines.litert.attribution import attribute, operator_kind
from delegatebench.engines.litert.steps import ObservedStep, Plans
from delegatebench.model import Array, Model
from delegatebench.partitioning.plan import Plan
from delegatebench.runtime.step_timer import OWN, Slot

_MOST_OPS_NAMED = 4


class Profiler:
    def __init__(self, model: Model, plan: Plan, live: Plans, asynchronous: bool, labels: NodeLabels) -> None:
        self._model, self._entry, self._labels = model, plan.subgraph, labels
        self._facts = {(graph.index, node.index): node for graph in plan.subgraphs for node in graph.nodes}
        steps = [step for graph in model.reachable_from(plan.subgraph) for step in live[graph.index]]
        self.timed = [step for step in steps if _can_time(step, asynchronous)]
        self._untimed = [step for step in steps if not _can_time(step, asynchronous)]
        self._times: dict[Slot, Array] = {}

    def rows(self, measured: Sequence[Slot], table: Array) -> list[ProfileRow]:
        """`table` has each run's nanoseconds in each slot, and last those in none. A row is their median."""
        *columns, elsewhere = table.T
        self._times = dict(zip(measured, columns, strict=True))
        slots: dict[int, list[Slot]] = defaultdict(list)
        for slot in measured:
            slots[slot[0]].append(slot)
        rows = [row for position, own in slots.items() for row in self._step_rows(self.timed[position], own)]
        if self._untimed:
            rows.insert(0, self._untimed_row(float(np.median(elsewhere)) / 1e6))
        return [row for row in rows if row.nodes] + _unattributed([row for row in rows if not row.nodes])

    def _step_rows(self, step: ObservedStep, slots: Sequence[Slot]) -> Iterator[ProfileRow]:
        subgraph, nodes = self._model.subgraphs[step.subgraph], self._counted(step)
        operators = [slot for slot in slots if slot[1] != OWN]
        if not operators:
            yield self._row(step, nodes, self._ms(slots), "constant folding")
            return
        names = [name for _, _, name in operators]
        for group in attribute(subgraph, [subgraph.nodes[index] for index in nodes], names):
            ms = self._ms([operators[position] for position in group.operators])
            yield self._row(step, sorted(group.nodes), ms, operator_kind(names[group.operators[0]]))
        yield self._row(step, (), self._ms([slot for slot in slots if slot[1] == OWN]), "between operators")

    def _untimed_row(self, ms: float) -> ProfileRow:
        """These steps are known only together, as the time that no other step accounts for."""
        first = self._untimed[0]
        alike = all(
            (step.subgraph, step.backend) == (first.subgraph, first.backend) for step in self._untimed
        )
        nodes = sorted(index for step in self._untimed for index in self._counted(step)) if alike else []
        row = self._row(first, nodes, ms, "partitions")
        return row if nodes else row.model_copy(update={"part": None})

    def _counted(self, step: ObservedStep) -> list[int]:
        known = (self._facts.get((step.subgraph, index)) for index in step.nodes)
        return [node.index for node in known if node and node.counted]

    def _ms(self, slots: Sequence[Slot]) -> float:
        return float(np.median(sum(self._times[slot] for slot in slots))) / 1e6

    def _row(self, step: ObservedStep, nodes: Sequence[int], ms: float, otherwise: str) -> ProfileRow:
        """`otherwise` says what a row without nodes is."""
        facts = [self._facts[step.subgraph, index] for index in nodes]
        ops = list(dict.fromkeys(node.op for node in facts))
        name = "+".join(ops) if len(ops) <= _MOST_OPS_NAMED else f"{step.backend} partition"
        # The work of a called subgraph depends on how often it ran, and is not its caller's.
        graph = self._model.subgraphs[step.subgraph]
        plain = step.subgraph == self._entry and not any(graph.nodes[i].called_subgraphs for i in nodes)
        macs = [node.macs for node in facts if node.macs is not None]
        return ProfileRow(
            subgraph=step.subgraph,
            nodes=tuple(nodes),
            op=name or otherwise,
            ms=ms,
            backend=step.backend,
            macs=sum(macs) if plain and facts and len(macs) == len(facts) else None,
            output=(facts[-1].output or None) if facts else None,
            part=shared_label(self._model, self._labels, step.subgraph, nodes or self._counted(step)),
        )


def _can_time(step: ObservedStep, asynchronous: bool) -> bool:
    if step.backend in ("cpu", DEFAULT_DELEGATE):
        return step.has_invoke
    return not (asynchronous or step.is_opaque)


def _unattributed(rows: Sequence[ProfileRow]) -> list[ProfileRow]:
    """One row for each kind of time that belongs to no node."""
    kinds: dict[tuple[int, str | None, str, str | None], list[ProfileRow]] = defaultdict(list)
    for row in rows:
        kinds[row.subgraph, row.backend, row.op, row.part].append(row)
    return [same[0].model_copy(update={"ms": sum(row.ms for row in same)}) for same in kinds.values()]
