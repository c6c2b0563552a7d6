"""Rules for the ops that move values."""

from functools import partial

import numpy as np

from delegatebench.backends.checks import FIXED_SHAPES, counted, each, not_constant, parameters
from delegatebench.backends.rules import Scope, Violation
from delegatebench.model import DType, Node, Op

from ..ops import BUILDERS, PADS, rule

_REFLECT = 0
_PAD = f"{BUILDERS}/pad_op_builder.cc: IsPadOpSupported"
_reshape = partial(rule, ops=[Op.RESHAPE], upstream=f"{BUILDERS}/reshape_op_builder.cc: IsReshapeOpSupported")


def paddings_as_read(node: Node) -> list[list[int]] | None:
    """The delegate takes the table's first eight 32-bit words, whatever its type."""
    table = node.input(1)
    if not table.is_constant or table.shape != (4, 2) or table.dtype not in (DType.INT32, DType.INT64):
        return None
    words: list[list[int]] = np.frombuffer(table.value().tobytes(), "<i4", 8).reshape(4, 2).tolist()
    return words


@rule(
    "concatenation",
    ops=[Op.CONCATENATION],
    requires="two or more tensors of rank 3 or 4 are joined along their last axis",
    fix="Join along the channels. If the result is an output, return the parts and join them in the app.",
    upstream=f"{BUILDERS}/concatenation_op_builder.cc: IsConcatenationOpSupported",
)
def concatenation(node: Node, scope: Scope) -> Violation | None:
    rank, axis = node.input(0).rank, node.options.axis
    if len(node.inputs) < 2:
        return Violation(f"it has {counted(len(node.inputs), 'input')}")
    if rank not in (3, 4) or axis not in (-1, rank - 1):
        return Violation(f"the rank is {rank} and the axis is {axis}")
    return None


@rule(
    "pad.table",
    ops=PADS,
    requires="the paddings are constant, and for a tensor of rank 4",
    fix="Pad a tensor of rank 4, by constant amounts.",
    upstream=_PAD,
)
def padding_table(node: Node, scope: Scope) -> Violation | None:
    if paddings_as_read(node):
        return None
    table = node.input(1)
    return Violation(f"the table {not_constant(table, scope) or f'is {table.type_text}'}")


@rule(
    "pad.axes",
    ops=PADS,
    requires="neither the batch nor the channels are padded",
    fix="Add channels by a CONCATENATION with a constant.",
    upstream=_PAD,
)
def padded_axes(node: Node, scope: Scope) -> Violation | None:
    read = paddings_as_read(node)
    if not read or not any(read[0] + read[3]):
        return None
    if node.input(1).dtype is DType.INT64:
        return Violation(f"it reads the int64 paddings as {read}", "Give the paddings as int32.")
    return Violation(f"the paddings are {read}")


@rule(
    "mirror_pad.mode",
    ops=[Op.MIRROR_PAD],
    requires="the mode is REFLECT",
    fix="Train with REFLECT or with zero padding.",
    upstream=f"{BUILDERS}/pad_op_builder.cc: IsMirrorPadOpSupported",
)
def mirror_mode(node: Node, scope: Scope) -> Violation | None:
    is_reflect = node.options.stored and node.options.mode == _REFLECT
    return None if is_reflect else Violation("it is SYMMETRIC" if node.options.stored else "it is not given")


@_reshape(
    "reshape.coreml_version",
    requires="coreml_version is 2",
    fix="Keep tensors at rank 4 until the model's end, or set options.coreml_version=2.",
)
def reshape_version(node: Node, scope: Scope) -> Violation | None:
    version = scope.options["coreml_version"]
    return None if version == 2 else Violation(f"it is {version}")


@_reshape(
    "reshape.shape",
    requires="the new shape is a constant int32 list of 3 or 4 lengths",
    fix="Keep tensors at rank 3 or 4 until the model's end, and convert with fixed input shapes.",
)
def new_shape(node: Node, scope: Scope) -> Violation | None:
    if len(node.inputs) == 1:
        rank = len(node.options.new_shape or ())
        return None if rank in (3, 4) else Violation(f"it has {rank}")
    shape = node.input(1)
    if found := not_constant(shape, scope):
        return Violation(f"it {found}", FIXED_SHAPES)
    is_allowed = shape.dtype is DType.INT32 and shape.shape in ((3,), (4,))
    return None if is_allowed else Violation(f"it is {shape.type_text}")


rule(
    "resize_bilinear.size",
    ops=[Op.RESIZE_BILINEAR],
    requires="the size is constant",
    fix=FIXED_SHAPES,
    upstream=f"{BUILDERS}/resize_bilinear_op_builder.cc: IsResizeBilinearOpSupported",
)(each(parameters, not_constant))
