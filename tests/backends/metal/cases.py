"""A node on each side of Metal's rules, with the rules that it breaks."""

import struct

from delegatebench.model import Activation, DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.nodes import boolean, f16, f32, i8, i16, i32, i64, ints, node, u8

BIAS = f32(4).stored
CONV = [f32, f32(4, 3, 3, 4).stored, BIAS]
DEPTHWISE = [f32, f32(1, 3, 3, 4).stored, BIAS]
DENSE = [f32(1, 4), f32(4, 4).stored, BIAS]
STEP = {"stride_h": 1, "stride_w": 1}
WINDOW = {"filter_height": 2, "filter_width": 2, **STEP}
TANH = {"fused_activation_function": Activation.TANH}
SIGN_BIT = {"fused_activation_function": Activation.SIGN_BIT}
BOUNDS = [ints([1, 1, 1, 1])] * 3
ON_OFF = [ints(4), f32().stored, f32().stored]
POOL_STRUCT = struct.pack("<6i", 1, 2, 2, 2, 2, 0)
FULL_LSTM = [f32(1, 4), *[f32(4, 4).stored] * 17, f32(1, 4), f32(1, 4)]
BASIC_LSTM = [f32(1, 4), f32(1, 4), f32(16, 8).stored, f32(16).stored, f32(1, 4)]
BASIC_OUTPUTS = [f32(1, 4), f32(1, 4), f32(1, 8), f32(1, 16)]

# With enable_quantization off.
UNQUANTIZED = [
    ("quantization", node(Op.ADD, [i8, i8])),
    ("quantization", node(Op.QUANTIZE, [f32], u8)),
    ("quantization", node(Op.DEQUANTIZE, [f16], f32)),
    ("", node(Op.DEQUANTIZE, [f16.stored], f32)),
    ("", node(Op.DENSIFY, [i8.stored], i8)),
    ("", node(Op.FULLY_CONNECTED, [f32(1, 4), i8(4, 4).stored])),
]

CASES = [
    ("malformed", node(Op.PRELU, [f32])),
    *((breaks, case.under(enable_quantization=False)) for breaks, case in UNQUANTIZED),
    *(
        ("op", node(op, [f32]))
        for op in (Op.CEIL, Op.ROUND, Op.TOPK_V2, Op.EMBEDDING_LOOKUP, Op.STABLEHLO_COMPOSITE)
    ),
    ("", node(Op.ADD, [i8, i8], version=2)),
    ("version.up_to_2", node(Op.ADD, [f32, f32], version=3)),
    ("", node(Op.MUL, [i8, i8], version=3)),
    ("version.up_to_3", node(Op.MUL, [f32, f32], version=4)),
    ("type", node(Op.ADD, [i32, i32])),
    ("type", node(Op.ADD, [i16, i16], version=4)),
    ("rank", node(Op.ADD, [f32(1, 2, 2, 2, 4), f32(2, 4)])),
    ("", node(Op.ADD, [f32, f32(4)])),
    ("", node(Op.ADD, [f32, f32(8, 8, 4)])),
    ("", node(Op.MUL, [f32(1, 1), f32], f32)),
    ("", node(Op.MUL, [f32(2, 8, 8, 4), f32(2, 4)])),
    ("broadcast", node(Op.ADD, [f32(2, 8, 8, 4), f32(8, 8, 4)])),
    ("broadcast", node(Op.MUL, [f32, f32(8, 4)])),
    ("broadcast", node(Op.ADD, [f32(1, 8, 4), f32(8, 4)])),
    ("", node(Op.SUB, [f32(1, 8, 4), f32(8, 4)])),
    ("operands", node(Op.ADD_N, [f32, f32, f32])),
    ("activation", node(Op.MUL, [f32, f32], **SIGN_BIT)),
    ("!parse.activation", node(Op.ADD, [f32, f32], **SIGN_BIT)),
    ("!parse.constant_operand", node(Op.ADD, [f32.stored, f32.stored])),
    ("!parse.constant_operand", node(Op.ADD, [f32(2, 8, 8, 4), f32(2, 1, 1, 4).stored])),
    ("runtime_inputs.one_or_two", node(Op.SUB, [f32.stored, f32.stored])),
    ("runtime_inputs.one", node(Op.ABS, [f32.stored])),
    ("!parse.scalar", node(Op.ABS, [f32()])),
    ("!parse.quantized", node(Op.ABS, [u8.scaled(None)])),
    ("", node(Op.LOGICAL_AND, [boolean, boolean])),
    ("comparison.reader", node(Op.LESS, [f32, f32], boolean)),
    ("", node(Op.CAST, [i32], f32)),
    ("", node(Op.CAST, [f32], boolean)),
    ("cast.types", node(Op.CAST, [u8], f32)),
    ("type", node(Op.CAST, [i64], f32)),
    ("cast.from_bool", node(Op.CAST, [boolean], f32)),
    ("", node(Op.DEQUANTIZE, [i8], f32, version=2)),
    ("", node(Op.DEQUANTIZE, [f16.stored], f32, version=9)),
    ("dequantize.int16", node(Op.DEQUANTIZE, [i16.stored], f32)),
    ("runtime_inputs.none", node(Op.DENSIFY, [f32])),
    ("", node(Op.SELECT_V2, [boolean(4), f32, f32(1).stored], f32)),
    ("select.condition", node(Op.SELECT, [boolean(8), f32, f32], f32)),
    ("select.branch_shape", node(Op.SELECT_V2, [boolean, f32, f32(4)], f32)),
    ("select.matrix", node(Op.SELECT_V2, [boolean(2, 4), f32(2, 4).stored, f32(2, 4)], f32(2, 4))),
    ("", node(Op.SOFTMAX, [f32], beta=1.0)),
    ("softmax.beta", node(Op.SOFTMAX, [f32], beta=2.0)),
    ("", node(Op.MEAN, [f32, ints([1, 2])], version=9)),
    ("axes", node(Op.SUM, [f32, i64.holding([1])])),
    ("", node(Op.CUMSUM, [f32, ints(1)])),
    ("cumsum.type", node(Op.CUMSUM, [i8, ints(1)])),
    ("!parse.cumsum", node(Op.CUMSUM, [f32, ints(1)], reverse=True)),
    ("", node(Op.CONV_2D, CONV, version=6, **STEP, **TANH)),
    ("", node(Op.CONV_2D, [f32, f32(4, 3, 3, 4), BIAS], **STEP)),
    ("version.up_to_6", node(Op.CONV_2D, CONV, version=7, **STEP)),
    ("runtime_inputs.one_or_two", node(Op.CONV_2D, [f32, f32(4, 3, 3, 4), f32(4)], **STEP)),
    ("window", node(Op.CONV_2D, CONV, dilation_h_factor=0, **STEP)),
    ("!parse.grouped_conv", node(Op.CONV_2D, [f32, f32(4, 3, 3, 2), BIAS], **STEP)),
    ("", node(Op.DEPTHWISE_CONV_2D, DEPTHWISE, depth_multiplier=1, **STEP)),
    ("", node(Op.DEPTHWISE_CONV_2D, DEPTHWISE[:2], depth_multiplier=1, **STEP)),
    ("depthwise.shapes", node(Op.DEPTHWISE_CONV_2D, DEPTHWISE, depth_multiplier=0, **STEP)),
    ("depthwise.bias", node(Op.DEPTHWISE_CONV_2D, [*DEPTHWISE[:2], None], depth_multiplier=1, **STEP)),
    ("", node(Op.MAX_POOL_2D, [f32], **WINDOW)),
    ("window", node(Op.AVERAGE_POOL_2D, [f32], **STEP)),
    ("", node(Op.FULLY_CONNECTED, DENSE, version=9)),
    ("version.up_to_9", node(Op.FULLY_CONNECTED, DENSE, version=12)),
    ("fully_connected.input", node(Op.FULLY_CONNECTED, [f32(1, 4).stored, f32(4, 4)])),
    ("fully_connected.weights_format", node(Op.FULLY_CONNECTED, DENSE, weights_format=1)),
    (
        "fully_connected.keep_num_dims",
        node(Op.FULLY_CONNECTED, [f32, *DENSE[1:]], f32(64, 4), keep_num_dims=True),
    ),
    ("!parse.fully_connected", node(Op.FULLY_CONNECTED, [f32, f32(4, 256).stored], f32(1, 4))),
    ("", node(Op.BATCH_MATMUL, [f32, f32(4, 4).stored])),
    ("!parse.batch_matmul", node(Op.BATCH_MATMUL, [f32, f32(8, 4, 4).stored])),
    ("", node(Op.PRELU, [f32, f32(1, 1, 4).stored])),
    ("", node(Op.PRELU, [f32, f32(8, 8, 4).stored])),
    ("!parse.prelu", node(Op.PRELU, [f32, f32(1).stored])),
    ("", node(Op.LSTM, FULL_LSTM, **TANH)),
    ("lstm.activation", node(Op.LSTM, FULL_LSTM)),
    ("lstm.operands", node(Op.LSTM, [*FULL_LSTM, None], **TANH)),
    ("!parse.lstm_batch", node(Op.LSTM, [*FULL_LSTM[:19], f32(2, 4)], **TANH)),
    ("", node(Op.LSTM, BASIC_LSTM, *BASIC_OUTPUTS, kernel_type=1, **TANH)),
    ("lstm.basic", node(Op.LSTM, BASIC_LSTM, *BASIC_OUTPUTS, kernel_type=1, cell_clip=3.0, **TANH)),
    ("lstm.basic", node(Op.LSTM, BASIC_LSTM, *BASIC_OUTPUTS[:3], f32(1, 6), kernel_type=1, **TANH)),
    ("", node(Op.RESHAPE, [f32, BOUNDS[0]])),
    ("", node(Op.SLICE, [f32(8, 8, 4), *BOUNDS[:2]], version=2)),
    ("slice.rank", node(Op.SLICE, [f32(8, 4), *BOUNDS[:2]])),
    ("", node(Op.STRIDED_SLICE, [f32, *BOUNDS], version=4)),
    ("strided_slice.masks", node(Op.STRIDED_SLICE, [f32, *BOUNDS], shrink_axis_mask=1)),
    ("!parse.reverse_slice", node(Op.STRIDED_SLICE, [f32, *BOUNDS[:2], ints([1, -1, 1, 1])])),
    ("version.up_to_4", node(Op.TRANSPOSE, [f32, BOUNDS[0]], version=5)),
    ("!parse.transpose", node(Op.TRANSPOSE, [f32(4), ints([0])])),
    ("", node(Op.PAD, [f32(8, 8, 4), i32(3, 2).stored])),
    ("pad.table", node(Op.PAD, [f32(8, 4), i32(2, 2).stored])),
    ("", node(Op.MIRROR_PAD, [f32, i32(4, 2).stored])),
    ("mirror_pad.mode", node(Op.MIRROR_PAD, [f32, i32(4, 2).stored], mode=1)),
    ("mirror_pad.mode", node(Op.MIRROR_PAD, [f32, i32(4, 2).stored], no_options=True)),
    ("", node(Op.SPACE_TO_DEPTH, [f32], block_size=2)),
    ("block_size", node(Op.DEPTH_TO_SPACE, [f32], block_size=1)),
    ("", node(Op.RESIZE_NEAREST_NEIGHBOR, [f32, ints([4, 4])], align_corners=True, half_pixel_centers=True)),
    (
        "resize_bilinear.corners",
        node(Op.RESIZE_BILINEAR, [f32, ints([4, 4])], align_corners=True, half_pixel_centers=True),
    ),
    ("", node(Op.GATHER, [f32, i32(2)])),
    ("version.up_to_1", node(Op.GATHER, [i8, i32(2)], version=2)),
    ("gather.indices", node(Op.GATHER, [f32, i32(1, 2)])),
    ("gather.indices", node(Op.GATHER, [f32, i64.holding([0])])),
    ("!parse.constant_data", node(Op.GATHER, [f32.stored, i32(2)])),
    ("", node(Op.ONE_HOT, [i32(2, 1, 1, 3), *ON_OFF], f32, axis=-1)),
    ("", node(Op.ONE_HOT, [i32(1, 3), *ON_OFF], f32, axis=3)),
    ("one_hot.axis", node(Op.ONE_HOT, [i32(1, 3), *ON_OFF], f32, axis=2)),
    ("one_hot.indices", node(Op.ONE_HOT, [i32(2, 3), *ON_OFF], f32, axis=-1)),
    ("one_hot.values", node(Op.ONE_HOT, [i32(3), *ON_OFF[:2], f32(1)], f32, axis=-1)),
    ("", node("Convolution2DTransposeBias", CONV, custom_options=POOL_STRUCT[:12])),
    ("window", node("Convolution2DTransposeBias", CONV, custom_options=bytes(12))),
    ("custom.options", node("Convolution2DTransposeBias", CONV)),
    ("", node("MaxPoolingWithArgmax2D", [f32], f32, f32, custom_options=POOL_STRUCT)),
    ("operands", node("MaxPoolingWithArgmax2D", [f32], custom_options=POOL_STRUCT)),
    ("", node("MaxUnpooling2D", [f32, f32], custom_options=POOL_STRUCT)),
    ("runtime_inputs.two", node("MaxUnpooling2D", [f32, f32.stored], custom_options=POOL_STRUCT)),
    ("", node("Resampler", [f32, f32(1, 8, 8, 2)])),
    ("resampler.shapes", node("Resampler", [f32, f32(1, 8, 8, 1)])),
]


def _subtracted_from_itself():
    graph = GraphBuilder()
    return graph.model(graph.op(Op.SUB, [f32.add_to(graph)] * 2))


MODELS = {
    "parse.same_operand": _subtracted_from_itself(),
    "fp16_dequantize": node(Op.ATAN2, [f32, f32.stored.but(stored_as=DType.FLOAT16)]).model(),
}
