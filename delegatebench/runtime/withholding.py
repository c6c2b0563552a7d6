"""Keeping nodes from a real delegate, which has no option for that."""

from collections.abc import Collection
from ctypes import addressof

from delegatebench.runtime import abi
from delegatebench.runtime.observer import Observer


class Withholder:
    """Two delegates that claim nothing. Between them, the nodes carry an op code that no delegate knows.

    The nodes stay in the plan, since a delegate must see every reader of a constant that it would unpack.
    After a resize the runtime applies its delegates again, and these two with them.
    """

    def __init__(self, observer: Observer, nodes: Collection[tuple[int, int]]) -> None:
        self._observer, self._nodes = observer, [(subgraph, index) for subgraph, index in nodes]
        self._op_codes: dict[tuple[int, int], int] = {}
        self._delegates = [
            abi.Delegate(prepare=abi.Callback(prepare), flags=abi.ALLOW_DYNAMIC_TENSORS)
            for prepare in (self._hide, self._reveal)
        ]
        self.hide, self.reveal = map(addressof, self._delegates)

    def _hide(self, context: int, delegate: int) -> int:
        subgraph = self._observer.subgraph_of(context)
        for node in self._nodes:
            if node[0] == subgraph:
                registration = self._observer.registration(*node)
                self._op_codes.setdefault(node, registration.builtin_code)
                registration.builtin_code = abi.NO_SUCH_OP
        return 0

    def _reveal(self, context: int, delegate: int) -> int:
        subgraph = self._observer.subgraph_of(context)
        for node, op_code in self._op_codes.items():
            if node[0] == subgraph:
                self._observer.registration(*node).builtin_code = op_code
        return 0
