"""What to change, ranked by what each change wins when the model is partitioned again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from delegatebench.backends.checks import counted
from delegatebench.backends.options import Effect, Option
from delegatebench.backends.policy import Limits
from delegatebench.backends.rules import Reason, Scope, fitted
from delegatebench.backends.substitutes import flex_list_fix
from delegatebench.model import Op, OpKind
from delegatebench.partitioning import core_rules
from delegatebench.partitioning.idioms import UPSAMPLING_FIX, upsampling_nodes
from delegatebench.partitioning.ledger import Ledger, Schedules
from delegatebench.partitioning.placer import NodeId, Outcome, Placer, WhatIf
from delegatebench.partitioning.plan import Advice, Coverage, LaterFailure, NodeRef, Plan

# Each cause costs one more partitioning, so a large graph gets only its costliest few tried.
MOST_CAUSES, FEWEST_CAUSES, NODE_BUDGET = 24, 4, 20_000
_MOST_FIXES_QUOTED = 3


@dataclass(frozen=True)
class _Remedy:
    """Refused nodes with equal remedies make one cause."""

    fix: str
    missing_op: OpKind | None = None
    rules: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Cause:
    nodes: Sequence[NodeId]
    rules: tuple[str, ...]
    fix: str


def advise_on(plan: Plan, placer: Placer, ledger: Ledger, schedules: Schedules) -> tuple[Advice, ...]:
    if plan.coverage.nodes in (None, 1):
        return ()
    advisor = _Advisor(plan, placer, ledger, schedules)
    causes = advisor.causes()
    tried = causes[: max(FEWEST_CAUSES, min(MOST_CAUSES, NODE_BUDGET // plan.coverage.total_nodes))]
    # Among equals the earlier stays first, and a setting is easier to change than a model.
    found = [
        *advisor.without_fallback(),
        *advisor.options(tried),
        *advisor.limits(),
        *advisor.unblocking(),
        *map(advisor.fixing, tried),
    ]
    useful = list(filter(_is_useful, found))
    if causes and not useful:
        return tuple(filter(_is_useful, [advisor.fixing_together(causes)]))
    return tuple(sorted(useful, key=_winnings, reverse=True))


def _is_useful(advice: Advice) -> bool:
    return max(_winnings(advice)) > 0 and (advice.macs_gain or 0) >= 0


def _winnings(advice: Advice) -> tuple[bool, float, int, float]:
    """Gains in MACs that round alike are ranked by the partitions that they save."""
    saved = advice.partitions_before - advice.partitions_after
    return advice.ends_failure, round(advice.macs_gain or 0, 2), saved, advice.nodes_gain or 0


class _Advisor:
    def __init__(self, plan: Plan, placer: Placer, ledger: Ledger, schedules: Schedules) -> None:
        self.plan, self.placer, self.ledger = plan, placer, ledger
        self.graphs = ledger.binding.prepared.model.subgraphs
        # The fallback takes these decompositions' composites, unless a change makes them ours.
        self.bypassed = {
            index for index, taker in ledger.absorbed(schedules).items() if taker != plan.backend
        }
        self.left = [
            (subgraph, node) for subgraph, node in plan.counted_nodes() if node.status != "delegated"
        ]
        # These fail only because the delegate leaves them.
        self.failing = {
            (subgraph, node.index): kind
            for subgraph, node in plan.later_failures()
            if (kind := plan.failure_at(node)) in (LaterFailure.FALLBACK, LaterFailure.NO_FALLBACK)
        }
        # A compiler may make more partitions than our partitioner. No change is credited with those.
        self.extra_partitions = 0
        if plan.source == "observed":
            self.extra_partitions = (
                plan.coverage.partitions - self._coverage(placer.place(WhatIf())).partitions
            )
        self.is_blocked = any(node.reasons[0].rule == core_rules.DYNAMIC.id for _, node in self.left)

    def causes(self) -> list[_Cause]:
        """Refused nodes, grouped by what is wrong with them; those that fail first, then the costliest."""
        refused: defaultdict[int, set[int]] = defaultdict(set)
        for subgraph, node in self.left:
            # CALL_ONCE works on the first run only, so nothing is won by moving it.
            if self.placer.verdicts[subgraph][node.index].refusals and node.op != Op.CALL_ONCE.name:
                refused[subgraph].add(node.index)
        groups: defaultdict[_Remedy, list[NodeId]] = defaultdict(list)
        upsampling_fix = fitted(UPSAMPLING_FIX, self.ledger.binding.model)
        for subgraph, indices in refused.items():
            upsampling = upsampling_nodes(self.graphs[subgraph], indices)
            for index in sorted(indices):
                remedy = _Remedy(upsampling_fix) if index in upsampling else self._remedy(subgraph, index)
                groups[remedy].append((subgraph, index))
        causes = [_Cause(nodes, self._rules(nodes), remedy.fix) for remedy, nodes in groups.items()]
        return sorted(causes, key=self._weight, reverse=True)

    def _weight(self, cause: _Cause) -> tuple[bool, int, int]:
        return not self.failing.keys().isdisjoint(cause.nodes), self._macs(cause.nodes), len(cause.nodes)

    def _remedy(self, subgraph: int, index: int) -> _Remedy:
        verdict = self.placer.verdicts[subgraph][index]
        fix = " ".join(dict.fromkeys(reason.fix for reason in verdict.refusals))
        if verdict.one_converter_fix:
            return _Remedy(fix)
        missing_op = self.graphs[subgraph].nodes[index].kind if verdict.lacks_op else None
        return _Remedy(fix, missing_op, tuple(reason.rule for reason in verdict.refusals))

    def fixing(self, cause: _Cause) -> Advice:
        outcomes = self.placer.place(WhatIf(forgiven=frozenset(cause.nodes)))
        return self._advice(f"fix {self._named(cause.nodes)}", outcomes, cause)

    def fixing_together(self, causes: Sequence[_Cause]) -> Advice:
        """For when no change wins alone, as when each leaves only partitions too small to keep."""
        nodes = [node for cause in causes for node in cause.nodes]
        rules, fixes = self._rules(nodes), [reason.fix for reason in self._reasons(nodes)]
        if self.is_blocked:
            rules, fixes = (core_rules.DYNAMIC.id, *rules), [core_rules.DYNAMIC.fix, *fixes]
        distinct = list(dict.fromkeys(fixes))
        fix = " ".join(["No one change wins anything alone.", *distinct[:_MOST_FIXES_QUOTED]])
        if len(distinct) > _MOST_FIXES_QUOTED:
            fix += " Each node's reasons give the rest."
        outcomes = self.placer.place(WhatIf(forgiven=frozenset(nodes), static=True))
        return self._advice(f"fix {self._named(nodes)}", outcomes, _Cause(nodes, rules, fix))

    def without_fallback(self) -> Iterator[Advice]:
        if nodes := [node for node, kind in self.failing.items() if kind is LaterFailure.FALLBACK]:
            setting, partitions = "fallback=cpu", self.plan.coverage.partitions
            yield Advice(
                summary=f"set {setting}: XNNPACK no longer fails on {self._named(nodes)}",
                fix="Turn XNNPACK off in the app, so that the builtin kernels run what is left. "
                f"Try it with --set {setting}.",
                setting=setting,
                ends_failure=True,
                partitions_before=partitions,
                partitions_after=partitions,
            )

    def unblocking(self) -> Iterator[Advice]:
        if self.is_blocked:
            dynamic = self.ledger.binding.prepared.dynamic
            nodes = [(subgraph, cause.node) for subgraph, cause in dynamic.items()]
            model, named = self.ledger.binding.model, self._named(nodes)
            batch_fix = flex_list_fix(self.graphs[nodes[0][0]].nodes[nodes[0][1]], model)
            cause = _Cause(nodes, (core_rules.DYNAMIC.id,), batch_fix or core_rules.DYNAMIC.fix)
            summary = f"fix the open batch, which causes {named}" if batch_fix else f"make {named} static"
            yield self._advice(summary, self.placer.place(WhatIf(static=True)), cause)

    def limits(self) -> Iterator[Advice]:
        policy, current = self.placer.backend.policy, self.placer.limits
        cited = {node.reasons[0].rule for _, node in self.left if node.status == "dropped"}
        if not policy.has_limit_options:
            return
        if core_rules.MAX_PARTITIONS.id in cited:
            widest = policy.limits(Limits(self.plan.coverage.total_nodes, current.min_nodes))
            outcomes = self.placer.place(WhatIf(limits=widest))
            needed = max(sum(step.backend != "cpu" for step in outcome.steps) for outcome in outcomes)
            yield self._setting(f"partitioning.max_delegated_partitions={needed}", outcomes)
        if core_rules.MIN_NODES.id in cited:
            outcomes = self.placer.place(WhatIf(limits=replace(current, min_nodes=1)))
            yield self._setting("partitioning.min_nodes_per_partition=1", outcomes)

    def options(self, causes: Sequence[_Cause]) -> Iterator[Advice]:
        """A change is worth a whole pass only if it wins over one node of some cause."""
        placer, rules = self.placer, self.placer.backend.rules
        for option in placer.backend.options if self.plan.source == "predicted" else ():
            for value in _alternatives(option, placer.options[option.name]):
                options = {**placer.options, option.name: value}
                scopes = [
                    Scope(scope.model, scope.subgraph, options, scope.persistent) for scope in placer.scopes
                ]
                samples = ((scopes[s].subgraph.nodes[i], scopes[s]) for s, i in (c.nodes[0] for c in causes))
                if rules and any(not rules.judge(*sample).refusals for sample in samples):
                    outcomes = Placer(placer.binding, placer.backend, options).place()
                    yield self._setting(f"options.{option.name}={option.spelled(value)}", outcomes)

    def _setting(self, setting: str, outcomes: Sequence[Outcome]) -> Advice:
        cause = _Cause((), (), f"Try it with --set {setting}.")
        return self._advice(f"set {setting}", outcomes, cause, setting)

    def _advice(
        self, action: str, outcomes: Sequence[Outcome], cause: _Cause, setting: str | None = None
    ) -> Advice:
        before, after = self.plan.coverage, self._coverage(outcomes)
        nodes_gain = (after.nodes or 0) - (before.nodes or 0)
        macs_gain = None if before.known_macs is None else (after.known_macs or 0) - before.known_macs
        gain = f"{nodes_gain:+.0%} of nodes" if macs_gain is None else _macs_text(macs_gain, before)
        nodes = [(subgraph, self.graphs[subgraph].nodes[index]) for subgraph, index in cause.nodes]
        ends_failure = bool(self.failing) and all(
            index in outcomes[subgraph].claim.nodes for subgraph, index in self.failing
        )
        gain = f"it no longer fails, {gain}" if ends_failure else gain
        return Advice(
            ends_failure=ends_failure,
            summary=f"{action}: {gain}, {_partitions_text(before.partitions, after.partitions)}",
            fix=cause.fix,
            rules=cause.rules,
            nodes=tuple(
                NodeRef(
                    subgraph=subgraph,
                    index=node.index,
                    op=node.op_name,
                    composite=node.composite,
                    name=node.name,
                )
                for subgraph, node in nodes
            ),
            setting=setting,
            macs_gain=macs_gain,
            nodes_gain=nodes_gain,
            partitions_before=before.partitions,
            partitions_after=after.partitions,
        )

    def _coverage(self, outcomes: Sequence[Outcome]) -> Coverage:
        schedules = {subgraph: outcomes[subgraph].steps for subgraph in self.ledger.calls}
        absorbed = self.ledger.absorbed(schedules)
        partitions = [
            (subgraph, step)
            for subgraph, steps in schedules.items()
            for step in steps
            if step.backend != "cpu" and subgraph not in self.bypassed
        ]
        taken = {(subgraph, index) for subgraph, step in partitions for index in step.nodes}
        taken.update((subgraph, node.index) for subgraph in absorbed for node in self.graphs[subgraph].nodes)
        count = sum(subgraph not in absorbed for subgraph, _ in partitions)
        is_whole = taken.issuperset(self.ledger.counted)
        return self.ledger.coverage(taken, count if is_whole else count + self.extra_partitions)

    def _reasons(self, nodes: Sequence[NodeId]) -> list[Reason]:
        return [reason for graph, index in nodes for reason in self.placer.verdicts[graph][index].refusals]

    def _rules(self, nodes: Sequence[NodeId]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(reason.rule for reason in self._reasons(nodes)))

    def _macs(self, nodes: Sequence[NodeId]) -> int:
        return sum(self.ledger.macs[subgraph][index] or 0 for subgraph, index in nodes)

    def _named(self, nodes: Sequence[NodeId]) -> str:
        ops = list(dict.fromkeys(self.graphs[subgraph].nodes[index].label for subgraph, index in nodes))
        listed = ", ".join(ops if len(ops) <= 3 else [*ops[:3], "..."])
        if len(nodes) > 1:
            return f"{len(nodes)} nodes ({listed})"
        subgraph, index = nodes[0]
        where = "" if subgraph == self.plan.subgraph else f" of subgraph {subgraph}"
        return f"node {index}{where} ({listed})"


def _macs_text(gain: float, before: Coverage) -> str:
    """Rounding never shows a small gain as none, or a large one as all."""
    amount = "under +1%" if 0 < gain < 0.01 else f"+{min(gain, 0.99 if gain < 1 else 1):.0%}"
    return f"{amount} of known MACs" if before.unknown_cost_nodes else f"{amount} of MACs"


def _partitions_text(before: int, after: int) -> str:
    if after == before:
        return f"still {counted(before, 'partition')}"
    return f"1 partition becomes {after}" if before == 1 else f"{before} partitions become {after}"


def _alternatives(option: Option, value: object) -> list[int]:
    """Each value that is one switch away."""
    if Effect.SUPPORT not in option.changes or not isinstance(value, int):
        return []
    if option.type is bool:
        return [not value]
    if option.minimum is not None and option.maximum == option.minimum + 1:
        return [option.minimum + option.maximum - value]
    return [value ^ int(flag) for flag in option.type] if option.is_flags else []
