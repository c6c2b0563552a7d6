"""Weights past the engine's allowance. They are unpacked for each call of their node, and then dropped."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from delegatebench.backends.numerics import Numerics
from delegatebench.engines.numpy import memory
from delegatebench.engines.numpy.program import named_results
from delegatebench.kernels.context import Context, keep_nothing
from delegatebench.kernels.registry import Invoke, is_foldable
from delegatebench.model import Array, Node, Tensor

_LEAST_ELEMENTS = 1 << 14  # Smaller constants are always held.


@dataclass
class WeightBudget:
    """Bytes of unpacked weights that the engine may still hold."""

    left: int = field(default_factory=lambda: memory.HELD_WEIGHT_BYTES)
    is_exceeded: bool = False


class _Recipe(NamedTuple):
    node: Node
    numerics: Numerics
    folded: dict[int, Array]  # Those of its operands that are held.


class UnheldWeights:
    """For one subgraph. The kernels are the usual ones, prepared again each time."""

    def __init__(self, context: Context, allowance: WeightBudget) -> None:
        self._context, self._allowance = context, allowance
        self._deferred: dict[Tensor, _Recipe] = {}  # Constants that would be folded, by what makes them.
        self._tried: set[Hashable] = set()
        self.nodes: set[Node] = set()

    def takes(self, node: Node) -> bool:
        """Otherwise the node's weights are held, and count against the allowance."""
        if any(tensor in self._deferred for tensor in node.present_inputs):
            return True
        large = (t for t in node.present_inputs if t.size >= _LEAST_ELEMENTS and self._context.is_constant(t))
        if (needed := sum(memory.unpacked_bytes(node, tensor) for tensor in large)) > self._allowance.left:
            self._allowance.is_exceeded = True
            return True
        self._allowance.left -= needed
        return False

    def prepare(self, node: Node, numerics: Numerics) -> Invoke | None:
        """None for a node of constants, which then runs along with each node that reads it."""
        context, operands = self._context, node.present_inputs
        recipe = _Recipe(
            node, numerics, {t.index: context.folded[t.index] for t in operands if t.index in context.folded}
        )
        kind = node.kind, *((tensor.dtype, bool(tensor.block_quantization)) for tensor in operands)
        if kind not in self._tried:  # So that a missing kernel shows now, as it does for any other node.
            self._kernel(recipe)
            self._tried.add(kind)
        is_constant = all(tensor in self._deferred or context.is_constant(tensor) for tensor in operands)
        if is_constant and is_foldable(node) and not set(node.outputs) & set(context.subgraph.outputs):
            self._deferred |= dict.fromkeys(node.outputs, recipe)
            return None
        self.nodes.add(node)
        return lambda *given: self._run(recipe, given)

    def _run(self, recipe: _Recipe, given: tuple[Array | None, ...]) -> Any:
        invoke, constants = self._kernel(recipe)
        operands = zip(recipe.node.inputs, given, strict=True)
        return invoke(*(constants.get(tensor.index, value) if tensor else None for tensor, value in operands))

    def _kernel(self, recipe: _Recipe) -> tuple[Invoke, dict[int, Array]]:
        constants = dict(recipe.folded)
        for tensor in recipe.node.present_inputs:
            if source := self._deferred.get(tensor):
                constants |= named_results(source.node, self._run(source, (None,) * len(source.node.inputs)))
            elif tensor.is_constant and not tensor.is_variable:
                constants[tensor.index] = tensor.value()
        context = replace(self._context, folded=constants, keep=keep_nothing, is_single_use=True)
        return recipe.numerics.prepare(recipe.node, context), constants
