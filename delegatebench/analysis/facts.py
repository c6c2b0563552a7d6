"""The shapes found so far in one subgraph, and the small values that follow from shapes and constants."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from delegatebench.analysis.op_groups import SHAPE_READERS
from delegatebench.errors import DelegateBenchError
from delegatebench.model import Array, Model, Node, Op, Shape, Subgraph, Tensor

MAX_VALUE_ELEMENTS = 1 << 16  # Anything larger is weights, which analysis never reads.
# What a rule or a kernel raises on operands of a number, rank or value that its op cannot have.
MALFORMED = (DelegateBenchError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class NotKnownError(Exception):
    """Only running the model would tell."""


class KnownValues:
    """Values are computed only when a shape needs them, so most models never load a kernel."""

    def __init__(self, model: Model, subgraph: Subgraph) -> None:
        self.model, self.subgraph = model, subgraph
        self.shapes: list[Shape | None] = [tensor.shape for tensor in subgraph.tensors]
        self._recipes: dict[int, Node] = {}
        self._values: dict[int, Array] = {}

    def note(self, node: Node) -> None:
        """Remember a node, once its shapes are set, if its results do not depend on the model's inputs."""
        operands = node.present_inputs
        if not operands:
            return
        if node.op in SHAPE_READERS and node.outputs:
            if (shape := self.shapes[operands[0].index]) is not None:
                self._values[node.output.index] = np.asarray(
                    shape if node.op is Op.SHAPE else len(shape), node.output.dtype.numpy
                )
        elif all(map(self._has_value, operands)) and all(map(self._is_small, node.outputs)):
            for tensor in node.outputs:
                if not self._has_value(tensor):
                    self._recipes[tensor.index] = node

    def value(self, tensor: Tensor) -> Array:
        pending = [tensor]
        while pending:
            wanted = pending[-1]
            if wanted.index in self._values:
                pending.pop()
            elif not self._has_value(wanted):
                for dependent in pending:  # So that the chain is never walked again.
                    self._recipes.pop(dependent.index, None)
                raise NotKnownError
            elif wanted.index not in self._recipes:
                stored = wanted.value() if wanted.size else np.empty(wanted.shape, wanted.dtype.numpy)
                self._values[wanted.index] = stored
            else:
                node = self._recipes[wanted.index]
                missing = next((t for t in node.present_inputs if t.index not in self._values), None)
                if missing is None:
                    self._fold(node)
                else:
                    pending.append(missing)
        return self._values[tensor.index]

    def _has_value(self, tensor: Tensor) -> bool:
        if tensor.index in self._values or tensor.index in self._recipes:
            return True
        if tensor.is_constant:
            return tensor.size <= MAX_VALUE_ELEMENTS
        return tensor.shape == (0,) == self.shapes[tensor.index]  # An empty constant has no buffer.

    def _is_small(self, tensor: Tensor) -> bool:
        shape = self.shapes[tensor.index]
        return shape is not None and prod(shape) <= MAX_VALUE_ELEMENTS

    def _fold(self, node: Node) -> None:
        """Run the node's kernel. If it has none that works, its results have no value from now on."""
        for tensor in node.outputs:
            self._recipes.pop(tensor.index, None)
        node = with_tensors(node, lambda tensor: with_shape(tensor, self.shapes[tensor.index]))
        self._values.update(evaluate(self.model, self.subgraph, node, self._values))


def evaluate(model: Model, subgraph: Subgraph, node: Node, values: dict[int, Array]) -> dict[int, Array]:
    """The node's results from its operands, both by tensor index. Empty if no kernel can fold it."""
    from delegatebench.kernels.context import Context
    from delegatebench.kernels.registry import find_kernel

    try:
        kernel = find_kernel(node)
        if not kernel.foldable:
            return {}
        with np.errstate(all="ignore"):
            invoke = kernel.prepare(node, Context(model, subgraph, folded=values))
            results = invoke(*(None if tensor is None else values[tensor.index] for tensor in node.inputs))
        pairs = zip(node.outputs, results if len(node.outputs) > 1 else [results], strict=True)
        return {tensor.index: np.asarray(result) for tensor, result in pairs}
    except MALFORMED:
        return {}


def with_shape(tensor: Tensor, shape: Shape | None) -> Tensor:
    return tensor if shape is None or shape == tensor.shape else replace(tensor, shape=shape)


def with_tensors(node: Node, swap: Callable[[Tensor], Tensor]) -> Node:
    inputs = tuple(tensor and swap(tensor) for tensor in node.inputs)
    outputs, intermediates = tuple(map(swap, node.outputs)), tuple(map(swap, node.intermediates))
    return replace(node, inputs=inputs, outputs=outputs, intermediates=intermediates)


def with_shapes(subgraph: Subgraph, shapes: Sequence[Shape | None]) -> Subgraph:
    """The same object if no shape changes. None keeps a tensor's shape."""
    return with_tensor_table(subgraph, tuple(map(with_shape, subgraph.tensors, shapes)))


def with_tensor_table(subgraph: Subgraph, tensors: tuple[Tensor, ...]) -> Subgraph:
    if tensors == subgraph.tensors:
        return subgraph

    def swap(tensor: Tensor) -> Tensor:
        return tensors[tensor.index]

    return replace(
        subgraph,
        tensors=tensors,
        nodes=tuple(with_tensors(node, swap) for node in subgraph.nodes),
        inputs=tuple(map(swap, subgraph.inputs)),
        outputs=tuple(map(swap, subgraph.outputs)),
    )
