"""One sample's agreement: from its outputs alone, or from the checks of its nodes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from delegatebench.config.binding import Binding
from delegatebench.inputs.calls import Calls
from delegatebench.model import Array
from delegatebench.results.report import Agreement
from delegatebench.verify.agreement import NodeCheck, end_to_end, may_drift


class Exposure(NamedTuple):
    """One call with every tensor exposed."""

    observed: Mapping[int, Array]  # The engine's tensors, by index. Of a large model, only its outputs.
    checks: Sequence[NodeCheck]  # Each node, recomputed from those.


class Verdict:
    def __init__(self, binding: Binding, actual: Calls, expected: Calls) -> None:
        self._binding, self._actual = binding, actual
        self._found = found = [end_to_end(binding, *pair) for pair in zip(actual, expected, strict=True)]
        self._worst = max(range(len(found)), key=lambda call: found[call].usage)
        self._first_off = next((call for call, each in enumerate(found) if not each.ok), self._worst)
        self._drifts = not found[self._worst].ok and may_drift(binding)
        self._all_nan = [call for call, each in enumerate(found) if each.is_all_nan]

    @property
    def needs_nodes(self) -> bool:
        return self._drifts and not self._all_nan

    def end_to_end(self) -> Agreement:
        return self._of_call(self._all_nan[0] if self._drifts and self._all_nan else self._first_off)

    def without_nodes(self, why: str) -> Agreement:
        return self._of_call(self._first_off, why)

    def by_node(self, exposures: Sequence[Exposure]) -> Agreement:
        for call, (observed, checks) in enumerate(exposures):
            if failed := next((check for check in checks if not check.ok), None):
                return self._of_call(call, f"{failed.node} is {failed.difference}", failed)
            exposed = [observed[tensor.index] for tensor in self._binding.entry.subgraph.outputs]
            if not checks or not end_to_end(self._binding, exposed, self._actual[call]).ok:
                return self._of_call(
                    max(call, self._first_off), "exposing the nodes' outputs changes the engine's result"
                )
        furthest = max((check for each in exposures for check in each.checks), key=lambda check: check.usage)
        return self._of_call(self._worst, f"the worst node is {furthest.difference}", furthest)

    def _of_call(self, call: int, detail: str | None = None, by_node: NodeCheck | None = None) -> Agreement:
        return self._found[call].agreement(detail, by_node, call=call, calls=len(self._found))
