"""Nodes that the accelerator takes and runs without a word, and computes wrongly."""

from functools import partial

import numpy as np

from delegatebench.analysis.costs import stored_source
from delegatebench.analysis.op_groups import COMPARISONS, PADS, VIEWS
from delegatebench.backends.checks import integers, listed, quantization_text
from delegatebench.backends.rules import WRONG_RESULT, Scope, Violation
from delegatebench.backends.tflite_gpu.ops import CONVOLUTIONS, POOLS
from delegatebench.backends.tflite_gpu.rules.parsing import as_bhwc
from delegatebench.model import Activation, DType, Node, Op, Padding, Tensor

from ..ops import BINARY, LANES, NEVER_NEGATIVE, PARSERS, WHEEL, rule
from .elementwise import is_real
from .merges import merged_into

_SCALE_FREE = (Op.ABS, Op.ADD, Op.MEAN, Op.SUB, Op.SUM, *COMPARISONS)  # Right on steps, if all share a scale.
_PRODUCTS = (Op.DIV, Op.MUL, Op.REDUCE_PROD, Op.SQUARED_DIFFERENCE)
_FLOOR = -1e4  # Padding at or below this stands for minus infinity.
_wrong = partial(rule, fails_later=True, upstream=WHEEL)


@_wrong(
    f"{WRONG_RESULT}.dense_input",
    ops=[Op.FULLY_CONNECTED],
    requires="the input has two or more axes, and the last is as long as a row of the weights",
    fix="Flatten the input to [batch, features] with a RESHAPE that the converter keeps, or use CONV_2D.",
    upstream=f"{PARSERS}: FullyConnectedOperationParser::Parse",
)
def dense_input(node: Node, scope: Scope) -> Violation | None:
    source, weights = node.input(0), node.input(1)
    if as_bhwc(source.shape)[3] != weights.shape[-1]:
        return Violation(f"they are {source.type_text} and {weights.type_text}")
    return None


@_wrong(
    f"{WRONG_RESULT}.dense_output",
    ops=[Op.FULLY_CONNECTED],
    requires="with quantized weights, the output keeps the input's leading axes",
    fix="Flatten the input to [batch, features] with a RESHAPE that the converter keeps.",
    upstream=f"{PARSERS}: FullyConnectedOperationParser::Parse",
)
def dense_output(node: Node, scope: Scope) -> Violation | None:
    source, weights = node.input(0), node.input(1)
    is_quantized = weights.is_constant and (weights.quantization or weights.block_quantization)
    moves_rows = as_bhwc(source.shape)[:3] != as_bhwc(node.output.shape)[:3]
    if is_quantized and moves_rows and not dense_input(node, scope):
        return Violation(f"{source.type_text} becomes {node.output.type_text}")
    return None


@_wrong(
    f"{WRONG_RESULT}.dense_bias",
    ops=[Op.FULLY_CONNECTED],
    requires="beside weights that are computed at run time there is no bias, since it is dropped",
    fix="Leave the bias out of the layer, and apply it with ADD.",
    upstream=f"{PARSERS}: FullyConnectedOperationParser::Parse",
)
def dense_bias(node: Node, scope: Scope) -> Violation | None:
    bias = node.optional_input(2)
    if bias and bias.is_constant and not node.input(1).is_constant and bias.value().any():
        return Violation(f"it has one of {bias.type_text}")
    return None


@_wrong(
    f"{WRONG_RESULT}.transpose_conv",
    ops=[Op.TRANSPOSE_CONV],
    requires="SAME padding crops as the CPU does; an odd kernel with a stride of 2 needs an even input size",
    fix="Use an even kernel, or VALID padding followed by SLICE.",
)
def transposed_padding(node: Node, scope: Scope) -> Violation | None:
    """The accelerator works out the padding as for a forward convolution of the input."""
    if node.options.padding != Padding.SAME:
        return None
    for axis, stride in ((1, node.options.stride_h), (2, node.options.stride_w)):
        kernel, size, result = (tensor.shape[axis] for tensor in (node.input(1), node.input(2), node.output))
        cropped, due = (max(0, kernel - 1 - (extent - 1) % max(1, stride)) // 2 for extent in (size, result))
        if cropped != due:
            return Violation(f"a kernel of {kernel} with a stride of {stride} on {size} shifts the image")
    return None


@_wrong(
    f"{WRONG_RESULT}.transpose_conv_activation",
    ops=[Op.TRANSPOSE_CONV],
    requires="it has no fused activation, since that is dropped",
    fix="Apply the activation as a node of its own.",
    upstream=f"{PARSERS}: TransposeConvBuiltinOperationParser::Parse",
)
def transposed_activation(node: Node, scope: Scope) -> Violation | None:
    """Quantization clamps too, and converters give a quantized output just the activation's range."""
    activation = Activation(node.options.fused_activation_function)
    result = node.output
    is_clamped = result.quantization and result.zero_point == np.iinfo(result.dtype.numpy).min
    return None if activation is Activation.NONE or is_clamped else Violation(f"it has {activation.name}")


@_wrong(
    f"{WRONG_RESULT}.sparse_float16",
    ops=[Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED],
    requires="sparse weights are not float16",
    fix="Convert without EXPERIMENTAL_SPARSITY, or keep the weights in float32.",
)
def sparse_float16(node: Node, scope: Scope) -> Violation | None:
    weights = stored_source(scope.subgraph, node.input(1))
    return Violation("they are") if weights and weights.sparsity and weights.dtype is DType.FLOAT16 else None


@_wrong(
    f"{WRONG_RESULT}.embedding_scale",
    ops=[Op.EMBEDDING_LOOKUP],
    requires="a quantized table has a scale for each row, since all other rows come out as zeros",
    fix="Quantize the table per row.",
)
def embedding_scale(node: Node, scope: Scope) -> Violation | None:
    table = node.input(1)
    if (
        table.quantization
        and len(table.quantization.scales) < table.shape[0]
        and not table.block_quantization
    ):
        return Violation(f"it is {table.type_text}, with {quantization_text(table)}")
    return None


def _constant_and_computed(node: Node) -> tuple[Tensor, Tensor] | None:
    computed, constant = sorted((node.input(0), node.input(1)), key=lambda tensor: tensor.is_constant)
    return (constant, computed) if constant.is_constant and not computed.is_constant else None


@_wrong(
    f"{WRONG_RESULT}.constant_rows",
    ops=BINARY,
    requires="under rank 4, a float or quantized constant does not vary along the output's first axis",
    fix="Put an axis of 1 in front of both operands.",
)
def constant_rows(node: Node, scope: Scope) -> Violation | None:
    if not (operands := _constant_and_computed(node)) or not is_real(constant := operands[0]):
        return None
    if 0 < constant.rank == node.output.rank < 4 and constant.shape[0] > 1:
        values = constant.value()
        return Violation(f"it is {constant.type_text}") if (values != values[:1]).any() else None
    return None


@_wrong(
    f"{WRONG_RESULT}.constant_rank",
    ops=BINARY,
    requires="beside a constant, the operand of lower rank has a first axis of 1 or is a real constant",
    fix="Give both operands the same rank, with RESHAPE.",
)
def constant_rank(node: Node, scope: Scope) -> Violation | None:
    if not (operands := _constant_and_computed(node)):
        return None
    constant, computed = operands
    lower, higher = sorted(operands, key=lambda tensor: tensor.rank)
    is_laid_out_alone = lower is computed or (not is_real(constant) and computed.shape[:1] != (1,))
    if 0 < lower.rank < higher.rank and lower.shape[0] > 1 and is_laid_out_alone:
        return Violation(f"they are {computed.type_text} and {constant.type_text}")
    return None


@_wrong(
    f"{WRONG_RESULT}.int16_scale",
    ops=(*_SCALE_FREE, *_PRODUCTS),
    requires="quantized int16 operands share one scale and are not multiplied, since scales are ignored",
    fix="Quantize activations to int8 rather than 16x8, or keep them in float32.",
)
def int16_scale(node: Node, scope: Scope) -> Violation | None:
    tensors = (*node.present_inputs, node.output)
    scales = {tensor.scale for tensor in tensors if tensor.dtype is DType.INT16 and tensor.quantization}
    if len(scales) > 1:
        return Violation(f"their scales are {listed([f'{scale:.3g}' for scale in sorted(scales)], 'and')}")
    return Violation(f"it is a {node.label}") if scales - {1} and node.op in _PRODUCTS else None


@_wrong(
    f"{WRONG_RESULT}.leaky_relu",
    ops=[Op.LEAKY_RELU],
    requires="alpha is from 0 to 1",
    fix="Use PRELU with that alpha for each channel.",
)
def leaky_relu(node: Node, scope: Scope) -> Violation | None:
    return None if 0 <= node.options.alpha <= 1 else Violation(f"it is {node.options.alpha:g}")


@_wrong(
    f"{WRONG_RESULT}.softmax",
    ops=[Op.SOFTMAX],
    requires="the input is not a vector, whose elements it takes for a batch",
    fix="Put an axis of 1 in front of it.",
)
def softmax_of_vector(node: Node, scope: Scope) -> Violation | None:
    source = node.input(0)
    return Violation(f"it is {source.type_text}") if source.rank == 1 and source.size > 1 else None


@_wrong(
    f"{WRONG_RESULT}.top_k",
    ops=[Op.TOPK_V2],
    requires=f"with more than one row, the last axis is a multiple of {LANES}",
    fix=f"Pad the last axis to a multiple of {LANES} with very low values.",
)
def top_k_rows(node: Node, scope: Scope) -> Violation | None:
    source = node.input(0)
    is_ragged = source.size > source.shape[-1] > LANES and source.shape[-1] % LANES
    return Violation(f"the input is {source.type_text}") if is_ragged else None


@_wrong(
    f"{WRONG_RESULT}.cumsum",
    ops=[Op.CUMSUM],
    requires="the sum is inclusive and forward, and its axis is not negative; under rank 4, not 0",
    fix="Sum forward along an inner axis, with REVERSE_V2 and SUB around it as needed.",
    upstream=f"{PARSERS}: CumsumOperationParser::Parse",
)
def cumsum(node: Node, scope: Scope) -> Violation | None:
    source, (axis, *_) = node.input(0), integers(node.input(1)) or [1]
    if node.options.exclusive or (node.options.reverse and source.shape[axis] > 1):
        return Violation(f"it is {'exclusive' if node.options.exclusive else 'reversed'}")
    if axis < 0 or (axis == 0 and source.rank < 4 and source.shape[0] > 1):
        return Violation(f"it is along axis {axis} of {source.type_text}")
    return None


@_wrong(
    f"{WRONG_RESULT}.pad",
    ops=PADS,
    requires="the first axis is 1 and is not padded, or else the rank is 4 and that axis is over 1",
    fix="Put an axis of 1 in front, or pad the first axis with CONCATENATION.",
    upstream=f"{PARSERS}: PadOperationParser::Parse",
)
def pad_batch(node: Node, scope: Scope) -> Violation | None:
    source, result = node.input(0), node.output
    if result.shape[0] > 1 and (source.rank < 4 or source.shape[0] == 1):
        return Violation(f"{source.type_text} becomes {result.type_text}")
    return None


@_wrong(
    f"{WRONG_RESULT}.update_slice",
    ops=[Op.DYNAMIC_UPDATE_SLICE],
    requires="under rank 4, the update spans the whole first axis",
    fix="Put an axis of 1 in front of the operand and the update, and a 0 in front of the start.",
)
def update_batch(node: Node, scope: Scope) -> Violation | None:
    source, update = node.input(0), node.input(1)
    if source.rank < 4 and update.shape[0] < source.shape[0]:
        return Violation(f"it is {update.type_text}, in {source.type_text}")
    return None


@_wrong(
    f"{WRONG_RESULT}.one_hot",
    ops=[Op.ONE_HOT],
    requires="indices of rank 3 have a second axis of 1",
    fix="Flatten the indices to rank 2, and reshape the result.",
)
def one_hot_rows(node: Node, scope: Scope) -> Violation | None:
    indices = node.input(0)
    return Violation(f"they are {indices.type_text}") if indices.rank == 3 and indices.shape[1] > 1 else None


@_wrong(
    f"{WRONG_RESULT}.merged_tensor",
    ops=[*CONVOLUTIONS, Op.ADD, Op.CONCATENATION, Op.FULLY_CONNECTED, Op.MUL, Op.PAD, Op.PADV2],
    requires="a result that is merged into the next node is not also an output, or read on the CPU",
    fix="Merge the two layers in the source model, or have a second node on the GPU read the result.",
)
def merged_tensor(node: Node, scope: Scope) -> Violation | None:
    graph = scope.subgraph
    is_needed = node.output in graph.outputs or len(graph.consumers(node.output)) > 1
    if is_needed and (reader := merged_into(node, scope)):
        return Violation(f"{reader} takes it in, and it is never written")
    return None


@_wrong(
    f"{WRONG_RESULT}.merged_padding",
    ops=[Op.CONCATENATION, Op.PAD, Op.PADV2],
    requires="padding changes no pool's result, and is zeros before a convolution",
    fix="Use the layer's own SAME padding, or an average as a DEPTHWISE_CONV_2D of equal weights.",
)
def merged_padding(node: Node, scope: Scope) -> Violation | None:
    """It becomes the next node's own padding, which has no value and which a pool leaves out."""
    filling = node.optional_input(2)
    if not (reader := merged_into(node, scope)) or (filling and not filling.is_constant):
        return None
    value = float(filling.value().flat[0]) if filling else 0.0
    if reader.op is Op.MAX_POOL_2D:
        source = min(node.present_inputs, key=lambda tensor: tensor.is_constant)
        is_same = value <= _FLOOR or (value <= 0 and not _may_be_negative(source, scope))
    else:
        is_same = value == 0 and reader.op is not Op.AVERAGE_POOL_2D
    return None if is_same else Violation(f"it pads with {value:g} for {reader}")


def _may_be_negative(tensor: Tensor, scope: Scope) -> bool:
    writer = scope.subgraph.producer(tensor)
    while writer and writer.op in (*VIEWS, *POOLS, Op.TRANSPOSE):
        writer = scope.subgraph.producer(writer.input(0))
    if writer is None:
        return True
    activation = writer.options.fields.get("fused_activation_function")
    return writer.op not in NEVER_NEGATIVE and activation not in (Activation.RELU, Activation.RELU6)
