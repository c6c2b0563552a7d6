"""Finding the set of rewrites that wins in the end.

Some gains need several rewrites together, so the search starts with all that apply. Some local gains lose, so
it then takes away whatever the partitioner says is not needed.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Protocol, TypeAlias

from delegatebench.backends.rules import Verdict
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.errors import EngineError
from delegatebench.model import Model, Shape
from delegatebench.model.editing import without_uncalled
from delegatebench.model.entry import Entry
from delegatebench.partitioning.placer import NodeId
from delegatebench.partitioning.plan import Plan
from delegatebench.partitioning.planner import placer_for, predict
from delegatebench.rewrite.applying import Applied, Choice, Kind, Rewritable, Site, apply_rewrites
from delegatebench.rewrite.compiler_answers import CompilerAnswers
from delegatebench.rewrite.declaration import EXACTNESS, Trigger
from delegatebench.rewrite.ordering import MOVE_FIRST, movable_nodes, moved_first
from delegatebench.rewrite.shaping import with_declared_outputs, with_running_shapes
from delegatebench.rewrite.versions import with_stated_runtime
from delegatebench.search.delegation import FullDelegation, fails_a_gate

LEAST_GAIN = 0.001  # In the objective's units, for each kind of rewrite.
DEFAULT_GROWTH, FREE_BYTES = 0.25, 1_000_000  # A file may grow by either.
MOST_ROUNDS = 10  # Of compiling a candidate, and making it again without the nodes that were refused.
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
    other_configs: Sequence[Sequence[Config]] = ()  # The same signatures, for each further backend.
    skipped: Set[str] = frozenset()  # The ids of rewrites.
    most_growth: float = DEFAULT_GROWTH
    triggers: Sequence[Trigger] = (Trigger.OVERFLOW, Trigger.PATTERN, Trigger.REFUSAL)
    ask_compiler: bool = True  # False: a backend's rules are followed even where its compiler is installed.

    @property
    def all_configs(self) -> list[Config]:
        return list(chain(self.configs, *self.other_configs))

    @property
    def backend_configs(self) -> list[Config]:
        """One for each backend."""
        return [each[0] for each in (self.configs, *self.other_configs)]

    @property
    def most_bytes(self) -> float:
        size = self.model.source.size
        return size + max(self.most_growth * size, FREE_BYTES)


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
    def __init__(
        self, goal: Goal, before: Sequence[Plan] = (), answers: Sequence[CompilerAnswers | None] = ()
    ) -> None:
        """`before` are the original's plans, and `answers` another search's, where they are known."""
        self.goal, model = goal, goal.model
        self.before = before or self._plans(model)
        # For each backend, where its compiler is asked.
        self.answers = answers or [
            CompilerAnswers()
            if config.delegate.asks_compiler and (goal.ask_compiler or not config.delegate.rules)
            else None
            for config in goal.backend_configs
        ]
        self._objective = goal.objective(model, self.before)
        self._candidates: dict[Choice, Candidate] = {}
        self.peaks: Mapping[int, Mapping[int, float]] = {}  # Of `base`, where the backend computes in fp16.

    @cached_property
    def base(self) -> Applied:
        """The model at the shapes that it runs at, with the arithmetic on shapes worked out."""
        model = with_running_shapes(self.goal.model, self.goal.frozen)
        subject = Rewritable(
            model,
            self.goal.configs[0],
            self.goal.frozen.keys(),
            untouched=self.goal.untouched,
            barred=self.goal.skipped,
        )
        return apply_rewrites(subject, [Trigger.ALWAYS])

    def best(self, allowed: Collection[Kind] | None = None) -> Candidate | None:
        """The candidate with the lowest cost; None if none beats the original."""
        best = self._compiling(self._small_enough(allowed))
        choice = Choice(frozenset(best.kinds))
        for kind in [None, *best.kinds, None]:
            kinds = frozenset(best.kinds) - {kind}
            fewer = Choice(kinds, choice.skipped.union(() if kind else _idle_sites(best)))
            is_another = kind in best.kinds or fewer.skipped != choice.skipped
            other = self._candidate(fewer) if is_another else None
            if other and other.cost <= best.cost + LEAST_GAIN and self.size_of(other) <= self.goal.most_bytes:
                best, choice = other, fewer
        return best if self._gains(best) else None

    def any_gain(self) -> Candidate | None:
        """Some candidate that beats the original, found sooner than the best."""
        if self._gains(whole := self._small_enough(None)):
            return whole
        return self.best() if self._may_hide_a_gain(whole) else None

    def cures(self, candidate: Candidate) -> bool:
        """Then it may be slower: the time of a model that gives wrong results is nothing to keep."""
        pairs = zip(self.before, candidate.plans, strict=True)
        return any(old.later_failures() and not new.later_failures() for old, new in pairs)

    def _may_hide_a_gain(self, whole: Candidate) -> bool:
        """Fewer rewrites cannot win where all of them together leave every plan as it was."""
        return whole.cost == math.inf or list(map(_standing, whole.plans)) != list(
            map(_standing, self.before)
        )

    @property
    def has_near_misses(self) -> bool:
        return bool(self._candidate(Choice()).applied.near_misses)

    @property
    def is_held_by_size(self) -> bool:
        return self.size_of(self._candidate(Choice())) > self.goal.most_bytes

    def size_of(self, candidate: Candidate) -> int:
        """Nearly all that a rewrite can add to a file is constants."""
        return (
            self.goal.model.source.size
            + _constant_bytes(candidate.applied.model)
            - _constant_bytes(self.goal.model)
        )

    def _gains(self, candidate: Candidate) -> bool:
        return candidate.cost < self._cost_before - LEAST_GAIN

    @cached_property
    def _cost_before(self) -> float:
        return self._objective.cost(self.goal.model, self.before)

    def _small_enough(self, allowed: Collection[Kind] | None) -> Candidate:
        """The allowed rewrites, less the kinds that add the most, until the file is within its limit."""
        found = self._candidate(Choice(None if allowed is None else frozenset(allowed)))
        while found.kinds and self.size_of(found) > self.goal.most_bytes:
            found = min((self.with_only(set(found.kinds) - {kind}) for kind in found.kinds), key=self.size_of)
        return found

    def _compiling(self, whole: Candidate) -> Candidate:
        """Where the rewrites together make a compiler fail, those that it can bear, the safest first."""
        if whole.cost < math.inf:
            return whole
        kept = self.with_only([])
        for kind in reversed(whole.kinds):
            if (more := self.with_only([*kept.kinds, kind])).cost < math.inf:
                kept = more
        return self._small_enough(kept.kinds)

    @property
    def everything(self) -> Candidate:
        return self._candidate(Choice())

    def with_only(self, allowed: Collection[Kind]) -> Candidate:
        return self._candidate(Choice(frozenset(allowed)))

    def model_of(self, candidate: Candidate) -> Model:
        entries = (entry.subgraph for entry in Entry.every(self.goal.model))
        still_open = [graph for graph in entries if graph.index not in self.goal.frozen]
        model = without_uncalled(with_declared_outputs(candidate.applied.model, still_open), self.goal.model)
        return with_stated_runtime(model, self.goal.model)

    def sites_of(self, candidate: Candidate) -> list[Site]:
        """The places that were rewritten, numbered as in the user's file."""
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
    def _subject(self) -> Rewritable:
        model, configs = self.base.model, self.goal.backend_configs
        counted = {
            graph.index
            for entry in Entry.every(model)
            for graph in model.reachable_from(entry.subgraph.index)
        }
        refused = {
            (n, index)
            for config in configs
            for n, verdicts in enumerate(self._verdicts(model, config))
            if n in counted
            for index, each in enumerate(verdicts)
            if each.refusals or each.cautions
        }
        self._learn_from(model)
        return Rewritable(
            model,
            configs[0],
            self.goal.frozen.keys(),
            refused,
            self.peaks,
            self.goal.is_lossy,
            self.goal.untouched,
            configs[1:],
            self.goal.skipped,
            self.answers,
        )

    def answers_of(self, config: Config) -> CompilerAnswers | None:
        groups = zip((self.goal.configs, *self.goal.other_configs), self.answers, strict=True)
        return next(answers for configs, answers in groups if config in configs)

    def _verdicts(self, model: Model, config: Config) -> list[list[Verdict]]:
        return placer_for(Binding(model, config), ask_compiler=self.goal.ask_compiler).verdicts

    def _learn_from(self, model: Model) -> bool:
        """Shows the model to each compiler. Returns whether one refused a node that counted as taken."""
        asked = zip(self.goal.backend_configs, self.answers, strict=True)
        news = [answers.learn(model, self._verdicts(model, config)) for config, answers in asked if answers]
        return any(news)

    def _rewritten(self, choice: Choice) -> Candidate:
        for _ in range(MOST_ROUNDS):
            applied = apply_rewrites(self._subject, self.goal.triggers, choice)
            try:
                if not self._learn_from(applied.model):
                    break
            except EngineError:
                break
        return self._scored(applied)

    def _candidate(self, choice: Choice) -> Candidate:
        if choice not in self._candidates:
            plain = self._rewritten(choice)
            found = min(plain, self._reordered(plain), key=lambda each: each.cost)
            self._candidates[choice] = min(found, self._spared(found, choice), key=lambda each: each.cost)
        return self._candidates[choice]

    def _spared(self, candidate: Candidate, choice: Choice) -> Candidate:
        """Without the rewrites in signatures that they make worse, so that the others keep their gain."""
        worse = (old for old, new in zip(self.before, candidate.plans, strict=True) if fails_a_gate(old, new))
        graphs = {graph.index for plan in worse for graph in plan.subgraphs if graph.counted}
        sites = {site.node for site in candidate.applied.sites}
        harmful = {site for site in sites if site[0] in graphs} - choice.skipped
        if not harmful or harmful == sites:
            return candidate
        return self._candidate(replace(choice, skipped=choice.skipped | harmful))

    def _reordered(self, candidate: Candidate) -> Candidate:
        if candidate.cost == math.inf:
            return candidate
        applied = candidate.applied
        model, origins, moves = applied.model, dict(applied.origins), list(applied.moves)
        split = (plan for plan in candidate.plans if plan.coverage.partitions > 1 or _drops_nodes(plan))
        for graph in {
            graph.index: graph for plan in split for graph in plan.subgraphs if graph.counted
        }.values():
            if (
                graph.index not in self.goal.untouched
                and MOVE_FIRST.id not in self.goal.skipped
                and (nodes := movable_nodes(model, graph))
            ):
                moves += (applied.origins[graph.index, node.index] for node in nodes)
                model, order = moved_first(model, graph.index, nodes)
                origins |= {
                    (graph.index, n): applied.origins[graph.index, was] for n, was in enumerate(order)
                }
        return (
            self._scored(replace(applied, model=model, origins=origins, moves=tuple(moves)))
            if moves
            else candidate
        )

    def _scored(self, applied: Applied) -> Candidate:
        """A model that a compiler fails on, where it took the original, costs infinitely much."""
        try:
            plans = self.before if applied.model is self.goal.model else self._plans(applied.model)
        except EngineError:
            return Candidate(applied, self.before, math.inf)
        if any(new.fails_whole and not old.fails_whole for old, new in zip(self.before, plans, strict=True)):
            return Candidate(applied, plans, math.inf)
        cost = self._objective.cost(applied.model, plans)
        scaled = sum(site.rewrites[0].trigger is Trigger.OVERFLOW for site in applied.sites)
        return Candidate(applied, plans, cost - OVERFLOW_GAIN * scaled)

    def _plans(self, model: Model) -> list[Plan]:
        bindings = (Binding(model, config) for config in self.goal.all_configs)
        return [predict(each, advise=False, ask_compiler=self.goal.ask_compiler) for each in bindings]


def _constant_bytes(model: Model) -> int:
    read = (tensor for graph in model.subgraphs for node in graph.nodes for tensor in node.present_inputs)
    return sum({id(tensor.data): len(tensor.data) for tensor in read if tensor.data}.values())


def _standing(plan: Plan) -> tuple[int, int, bool]:
    left = (node.macs or 0 for _, node in plan.counted_nodes() if node.status != "delegated")
    return plan.coverage.partitions, sum(left) if plan.coverage.partitions else 0, bool(plan.later_failures())


def _drops_nodes(plan: Plan) -> bool:
    return any(node.status == "dropped" for _, node in plan.counted_nodes())


def _idle_sites(candidate: Candidate) -> set[NodeId]:
    """The sites of whose new nodes the delegate takes none."""
    origins, made, taken = candidate.applied.origins, set(), set()
    for graph, node in (located for plan in candidate.plans for located in plan.counted_nodes()):
        made.add(origins[graph, node.index])
        if node.status == "delegated":
            taken.add(origins[graph, node.index])
    return {site.node for site in candidate.applied.sites if site.node in made and site.node not in taken}
