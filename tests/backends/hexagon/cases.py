"""A node on each side of Hexagon's rules, with the rules that it breaks."""

from delegatebench.model import Activation, Op, Padding
from tests.support.nodes import f16, f32, i8, i16, i32, i64, ints, node, u8

BIAS = i32(4).stored
CONV = [i8, i8(4, 3, 3, 4).stored, BIAS]
PER_CHANNEL = i8(4, 3, 3, 4).scaled([0.5] * 4).stored
DEPTHWISE = [i8, i8(1, 3, 3, 4).stored, BIAS]
ONE_CHANNEL = [i8(1, 8, 8, 1), *DEPTHWISE[1:]]
DENSE = [i8(1, 4), i8(4, 4).stored, BIAS]
UPCONV = [ints([1, 8, 8, 4]), CONV[1], i8]
BOUNDS = ints([1, 1, 1, 1])
PADDINGS = ints([[0, 0]] * 4)
RANK_5 = i8(1, 2, 2, 2, 4)
STEP = {"stride_h": 1, "stride_w": 1}

CASES = [
    ("malformed", node(Op.RESIZE_BILINEAR, [i8, None])),
    ("", node(Op.ADD, [i8, u8], version=2, fused_activation_function=Activation.RELU6)),
    ("activation", node(Op.ADD, [i8, i8], fused_activation_function=Activation.TANH)),
    ("type", node(Op.ADD, [f32, f32])),
    ("type", node(Op.ADD, [i16, i16], version=4)),
    ("rank", node(Op.ADD, [RANK_5, RANK_5])),
    ("rank type", node(Op.ADD, [f32(1, 2, 2, 2, 4)] * 2)),
    ("rank", node(Op.PACK, [i8, i8], i8(2, 1, 8, 8, 4))),
    ("version.up_to_2", node(Op.MUL, [i8, i8], version=3)),
    ("!build.quantized", node(Op.MUL, [i8, i8.scaled(None)])),
    ("version.up_to_1", node(Op.HARD_SWISH, [i8], version=2)),
    ("", node(Op.RELU, [u8], version=2)),
    ("version.at_least_2", node(Op.RELU, [u8])),
    ("type", node(Op.RELU, [f32])),
    ("", node(Op.RSQRT, [i8], version=2)),
    ("type.int8", node(Op.RSQRT, [u8])),
    ("type.int8", node(Op.SQUARED_DIFFERENCE, [i8, u8], version=2)),
    ("sum.never", node(Op.SUM, [i8, ints([1])])),
    ("", node(Op.MEAN, [i8, ints([1])])),
    ("constant", node(Op.MEAN, [i8, i32(1)])),
    ("type.int32", node(Op.MEAN, [i8, i64.holding([1])])),
    ("", node(Op.QUANTIZE, [u8], i8)),
    ("type", node(Op.QUANTIZE, [f32], i8)),
    ("op", node(Op.DEQUANTIZE, [i8], f32)),
    ("op", node(Op.DEQUANTIZE, [f16.stored], f32)),
    ("op", node("TFLite_Detection_PostProcess", [u8])),
    ("", node(Op.CONV_2D, CONV, version=3, stride_h=3, stride_w=3)),
    ("conv.stride", node(Op.CONV_2D, CONV, stride_h=1, stride_w=4)),
    ("conv.dilation conv.stride", node(Op.CONV_2D, CONV, stride_h=4, dilation_w_factor=2)),
    ("type", node(Op.CONV_2D, [f32, CONV[1], f32(4).stored], version=5)),
    ("inputs", node(Op.CONV_2D, CONV[:2])),
    ("version.up_to_3", node(Op.CONV_2D, [i8, i8(4, 3, 3, 2).stored, BIAS], version=6)),
    ("!build.constant", node(Op.CONV_2D, [i8, i8(4, 3, 3, 4), BIAS])),
    ("", node(Op.CONV_2D, [i8, PER_CHANNEL, BIAS])),
    ("!build.channel_bias", node(Op.CONV_2D, [i8, PER_CHANNEL, None])),
    ("", node(Op.DEPTHWISE_CONV_2D, DEPTHWISE, depth_multiplier=1, dilation_h_factor=2, **STEP)),
    (
        "depthwise.dilation",
        node(Op.DEPTHWISE_CONV_2D, DEPTHWISE, depth_multiplier=1, dilation_h_factor=2, stride_h=2),
    ),
    ("depthwise.multiplier", node(Op.DEPTHWISE_CONV_2D, DEPTHWISE, depth_multiplier=2)),
    ("", node(Op.DEPTHWISE_CONV_2D, ONE_CHANNEL, depth_multiplier=4)),
    (
        "depthwise.multiplier",
        node(Op.DEPTHWISE_CONV_2D, ONE_CHANNEL, depth_multiplier=4, dilation_w_factor=2, **STEP),
    ),
    ("", node(Op.DEPTHWISE_CONV_2D, [i8, i8(1, 2, 1, 4).stored, BIAS], depth_multiplier=1)),
    (
        "depthwise.filter_height",
        node(Op.DEPTHWISE_CONV_2D, [i8, i8(1, 1, 3, 4).stored, BIAS], depth_multiplier=1),
    ),
    ("", node(Op.TRANSPOSE_CONV, UPCONV, i8, stride_h=3)),
    ("", node(Op.TRANSPOSE_CONV, [*UPCONV, BIAS], i8, version=3)),
    ("conv.stride", node(Op.TRANSPOSE_CONV, UPCONV, i8, stride_h=4)),
    ("transpose_conv.padding", node(Op.TRANSPOSE_CONV, UPCONV, i8, no_options=True)),
    ("", node(Op.FULLY_CONNECTED, DENSE, version=4)),
    ("", node(Op.FULLY_CONNECTED, [i8(1, 4), i8(4, 4), None])),
    ("inputs", node(Op.FULLY_CONNECTED, DENSE[:2], version=6)),
    ("constant", node(Op.FULLY_CONNECTED, [*DENSE[:2], i32(4)])),
    ("version.up_to_4", node(Op.FULLY_CONNECTED, DENSE, version=5)),
    ("fully_connected.keep_num_dims", node(Op.FULLY_CONNECTED, DENSE, version=5, keep_num_dims=True)),
    ("fully_connected.weights_format", node(Op.FULLY_CONNECTED, DENSE, weights_format=1)),
    ("fully_connected.per_tensor", node(Op.FULLY_CONNECTED, [i8(1, 4), DENSE[1].scaled([0.5] * 4), BIAS])),
    ("", node(Op.MAX_POOL_2D, [i8], filter_height=12, filter_width=12)),
    ("", node(Op.MAX_POOL_2D, [i8], filter_height=13, padding=Padding.VALID)),
    ("max_pool.filter", node(Op.MAX_POOL_2D, [i8], filter_width=13)),
    ("activation.none", node(Op.AVERAGE_POOL_2D, [i8], fused_activation_function=Activation.RELU)),
    ("", node(Op.ARG_MAX, [i8, ints(3)], i64(1, 8, 8))),
    ("!build.constant", node(Op.ARG_MAX, [i8, i32()], i64(1, 8, 8))),
    ("", node(Op.CONCATENATION, [i8, u8, i8])),
    ("type", node(Op.CONCATENATION, [i8, i8, f32])),
    ("", node(Op.RESHAPE, [i8, i32(4)])),
    ("", node(Op.SPLIT, [ints(3), i8], i8, i8)),
    ("constant", node(Op.SPLIT, [i32(), i8], i8, i8)),
    ("", node(Op.SLICE, [i8, i64.holding([0] * 4), BOUNDS])),
    ("slice.index_type", node(Op.SLICE, [i8, i16.holding([0] * 4), BOUNDS])),
    ("", node(Op.STRIDED_SLICE, [i8, BOUNDS, BOUNDS, BOUNDS], shrink_axis_mask=1)),
    ("strided_slice.masks", node(Op.STRIDED_SLICE, [i8, BOUNDS, BOUNDS, BOUNDS], version=6, new_axis_mask=1)),
    ("", node(Op.MIRROR_PAD, [i8, PADDINGS], mode=1)),
    ("mirror_pad.mode", node(Op.MIRROR_PAD, [i8, PADDINGS], no_options=True)),
    ("inputs", node(Op.PAD, [i8, PADDINGS, i8().stored])),
    ("", node(Op.RESIZE_BILINEAR, [i8, ints([257, 257])], i8(1, 257, 257, 4), version=3)),
    ("resize_bilinear.size", node(Op.RESIZE_BILINEAR, [i8, ints([8])])),
]
