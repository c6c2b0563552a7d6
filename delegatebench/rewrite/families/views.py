"""Ops that only give their input another shape."""

from delegatebench.analysis.op_groups import REDUCERS, VIEWS
from delegatebench.model import Node, Op, Tensor
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft, require

_SELECTING = (Op.PACK, Op.UNPACK, Op.CONCATENATION, Op.SLICE, Op.TILE, Op.BROADCAST_TO, Op.PAD, Op.SPLIT_V)


@rewrite(
    "view.reshape",
    ops=(*VIEWS, *_SELECTING, *REDUCERS),
    pattern="SQUEEZE, EXPAND_DIMS, a chain of reshapes, or another op that leaves every value in its place",
    replacement="One RESHAPE, or nothing",
)
def as_reshape(node: Node, draft: Draft) -> Tensor | None:
    source = node.input(0)
    if len(node.outputs) > 1 or node.output.size != source.size or not source.size:
        return None
    require(not node.options.fields.get("fused_activation_function"))
    result = draft.reshape(source, node.output.shape)
    if node.op is Op.RESHAPE and not draft.absorbed and result is not source:
        shape = node.optional_input(1)
        require(not (shape and shape.is_constant))  # Or it would be the same node again.
    return result


@rewrite(
    "view.open_reshape",
    ops=[Op.SQUEEZE, Op.EXPAND_DIMS],
    pattern="SQUEEZE or EXPAND_DIMS with one open axis",
    replacement="RESHAPE, with -1 for that axis",
    needs_shapes=False,
)
def as_open_reshape(node: Node, draft: Draft) -> Tensor:
    declared = [tensor.shape_signature or () for tensor in (node.input(0), node.output)]
    require(draft.is_open and all(shape.count(-1) == 1 for shape in declared))
    # Without a list of axes, SQUEEZE would drop the open one whenever it is 1.
    require(node.op is Op.EXPAND_DIMS or node.options.squeeze_dims)
    return draft.op(Op.RESHAPE, [node.input(0), draft.integers(declared[1])], draft.tensor(node.output))
