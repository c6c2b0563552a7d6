"""Keeping nodes from a real delegate, which has no option for that."""

from collections.abc import Collection
from ctypes import addressof

from delegatebench.engines.litert import abi
from delegatebench.engines.litert.observer import Observer
from delegatebench.model import Op
from delegatebench.partitioning.placer import NodeId

_NO_SUCH_OP = int(Op.PLACEHOLDER_FOR_GREATER_OP_CODES)


class Withholder:
    """Two delegates that claim nothing. Between them, the nodes carry an op code that no delegate knows.

    The nodes stay in the plan, since a delegate must see every reader of a constant that it would unpack.
    After a resize the runtime applies its delegates again, and these two with them.
    """

    def __init__(self, observer: Observer, nodes: Collection[NodeId]) -> None:
        self._observer, self._nodes = observer, nodes
        self._op_codes: dict[NodeId, int] = {}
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
                registration.builtin_code = _NO_SUCH_OP
        return 0

    def _reveal(self, context: int, delegate: int) -> int:
        subgraph = self._observer.subgraph_of(context)
        for node, op_code in self._op_codes.items():
            if node[0] == subgraph:
                self._observer.registration(*node).builtin_code = op_code
        return 0
