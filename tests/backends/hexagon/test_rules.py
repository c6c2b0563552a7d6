import pytest

from delegatebench.backends.hexagon import BACKEND
from delegatebench.model import Activation, BlockQuantization, DType, Op, Padding
from delegatebench.model.builder import GraphBuilder
from tests.support.verdicts import (
    Case,
    broken,
    f16,
    f32,
    i8,
    i16,
    i32,
    i64,
    ints,
    judge,
    rules_missing_from,
    u8,
)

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
    Case("", Op.ADD, [i8, u8], version=2, fused_activation_function=Activation.RELU6),
    Case("activation", Op.ADD, [i8, i8], fused_activation_function=Activation.TANH),
    Case("type", Op.ADD, [f32, f32]),
    Case("type", Op.ADD, [i16, i16], version=4),
    Case("rank", Op.ADD, [RANK_5, RANK_5]),
    Case("rank type", Op.ADD, [f32(1, 2, 2, 2, 4)] * 2),
    Case("rank", Op.PACK, [i8, i8], i8(2, 1, 8, 8, 4)),
    Case("version.up_to_2", Op.MUL, [i8, i8], version=3),
    Case("!build.quantized", Op.MUL, [i8, i8.scaled(None)]),
    Case("version.up_to_1", Op.HARD_SWISH, [i8], version=2),
    Case("", Op.RELU, [u8], version=2),
    Case("version.at_least_2", Op.RELU, [u8]),
    Case("type", Op.RELU, [f32]),
    Case("", Op.RSQRT, [i8], version=2),
    Case("type.int8", Op.RSQRT, [u8]),
    Case("type.int8", Op.SQUARED_DIFFERENCE, [i8, u8], version=2),
    Case("sum.never", Op.SUM, [i8, ints([1])]),
    Case("", Op.MEAN, [i8, ints([1])]),
    Case("constant", Op.MEAN, [i8, i32(1)]),
    Case("type.int32", Op.MEAN, [i8, i64.holding([1])]),
    Case("", Op.QUANTIZE, [u8], i8),
    Case("type", Op.QUANTIZE, [f32], i8),
    Case("op", Op.DEQUANTIZE, [i8], f32),
    Case("op", Op.DEQUANTIZE, [f16.stored], f32),
    Case("op", "TFLite_Detection_PostProcess", [u8]),
    Case("", Op.CONV_2D, CONV, version=3, stride_h=3, stride_w=3),
    Case("conv.stride", Op.CONV_2D, CONV, stride_h=1, stride_w=4),
    Case("conv.dilation conv.stride", Op.CONV_2D, CONV, stride_h=4, dilation_w_factor=2),
    Case("type", Op.CONV_2D, [f32, CONV[1], f32(4).stored], version=5),
    Case("inputs", Op.CONV_2D, CONV[:2]),
    Case("version.up_to_3", Op.CONV_2D, [i8, i8(4, 3, 3, 2).stored, BIAS], version=6),
    Case("!build.constant", Op.CONV_2D, [i8, i8(4, 3, 3, 4), BIAS]),
    Case("", Op.CONV_2D, [i8, PER_CHANNEL, BIAS]),
    Case("!build.channel_bias", Op.CONV_2D, [i8, PER_CHANNEL, None]),
    Case("", Op.DEPTHWISE_CONV_2D, DEPTHWISE, depth_multiplier=1, dilation_h_factor=2, **STEP),
    Case(
        "depthwise.dilation",
        Op.DEPTHWISE_CONV_2D,
        DEPTHWISE,
        depth_multiplier=1,
        dilation_h_factor=2,
        stride_h=2,
    ),
    Case("depthwise.multiplier", Op.DEPTHWISE_CONV_2D, DEPTHWISE, depth_multiplier=2),
    Case("", Op.DEPTHWISE_CONV_2D, ONE_CHANNEL, depth_multiplier=4),
    Case(
        "depthwise.multiplier",
        Op.DEPTHWISE_CONV_2D,
        ONE_CHANNEL,
        depth_multiplier=4,
        dilation_w_factor=2,
        **STEP,
    ),
    Case("", Op.DEPTHWISE_CONV_2D, [i8, i8(1, 2, 1, 4).stored, BIAS], depth_multiplier=1),
    Case(
        "depthwise.filter_height", Op.DEPTHWISE_CONV_2D, [i8, i8(1, 1, 3, 4).stored, BIAS], depth_multiplier=1
    ),
    Case("", Op.TRANSPOSE_CONV, UPCONV, i8, stride_h=3),
    Case("", Op.TRANSPOSE_CONV, [*UPCONV, BIAS], i8, version=3),
    Case("conv.stride", Op.TRANSPOSE_CONV, UPCONV, i8, stride_h=4),
    Case("transpose_conv.padding", Op.TRANSPOSE_CONV, UPCONV, i8, no_options=True),
    Case("", Op.FULLY_CONNECTED, DENSE, version=4),
    Case("", Op.FULLY_CONNECTED, [i8(1, 4), i8(4, 4), None]),
    Case("inputs", Op.FULLY_CONNECTED, DENSE[:2], version=6),
    Case("constant", Op.FULLY_CONNECTED, [*DENSE[:2], i32(4)]),
    Case("version.up_to_4", Op.FULLY_CONNECTED, DENSE, version=5),
    Case("fully_connected.keep_num_dims", Op.FULLY_CONNECTED, DENSE, version=5, keep_num_dims=True),
    Case("fully_connected.weights_format", Op.FULLY_CONNECTED, DENSE, weights_format=1),
    Case("fully_connected.per_tensor", Op.FULLY_CONNECTED, [i8(1, 4), DENSE[1].scaled([0.5] * 4), BIAS]),
    Case("", Op.MAX_POOL_2D, [i8], filter_height=12, filter_width=12),
    Case("", Op.MAX_POOL_2D, [i8], filter_height=13, padding=Padding.VALID),
    Case("max_pool.filter", Op.MAX_POOL_2D, [i8], filter_width=13),
    Case("activation.none", Op.AVERAGE_POOL_2D, [i8], fused_activation_function=Activation.RELU),
    Case("", Op.ARG_MAX, [i8, ints(3)], i64(1, 8, 8)),
    Case("!build.constant", Op.ARG_MAX, [i8, i32()], i64(1, 8, 8)),
    Case("", Op.CONCATENATION, [i8, u8, i8]),
    Case("type", Op.CONCATENATION, [i8, i8, f32]),
    Case("", Op.RESHAPE, [i8, i32(4)]),
    Case("", Op.SPLIT, [ints(3), i8], i8, i8),
    Case("constant", Op.SPLIT, [i32(), i8], i8, i8),
    Case("", Op.SLICE, [i8, i64.holding([0] * 4), BOUNDS]),
    Case("slice.index_type", Op.SLICE, [i8, i16.holding([0] * 4), BOUNDS]),
    Case("", Op.STRIDED_SLICE, [i8, BOUNDS, BOUNDS, BOUNDS], shrink_axis_mask=1),
    Case("strided_slice.masks", Op.STRIDED_SLICE, [i8, BOUNDS, BOUNDS, BOUNDS], version=6, new_axis_mask=1),
    Case("", Op.MIRROR_PAD, [i8, PADDINGS], mode=1),
    Case("mirror_pad.mode", Op.MIRROR_PAD, [i8, PADDINGS], no_options=True),
    Case("inputs", Op.PAD, [i8, PADDINGS, i8().stored]),
    Case("", Op.RESIZE_BILINEAR, [i8, ints([257, 257])], i8(1, 257, 257, 4), version=3),
    Case("resize_bilinear.size", Op.RESIZE_BILINEAR, [i8, ints([8])]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_node_breaks_exactly_these_rules(case):
    assert broken(case.verdict(BACKEND)) == case.breaks


def test_table_breaks_every_rule():
    assert not rules_missing_from(BACKEND, CASES)


def test_rank_reason_names_the_rank_and_the_limit():
    (reason,) = Case("", Op.ADD, [RANK_5, RANK_5]).verdict(BACKEND).refusals
    assert "at most 4" in reason.message
    assert "rank 5" in reason.message


def test_blockwise_dense_weights_are_refused():
    graph = GraphBuilder()
    weights = graph.tensor((4, 4), DType.INT8, block_quantization=BlockQuantization(0, -1, 2))
    graph.op(Op.FULLY_CONNECTED, [i8(1, 4).add_to(graph), weights, None])
    assert broken(judge(BACKEND, graph)[0]) == ["fully_connected.per_tensor"]


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        (Case("", Op.QUANTIZE, [f32], i8), "inference_input_type"),
        (Case("", Op.CONV_2D, [i8, i8(4, 3, 3, 2).stored, BIAS], version=6), "grouped"),
        (Case("", Op.MUL, [i8, i8], i8.scaled(0.1), version=3), "output's scale"),
        (Case("", Op.TRANSPOSE_CONV, UPCONV, i8, version=4, fused_activation_function=1), "activation"),
        (Case("", Op.SQUEEZE, [i8]), "RESHAPE"),
    ],
)
def test_fix_addresses_the_cause(case, advice):
    (reason,) = case.verdict(BACKEND).refusals
    assert advice in reason.fix
