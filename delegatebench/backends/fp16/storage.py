"""Float32 tensors held in fp16."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeAlias

from delegatebench.backends.fp16.rounding import rounded
from delegatebench.backends.numerics import Convert, Numerics, unpacks_constant, with_conversions
from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke
from delegatebench.model import DType, Model, Node, OpKind, Tensor

# None leaves this node to the reference kernel.
Accumulating: TypeAlias = Callable[[Node, Context], Invoke | None]


class Fp16Numerics(Numerics):
    """Rounds every float32 operand and result. Sums are float32, but for the ops in `accumulating`."""

    fp16 = True

    def __init__(self, accumulating: Mapping[OpKind, Accumulating]) -> None:
        self._accumulating = accumulating

    def prepare(self, node: Node, context: Context) -> Invoke:
        loads, stores = list(map(rounding_of, node.inputs)), list(map(rounding_of, node.outputs))
        if unpacks_constant(node, context) or not any([*loads, *stores]):
            return super().prepare(node, context)
        return with_conversions(node, context, partial(self._kernel, node), loads, stores)

    def _kernel(self, node: Node, context: Context) -> Invoke:
        own = self._accumulating.get(node.kind)
        # Every op that has weights has them second.
        is_float = all(t.dtype is DType.FLOAT32 for t in (*node.present_inputs[1:2], *node.outputs))
        return (own(node, context) if own and is_float else None) or super().prepare(node, context)


def has_float32(model: Model) -> bool:
    """Without any, an option for float32 changes nothing, and earns no wider tolerance."""
    nodes = (node for subgraph in model.subgraphs for node in subgraph.nodes)
    return any(t.dtype is DType.FLOAT32 for node in nodes for t in (*node.present_inputs, *node.outputs))


def rounding_of(tensor: Tensor | None) -> Convert | None:
    """A kernel updates a variable in place, so it must get the variable itself."""
    return rounded if tensor and tensor.dtype is DType.FLOAT32 and not tensor.is_variable else None
