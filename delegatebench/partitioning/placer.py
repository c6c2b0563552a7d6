"""Applying one delegate to a model, as the runtime would."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

from delegatebench.analysis.per_model import once_per_model
from delegatebench.backends.backend import Backend
from delegatebench.backends.options import OptionValues
from delegatebench.backends.policy import Claim, Limits, Policy
from delegatebench.backends.rules import Reason, RuleSet, Scope, Verdict, Violation
from delegatebench.backends.substitutes import flex_list_fix
from delegatebench.config.binding import Binding
from delegatebench.errors import ConfigError, suggest
from delegatebench.model import Model, Op, Subgraph
from delegatebench.model.control_edges import stored_control_edges
from delegatebench.partitioning import core_rules
from delegatebench.partitioning.inlining import judge_inlined
from delegatebench.partitioning.plan import Status
from delegatebench.partitioning.subsets import Cut, Order, Step, replace_claimed, steps_of, unbroken_runs

NodeId: TypeAlias = tuple[int, int]  # Subgraph and node index.
Standing: TypeAlias = tuple[Status, tuple[Reason, ...]]


@dataclass(frozen=True)
class WhatIf:
    forgiven: Set[NodeId] = frozenset()
    static: bool = False  # As if no tensor were dynamic.
    limits: Limits | None = None


@dataclass(frozen=True)
class Outcome:
    """One subgraph after the delegate."""

    steps: Sequence[Step]
    claim: Claim = field(default_factory=lambda: Claim(frozenset()))
    blocked: Reason | None = None
    dropped: Mapping[int, Reason] = field(default_factory=dict)
    tie: int | None = None  # The size of equal partitions that a limit had to choose between.


class Placer:
    """Judges every node once; `place` can then be repeated under other assumptions."""

    def __init__(self, binding: Binding, backend: Backend, options: OptionValues) -> None:
        self.binding, self.backend, self.options = binding, backend, options
        self.limits = backend.policy.limits(binding.config.partitioning.limits)
        self.static_only = backend.rules is not None and backend.policy.static_only(options)
        self.control_edges = stored_control_edges(binding.model)
        self._outcomes: dict[tuple[int, frozenset[int], Limits], Outcome] = {}

    @cached_property
    def scopes(self) -> list[Scope]:
        # Only a static-only delegate comes after the CPU kernels' Prepare; the others see the file's shapes.
        prepared = self.binding.prepared
        model = prepared.model if self.static_only or self.binding.resized_inputs else self.binding.model
        persistent = prepared.persistent if self.static_only else {}
        return [
            Scope(model, graph, self.options, persistent.get(graph.index, frozenset()))
            for graph in model.subgraphs
        ]

    @cached_property
    def verdicts(self) -> list[list[Verdict]]:
        rules = self.backend.rules
        if rules is None:
            refused = Verdict(
                (core_rules.NO_DELEGATE.reason(Violation(f"the backend is {self.backend.name}")),)
            )
            return [[refused] * len(graph.nodes) for graph in self.binding.model.subgraphs]
        verdicts = [
            list(_judged(rules, scope, frozenset(range(len(scope.subgraph.nodes))))[1].values())
            for scope in self.scopes
        ]
        # A real delegate is shown an excluded node as an unknown op, so it cannot fold that into its readers.
        for subgraph in {subgraph for subgraph, _ in self.exclusions} if self.backend.attachment else ():
            offered = {n for n in range(len(verdicts[subgraph])) if (subgraph, n) not in self.exclusions}
            for index, verdict in self._judged_alone(rules, subgraph, offered)[1].items():
                verdicts[subgraph][index] = verdict
        if self.backend.policy.inlines_composites:
            return judge_inlined(rules, self.scopes, verdicts)
        return verdicts

    @cached_property
    def exclusions(self) -> dict[NodeId, Reason]:
        wanted = self.binding.config.partitioning
        model, entry = self.binding.model, self.binding.entry.subgraph
        present = {node.op_name for graph in model.subgraphs for node in graph.nodes}
        for name in wanted.exclude_ops:
            if name not in present and name not in Op.__members__:
                hint = suggest(name, [*present, *Op.__members__])
                raise ConfigError(
                    f'exclude_ops has "{name}", which is no builtin and no op of this model. {hint}'
                )
        found = {
            (graph.index, node.index): f"exclude_ops has {node.op_name}"
            for graph in model.subgraphs
            for node in graph.nodes
            if node.op_name in wanted.exclude_ops
        }
        for index in wanted.exclude_nodes:
            if index >= len(entry.nodes):
                raise ConfigError(f"exclude_nodes has {index}, but the last node is {len(entry.nodes) - 1}.")
            found[entry.index, index] = f"exclude_nodes has {index}"
        return {node: core_rules.EXCLUDED.reason(Violation(text)) for node, text in found.items()}

    @cached_property
    def _steps(self) -> Sequence[Sequence[Step]]:
        return steps_of(self.binding.model)

    def place(self, what_if: WhatIf | None = None) -> list[Outcome]:
        what_if = what_if or WhatIf()
        dynamic = self.binding.prepared.dynamic if self.static_only and not what_if.static else {}
        outcomes, stopped, limits = [], None, what_if.limits or self.limits
        forgiven = defaultdict(set)
        for subgraph, index in what_if.forgiven:
            forgiven[subgraph].add(index)
        for graph, steps in zip(self.binding.model.subgraphs, self._steps, strict=True):
            if graph.name.startswith("VALIDATION:"):
                outcomes.append(Outcome(steps, blocked=core_rules.VALIDATION.reason(Violation("it does"))))
                continue
            if cause := dynamic.get(graph.index):
                where = f" of subgraph {graph.index}" if len(self._steps) > 1 else ""
                node = graph.nodes[cause.node]
                fix = flex_list_fix(node, self.binding.model)
                stopped = core_rules.DYNAMIC.reason(Violation(f"{node}{where} {cause.why}", fix))
            outcomes.append(
                Outcome(steps, blocked=stopped)
                if stopped
                else self._place(graph.index, forgiven[graph.index], limits)
            )
        return outcomes

    def standing(self, outcome: Outcome, subgraph: int, index: int) -> Standing:
        verdict = self.verdicts[subgraph][index]
        if index in outcome.claim.nodes:
            return "delegated", ()
        if outcome.blocked:
            return "blocked", (outcome.blocked, *verdict.refusals)
        if exclusion := self.exclusions.get((subgraph, index)):
            return "excluded", (exclusion, *verdict.refusals)
        if index in outcome.claim.refused:
            return "unsupported", (outcome.claim.refused[index], *verdict.refusals)
        if verdict.refusals:
            return "unknown" if verdict.undecided else "unsupported", verdict.refusals
        return "dropped", (outcome.dropped[index],)

    def over_limits(self, subgraph: int, taken: frozenset[int]) -> dict[int, Reason]:
        """Of the nodes that a real delegate took, those that the partition limits drop."""
        selection = _Selection(self._steps[subgraph], self._cut(subgraph), self.limits, self.backend.policy)
        selection.select(taken)
        return selection.dropped

    def offer_rest(self, subgraph: int, steps: Sequence[Step]) -> tuple[list[Step], dict[int, Verdict]]:
        """As the fallback: the plan once it takes what it can of the rest, and its verdicts on those."""
        rules = self.backend.rules
        left = {step.nodes[0] for step in steps if step.backend == "cpu"}
        if rules is None or not left:
            return list(steps), {}
        scope, verdicts = self._judged_alone(rules, subgraph, left)
        accepted = frozenset(index for index in left if not verdicts[index].refusals)
        claim = self.backend.policy.claim(scope, accepted, lambda every: every)
        return self._replace(subgraph, steps, claim), {index: verdicts[index] for index in claim.nodes}

    def _judged_alone(
        self, rules: RuleSet, subgraph: int, offered: Set[int]
    ) -> tuple[Scope, Mapping[int, Verdict]]:
        scope = self.scopes[subgraph]
        return _judged(rules, Scope(scope.model, scope.subgraph, self.options), frozenset(offered))

    @cached_property
    def _accepted(self) -> list[frozenset[int]]:
        return [
            frozenset(index for index, verdict in enumerate(verdicts) if not verdict.refusals)
            for verdicts in self.verdicts
        ]

    def _place(self, subgraph: int, forgiven: Set[int], limits: Limits) -> Outcome:
        """Most assumptions change only a few subgraphs."""
        key = subgraph, frozenset(forgiven), limits
        if key not in self._outcomes:
            offered = (n for n in self._accepted[subgraph] | forgiven if (subgraph, n) not in self.exclusions)
            self._outcomes[key] = self._outcome(subgraph, frozenset(sorted(offered)), limits)
        return self._outcomes[key]

    def _outcome(self, subgraph: int, accepted: frozenset[int], limits: Limits) -> Outcome:
        selection = _Selection(self._steps[subgraph], self._cut(subgraph), limits, self.backend.policy)
        claim = self.backend.policy.claim(self.scopes[subgraph], accepted, selection.select)
        if banned := {index for index in claim.nodes if (subgraph, index) in self.exclusions}:
            claim = replace(claim, nodes=claim.nodes - banned, alone=claim.alone - banned)
        steps = self._replace(subgraph, self._steps[subgraph], claim)
        return Outcome(steps, claim, claim.blocked, selection.dropped, selection.tie)

    def _replace(self, subgraph: int, steps: Sequence[Step], claim: Claim) -> list[Step]:
        for nodes in (claim.nodes - claim.alone, *({index} for index in sorted(claim.alone))):
            steps = replace_claimed(steps, self.backend.name, nodes, self._cut(subgraph))
        return list(steps)

    def _cut(self, subgraph: int) -> Cut:
        if self.backend.policy.keeps_file_order:
            return lambda steps, claimed: unbroken_runs(claimed)

        def cut(steps: Sequence[Step], claimed: Sequence[bool]) -> list[list[int]]:
            if steps is self._steps[subgraph]:
                return _orders_of(self.binding.model)[subgraph].independent_subsets(claimed)
            return Order(steps, self.control_edges[subgraph]).independent_subsets(claimed)

        return cut


@once_per_model
def _orders_of(model: Model) -> Sequence[Order]:
    return list(map(Order, steps_of(model), stored_control_edges(model)))


@once_per_model
def _judgements_of(model: Model) -> dict[Hashable, tuple[Subgraph, Mapping[int, Verdict]]]:
    return {}


def _judged(rules: RuleSet, scope: Scope, offered: frozenset[int]) -> tuple[Scope, Mapping[int, Verdict]]:
    """The scope with every other node as an unknown op, and the verdicts there, in file order.

    Fallbacks, signatures and observed plans ask the same of one model again and again.
    """
    graph, known = scope.subgraph, _judgements_of(scope.model)
    key = rules, repr(scope.options), graph.index, scope.persistent, offered
    if key not in known:
        if len(offered) < len(graph.nodes):
            nodes = (node if node.index in offered else replace(node, op=Op.DELEGATE) for node in graph.nodes)
            scope = Scope(scope.model, replace(graph, nodes=tuple(nodes)), scope.options, scope.persistent)
        seen = scope.subgraph
        known[key] = seen, {index: rules.judge(seen.nodes[index], scope) for index in sorted(offered)}
    seen, verdicts = known[key]
    return Scope(scope.model, seen, scope.options, scope.persistent), verdicts


@dataclass
class _Selection:
    """The partition limits, and a record of what they cost."""

    steps: Sequence[Step]
    cut: Cut
    limits: Limits
    policy: Policy
    dropped: dict[int, Reason] = field(default_factory=dict)
    tie: int | None = None

    def select(self, accepted: frozenset[int]) -> frozenset[int]:
        if self.limits == Limits() or not accepted:
            return accepted
        claimed = [index in accepted for index in range(len(self.steps))]
        subsets = self.cut(self.steps, claimed)
        ranked = [subset for subset in subsets if claimed[subset[0]]]
        ranked.insert(0, ranked.pop(self.policy.first_among(list(map(len, ranked)))))
        ranked.sort(key=len, reverse=True)
        most, fewest = self.limits.max_partitions or len(ranked), self.limits.min_nodes or 0
        if most < len(ranked) and len(ranked[most - 1]) == len(ranked[most]) >= fewest:
            self.tie = len(ranked[most])
        self.dropped = {}
        for rank, subset in enumerate(ranked):
            if len(subset) < fewest:
                found = f"it has {len(subset)} and the minimum is {fewest}"
                self.dropped |= dict.fromkeys(subset, core_rules.MIN_NODES.reason(Violation(found)))
            elif rank >= most:
                found = f"at size {len(subset)} it ranks {rank + 1} of {len(ranked)}, and the limit is {most}"
                self.dropped |= dict.fromkeys(subset, core_rules.MAX_PARTITIONS.reason(Violation(found)))
        return accepted - self.dropped.keys()
