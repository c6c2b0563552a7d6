"""Finding the set of rewrites that wins in the end.

Some gains need several rewrites together, so the search starts with all that apply. Some local gains lose, so
it then takes away whatever the partitioner says is not needed.
"""

from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, TypeAlias

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.model import Model, Shape
from delegatebench.model.editing import without_uncalled
from delegatebench.model.entry import Entry
from delegatebench.partitioning.placer import NodeId, Placer
from delegatebench.partitioning.plan import Plan
from delegatebench.partitioning.planner import predict
from delegatebench.rewrite.applying import Applied, Choice, Kind, Site, Subject, apply_rewrites
from delegatebench.rewrite.declaration import EXACTNESS, Trigger
from delegatebench.rewrite.ordering import movable_nodes, moved_first
from delegatebench.rewrite.shaping import with_declared_outputs, with_running_shapes
from delegatebench.rewrite.versions import with_stated_runtime
from delegatebench.search.delegation import FullDelegation

LEAST_GAIN = 0.001  # In the objective's units, for each kind of rewrite.
OVERFLOW_GAIN = 0.1  # For each sum that now fits fp16.


class Objective(Protocol):
    def cost(self, model: Model, plans: Sequence[Plan]) -> float:
        """Lower is better. 1 is about as bad as leaving the whole model behind."""


ObjectiveOf: TypeAlias = Callable[[Model, Sequence[Plan]], Objective]


@dataclass(frozen=True)
class Goal:
    model: Model
    configs: Sequence[Config]  # One for each signature.
    frozen: Mapping[int, Mapping[int, Shape]]  # The entries whose inputs become fixed, and their new shapes.
    is_lossy: bool = False
    untouched: Set[int] = frozenset()  # Subgraphs that nothing could check.
    objective: ObjectiveOf = FullDelegation  # From the original and its plans.


@dataclass(frozen=True, eq=False)
class Candidate:
    applied: Applied
    plans: Sequence[Plan]
    cost: float

    @property
    def kinds(self) -> list[Kind]:
        """The riskiest first."""
        sites = sorted(self.applied.sites, key=lambda site: -EXACTNESS.index(site.exactness))
        return list(dict.fromkeys(site.kind for site in sites))


class Search:
    def __init__(self, goal: Goal) -> None:
        self.goal, model = goal, goal.model
        self.before = [predict(Binding(model, config), advise=False) for config in goal.configs]
        self._objective = goal.objective(model, self.before)
        self._candidates: dict[Choice, Candidate] = {}
        self.peaks: Mapping[int, Mapping[int, float]] = {}  # Of `base`, where the backend computes in fp16.

    @cached_property
    def base(self) -> Applied:
        """With the shapes that it runs at, and the arithmetic on shapes worked out."""
        model = with_running_shapes(self.goal.model, self.goal.frozen)
        subject = Subject(model, self.goal.configs[0], self.goal.frozen.keys(), untouched=self.goal.untouched)
        return apply_rewrites(subject, [Trigger.ALWAYS])

    def best(self, allowed: Collection[Kind] | None = None) -> Candidate | None:
        """None if nothing wins."""
        best = self._candidate(Choice(None if allowed is None else frozenset(allowed)))
        choice = Choice(frozenset(best.kinds))
        for kind in [None, *best.kinds, None]:
            kinds = frozenset(best.kinds) - {kind}
            fewer = Choice(kinds, choice.skipped.union(() if kind else _idle_sites(best)))
            is_another = kind in best.kinds or fewer.skipped != choice.skipped
            if is_another and (other := self._candidate(fewer)).cost <= best.cost + LEAST_GAIN:
                best, choice = other, fewer
        return best if best.cost < self._objective.cost(self.goal.model, self.before) - LEAST_GAIN else None

    def with_only(self, allowed: Collection[Kind]) -> Candidate:
        return self._candidate(Choice(frozenset(allowed)))

    def model_of(self, candidate: Candidate) -> Model:
        entries = (entry.subgraph for entry in Entry.every(self.goal.model))
        still_open = [graph for graph in entries if graph.index not in self.goal.frozen]
        model = without_uncalled(with_declared_outputs(candidate.applied.model, still_open), self.goal.model)
        return with_stated_runtime(model, self.goal.model)

    def sites_of(self, candidate: Candidate) -> list[Site]:
        """With the nodes as the user's file numbers them."""
        origins = self.base.origins
        moved = (
            replace(
                site,
                node=origins[site.node],
                absorbed=tuple(origins[site.node[0], n][1] for n in site.absorbed),
            )
            for site in candidate.applied.sites
        )
        return [*self.base.sites, *moved]

    @cached_property
    def _subject(self) -> Subject:
        model, config = self.base.model, self.goal.configs[0]
        verdicts = Placer(Binding(model, config), config.delegate, config.options).verdicts
        counted = {
            graph.index
            for entry in Entry.every(model)
            for graph in model.reachable_from(entry.subgraph.index)
        }
        refused = {
            (n, index)
            for n in counted
            for index, each in enumerate(verdicts[n])
            if each.refusals or each.cautions
        }
        return Subject(
            model,
            config,
            self.goal.frozen.keys(),
            refused,
            self.peaks,
            self.goal.is_lossy,
            self.goal.untouched,
        )

    def _candidate(self, choice: Choice) -> Candidate:
        if choice not in self._candidates:
            applied = apply_rewrites(
                self._subject, [Trigger.OVERFLOW, Trigger.PATTERN, Trigger.REFUSAL], choice
            )
            plain = self._scored(applied)
            self._candidates[choice] = min(plain, self._reordered(plain), key=lambda each: each.cost)
        return self._candidates[choice]

    def _reordered(self, candidate: Candidate) -> Candidate:
        applied = candidate.applied
        model, origins, moves = applied.model, dict(applied.origins), list(applied.moves)
        split = (plan for plan in candidate.plans if plan.coverage.partitions > 1 or _drops_nodes(plan))
        for graph in {
            graph.index: graph for plan in split for graph in plan.subgraphs if graph.counted
        }.values():
            if graph.index not in self.goal.untouched and (nodes := movable_nodes(model, graph)):
                moves += (applied.origins[graph.index, node.index] for node in nodes)
                model, order = moved_first(model, graph.index, nodes)
                origins |= {
                    (graph.index, n): applied.origins[graph.index, was] for n, was in enumerate(order)
                }
        return self._scored(Applied(model, applied.sites, origins, tuple(moves))) if moves else candidate

    def _scored(self, applied: Applied) -> Candidate:
        plans = self._plans(applied.model)
        cost = self._objective.cost(applied.model, plans)
        scaled = sum(site.rewrites[0].trigger is Trigger.OVERFLOW for site in applied.sites)
        return Candidate(applied, plans, cost - OVERFLOW_GAIN * scaled)

    def _plans(self, model: Model) -> list[Plan]:
        return [predict(Binding(model, config), advise=False) for config in self.goal.configs]


def _drops_nodes(plan: Plan) -> bool:
    return any(node.status == "dropped" for _, node in plan.counted_nodes())


def _idle_sites(candidate: Candidate) -> set[NodeId]:
    """Those that made nodes, of which the delegate takes none."""
    origins, made, taken = candidate.applied.origins, set(), set()
    for graph, node in (located for plan in candidate.plans for located in plan.counted_nodes()):
        made.add(origins[graph, node.index])
        if node.status == "delegated":
            taken.add(origins[graph, node.index])
    return {site.node for site in candidate.applied.sites if site.node in made and site.node not in taken}
