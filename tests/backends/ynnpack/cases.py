"""A node on each side of YNNPACK's rules, with the rules that it breaks."""

from delegatebench.model import Activation, DType, Op
from tests.support.control_flow import composite
from tests.support.nodes import bf16, boolean, conv, f16, f32, i2, i4, i8, i16, i32, i64, ints, node, pool, u8

M, RANK_9 = f32(4, 4), f32(*(1,) * 9)
FILTER, BIAS, Q_MATRIX = f32(4, 1, 1, 4).stored, f32(4).stored, i8(4, 4).stored
Q_FILTER, Q_BIAS = i8(4, 1, 1, 4).scaled([0.5] * 4).stored, i32(4).scaled([0.25] * 4).stored
Q_DEPTHWISE = i8(1, 1, 1, 4).scaled([0.5] * 4, axis=3).stored
DEPTHWISE, FC, ATTENTION = {"op": Op.DEPTHWISE_CONV_2D}, Op.FULLY_CONNECTED, "odml.sdpa_transposed"
NO_PADDING = ints([[0, 0], [0, 0]])


def strided(begin=(0, 0), end=(4, 4), strides=(1, 2), **masks):
    return node(Op.STRIDED_SLICE, [M, ints(begin), ints(end), ints(strides)], **masks)


ACCEPTED = [
    node(Op.RELU, [i8], i8.scaled(1)),
    node(Op.STABLEHLO_ADD, [i32] * 2),
    node(Op.ADD, [f32, f32], fused_activation_function=Activation.TANH),
    node(Op.CAST, [i32], f32),
    node(Op.CAST, [bf16], i32),
    node(Op.DEQUANTIZE, [f16], f32),
    node(Op.QUANTIZE, [f32], i8),
    node(Op.STABLEHLO_CLAMP, [f32, f32, f32]),
    node(Op.SOFTMAX, [i8], i8.scaled(2**-8), beta=2.0),
    node(Op.CONCATENATION, [i8, *[i8.scaled(1)] * 6]),
    conv(i8, Q_FILTER, Q_BIAS),
    conv(u8, Q_FILTER, Q_BIAS),
    conv(f32, f32(4, 1, 1, 2).stored, BIAS, f32()),
    conv(i8, Q_DEPTHWISE, Q_BIAS.but(scale=0.25), depth_multiplier=0, **DEPTHWISE),
    pool(Op.AVERAGE_POOL_2D, i8, stride_h=3),
    node(FC, [M, Q_MATRIX, None]),
    node(FC, [M, M]),
    node(FC, [i8(4, 4), i2(4, 4).stored]),
    node(Op.BATCH_MATMUL, [M, Q_MATRIX], asymmetric_quantize_inputs=True),
    node(Op.BATCH_MATMUL, [i8(4, 4), Q_MATRIX], i32(4, 4)),
    node("odml.runtime_bmm", [M, Q_MATRIX, i64(1)]),
    node(ATTENTION, [f32, f32, f32, boolean, i32(1)]),
    node(Op.RESHAPE, [M, ints([-1])], f32(16)),
    node(Op.EXPAND_DIMS, [M, ints(-3)], f32(1, 4, 4)),
    node(Op.PADV2, [M, i64.holding([[1, 0], [0, 0]]), f32().stored]),
    node(Op.SLICE, [M, ints([3, 0]), ints([-1, 4])]),
    strided(begin=(-1, 0), end=(0, 4), end_mask=1),
    strided(begin=(2, 0), end=(1, 4), offset=True),
    node(Op.GATHER, [i8, u8(2).scaled(None)], i8.scaled(1), axis=-4),
    node(Op.GATHER_ND, [M, i32(3, 2)]),
    node(Op.MEAN, [i8, ints(1)]),
]

CASES = [
    *(("", case) for case in ACCEPTED),
    ("malformed", node(Op.TRANSPOSE, [M, None])),
    ("op", node(Op.TRANSPOSE_CONV, [ints([1, 8, 8, 4]), FILTER, f32], f32)),
    ("operand_count", node(Op.ABS, [f32, f32])),
    *(("type", node(Op.ABS, [operand])) for operand in (boolean, i16.scaled(None), i64)),
    ("type", conv(i16, Q_FILTER, Q_BIAS.but(dtype=DType.INT64))),
    ("type.whole_bytes", node(FC, [f32(4, 3), i4(4, 3).stored])),
    ("type.unchanged", node(Op.RESHAPE, [i8, ints([256])], f32)),
    ("quantization.layout", node(FC, [f32(4, 32), i4(32, 32).stored.but(block=32)])),
    ("quantization.layout", conv(i8, Q_DEPTHWISE, Q_BIAS, **DEPTHWISE)),
    ("quantization.unchanged", node(Op.MEAN, [i8, ints(1)], i8.scaled(1))),
    ("quantization.unchanged", pool(Op.MAX_POOL_2D, i8, i8.scaled(0.5, zero=1))),
    ("fused_activation", node(Op.MUL, [f32, f32], fused_activation_function=Activation.SIGN_BIT)),
    ("elementwise.sub_byte", node(Op.DEQUANTIZE, [i4(4).stored], f32(4))),
    ("cast.constant cast.float_to_integer", node(Op.CAST, [BIAS], i32(4))),
    ("root.unquantized", node(Op.RSQRT, [i8])),
    ("div.float_only", node(Op.DIV, [i8, i8])),
    ("clamp.type", node(Op.STABLEHLO_CLAMP, [f16] * 3)),
    ("quantize.requantization", node(Op.QUANTIZE, [u8], i8)),
    ("conv.types", conv(f32, Q_FILTER, BIAS)),
    ("conv.types", conv(u8, u8(4, 1, 1, 4).stored, Q_BIAS)),
    ("conv.bias", conv(f32, FILTER, None)),
    ("conv.rank", conv(M, FILTER, BIAS)),
    ("conv.channels", conv(f32, f32(4, 1, 1, 3).stored, BIAS)),
    ("conv.channels", conv(f32, f32(1, 1, 1, 4).stored, BIAS, depth_multiplier=2, **DEPTHWISE)),
    ("window.positive pool.rank", pool(Op.MAX_POOL_2D, M, stride_w=0)),
    ("matmul.types", node(FC, [u8(4, 4), u8(4, 4).stored])),
    ("matmul.shape", node(FC, [f32(4), M])),
    ("fully_connected.filter_shape", node(FC, [M, i4(3, 4).stored])),
    ("batch_matmul.hybrid", node(Op.BATCH_MATMUL, [M, Q_MATRIX])),
    ("attention.type", node(ATTENTION, [i8] * 3)),
    ("attention.rank", node(ATTENTION, [M] * 3)),
    ("attention.extra_inputs", node(ATTENTION, [f32, f32, f32, None, i64(1)])),
    ("parameters.constant", node(Op.RESHAPE, [M, i32(2)])),
    ("parameters.type", node(Op.SUM, [M, i64.holding(0)])),
    ("copy.rank", node(Op.SUM, [RANK_9, ints(0)])),
    ("copy.not_empty", node(Op.SUM, [f32(0, 4), ints(0)])),
    ("block_move.rank", node(Op.SPACE_TO_DEPTH, [f32], f32(), block_size=2)),
    ("reduce.axes", node(Op.SUM, [M, ints([[0]])])),
    ("transpose.permutation", node(Op.TRANSPOSE, [M, ints([-1, 0])])),
    ("axis", node(Op.GATHER, [M, i32(2)], axis=2)),
    ("axis", node(Op.EXPAND_DIMS, [M, ints([3])])),
    ("reshape.target", node(Op.RESHAPE, [M])),
    ("pad.table", node(Op.PAD, [M, ints([[0, -1], [0, 0]])])),
    ("pad.unit_dimension", node(Op.PAD, [f32(1, 4), ints([[0, 1], [0, 0]])])),
    ("pad.value", node(Op.PADV2, [M, NO_PADDING, BIAS])),
    ("slice.bounds_shape", strided((0,), (4,), (1,))),
    ("slice.not_empty", node(Op.SLICE, [M, ints([4, 0]), ints([-1, 4])])),
    ("slice.not_empty", strided(begin=(-1, 0), end=(3, 4))),
    ("strided_slice.masks strided_slice.strides", strided(strides=(1, -1), shrink_axis_mask=1)),
    ("gather.index_type", node(Op.GATHER, [M, i64(2)])),
    ("gather_nd.depth", node(Op.GATHER_ND, [M, i32(3)])),
    ("!prepare.rank", node(Op.ABS, [RANK_9])),
]


MODELS = {"composite.name": composite("odml.rms_norm", Op.ADD)}
