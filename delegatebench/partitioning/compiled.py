"""Placement that a vendor's compiler decides."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

from delegatebench.backends.compiler import Compilation, Estimate
from delegatebench.backends.policy import Claim, Limits
from delegatebench.backends.rules import Verdict
from delegatebench.errors import ConfigError
from delegatebench.model import Model, Node, Op
from delegatebench.model.compiled import compiled_for
from delegatebench.model.options import default_options
from delegatebench.partitioning.placer import Outcome, Placer, WhatIf
from delegatebench.partitioning.subsets import Step

_WITHHELD = "delegatebench-excluded"
# A compiler takes seconds, and a model's signatures all ask it the same question.
_KNOWN: WeakKeyDictionary[Model, dict[str, Compilation]] = WeakKeyDictionary()


class CompiledPlacer(Placer):
    """Asks the compiler once. For a what-if, the runtime's partitioner stands in for its scheduler."""

    @cached_property
    def compilation(self) -> Compilation:
        compiler, binding = self.backend.compiler, self.binding
        assert compiler
        if self.limits != Limits():
            raise ConfigError(
                f"the compiler of {self.backend.name} has no limits on partitions. "
                "Remove max_delegated_partitions and min_nodes_per_partition."
            )
        resized = binding.resized_inputs and [binding.entry.subgraph.index, binding.resized_inputs]
        question = json.dumps([self.backend.name, self.options, sorted(self.exclusions), resized])
        known = _KNOWN.setdefault(binding.model, {})
        if question not in known:
            known[question] = compiler.compile(self._offered(), self.options)
        return known[question]

    @cached_property
    def verdicts(self) -> list[list[Verdict]]:
        refusals = {
            node: verdict
            for node, verdict in self.compilation.refusals.items()
            if node not in self.exclusions
        }
        return [
            [refusals.get((graph.index, node.index), Verdict()) for node in graph.nodes]
            for graph in self.binding.model.subgraphs
        ]

    def place(self, what_if: WhatIf | None = None) -> list[Outcome]:
        return super().place(what_if) if what_if else list(map(self._as_compiled, range(len(self._steps))))

    def estimate(self, calls: Mapping[int, int | None]) -> Estimate | None:
        """Of the subgraphs that an inference calls. Code that was compiled before has no figures."""
        if compiled_for(self.binding.model):
            return None
        whole = self.compilation.estimate
        own = tuple(node for node in whole.nodes if node.subgraph in calls)
        return whole.model_copy(
            update={
                "nodes": own,
                "cycles": whole.cycles
                - sum(node.cycles for node in whole.nodes if node.subgraph not in calls),
                "has_loop": any(node.cycles and calls[node.subgraph] not in (0, 1) for node in own),
            }
        )

    def _offered(self) -> Model:
        """At the config's shapes, and with each excluded node as an op that no compiler knows."""
        is_resized = bool(self.binding.resized_inputs)
        model = self.binding.prepared.model if is_resized else self.binding.model
        graphs = (
            replace(
                graph,
                tensors=tuple(replace(t, shape_signature=None) if is_resized else t for t in graph.tensors),
                nodes=tuple(
                    _withheld(n) if (graph.index, n.index) in self.exclusions else n for n in graph.nodes
                ),
            )
            for graph in model.subgraphs
        )
        return replace(model, subgraphs=tuple(graphs))

    def _as_compiled(self, subgraph: int) -> Outcome:
        plain, steps, schedule = self._steps[subgraph], [], self.compilation.steps[subgraph]
        for step in schedule:
            members = [plain[index] for index in step.nodes]
            steps += [Step.fused(self.backend.name, members)] if step.is_accelerated else members
        taken = frozenset(index for step in schedule if step.is_accelerated for index in step.nodes)
        return Outcome(steps, Claim(taken))


def _withheld(node: Node) -> Node:
    options = default_options(Op.CUSTOM)
    return Node(node.index, Op.CUSTOM, node.inputs, node.outputs, options, custom_code=_WITHHELD)
