"""How the numpy engine computes the nodes of a delegated partition."""

from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, cast

from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke, find_kernel
from delegatebench.model import Array, Node, Op

Convert: TypeAlias = Callable[[Array], Array]


class Numerics:
    """The default is the reference arithmetic. Tensors keep their declared types between nodes.

    Each partition has an instance of its own, which prepares its nodes in order.
    """

    fp16 = False

    def prepare(self, node: Node, context: Context) -> Invoke:
        return find_kernel(node).prepare(node, context)


def unpacks_constant(node: Node, context: Context) -> bool:
    """Delegates do this on the host as they start, whatever their own arithmetic."""
    return node.op in (Op.DEQUANTIZE, Op.DENSIFY) and context.is_constant(node.input(0))


def with_conversions(
    node: Node,
    context: Context,
    prepare: Callable[[Context], Invoke],
    loads: Sequence[Convert | None],
    stores: Sequence[Convert | None],
) -> Invoke:
    """Converts a kernel's operands and results, slot by slot. It is prepared on the converted constants."""
    constants: dict[int, Array] = {}
    readers: list[Callable[[Any], Any]] = []
    for tensor, load in zip(node.inputs, loads, strict=True):
        reader = context.packed(tensor, load) if tensor and load else _unchanged
        if tensor and load and (value := context.constant(tensor)) is not None:
            constants[tensor.index] = reader(value)
        readers.append(reader)
    writers = [store or _unchanged for store in stores]
    folded = cast("dict[int, Array]", ChainMap(constants, context.folded))
    compute = prepare(replace(context, folded=folded))

    def invoke(*operands: Array | None) -> Any:
        results = compute(*(read(operand) for read, operand in zip(readers, operands, strict=True)))
        if len(writers) == 1:
            return writers[0](results)
        return tuple(write(result) for write, result in zip(writers, results, strict=True))

    return invoke


def _unchanged(value: Any) -> Any:
    return value
