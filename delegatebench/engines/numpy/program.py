"""One subgraph, ready to run: a flat list of kernel calls over a table of values."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from delegatebench.engines.numpy.failures import node_failure
from delegatebench.kernels.registry import Invoke
from delegatebench.model import Array, DType, Node, Subgraph

_OMITTED = -1  # The table's last slot, which always holds None.


class KernelStep(NamedTuple):
    invoke: Invoke
    operands: Callable[[list[Any]], Sequence[Any]]
    target: int | None  # The output's slot, if there is exactly one.
    dead: tuple[int, ...]  # Slots that nothing reads afterwards.
    node: Node


def _fetcher(node: Node) -> Callable[[list[Any]], Sequence[Any]]:
    slots = [_OMITTED if tensor is None else tensor.index for tensor in node.inputs]
    if len(slots) > 1:
        return itemgetter(*slots)
    # With one index, itemgetter would return the bare item.
    return itemgetter(slice(slots[0], slots[0] + 1 or None) if slots else slice(0))


def _steps(calls: Sequence[tuple[Node, Invoke]], kept: Iterable[int]) -> list[KernelStep]:
    needed_later, steps = set(kept), []
    for node, invoke in reversed(calls):
        touched = {tensor.index for tensor in (*node.present_inputs, *node.outputs)}
        target = node.outputs[0].index if len(node.outputs) == 1 else None
        steps.append(KernelStep(invoke, _fetcher(node), target, tuple(touched - needed_later), node))
        needed_later |= touched
    return steps[::-1]


def named_results(node: Node, results: Any) -> dict[int, Array]:
    """What an `Invoke` returned, by tensor index. Arithmetic on rank 0 gives scalars, which become arrays."""
    arrays = [results] if len(node.outputs) == 1 else results
    return {tensor.index: np.asarray(array) for tensor, array in zip(node.outputs, arrays, strict=True)}


class Program:
    """`held` has the constants and variables that the calls read, by tensor index."""

    def __init__(
        self, subgraph: Subgraph, calls: Sequence[tuple[Node, Invoke]], held: Mapping[int, Array]
    ) -> None:
        self.subgraph = subgraph
        self.steps = _steps(calls, [*held, *(tensor.index for tensor in subgraph.outputs)])
        self._held = held
        self._table: list[Any] = [held.get(slot) for slot in range(len(subgraph.tensors) + 1)]
        self._inputs = [tensor.index for tensor in subgraph.inputs]
        self._variable_inputs = [tensor.index for tensor in subgraph.inputs if tensor.is_variable]
        self._outputs = [tensor.index for tensor in subgraph.outputs]

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        values, asarray = self._loaded(inputs), np.asarray
        for invoke, operands, target, dead, node in self.steps:
            try:
                if target is not None:
                    values[target] = asarray(invoke(*operands(values)))
                else:
                    for slot, value in named_results(node, invoke(*operands(values))).items():
                        values[slot] = value
            except Exception as cause:
                raise node_failure(self.subgraph.index, node, cause) from cause
            for slot in dead:
                values[slot] = None
        return [values[slot] for slot in self._outputs]

    def replay(
        self, inputs: Sequence[Array], observed: Mapping[int, Array], nodes: Container[int] | None = None
    ) -> dict[int, Array]:
        """Every node's outputs, each computed from the observed values of its inputs where there are any."""
        tensors = self.subgraph.tensors
        # Another runtime numbers its resources in its own way, and shows its variables only after the run.
        given = {
            slot: value
            for slot, value in observed.items()
            if slot not in self._held and tensors[slot].dtype not in (DType.RESOURCE, DType.VARIANT)
        }
        values = self._loaded([given.get(*pair) for pair in zip(self._inputs, inputs, strict=True)])
        for slot, value in given.items():
            values[slot] = value
        computed: dict[int, Array] = {}
        for step in self.steps:
            if nodes is None or step.node.index in nodes:
                try:
                    results = named_results(step.node, step.invoke(*step.operands(values)))
                except Exception as cause:
                    raise node_failure(self.subgraph.index, step.node, cause) from cause
                computed |= results
                for slot, value in results.items():
                    values[slot] = given.get(slot, value)
        return computed

    def _loaded(self, inputs: Sequence[Array]) -> list[Any]:
        values = self._table.copy()
        for slot, value in zip(self._inputs, inputs, strict=True):
            values[slot] = value
        for slot in self._variable_inputs:  # Kernels update these in place, which must spare the caller's.
            self._held[slot][...] = values[slot]
            values[slot] = self._held[slot]
        return values
