"""Which nodes the CPU kernels fold while they prepare, and which leave an output unsized until run time."""

from collections.abc import Callable, Sequence
from math import prod

from delegatebench.analysis import op_groups as groups
from delegatebench.model import DType, Node, Op, Shape, Tensor
from delegatebench.model.names import readable

HEAP_TYPES = frozenset({DType.STRING, DType.RESOURCE, DType.VARIANT})  # Dynamic from the moment of loading.
_MAX_FOLDED_PRODUCT = 8
_FOLDED = frozenset(
    {Op.RESHAPE, Op.CONCATENATION, Op.GATHER, Op.MUL, Op.RANGE, Op.STRIDED_SLICE, Op.TILE, Op.BROADCAST_ARGS}
)
_SIZED_BY_DATA = frozenset({Op.UNIQUE, Op.EMBEDDING_LOOKUP_SPARSE})
_BLIND_TO_FOLDING = frozenset({Op.TRANSPOSE_CONV, Op.DILATE})  # These accept only a stored constant.

# The operands that a kernel needs in order to size its output, by position.
_SIZING_OPERANDS: dict[Op, dict[int, str]] = {
    **{op: {1: "axes"} for op in groups.REDUCERS},
    **{op: {1: "axis"} for op in (Op.ARG_MAX, Op.ARG_MIN, Op.EXPAND_DIMS)},
    **{op: {1: "paddings"} for op in groups.PADS},
    **{op: {1: "size"} for op in groups.RESIZES},
    **{op: {0: "shape"} for op in (*groups.FILLS, Op.TRANSPOSE_CONV, Op.CONV_3D_TRANSPOSE)},
    **{op: {1: "shape"} for op in (Op.RESHAPE, Op.BROADCAST_TO, Op.SPARSE_TO_DENSE)},
    **{op: {2: "output size"} for op in groups.SUPPRESSIONS},
    **{op: {1: "segment ids", 2: "segment count"} for op in groups.UNSORTED_SEGMENTS},
    Op.BATCH_TO_SPACE_ND: {1: "block shape", 2: "crops"},
    Op.DILATE: {1: "dilations"},
    Op.MULTINOMIAL: {0: "logits", 1: "sample count"},
    Op.ONE_HOT: {1: "depth"},
    Op.RANGE: {0: "start", 1: "limit", 2: "step"},
    Op.RFFT2D: {1: "length"},
    Op.SCATTER_ND: {2: "shape"},
    Op.SEGMENT_SUM: {1: "segment ids", 0: "data"},
    Op.SLICE: {1: "begin", 2: "size"},
    Op.SPACE_TO_BATCH_ND: {1: "block shape", 2: "paddings"},
    Op.SPLIT: {0: "axis"},
    Op.SPLIT_V: {1: "sizes", 2: "axis"},
    Op.STRIDED_SLICE: {1: "begin", 2: "end", 3: "strides"},
    Op.TILE: {1: "multiples"},
    Op.TOPK_V2: {1: "k"},
    Op.TRANSPOSE: {1: "permutation"},
    Op.WHERE: {0: "condition"},
}


def has_open_dimension(tensor: Tensor) -> bool:
    return -1 in (tensor.shape_signature or ())


def is_folded(node: Node, is_fixed: Callable[[Tensor], bool], shapes: Sequence[Shape | None]) -> bool:
    """Whether a static node's output becomes persistent. `is_fixed` means stored or persistent."""
    if node.op is Op.REDUCE_PROD and node.outputs:
        foldable = prod(shapes[node.output.index] or ()) <= _MAX_FOLDED_PRODUCT
    else:
        foldable = node.op in _FOLDED
    return node.op in groups.SHAPE_READERS or (foldable and all(map(is_fixed, node.present_inputs)))


def why_dynamic(node: Node, is_fixed: Callable[[Tensor], bool], shapes: Sequence[Shape | None]) -> str | None:
    """What makes an output of the node dynamic, calls aside, given that every earlier node is static."""
    op = node.op
    for tensor in node.outputs:
        if tensor.dtype in HEAP_TYPES and op is not Op.VAR_HANDLE:
            return f"produces a {tensor.dtype} tensor, which the runtime always allocates dynamically"
    if op in _SIZED_BY_DATA:
        return "has an output whose size depends on its data"
    if op is Op.READ_VARIABLE and not node.output.shape:
        return "reads a scalar or unranked variable, which the runtime sizes only when it runs"
    if op not in _SIZING_OPERANDS or (
        op is Op.SLICE and node.output.shape and not has_open_dimension(node.output)
    ):
        return None

    operands = {3: "strides"} if op is Op.STRIDED_SLICE and node.options.offset else _SIZING_OPERANDS[op]
    for position, role in operands.items():
        operand = node.optional_input(position)
        if operand and not (operand.is_constant if op in _BLIND_TO_FOLDING else is_fixed(operand)):
            return f'takes its {role} from "{readable(operand.name)}", which is not a constant'
    if op in (Op.SLICE, Op.TOPK_V2) and has_open_dimension(source := node.input(0)):
        signature = list(source.shape_signature or ())
        return f'reads "{readable(source.name)}", whose shape signature {signature} is open'
    if op in (Op.PAD, Op.PADV2) and shapes[node.input(0).index] == ():
        return "pads a scalar or unranked tensor, which the runtime sizes only when it runs"
    return None
