"""Each node that an engine ran, against the reference fed with that engine's own tensors."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from delegatebench.config.binding import Binding
from delegatebench.evaluate.replaying import Replayer
from delegatebench.inputs.calls import calls_are_independent
from delegatebench.kernels.context import Context
from delegatebench.kernels.dynamic_range import Scheme
from delegatebench.model import Array, DType, Node
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import NodeCheck, by_index, node_checks
from delegatebench.verify.dynamic_range import against_exact, quantizes_inputs


@dataclass(frozen=True)
class Stretch:
    """Some nodes, for which the engine's tensors hold all that they read."""

    nodes: Sequence[Node]
    squared_weights: dict[Node, Array] = field(default_factory=dict)  # Its calls share them.


class NodeJudge:
    """For a worker that has the reference open. Two threads may judge stretches at once."""

    def __init__(self, worker: Worker, binding: Binding, start_again: Callable[[], None]) -> None:
        self._worker, self._binding, self._start_again = worker, binding, start_again
        self._turn, self._of_thread = threading.Lock(), threading.local()

    def of_calls(
        self, calls: Sequence[Sequence[Array]], observed: Sequence[Mapping[int, Array]]
    ) -> list[list[NodeCheck]]:
        """Of the whole model. Calls that depend on each other are replayed as one series."""
        if not calls_are_independent(self._binding):
            return self._judged(calls, observed)
        return [self._judged([inputs], [seen])[0] for inputs, seen in zip(calls, observed, strict=True)]

    def of_stretch(self, stretch: Stretch, observed: Mapping[int, Array]) -> list[NodeCheck]:
        """The worker must have been fed inputs of this call's shapes."""
        return self._judged([None], [observed], stretch)[0]

    @property
    def _context(self) -> Context:
        """Kernels work in its scratch memory."""
        if not hasattr(self._of_thread, "context"):
            self._of_thread.context = Context(self._binding.model, self._binding.entry.subgraph)
        context: Context = self._of_thread.context
        return context

    def _own(
        self, inputs: Sequence[Array] | None, seen: Mapping[int, Array], stretch: Stretch | None
    ) -> dict[int, Array]:
        with self._turn:
            if inputs is not None:
                self._worker.feed(inputs, self._binding.config.signature)
            nodes = [node.index for node in stretch.nodes] if stretch else None
            return self._worker.replay(seen, nodes=nodes).values

    def _judged(
        self,
        calls: Sequence[Sequence[Array] | None],
        observed: Sequence[Mapping[int, Array]],
        stretch: Stretch | None = None,
    ) -> list[list[NodeCheck]]:
        """Dynamic-range nodes that are off the reference are held against exact arithmetic.

        More schemes of rounding only widen their allowance, so the reference's own is tried alone first.
        """
        binding, pairs = self._binding, list(zip(calls, observed, strict=True))
        model, graph = binding.model, binding.entry.subgraph
        shown = [(by_index(graph.inputs, inputs) if inputs else {}) | dict(seen) for inputs, seen in pairs]
        own = [self._own(inputs, seen, stretch) for inputs, seen in pairs]
        first = [node_checks(binding, *pair) for pair in zip(shown, own, strict=True)]
        checks = [list(of_call) for of_call in first]

        def doubted() -> list[tuple[int, int]]:
            return [
                (call, n)
                for call, of_call in enumerate(checks)
                for n, check in enumerate(of_call)
                if not check.ok
                and check.tensor.dtype is DType.FLOAT32
                and quantizes_inputs(model, check.node)
            ]

        def results(scheme: Scheme) -> list[dict[int, Array]]:
            wanted = {first[call][n].tensor for call, n in doubted()}
            if not calls_are_independent(binding):
                self._start_again()
            with self._turn:
                return [
                    Replayer(self._worker, binding, inputs, seen, seen.__getitem__, scheme).values(wanted)
                    for inputs, seen in zip(calls, shown, strict=True)
                ]

        def judge_again(call: int, n: int, *rounded: Sequence[Mapping[int, Array]]) -> None:
            index, squared = first[call][n].tensor.index, stretch.squared_weights if stretch else {}
            values = [each[call][index] for each in rounded]
            checks[call][n] = against_exact(
                first[call][n], self._context, shown[call], exact[call][index], values, squared
            )

        exact = results("exact") if doubted() else []
        for call, n in doubted():
            if not first[call][n].node.called_subgraphs:  # Whose nodes may each have another scheme.
                judge_again(call, n, own)
        if doubted():
            usual = results("symmetric"), results("asymmetric")
            for call, n in doubted():
                judge_again(call, n, *usual)
        return checks
