"""Ops that put the same elements in another order."""

from delegatebench.kernels.context import Context
from delegatebench.kernels.movement.operands import derived, integers
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Node, Op


@kernel(Op.TRANSPOSE)
def transpose(node: Node, context: Context) -> Invoke:
    order = derived(context, integers, node.input(1))
    return lambda x, permutation: x.transpose(order(permutation)).copy()
