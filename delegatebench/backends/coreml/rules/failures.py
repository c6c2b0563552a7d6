"""Nodes that the predicate lets in, and that their builders then refuse or get wrong."""

from functools import partial

from delegatebench.backends.checks import (
    FLOATS,
    dtype_outside,
    each,
    first_fault,
    inputs,
    integers,
    not_constant,
    operand_counts,
    rank_outside,
)
from delegatebench.backends.rules import WRONG_RESULT, Scope, Violation
from delegatebench.backends.substitutes import MERGE_AXES
from delegatebench.model import DType, Node, Op, Tensor

from ..ops import BUILDERS, BUILT, CONVOLUTIONS, PADS, SOURCE, as_4d, data_input, rule
from .movement import paddings_as_read
from .tensors import USE_FLOATS

_later = partial(rule, fails_later=True)
_KERNEL = f"{SOURCE}/coreml_delegate_kernel.mm"
_CONVOLUTION = f"{BUILDERS}/convolution_op_builder.cc: ConvolutionOpBuilder"
_DENSE = f"{BUILDERS}/fully_connected_op_builder.cc: FullyConnectedOpBuilder"
_PAD = f"{BUILDERS}/pad_op_builder.cc: PadOpBuilder"


def _activations(node: Node) -> list[tuple[str, Tensor]]:
    return [("the input", data_input(node)), ("the output", node.output)]


_later(
    "build.rank",
    ops=BUILT,
    requires="the input and the output have rank at most 4",
    fix=MERGE_AXES,
    upstream=f"{_KERNEL}: GetDims",
)(each(_activations, rank_outside(0, 4)))
_later(
    "build.weights",
    ops=CONVOLUTIONS,
    requires="the filter is float32 or float16, or the layer gets no weights",
    fix=USE_FLOATS,
    upstream=_CONVOLUTION,
)(each(inputs(filter=1), dtype_outside(FLOATS)))
_later(
    "build.transpose_conv",
    ops=[Op.TRANSPOSE_CONV],
    requires="there is no fourth input, for a bias",
    fix="Add the bias with an ADD.",
    upstream=_CONVOLUTION,
)(lambda node, scope: operand_counts(node, range(3, 4)))
_later(
    "build.pad_value",
    ops=[Op.PADV2],
    requires="the padding value is constant, since it is read before the first run",
    fix="Pad with a constant.",
    upstream=_PAD,
)(each(inputs(value=2), not_constant))


@_later(
    "build.groups",
    ops=[Op.CONV_2D, Op.DEPTHWISE_CONV_2D],
    requires="a CONV_2D has one group, and a depthwise filter has depth_multiplier channels for each of the "
    "input's",
    fix="Convert the model again, with a current converter.",
    upstream=_CONVOLUTION,
)
def groups(node: Node, scope: Scope) -> Violation | None:
    channels, filters = node.input(0).shape[-1], node.input(1).shape[-1]
    multiplier = node.options.fields.get("depth_multiplier", 1)
    if channels * multiplier == filters:
        return None
    return Violation(
        f"the input has {channels} channels, the filter {filters}, and the multiplier is {multiplier}"
    )


@_later(
    "build.dense_bias",
    ops=[Op.FULLY_CONNECTED],
    requires="a third input is a bias, and not the mark for none",
    fix="Give the layer a bias, even of zeros.",
    upstream=_DENSE,
)
def dense_bias(node: Node, scope: Scope) -> Violation | None:
    return Violation("it has no bias") if len(node.inputs) > 2 and node.inputs[2] is None else None


@_later(
    "build.dense_input",
    ops=[Op.FULLY_CONNECTED],
    requires="the input is as long as one row of the weights",
    fix="Use a batch of 1.",
    upstream=_DENSE,
)
def dense_input(node: Node, scope: Scope) -> Violation | None:
    source, weights = node.input(0), node.input(1)
    is_one_row = source.size == weights.shape[-1]
    return None if is_one_row else Violation(f"they are {source.type_text} and {weights.type_text}")


@_later(
    f"{WRONG_RESULT}.batch",
    ops=BUILT,
    requires="under Core ML 2 the batch is 1, as is the first length of a RESHAPE's output",
    fix="Use a batch of 1, or set options.coreml_version=3.",
    upstream=f"{_KERNEL}: CoreMlDelegateKernel::Prepare",
)
def batch(node: Node, scope: Scope) -> Violation | None:
    if scope.options["coreml_version"] != 2:
        return None
    if node.op is Op.RESHAPE and node.output.shape[0] != 1:
        return Violation(f"the output is {node.output.type_text}")
    return first_fault(f"{role} is {t.type_text}" for role, t in _activations(node) if as_4d(t)[0] != 1)


@_later(
    f"{WRONG_RESULT}.mean",
    ops=[Op.MEAN],
    requires="both the height and the width are averaged, since the layer is a global pool",
    fix="Use an AVERAGE_POOL_2D as long as that axis.",
    upstream=f"{BUILDERS}/pooling_layer_builder.cc: PoolingLayerBuilder",
)
def partial_mean(node: Node, scope: Scope) -> Violation | None:
    axes = {axis % 4 for axis in integers(node.input(1)) or ()}
    return first_fault(
        f"the {name} of {node.input(0).type_text} is not"
        for axis, name in ((1, "height"), (2, "width"))
        if axis not in axes and as_4d(node.input(0))[axis] != 1
    )


@_later(
    f"{WRONG_RESULT}.pad_types",
    ops=PADS,
    requires="the paddings are int32 and their value is float32, since their bytes are read as such",
    fix="Give the paddings as int32, and keep their value in float32.",
    upstream=_PAD,
)
def pad_types(node: Node, scope: Scope) -> Violation | None:
    read, value = paddings_as_read(node), node.optional_input(2)
    if read and read != node.input(1).value().tolist():
        return Violation(f"it reads the int64 paddings as {read}")
    return Violation(f"the value is {value.dtype}") if value and value.dtype is not DType.FLOAT32 else None


@_later(
    f"{WRONG_RESULT}.ignored_option",
    ops=[Op.RESIZE_BILINEAR, Op.TRANSPOSE_CONV],
    requires="the node has neither half_pixel_centers nor a fused activation, which its builder ignores",
    fix="Convert the model again: a current converter gives such a node a version that is refused.",
    upstream=f"{BUILDERS}: ResizeBilinearOpBuilder, ConvolutionOpBuilder",
)
def ignored_option(node: Node, scope: Scope) -> Violation | None:
    names = ("half_pixel_centers", "fused_activation_function")
    return first_fault(f"it has {name}" for name in names if node.options.fields.get(name))
