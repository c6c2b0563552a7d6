"""Axes, sizes and bounds, which the plugin reads as it builds an op."""

from collections.abc import Mapping

from delegatebench.analysis.op_groups import PADS
from delegatebench.backends.checks import (
    Operands,
    by_op,
    dtype_outside,
    each,
    inputs,
    integers,
    listed,
    masks_set,
    not_constant,
    parameters,
    rank_outside,
)
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import DType, Node, Op, Tensor

from ..ops import BUILDERS, RULES

_REDUCERS = (Op.SUM, Op.MEAN, Op.REDUCE_MAX, Op.REDUCE_MIN)
_ARG_OPS = dict.fromkeys((Op.ARG_MAX, Op.ARG_MIN), inputs(axis=1))
_AS_INT32 = "Give axes, sizes and bounds as int32 in the source model."

_INT32: dict[Op, Operands] = {
    **dict.fromkeys((*_REDUCERS, Op.SLICE, Op.SPLIT, Op.STRIDED_SLICE), parameters),
    **dict.fromkeys((Op.CUMSUM, Op.REVERSE_V2), inputs(axis=1)),
    Op.SPLIT_V: inputs(axis=2),
}
_CONSTANT: dict[Op, Operands] = {
    **_INT32,
    **_ARG_OPS,
    **dict.fromkeys((Op.PAD, Op.PADV2, Op.TRANSPOSE), parameters),
    Op.MIRROR_PAD: inputs(padding_table=1),
    Op.BATCH_TO_SPACE_ND: inputs(block_shape=1, crop_table=2),
    Op.SPACE_TO_BATCH_ND: inputs(block_shape=1, padding_table=2),
    Op.ONE_HOT: inputs(depth=1, on_value=2, off_value=3),
    Op.SCATTER_ND: inputs(shape=2),
    Op.SPLIT_V: inputs(size_list=1, axis=2),
    Op.TILE: inputs(multiples_list=1),
    Op.TOPK_V2: inputs(count=1),
}

RULES.rule(
    "constant",
    ops=_CONSTANT,
    requires="its axes, sizes and bounds are constant",
    fix="Convert with fixed input shapes, so that they fold into constants.",
    upstream=BUILDERS,
)(each(by_op(_CONSTANT), not_constant))


def _typed(name: str, table: Mapping[Op, Operands], *dtypes: DType) -> None:
    requires = f"its axes, sizes and bounds are {listed(dtypes)}"
    RULES.rule(name, ops=table, requires=requires, fix=_AS_INT32, upstream=BUILDERS)(
        each(by_op(table), dtype_outside(dtypes))
    )


_typed("index.int32", {**_INT32, Op.DYNAMIC_UPDATE_SLICE: inputs(start=2)}, DType.INT32)
_typed(
    "index.signed",
    {**_ARG_OPS, Op.TILE: _CONSTANT[Op.TILE], Op.SPLIT_V: inputs(size_list=1)},
    DType.INT32,
    DType.INT64,
)
_typed("index.32_bit", {Op.TOPK_V2: inputs(count=1), Op.ONE_HOT: inputs(depth=1)}, DType.INT32, DType.UINT32)

RULES.rule(
    "reduce.axes",
    ops=_REDUCERS,
    requires="the axes are one number or a list",
    fix="Give the axes as a flat list.",
    upstream=f"{BUILDERS}/reduce_op_builder.cc",
)(each(parameters, rank_outside(0, 1)))

RULES.rule(
    "strided_slice.ellipsis",
    ops=[Op.STRIDED_SLICE],
    requires="there is no ellipsis",
    fix="Spell out every axis in the slice.",
    upstream=f"{BUILDERS}/strided_slice_op_builder.cc",
)(masks_set("ellipsis_mask"))


def _negative(tensor: Tensor, scope: Scope) -> str | None:
    least = min(integers(tensor) or [0])
    return f"holds {least}" if least < 0 else None


RULES.rule(
    "pad.negative",
    ops=PADS,
    requires="no padding is negative",
    fix="Crop with SLICE instead.",
    upstream=f"{BUILDERS}/pad_op_builder.cc",
)(each(inputs(padding_table=1), _negative))


@RULES.rule(
    "reverse.one_axis",
    ops=[Op.REVERSE_V2],
    requires="it reverses one axis",
    fix="Reverse one axis at a time.",
    upstream=f"{BUILDERS}/reverse_op_builder.cc",
)
def one_axis(node: Node, scope: Scope) -> Violation | None:
    axes = node.input(1)
    return None if axes.shape in ((), (1,)) else Violation(f"the axes are {axes.type_text}")


@RULES.rule(
    "gather.batch_dims",
    ops=[Op.GATHER],
    requires="batch_dims is 0",
    fix="Fold the batch into the indices, or use GATHER_ND.",
    upstream=f"{BUILDERS}/gather_op_builder.cc",
)
def batch_dims(node: Node, scope: Scope) -> Violation | None:
    return Violation(f"it is {node.options.batch_dims}") if node.options.batch_dims else None
