"""Placement that a vendor's compiler decides."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

from delegatebench.backends.compiler import Compilation, Compiler
from delegatebench.backends.estimate import Estimate
from delegatebench.backends.policy import Claim, Limits
from delegatebench.backends.rules import Reason, Verdict
from delegatebench.errors import ConfigError, EngineError, EngineUnavailableError
from delegatebench.model import Model, Node, Op
from delegatebench.model.compiled import compiled_for
from delegatebench.model.options import default_options
from delegatebench.model.streaming import streamed
from delegatebench.model.writer import serialized_parts
from delegatebench.partitioning.placer import NodeId, Outcome, Placer, WhatIf
from delegatebench.partitioning.plan import Coverage
from delegatebench.partitioning.subsets import Step

_WITHHELD = "delegatebench-excluded"
_MOST_KEPT = 256
# A compiler takes seconds. A model's signatures all ask it the same, and a search meets a model again.
_BY_CONTENT: dict[tuple[str, str, str], Compilation | EngineError] = {}
_DIGESTS: WeakKeyDictionary[Model, dict[str, str]] = WeakKeyDictionary()


class CompiledPlacer(Placer):
    """Asks the compiler once. For a what-if, the runtime's partitioner stands in for its scheduler."""

    @property
    def _compiler(self) -> Compiler:
        assert self.backend.compiler
        return self.backend.compiler

    @cached_property
    def revision(self) -> str:
        return self._compiler.revision()

    @cached_property
    def compilation(self) -> Compilation:
        if self.limits != Limits():
            raise ConfigError(
                f"the compiler of {self.backend.name} has no limits on partitions. "
                "Remove max_delegated_partitions and min_nodes_per_partition."
            )
        return self._answer("compile", lambda model: self._compiler.compile(model, self.options))

    @cached_property
    def finished(self) -> Compilation:
        """With the figures, or the failure, of the compiler's second step."""
        placed, finish = self.compilation, self._compiler.finish
        return self._answer("finish", lambda model: finish(model, self.options, placed)) if finish else placed

    def _answer(self, step: str, ask: Callable[[Model], Compilation]) -> Compilation:
        key = step, self._setting(), self._digest()
        if key not in _BY_CONTENT:
            if len(_BY_CONTENT) >= _MOST_KEPT:
                del _BY_CONTENT[next(iter(_BY_CONTENT))]
            try:
                _BY_CONTENT[key] = ask(self._offered())
            except EngineUnavailableError:
                raise
            except EngineError as error:  # A copy has no traceback to keep the model alive.
                _BY_CONTENT[key] = type(error)(error.problem, fix=error.fix)
        if isinstance(known := _BY_CONTENT[key], EngineError):
            raise type(known)(known.problem, fix=known.fix)
        return known

    def _setting(self) -> str:
        """All that the answer depends on, besides the model. A file that an option names may be edited."""
        named = (self.options[option.name] for option in self.backend.options if option.type is Path)
        written = [Path(name).stat().st_mtime_ns for name in named if name and Path(name).is_file()]
        return json.dumps([self.backend.name, self.revision, self.options, written])

    def _digest(self) -> str:
        binding = self.binding
        resized = binding.resized_inputs and [binding.entry.subgraph.index, binding.resized_inputs]
        changes, known = (
            json.dumps([sorted(self.exclusions), resized]),
            _DIGESTS.setdefault(binding.model, {}),
        )
        if changes not in known:
            digest = hashlib.sha256()
            for piece in streamed(serialized_parts(self._offered())):
                digest.update(piece)
            known[changes] = digest.hexdigest()
        return known[changes]

    @cached_property
    def verdicts(self) -> list[list[Verdict]]:
        given = {
            node: each for node, each in self.compilation.verdicts.items() if node not in self.exclusions
        }
        return [
            [given.get((graph.index, node.index), Verdict()) for node in graph.nodes]
            for graph in self.binding.model.subgraphs
        ]

    def place(self, what_if: WhatIf | None = None) -> list[Outcome]:
        return super().place(what_if) if what_if else list(map(self._as_compiled, range(len(self._steps))))

    def failures(self) -> dict[NodeId, tuple[Reason, ...]]:
        """Why the model fails although it was placed. The first nodes carry a failure of the whole."""
        found = {node: each.cautions for node, each in self.compilation.verdicts.items() if each.cautions}
        if whole := self.finished.failure:
            for first in ((graph.index, 0) for graph in self.binding.model.subgraphs if graph.nodes):
                found[first] = (whole, *found.get(first, ()))
        return found

    def recounted(self, coverage: Coverage, calls: Mapping[int, int | None]) -> Coverage:
        """With the compiler's own count of partitions, where it gives one."""
        if (owners := self.compilation.partitions) is None:
            return coverage
        return coverage.model_copy(update={"partitions": sum(owner in calls for owner in owners)})

    def estimate(self, calls: Mapping[int, int | None]) -> Estimate | None:
        """Of the subgraphs that an inference calls. Code that was compiled before has no figures."""
        whole = self.finished.estimate
        return whole.of_calls(calls) if whole and not compiled_for(self.binding.model) else None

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
        return Outcome(steps, Claim(taken), self.compilation.failure if self.compilation.is_blocked else None)


def _withheld(node: Node) -> Node:
    options = default_options(Op.CUSTOM)
    return Node(node.index, Op.CUSTOM, node.inputs, node.outputs, options, custom_code=_WITHHELD)
