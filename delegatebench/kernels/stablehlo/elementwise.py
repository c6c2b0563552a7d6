"""Binary ops, on their own or as the body of a scatter or a window."""

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.context import Context
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Node, Op, Subgraph

_STABLEHLO: dict[Op, np.ufunc] = {
    Op.STABLEHLO_ADD: np.add,
    Op.STABLEHLO_MULTIPLY: np.multiply,
    Op.STABLEHLO_MAXIMUM: np.maximum,
    Op.STABLEHLO_MINIMUM: np.minimum,
    Op.STABLEHLO_AND: np.bitwise_and,
    Op.STABLEHLO_OR: np.bitwise_or,
    Op.STABLEHLO_SHIFT_LEFT: np.left_shift,
}
_BODIES: dict[Op, np.ufunc] = {
    **_STABLEHLO,
    Op.ADD: np.add,
    Op.MUL: np.multiply,
    Op.MAXIMUM: np.maximum,
    Op.MINIMUM: np.minimum,
    Op.LOGICAL_AND: np.logical_and,
    Op.LOGICAL_OR: np.logical_or,
}


def body_function(node: Node, body: Subgraph) -> np.ufunc:
    """The runtime never runs such a body: it reads the name of its one op."""
    if len(body.nodes) != 1 or body.nodes[0].op not in _BODIES:
        found = ", ".join(inner.op_name for inner in body.nodes) or "nothing"
        raise UnsupportedOpError(f"{node.op_name} with a body of {found}")
    return _BODIES[body.nodes[0].op]


@kernel(*_STABLEHLO)
def binary(node: Node, context: Context) -> Invoke:
    function = _STABLEHLO[node.op]
    return lambda a, b: np.asarray(function(a, b))
