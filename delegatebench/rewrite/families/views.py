"""Ops that only give their input another shape."""

from delegatebench.analysis.op_groups import REDUCERS, VIEWS
from delegatebench.model import Node, Op, Tensor
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft, require_no_activation
from delegatebench.rewrite.preconditions import recognise
from delegatebench.rewrite.sizes.extents import (
    product,
)

_SELECTING = (Op.PACK, Op.UNPACK, Op.CONCATENATION, Op.SLICE, Op.TILE, Op.BROADCAST_TO, Op.PAD, Op.SPLIT_V)


@rewrite(
    "view.reshape",
    ops=(*VIEWS, *_SELECTING, *REDUCERS),
    pattern="SQUEEZE, EXPAND_DIMS, a chain of reshapes, or another op that leaves every value in its place",
    replacement="One RESHAPE, or nothing",
    any_size=True,
)
def as_reshape(node: Node, draft: Draft) -> Tensor:
    source, shape = node.input(0), draft.shape(node.output)
    recognise(len(node.outputs) == 1 and node.output.size == source.size > 0)
    require_no_activation(node)
    if product(shape) != product(draft.shape(source)):
        draft.require_one_size(source, node.output)
    result = draft.reshape(source, shape)
    if node.op is Op.RESHAPE and not draft.absorbed and result is not source:
        operand = node.optional_input(1)
        recognise(not (operand and operand.is_constant))  # Or it would be the same node again.
    return result
