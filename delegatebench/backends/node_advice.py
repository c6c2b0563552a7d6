"""Advice for an op that a delegate lacks, where it depends on the node's operands or neighbours.

Each function returns None when the op's usual advice fits the node.
"""

from collections.abc import Callable

from delegatebench.backends.rules import Fix, Scope
from delegatebench.model import Node, Op, OpKind, Tensor

_CACHE_UPDATE = (
    "It writes into a buffer that outlives the call, such as a KV cache. Return only the new rows and let "
    "the app write them; if later nodes read them, join them to the cache with CONCATENATION."
)
_POOL_PADDING = "Zero padding gives the same result if the input is never negative, as after a ReLU."


def _is_fixed(tensor: Tensor | None, scope: Scope) -> bool:
    """A constant, also one that is stored in float16 or sparse and unpacked by a node."""
    if tensor is None:
        return False
    producer = scope.subgraph.producer(tensor)
    if producer and producer.op in (Op.DEQUANTIZE, Op.DENSIFY):
        return all(source.is_constant for source in producer.present_inputs)
    return tensor.is_constant


def _matmul(node: Node, scope: Scope) -> str | None:
    fixed = [tensor for tensor in node.present_inputs if _is_fixed(tensor, scope)]
    if not fixed:
        return (
            "Both operands are computed at run time, as in attention, so no layer with fixed weights can "
            "replace it. Use a delegate that has the op, or for small matrices a broadcast MUL and a sum."
        )
    if all(size == 1 for size in fixed[-1].shape[:-2]):
        return None
    return "Its constant operand has a matrix for each batch. Split the batch into dense layers."


def _unless_second_is_fixed(advice: str) -> Callable[[Node, Scope], str | None]:
    return lambda node, scope: None if _is_fixed(node.optional_input(1), scope) else advice


def _padding(node: Node, scope: Scope) -> str | None:
    readers = [reader for tensor in node.outputs for reader in scope.subgraph.consumers(tensor)]
    if not readers or any(reader.op is not Op.MAX_POOL_2D for reader in readers):
        return None
    return Fix(
        f"It pads a max pool's input. Give the pool SAME padding instead, or use PAD. {_POOL_PADDING}",
        pytorch="It is a max pool's padding, as in MaxPool2d(padding=1). Put a ZeroPad2d before a pool "
        f"with padding=0. {_POOL_PADDING}",
    )


def _update_slice(node: Node, scope: Scope) -> str | None:
    if (target := node.optional_input(0)) is None:
        return None
    producer = scope.subgraph.producer(target)
    if target in scope.subgraph.inputs or (producer and producer.op is Op.READ_VARIABLE):
        return _CACHE_UPDATE
    if all(_is_fixed(start, scope) for start in node.inputs[2:]):
        return "Its position is constant, so SLICE the parts that stay, and join them with CONCATENATION."
    return "Its position is computed at run time. Blend the new values in with a float mask instead."


def _composite(node: Node, scope: Scope) -> str | None:
    return _CACHE_UPDATE if node.composite in ("odml.cache_update", "odml.update_kv_cache") else None


_LOOKUP = _unless_second_is_fixed(
    "Its indices are given at run time. Look the values up in the app, and pass them in as an input; "
    "if the model computes the indices, multiply by a one-hot matrix."
)
BY_NODE: dict[OpKind, Callable[[Node, Scope], str | None]] = {
    Op.BATCH_MATMUL: _matmul,
    Op.DIV: _unless_second_is_fixed(
        "The divisor is computed at run time. If it is a square root, as in a norm, multiply by RSQRT; "
        "otherwise use a delegate that has the op."
    ),
    Op.POW: _unless_second_is_fixed("The exponent is computed at run time. Use a delegate that has the op."),
    Op.GATHER: _LOOKUP,
    Op.GATHER_ND: _LOOKUP,
    Op.PADV2: _padding,
    Op.DYNAMIC_UPDATE_SLICE: _update_slice,
    Op.STABLEHLO_DYNAMIC_UPDATE_SLICE: _update_slice,
    Op.STABLEHLO_COMPOSITE: _composite,
}
