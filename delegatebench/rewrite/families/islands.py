"""A quantized op, computed in float between a DEQUANTIZE and a QUANTIZE."""

from delegatebench.model import DType, Node, Op, Padding, Tensor
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft, require, same_type
from delegatebench.rewrite.families.constants import real_values

MOST_AVERAGED = 256  # The nudge must stay above the rounding of their float sum.
_QUANTIZED = (DType.INT8, DType.UINT8, DType.INT16)
_CHOOSING = (Op.MAX_POOL_2D, Op.MAXIMUM, Op.MINIMUM, Op.REDUCE_MAX, Op.REDUCE_MIN)
_ROUNDING = (
    *(Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.SQUARED_DIFFERENCE, Op.MEAN, Op.SUM, Op.AVERAGE_POOL_2D),
    *(Op.SOFTMAX, Op.LOG_SOFTMAX, Op.LOGISTIC, Op.TANH, Op.HARD_SWISH, Op.GELU, Op.ELU, Op.EXP),
    *(Op.RELU, Op.RELU6, Op.LEAKY_RELU, Op.PRELU, Op.ABS, Op.RSQRT, Op.L2_NORMALIZATION),
    *(Op.CONCATENATION, Op.RESIZE_BILINEAR, Op.BATCH_MATMUL),
)
_IGNORING_SCALES = (Op.AVERAGE_POOL_2D, Op.RESIZE_BILINEAR)  # Their kernels average the stored values.
_WEIGHTED = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED, Op.TRANSPOSE_CONV)


def _as_float(tensor: Tensor, draft: Draft) -> Tensor:
    if tensor.is_constant:
        return draft.constant(real_values(tensor, draft))
    require(tensor.dtype in _QUANTIZED)  # DEQUANTIZE has no kernel for int32.
    return draft.op(Op.DEQUANTIZE, [tensor], draft.tensor(tensor, dtype=DType.FLOAT32))


def _island(node: Node, draft: Draft) -> Tensor:
    require(node.output.dtype in _QUANTIZED and node.output.scale)
    quantized = (
        t for t in dict.fromkeys(node.present_inputs) if t.quantization and t.quantization.scales.any()
    )
    floats = {tensor.index: _as_float(tensor, draft) for tensor in quantized}
    if node.op is Op.QUANTIZE:
        result = floats[node.input(0).index]
    else:
        result = draft.tensor(node.output, dtype=DType.FLOAT32)
        draft.add(node.op, [t and floats.get(t.index, t) for t in node.inputs], [result], like=node)
    return draft.op(Op.QUANTIZE, [result], draft.tensor(node.output))


@rewrite(
    "island.same_scale",
    ops=(*_CHOOSING, Op.QUANTIZE),
    pattern="A quantized maximum, minimum or change of type that keeps the scale",
    replacement="DEQUANTIZE, the op in float, and QUANTIZE",
    needs_shapes=False,
)
def exact_island(node: Node, draft: Draft) -> Tensor:
    data = [tensor for tensor in node.present_inputs if tensor.dtype is not DType.INT32]
    if node.op is Op.QUANTIZE:
        require(node.input(0).scale == node.output.scale)
    else:
        require(all(same_type(tensor, node.output) for tensor in data))
    return _island(node, draft)


@rewrite(
    "island.average",
    ops=[Op.AVERAGE_POOL_2D],
    pattern="An 8-bit average pool",
    replacement="DEQUANTIZE, the pool in float, a nudge that rounds ties as integers do, and QUANTIZE",
    needs_shapes=False,
)
def exact_average(node: Node, draft: Draft) -> Tensor:
    source, options = node.input(0), node.options
    count = options.filter_height * options.filter_width
    require(source.dtype in (DType.INT8, DType.UINT8) and source.scale and same_type(source, node.output))
    require(count <= MOST_AVERAGED and not options.fused_activation_function)
    mean = draft.tensor(node.output, dtype=DType.FLOAT32)
    draft.add(node.op, [_as_float(source, draft)], [mean], like=node)
    if count % 2 == 0 or options.padding is Padding.SAME:
        # Stored values round away from zero, and no mean that is not a tie is within the nudge of one.
        most = source.scale / (4 * count)
        nudge: Tensor | float = most
        if source.dtype is DType.INT8:
            stored = draft.math(Op.ADD, mean, source.scale * source.zero_point)
            nudge = draft.math(Op.MAXIMUM, draft.math(Op.MINIMUM, stored, most), -most)
        mean = draft.math(Op.ADD, mean, nudge)
    return draft.op(Op.QUANTIZE, [mean], draft.tensor(node.output))


@rewrite(
    "island.float",
    ops=(*_ROUNDING, Op.QUANTIZE),
    pattern="A quantized op without weights, such as SOFTMAX, a pool or ADD",
    replacement="DEQUANTIZE, the op in float, and QUANTIZE",
    exactness="step",
    needs_shapes=False,
)
def rounding_island(node: Node, draft: Draft) -> Tensor:
    require(node.op not in _IGNORING_SCALES or same_type(node.input(0), node.output))
    return _island(node, draft)


@rewrite(
    "island.layer",
    ops=_WEIGHTED,
    pattern="A quantized convolution or dense layer",
    replacement="The layer in float, with weights that take four times the room",
    exactness="lossy",
    needs_shapes=False,
)
def layer_island(node: Node, draft: Draft) -> Tensor:
    return _island(node, draft)
