"""The types that the runtime's Prepare step gives to outputs, whatever the file declares."""

from dataclasses import replace

from delegatebench.analysis.facts import with_tensor_table
from delegatebench.analysis.op_groups import COMPARISONS
from delegatebench.model import DType, Node, Op, OpKind, Subgraph, Tensor
from delegatebench.model.custom_ops import DETECTION_POSTPROCESS

# Where the operand is whose type the first output takes.
_LIKE_OPERAND: dict[OpKind, int] = {
    **dict.fromkeys((Op.ADD_N, Op.BITWISE_XOR, Op.CEIL, Op.DENSIFY, Op.DYNAMIC_UPDATE_SLICE, Op.EXP), 0),
    **dict.fromkeys((Op.EXPAND_DIMS, Op.FAKE_QUANT, Op.FLOOR, Op.FLOOR_DIV, Op.FLOOR_MOD, Op.GATHER), 0),
    **dict.fromkeys((Op.GATHER_ND, Op.LOGICAL_AND, Op.LOGICAL_OR, Op.MATRIX_DIAG, Op.MATRIX_SET_DIAG), 0),
    **dict.fromkeys((Op.MAXIMUM, Op.MINIMUM, Op.NEG, Op.POW, Op.PRELU, Op.RANGE, Op.RESIZE_BILINEAR), 0),
    **dict.fromkeys((Op.RESIZE_NEAREST_NEIGHBOR, Op.RIGHT_SHIFT, Op.ROUND, Op.STABLEHLO_SHIFT_LEFT), 0),
    **dict.fromkeys((Op.TOPK_V2, Op.ZEROS_LIKE), 0),
    **dict.fromkeys((Op.ADD, Op.DIV, Op.FILL, Op.SCATTER_ND, Op.SELECT, Op.SELECT_V2), 1),
    **dict.fromkeys((Op.SQUARED_DIFFERENCE, Op.SUB), 1),
    **dict.fromkeys((Op.ONE_HOT, Op.SPARSE_TO_DENSE), 2),
}
_ALL_LIKE_OPERAND: dict[OpKind, int] = {Op.SPLIT: 1, Op.SPLIT_V: 0}
_FIXED: dict[OpKind, tuple[DType, ...]] = {
    **dict.fromkeys(COMPARISONS, (DType.BOOL,)),
    **dict.fromkeys((Op.BUCKETIZE, Op.RANK), (DType.INT32,)),
    **dict.fromkeys((Op.DEQUANTIZE, "NumericVerify"), (DType.FLOAT32,)),
    Op.NON_MAX_SUPPRESSION_V4: (DType.INT32, DType.INT32),
    Op.NON_MAX_SUPPRESSION_V5: (DType.INT32, DType.FLOAT32, DType.INT32),
    Op.RFFT2D: (DType.COMPLEX64,),
    Op.WHERE: (DType.INT64,),
    DETECTION_POSTPROCESS: (DType.FLOAT32,) * 4,
}
_NAMED_BY_OPTION: dict[OpKind, str] = {
    Op.ARG_MAX: "output_type",
    Op.ARG_MIN: "output_type",
    Op.SHAPE: "out_type",
}


def with_prepared_types(subgraph: Subgraph) -> Subgraph:
    """The same object if the file has every type right."""
    tensors = list(subgraph.tensors)
    for node in subgraph.nodes:
        for output, dtype in zip(node.outputs, _output_types(node, tensors), strict=False):
            if dtype is not tensors[output.index].dtype and not output.is_constant:
                tensors[output.index] = replace(output, dtype=dtype)
    return with_tensor_table(subgraph, tuple(tensors))


def _output_types(node: Node, tensors: list[Tensor]) -> tuple[DType, ...]:
    """Of as many outputs as Prepare sets."""
    if node.kind in _NAMED_BY_OPTION:
        named = node.options.fields[_NAMED_BY_OPTION[node.kind]]
        return (DType(named),) if named in (DType.INT32, DType.INT64) else ()
    position = _LIKE_OPERAND.get(node.kind, _ALL_LIKE_OPERAND.get(node.kind))
    if position is None or (operand := node.optional_input(position)) is None:
        return _FIXED.get(node.kind, ())
    return (tensors[operand.index].dtype,) * (len(node.outputs) if node.kind in _ALL_LIKE_OPERAND else 1)
