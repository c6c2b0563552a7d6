"""A quantized op, computed in float between a DEQUANTIZE and a QUANTIZE."""

import math

from delegatebench.model import DType, Node, Op, Padding, Tensor
from delegatebench.rewrite import fp16
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft, require_no_activation, same_type
from delegatebench.rewrite.families.constants import real_values
from delegatebench.rewrite.preconditions import PreconditionError, recognise, require
from delegatebench.rewrite.sizes.extents import fixed_shape
from delegatebench.rewrite.steps import can_grow, centring_nudge, mean_offset, worst_error

MOST_AVERAGED = 256  # The nudge must stay above the rounding of their float sum.
MOST_COUNTED = 2048  # And above that of their mean, where the sum is of whole numbers and so exact.
_BYTES = (DType.INT8, DType.UINT8)
_QUANTIZED = (*_BYTES, DType.INT16)
_CHOOSING = (Op.MAX_POOL_2D, Op.MAXIMUM, Op.MINIMUM, Op.REDUCE_MAX, Op.REDUCE_MIN)
# Few enough inputs to try them all.
_ELEMENTWISE = (
    Op.CONCATENATION,
    *(
        Op.ADD,
        Op.SUB,
        Op.MUL,
        Op.DIV,
        Op.SQUARED_DIFFERENCE,
        Op.QUANTIZE,
        Op.LOGISTIC,
        Op.TANH,
        Op.HARD_SWISH,
    ),
    *(Op.GELU, Op.ELU, Op.EXP, Op.RELU, Op.RELU6, Op.LEAKY_RELU, Op.PRELU, Op.ABS, Op.RSQRT),
)
_IGNORING_SCALES = (Op.AVERAGE_POOL_2D, Op.RESIZE_BILINEAR)  # Their kernels average the stored values.
_AVERAGING = (*_IGNORING_SCALES, Op.MEAN)  # No result is larger than an operand.
_UNBOUNDED = (Op.SUM, Op.LOG_SOFTMAX, Op.L2_NORMALIZATION, Op.BATCH_MATMUL)
_WEIGHTED = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED, Op.TRANSPOSE_CONV)
_MOST_MAGNIFICATION = 4  # Of an operand's step, at which fp16's rounding is still within a result's.
_SAME, _NEXT = 0.4999, 1.45  # The errors, in steps, that still round to the same value and to the next.


def _require_bytes(node: Node) -> None:
    """fp16 tells 256 steps apart, if they lie in its range, but not 65,536."""
    recognise(node.output.dtype in _QUANTIZED and node.output.scale and node.input(0).quantization)
    for tensor in (*node.present_inputs, node.output):
        if tensor.quantization and tensor.quantization.scales.any():
            require(tensor.dtype in _BYTES, "fp16 cannot hold its values, which have over 8 bits")
            require(tensor.scale, "an operand has a scale for each channel")
            fits = fp16.SMALLEST <= tensor.scale <= fp16.LARGEST / 256
            require(fits or node.op in _ELEMENTWISE, "fp16 cannot hold its scale")  # Those are tried in fp16.


def _as_float(tensor: Tensor, draft: Draft) -> Tensor:
    if tensor.is_constant:
        return draft.constant(real_values(tensor, draft))
    require(tensor.dtype in _QUANTIZED, f"DEQUANTIZE has no kernel for {tensor.dtype}")
    return draft.op(Op.DEQUANTIZE, [tensor], draft.tensor(tensor, dtype=DType.FLOAT32))


def _whole_steps(tensor: Tensor, draft: Draft) -> Tensor:
    """Their float sum is exact in any order."""
    steps = draft.math(Op.MUL, _as_float(tensor, draft), 1 / tensor.scale)
    return draft.math(Op.FLOOR, draft.math(Op.ADD, steps, 0.5))


def _island(node: Node, draft: Draft, nudge: float = 0) -> Tensor:
    recognise(node.output.dtype in _QUANTIZED and node.output.scale)
    quantized = (
        t for t in dict.fromkeys(node.present_inputs) if t.quantization and t.quantization.scales.any()
    )
    floats = {tensor.index: _as_float(tensor, draft) for tensor in quantized}
    if node.op is Op.QUANTIZE:
        result = floats[node.input(0).index]
    else:
        result = draft.tensor(node.output, dtype=DType.FLOAT32)
        draft.add(node.op, [t and floats.get(t.index, t) for t in node.inputs], [result], like=node)
    if nudge:
        result = draft.math(Op.ADD, result, nudge)
    return draft.op(Op.QUANTIZE, [result], draft.tensor(node.output))


@rewrite(
    "island.same_scale",
    ops=_CHOOSING,
    pattern="An 8-bit maximum or minimum that keeps the scale",
    replacement="DEQUANTIZE, the op in float, and QUANTIZE",
    any_size=True,
)
def choosing_island(node: Node, draft: Draft) -> Tensor:
    _require_bytes(node)
    data = [tensor for tensor in node.present_inputs if tensor.dtype is not DType.INT32]
    require(all(same_type(tensor, node.output) for tensor in data), "it changes the scale")
    return _island(node, draft)


@rewrite(
    "island.tried",
    ops=_ELEMENTWISE,
    pattern="An 8-bit concatenation or elementwise op that float32 computes alike for every possible input",
    replacement="DEQUANTIZE, the op in float, a nudge if a result is near a tie, and QUANTIZE",
    any_size=True,
)
def tried_island(node: Node, draft: Draft) -> Tensor:
    _require_bytes(node)
    nudge, error = 0.0, worst_error(node, draft)
    if _SAME <= error.float32 < 1:
        nudge = centring_nudge(node, draft)
        error = worst_error(node, draft, nudge)
    recognise(error.float32 < _SAME and error.fp16 < _NEXT)
    return _island(node, draft, nudge)


@rewrite(
    "island.average",
    ops=[Op.AVERAGE_POOL_2D],
    pattern="An 8-bit average pool",
    replacement="DEQUANTIZE, the pool in float, a nudge that rounds ties as integers do, and QUANTIZE",
    any_size=True,
)
def exact_average(node: Node, draft: Draft) -> Tensor:
    source, options = node.input(0), node.options
    count = options.filter_height * options.filter_width
    _require_bytes(node)
    require(same_type(source, node.output), "it changes the scale")
    require_no_activation(node)
    mean = draft.tensor(node.output, dtype=DType.FLOAT32)
    if count <= MOST_AVERAGED:
        require(count * 255 * source.scale < fp16.LARGEST, "its sum could overflow fp16")
        draft.add(node.op, [_as_float(source, draft)], [mean], like=node)
    else:
        require(count <= MOST_COUNTED, f"it averages over {MOST_COUNTED:,} values")
        window = fixed_shape(draft.shape(source)[1:3]), node.output.shape[1:3]
        is_global = window == ((options.filter_height, options.filter_width), (1, 1))
        require(
            is_global and options.padding is Padding.VALID, "its window is large, but not the whole image"
        )
        draft.op(Op.MEAN, [_whole_steps(source, draft), draft.integers([1, 2])], mean, keep_dims=True)
        mean = draft.math(Op.MUL, mean, source.scale)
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
    "island.mean",
    ops=[Op.MEAN],
    pattern="An 8-bit MEAN of up to 255 values that float32 computes alike for every possible sum",
    replacement="DEQUANTIZE, the SUM of whole steps, arithmetic that rounds as integers do, and QUANTIZE",
    any_size=True,
)
def exact_mean(node: Node, draft: Draft) -> Tensor:
    source, output = node.input(0), node.output
    _require_bytes(node)
    axes = {axis % source.rank for axis in draft.value(node.input(1)).ravel().tolist()}
    count = math.prod(fixed_shape([draft.shape(source)[axis] for axis in axes]))
    require(0 < count <= MOST_AVERAGED, f"it averages over {MOST_AVERAGED} values")
    factor = source.scale / output.scale / count
    require(source.scale <= _MOST_MAGNIFICATION * output.scale, "it would be over one step off in fp16")
    require(factor >= fp16.SMALLEST, "fp16 cannot hold its scale")
    if (offset := mean_offset(node, draft, count, factor)) is None:
        raise PreconditionError("some sum would be one step off")
    require(count * 256 + abs(offset) <= fp16.LARGEST, "its sum could overflow fp16")
    total = draft.tensor(output, dtype=DType.FLOAT32)
    draft.op(Op.SUM, [_whole_steps(source, draft), node.input(1)], total, keep_dims=node.options.keep_dims)
    # The ADD comes first: in fp16, XNNPACK gives 0 for a SUM that is multiplied by a constant.
    steps = draft.math(Op.FLOOR, draft.math(Op.MUL, draft.math(Op.ADD, total, offset), factor))
    return draft.op(Op.QUANTIZE, [draft.math(Op.MUL, steps, output.scale)], draft.tensor(output))


@rewrite(
    "island.float",
    ops=(*_ELEMENTWISE, *_AVERAGING, Op.SOFTMAX),
    pattern="An 8-bit SOFTMAX, average or elementwise op whose result reaches the outputs unchanged",
    replacement="DEQUANTIZE, the op in float, and QUANTIZE",
    exactness="step",
    any_size=True,
)
def last_island(node: Node, draft: Draft) -> Tensor:
    _require_bytes(node)
    require(not can_grow(node, draft), "it may be one step off, and later nodes could make that more")
    if node.op in _ELEMENTWISE:
        require(max(worst_error(node, draft)) < _NEXT, "some input would be over one step off")
    elif node.op in _AVERAGING:
        coarsest = max(tensor.scale for tensor in node.present_inputs)
        require(coarsest <= _MOST_MAGNIFICATION * node.output.scale, "it would be over one step off in fp16")
    return _rounding_island(node, draft)


@rewrite(
    "island.inner",
    ops=(*_ELEMENTWISE, *_AVERAGING, *_CHOOSING, *_UNBOUNDED, Op.SOFTMAX),
    pattern="Any other 8- or 16-bit op without weights",
    replacement="DEQUANTIZE, the op in float, and QUANTIZE. Later nodes may magnify its rounding",
    exactness="lossy",
    any_size=True,
)
def inner_island(node: Node, draft: Draft) -> Tensor:
    return _rounding_island(node, draft)


def _rounding_island(node: Node, draft: Draft) -> Tensor:
    if node.op in (*_IGNORING_SCALES, *_CHOOSING):
        require(same_type(node.input(0), node.output), "its kernel ignores that the scale changes")
    return _island(node, draft)


@rewrite(
    "island.layer",
    ops=_WEIGHTED,
    pattern="A quantized convolution or dense layer",
    replacement="The layer in float, with weights that take four times the room",
    exactness="lossy",
    any_size=True,
)
def layer_island(node: Node, draft: Draft) -> Tensor:
    return _island(node, draft)
