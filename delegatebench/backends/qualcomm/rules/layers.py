"""Rules on the data of single ops."""

import numpy as np

from delegatebench.analysis.op_groups import PADS
from delegatebench.backends.checks import (
    EIGHT_BIT,
    FLOATS,
    all_outputs,
    each,
    inputs,
    joined,
    listed,
    quantization_text,
    same_dtype,
)
from delegatebench.backends.rules import Check, Scope, Violation
from delegatebench.model import Activation, DType, Node, Op, Tensor

from ..ops import BUILDERS, COMPOSE, NORMS, RULES

QUANTIZED = (*EIGHT_BIT, DType.INT16, DType.UINT16)
_INT32 = np.iinfo(np.int32)


def _typed(position: int, quantized: tuple[DType, ...], plain: tuple[DType, ...]) -> Check:
    """To the SDK, int8 with a scale and int8 without one are different types."""

    def fault(tensor: Tensor, scope: Scope) -> str | None:
        is_narrow = tensor.dtype in (DType.INT2, DType.INT4)  # These are handed over as quantized int8.
        if tensor.dtype in plain and (tensor.dtype in FLOATS or not tensor.quantization):
            return None
        if (is_narrow and DType.INT8 in quantized) or (tensor.dtype in quantized and tensor.quantization):
            return None
        return f"is {tensor.dtype}, with {quantization_text(tensor)}"

    return each(inputs(**{"value" if position else "input": position}), fault)


def _type_rule(
    name: str, ops: tuple[Op, ...], position: int, quantized: tuple[DType, ...], *plain: DType, fix: str
) -> None:
    what = "its values are" if position else "the input is"
    requires = f"{what} {listed(plain)}, or quantized {listed(quantized)}"
    RULES.rule(name, ops=ops, requires=requires, fix=fix, upstream=BUILDERS)(
        _typed(position, quantized, plain)
    )


_type_rule("pad.type", PADS, 0, QUANTIZED, *FLOATS, fix="Pad in the app, or after a CAST to float32.")
_type_rule(
    "pad.value",
    (Op.PADV2,),
    2,
    EIGHT_BIT,
    DType.FLOAT32,
    fix="Pad with zeros, or concatenate a constant border.",
)
_type_rule(
    "broadcast_to.type",
    (Op.BROADCAST_TO,),
    0,
    QUANTIZED,
    DType.BOOL,
    DType.FLOAT32,
    DType.INT32,
    fix="Let the next op broadcast, or use int32 or float32.",
)
_type_rule(
    "one_hot.type",
    (Op.ONE_HOT,),
    2,
    (*EIGHT_BIT, DType.UINT16),
    DType.FLOAT32,
    fix="Make the one-hot vectors float32, and cast them afterwards.",
)

RULES.rule(
    "one_hot.same_type",
    ops=[Op.ONE_HOT],
    requires="its two values and its output have one type",
    fix="Convert the model again.",
    upstream=f"{BUILDERS}/onehot_op_builder.cc",
)(same_dtype(joined(inputs(on_value=2, off_value=3), all_outputs)))


@RULES.rule(
    "leaky_relu.per_tensor",
    ops=[Op.LEAKY_RELU],
    requires="the input has at most one scale",
    fix="Quantize activations per tensor.",
    upstream=f"{BUILDERS}/leaky_relu_op_builder.cc",
)
def one_scale(node: Node, scope: Scope) -> Violation | None:
    source = node.input(0)
    is_per_channel = source.quantization and source.quantization.per_channel
    return Violation(f"it has {quantization_text(source)}") if is_per_channel else None


@RULES.rule(
    "dynamic_update_slice.rank",
    ops=[Op.DYNAMIC_UPDATE_SLICE],
    requires="the input and the update have the same rank, of 2 or more",
    fix="Add a leading axis of 1, and update along the second axis.",
    upstream=f"{BUILDERS}/dynamic_update_slice_op_builder.cc",
)
def update_rank(node: Node, scope: Scope) -> Violation | None:
    ranks = node.input(0).rank, node.input(1).rank
    return None if ranks[0] == ranks[1] >= 2 else Violation(f"they have ranks {listed(ranks, 'and')}")


@RULES.rule(
    "bias.int32_range",
    ops=[Op.CONV_2D, Op.FULLY_CONNECTED, Op.TRANSPOSE_CONV],
    requires="an int64 bias fits int32, with use_int64_bias_as_int32",
    fix="Quantize this layer's input or weights with a coarser scale, or turn that option off.",
    upstream=BUILDERS,
)
def bias_range(node: Node, scope: Scope) -> Violation | None:
    bias = node.optional_input(3 if node.op is Op.TRANSPOSE_CONV else 2)
    if not (
        scope.options["use_int64_bias_as_int32"] and bias and bias.is_constant and bias.dtype is DType.INT64
    ):
        return None
    # The plugin still builds a fused activation, and so leaves the verdict to the SDK.
    if node.options.fused_activation_function is not Activation.NONE:
        return None
    outside = [value for value in bias.value().flat if not _INT32.min <= value <= _INT32.max]
    return Violation(f"it holds {outside[0]:,}") if outside else None


@RULES.rule(
    "composite",
    ops=[Op.STABLEHLO_COMPOSITE],
    requires=f"a composite is {listed(NORMS)}",
    fix="None needed, if the plugin takes the nodes of its decomposition: any other composite is inlined.",
    upstream=f"{COMPOSE}: BuildShloCompositeOp",
)
def known_composite(node: Node, scope: Scope) -> Violation | None:
    return None if node.composite in NORMS else Violation(f"it is {node.composite or 'unnamed'}")
