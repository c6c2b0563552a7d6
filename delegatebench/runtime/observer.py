"""Reading the execution plan of a live interpreter, through a delegate that claims nothing."""

from collections.abc import Iterator
from ctypes import POINTER, addressof, byref, c_void_p
from typing import Any, NamedTuple

from delegatebench.runtime import abi
from delegatebench.runtime.jobs import CPU, XNNPACK

_XNNPACK_KERNEL = b"TfLiteXNNPackDelegate"


class LiveStep(NamedTuple):
    """One entry of an execution plan. `registration` is valid until the plan changes."""

    subgraph: int
    number: int  # The runtime's own: a file node's index, or past those for a partition.
    backend: str
    nodes: tuple[int, ...]
    registration: abi.Registration


class Observer:
    """Apply it once, at any point. The plan can then be read for as long as the interpreter lives."""

    def __init__(self, subgraph_count: int, backend: str, profiler: int | None = None) -> None:
        """Partitions are `backend`'s unless they are XNNPACK's. Later delegates report to `profiler`."""
        self.owners: dict[int, str] = {}  # By delegate, where its kernels' name could mislead.
        self._subgraph_count = subgraph_count
        self._backend = backend
        self._profiler = profiler
        self._contexts: list[c_void_p] = []
        self._delegate = abi.Delegate(prepare=abi.Callback(self._prepare), flags=abi.ALLOW_DYNAMIC_TENSORS)
        self.pointer = addressof(self._delegate)

    def detach(self) -> None:
        """Before the interpreter is destroyed."""
        self._contexts.clear()

    def plans(self) -> dict[int, list[LiveStep]]:
        return {index: list(self._steps(index)) for index in range(len(self._contexts))}

    def described(self) -> list[list[dict[str, Any]]]:
        """Each subgraph's plan, as plain data."""
        return [list(map(_described, plan)) for plan in self.plans().values()]

    def subgraph_of(self, context: int) -> int:
        return [each.value for each in self._contexts].index(context)

    def registration(self, subgraph: int, number: int) -> abi.Registration:
        """The runtime's own record, valid until the plan changes."""
        return self._node(subgraph, number)[1]

    def tensor(self, subgraph: int, index: int) -> abi.CTensor:
        """The runtime's own record, valid until the subgraph is prepared again."""
        tensor: abi.CTensor = abi.CContext.from_address(self._contexts[subgraph].value or 0).tensors[index]
        return tensor

    def _node(self, subgraph: int, number: int) -> tuple[abi.CNode, abi.Registration]:
        node, registration = POINTER(abi.CNode)(), POINTER(abi.Registration)()
        self._get_node(self._contexts[subgraph], number, byref(node), byref(registration))
        return node.contents, registration.contents

    def _prepare(self, address: int, delegate: int) -> int:
        if self._contexts:
            return 0
        context = abi.CContext.from_address(address)
        # The context withdraws these two outside a delegate's Prepare, but they keep working.
        self._get_plan = abi.GetExecutionPlan(context.get_execution_plan)
        self._get_node = abi.GetNode(context.get_node)
        for index in range(self._subgraph_count):
            other = c_void_p()
            if context.acquire_subgraph(address, index, byref(other)) or not other.value:
                return 1
            self._contexts.append(other)
            if self._profiler:
                abi.CContext.from_address(other.value).profiler = self._profiler
            if other.value != address:
                context.release_subgraph(address, index)
        return 0

    def _steps(self, subgraph: int) -> Iterator[LiveStep]:
        context, plan = self._contexts[subgraph], c_void_p()
        self._get_plan(context, byref(plan))
        for number in abi.int_array(plan.value):
            node, kernel = self._node(subgraph, number)
            if kernel.builtin_code == abi.DELEGATE_OP:
                by_name = XNNPACK if kernel.custom_name == _XNNPACK_KERNEL else self._backend
                backend = self.owners.get(node.delegate, by_name)
                yield LiveStep(subgraph, number, backend, _replaced_nodes(node), kernel)
            else:
                yield LiveStep(subgraph, number, CPU, (number,), kernel)


def _described(step: LiveStep) -> dict[str, Any]:
    kernel = step.registration
    return {
        "subgraph": step.subgraph,
        "number": step.number,
        "backend": step.backend,
        "nodes": step.nodes,
        # The runtime's placeholder kernel has no Prepare.
        "is_unresolved": kernel.builtin_code == abi.CUSTOM_OP and not kernel.prepare,
        "has_invoke": bool(kernel.invoke),
        "is_opaque": bool(kernel.opaque_operator),
    }


def _replaced_nodes(node: abi.CNode) -> tuple[int, ...]:
    delegate = abi.Delegate.from_address(node.delegate)
    is_opaque = not delegate.prepare and delegate.opaque_builder
    params = abi.OpaqueDelegateParams if is_opaque else abi.DelegateParams
    return abi.int_array(params.from_address(node.builtin_data).nodes)
