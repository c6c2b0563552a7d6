"""Running parts of a model against the reference, on one sample that the whole model fails."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from delegatebench.errors import WORKER_LOST, DelegateBenchError
from delegatebench.evaluate.bindings import without_caches
from delegatebench.evaluate.checker import Checker
from delegatebench.evaluate.excerpts import cut_hides_result, excerpt_binding, held_back
from delegatebench.model import Array, Node, Op, Tensor
from delegatebench.model.editing import excerpt, handed_on
from delegatebench.results.report import Agreement
from delegatebench.verify.agreement import Judged, by_index, end_to_end, may_drift
from delegatebench.verify.tolerance import comparable
from delegatebench.verify.verdict import Exposure

Outcome = TypeVar("Outcome")

_VARIABLE_OPS = (Op.CALL_ONCE, Op.VAR_HANDLE, Op.READ_VARIABLE, Op.ASSIGN_VARIABLE)


@dataclass(frozen=True)
class Part:
    nodes: tuple[int, ...]  # In the original.
    checker: Checker  # Of the excerpt, with the values that reach it.


class Trials:
    """After the first call, variables have changed, so what is read from them is an input of each part."""

    def __init__(self, engine: str, checker: Checker, call: int = 0) -> None:
        self.engine, self.checker, self.binding, self._call = engine, checker, checker.binding, call
        self.graph = self.binding.prepared.model.subgraphs[self.binding.entry.subgraph.index]
        reference = checker.reference_tensors[call]
        # By tensor index. It lacks what the reference folds, so those nodes travel with their readers.
        self.expected = by_index(self.graph.inputs, checker.calls[call]) | reference.values
        computed = {*reference.values, *reference.handles}
        self._running = [
            node
            for node in self.graph.nodes
            if (not node.outputs or any(tensor.index in computed for tensor in node.outputs))
            and not (call and node.op in _VARIABLE_OPS)
        ]

    @cached_property
    def exposure(self) -> Exposure:
        """Empty if the engine cannot run the model with every tensor exposed."""
        return _if_it_runs(lambda: self.checker.check_nodes(self.engine)[self._call]) or Exposure({}, [])

    def cut_points(self) -> list[int]:
        return [node.index for node in self._running if self.results_of(node)]

    def results_of(self, node: Node) -> list[Tensor]:
        return [tensor for tensor in node.outputs if tensor.index in self.expected]

    def suspect(self) -> int | None:
        """The first node that is wrong with every tensor exposed, even if later nodes mask that."""
        return next((check.node.index for check in self.exposure.checks if not check.ok), None)

    def cut(self, last: int) -> Part:
        return self.part((node for node in self._running if node.index <= last), self._cut_outputs(last))

    def check_cut(self, last: int) -> Judged | None:
        """The deciding check of the cut model, reusing the whole one's tensors. None if it cannot run."""
        cut = _if_it_runs(lambda: self.cut(last).checker)
        if cut is None or (actual := _if_it_runs(lambda: cut.outputs(self.engine)[0])) is None:
            return None
        if cut_hides_result(self.engine, self.graph, self._cut_outputs(last), cut.binding):
            return None
        outputs, (observed, checks) = self._cut_outputs(last), self.exposure
        checks = [check for check in checks if check.node.index <= last]
        # A cut can end on a sum whose terms cancel, which leaves nothing but rounding.
        rounding = max((check.tolerance.absolute for check in checks if check.ok), default=0)
        actual, expected = self._with_masks_alike(outputs, actual, self.expected)
        found = end_to_end(cut.binding, actual, expected, rounding)
        if found.ok or found.is_all_nan or not may_drift(cut.binding):
            return found
        if not observed:
            return None
        if wrong := next((check for check in checks if not check.ok), None):
            return wrong
        if any(tensor.index not in observed for tensor in outputs):  # It was checked in stretches.
            return max(checks, key=lambda check: check.usage, default=None)
        return end_to_end(cut.binding, *self._with_masks_alike(outputs, actual, observed), rounding)

    def _with_masks_alike(
        self, tensors: Sequence[Tensor], actual: Sequence[Array], known: Mapping[int, Array]
    ) -> tuple[Sequence[Array], Sequence[Array]]:
        """A cut has lost the softmax that makes a mask's size harmless."""
        pairs = [
            comparable(got, known[tensor.index], self.graph, tensor)
            for got, tensor in zip(actual, tensors, strict=True)
        ]
        return [got for got, _ in pairs], [want for _, want in pairs]

    def check(self, part: Part) -> Agreement | None:
        """What `diff` would say of the part. None if it cannot run."""
        return _if_it_runs(lambda: part.checker.check(self.engine))

    def part(self, nodes: Iterable[Node], outputs: Sequence[Tensor]) -> Part:
        piece = excerpt(self.binding.prepared.model, self.graph.index, nodes, outputs, self.expected)
        inputs = [self.expected[tensor.index] for tensor in piece.inputs]
        binding = excerpt_binding(piece, without_caches(self.binding.config), self._held_back)
        checker = Checker(self.checker.worker, binding, [inputs])
        return Part(tuple(node.index for node in piece.nodes), checker)

    def _cut_outputs(self, last: int) -> list[Tensor]:
        results = {tensor for node in self._running for tensor in self.results_of(node)}
        return [tensor for tensor in handed_on(self.graph, last) if tensor in results]

    @cached_property
    def _held_back(self) -> set[int]:
        return held_back(self.engine, self.binding)


def _if_it_runs(attempt: Callable[[], Outcome]) -> Outcome | None:
    """An engine may refuse an edited model. A crash or a hang still ends the search."""
    try:
        return attempt()
    except WORKER_LOST:
        raise
    except DelegateBenchError:
        return None
