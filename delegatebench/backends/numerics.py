"""How the numpy engine computes the nodes of a delegated partition."""

from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke, find_kernel
from delegatebench.model import Node


class Numerics:
    """The default is the reference arithmetic. Tensors keep their declared types between nodes."""

    fp16 = False

    def prepare(self, node: Node, context: Context) -> Invoke:
        return find_kernel(node).prepare(node, context)
