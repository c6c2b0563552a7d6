import struct

import pytest

from delegatebench.backends.metal import BACKEND
from delegatebench.model import Activation, DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.verdicts import (
    Case,
    boolean,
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

CASES = [
    *(
        Case("op", op, [f32])
        for op in (Op.CEIL, Op.ROUND, Op.TOPK_V2, Op.EMBEDDING_LOOKUP, Op.STABLEHLO_COMPOSITE)
    ),
    Case("", Op.ADD, [i8, i8], version=2),
    Case("version.up_to_2", Op.ADD, [f32, f32], version=3),
    Case("", Op.MUL, [i8, i8], version=3),
    Case("version.up_to_3", Op.MUL, [f32, f32], version=4),
    Case("type", Op.ADD, [i32, i32]),
    Case("type", Op.ADD, [i16, i16], version=4),
    Case("rank", Op.ADD, [f32(1, 2, 2, 2, 4), f32(2, 4)]),
    Case("", Op.ADD, [f32, f32(4)]),
    Case("", Op.ADD, [f32, f32(8, 8, 4)]),
    Case("", Op.MUL, [f32(1, 1), f32], f32),
    Case("", Op.MUL, [f32(2, 8, 8, 4), f32(2, 4)]),
    Case("broadcast", Op.ADD, [f32(2, 8, 8, 4), f32(8, 8, 4)]),
    Case("broadcast", Op.MUL, [f32, f32(8, 4)]),
    Case("broadcast", Op.ADD, [f32(1, 8, 4), f32(8, 4)]),
    Case("", Op.SUB, [f32(1, 8, 4), f32(8, 4)]),
    Case("operands", Op.ADD_N, [f32, f32, f32]),
    Case("activation", Op.MUL, [f32, f32], **SIGN_BIT),
    Case("!parse.activation", Op.ADD, [f32, f32], **SIGN_BIT),
    Case("!parse.constant_operand", Op.ADD, [f32.stored, f32.stored]),
    Case("!parse.constant_operand", Op.ADD, [f32(2, 8, 8, 4), f32(2, 1, 1, 4).stored]),
    Case("runtime_inputs.one_or_two", Op.SUB, [f32.stored, f32.stored]),
    Case("runtime_inputs.one", Op.ABS, [f32.stored]),
    Case("!parse.scalar", Op.ABS, [f32()]),
    Case("!parse.quantized", Op.ABS, [u8.scaled(None)]),
    Case("", Op.LOGICAL_AND, [boolean, boolean]),
    Case("comparison.reader", Op.LESS, [f32, f32], boolean),
    Case("", Op.CAST, [i32], f32),
    Case("", Op.CAST, [f32], boolean),
    Case("cast.types", Op.CAST, [u8], f32),
    Case("type", Op.CAST, [i64], f32),
    Case("cast.from_bool", Op.CAST, [boolean], f32),
    Case("", Op.DEQUANTIZE, [i8], f32, version=2),
    Case("", Op.DEQUANTIZE, [f16.stored], f32, version=9),
    Case("dequantize.int16", Op.DEQUANTIZE, [i16.stored], f32),
    Case("runtime_inputs.none", Op.DENSIFY, [f32]),
    Case("", Op.SELECT_V2, [boolean(4), f32, f32(1).stored], f32),
    Case("select.condition", Op.SELECT, [boolean(8), f32, f32], f32),
    Case("select.branch_shape", Op.SELECT_V2, [boolean, f32, f32(4)], f32),
    Case("select.matrix", Op.SELECT_V2, [boolean(2, 4), f32(2, 4).stored, f32(2, 4)], f32(2, 4)),
    Case("", Op.SOFTMAX, [f32], beta=1.0),
    Case("softmax.beta", Op.SOFTMAX, [f32], beta=2.0),
    Case("", Op.MEAN, [f32, ints([1, 2])], version=9),
    Case("axes", Op.SUM, [f32, i64.holding([1])]),
    Case("", Op.CUMSUM, [f32, ints(1)]),
    Case("cumsum.type", Op.CUMSUM, [i8, ints(1)]),
    Case("!parse.cumsum", Op.CUMSUM, [f32, ints(1)], reverse=True),
    Case("", Op.CONV_2D, CONV, version=6, **STEP, **TANH),
    Case("", Op.CONV_2D, [f32, f32(4, 3, 3, 4), BIAS], **STEP),
    Case("version.up_to_6", Op.CONV_2D, CONV, version=7, **STEP),
    Case("runtime_inputs.one_or_two", Op.CONV_2D, [f32, f32(4, 3, 3, 4), f32(4)], **STEP),
    Case("window", Op.CONV_2D, CONV, dilation_h_factor=0, **STEP),
    Case("!parse.grouped_conv", Op.CONV_2D, [f32, f32(4, 3, 3, 2), BIAS], **STEP),
    Case("", Op.DEPTHWISE_CONV_2D, DEPTHWISE, depth_multiplier=1, **STEP),
    Case("", Op.DEPTHWISE_CONV_2D, DEPTHWISE[:2], depth_multiplier=1, **STEP),
    Case("depthwise.shapes", Op.DEPTHWISE_CONV_2D, DEPTHWISE, depth_multiplier=0, **STEP),
    Case("depthwise.bias", Op.DEPTHWISE_CONV_2D, [*DEPTHWISE[:2], None], depth_multiplier=1, **STEP),
    Case("", Op.MAX_POOL_2D, [f32], **WINDOW),
    Case("window", Op.AVERAGE_POOL_2D, [f32], **STEP),
    Case("", Op.FULLY_CONNECTED, DENSE, version=9),
    Case("version.up_to_9", Op.FULLY_CONNECTED, DENSE, version=12),
    Case("fully_connected.input", Op.FULLY_CONNECTED, [f32(1, 4).stored, f32(4, 4)]),
    Case("fully_connected.weights_format", Op.FULLY_CONNECTED, DENSE, weights_format=1),
    Case(
        "fully_connected.keep_num_dims", Op.FULLY_CONNECTED, [f32, *DENSE[1:]], f32(64, 4), keep_num_dims=True
    ),
    Case("!parse.fully_connected", Op.FULLY_CONNECTED, [f32, f32(4, 256).stored], f32(1, 4)),
    Case("", Op.BATCH_MATMUL, [f32, f32(4, 4).stored]),
    Case("!parse.batch_matmul", Op.BATCH_MATMUL, [f32, f32(8, 4, 4).stored]),
    Case("", Op.PRELU, [f32, f32(1, 1, 4).stored]),
    Case("", Op.PRELU, [f32, f32(8, 8, 4).stored]),
    Case("!parse.prelu", Op.PRELU, [f32, f32(1).stored]),
    Case("", Op.LSTM, FULL_LSTM, **TANH),
    Case("lstm.activation", Op.LSTM, FULL_LSTM),
    Case("lstm.operands", Op.LSTM, [*FULL_LSTM, None], **TANH),
    Case("!parse.lstm_batch", Op.LSTM, [*FULL_LSTM[:19], f32(2, 4)], **TANH),
    Case("", Op.LSTM, BASIC_LSTM, *BASIC_OUTPUTS, kernel_type=1, **TANH),
    Case("lstm.basic", Op.LSTM, BASIC_LSTM, *BASIC_OUTPUTS, kernel_type=1, cell_clip=3.0, **TANH),
    Case("lstm.basic", Op.LSTM, BASIC_LSTM, *BASIC_OUTPUTS[:3], f32(1, 6), kernel_type=1, **TANH),
    Case("", Op.RESHAPE, [f32, BOUNDS[0]]),
    Case("", Op.SLICE, [f32(8, 8, 4), *BOUNDS[:2]], version=2),
    Case("slice.rank", Op.SLICE, [f32(8, 4), *BOUNDS[:2]]),
    Case("", Op.STRIDED_SLICE, [f32, *BOUNDS], version=4),
    Case("strided_slice.masks", Op.STRIDED_SLICE, [f32, *BOUNDS], shrink_axis_mask=1),
    Case("!parse.reverse_slice", Op.STRIDED_SLICE, [f32, *BOUNDS[:2], ints([1, -1, 1, 1])]),
    Case("version.up_to_4", Op.TRANSPOSE, [f32, BOUNDS[0]], version=5),
    Case("!parse.transpose", Op.TRANSPOSE, [f32(4), ints([0])]),
    Case("", Op.PAD, [f32(8, 8, 4), i32(3, 2).stored]),
    Case("pad.table", Op.PAD, [f32(8, 4), i32(2, 2).stored]),
    Case("", Op.MIRROR_PAD, [f32, i32(4, 2).stored]),
    Case("mirror_pad.mode", Op.MIRROR_PAD, [f32, i32(4, 2).stored], mode=1),
    Case("mirror_pad.mode", Op.MIRROR_PAD, [f32, i32(4, 2).stored], no_options=True),
    Case("", Op.SPACE_TO_DEPTH, [f32], block_size=2),
    Case("block_size", Op.DEPTH_TO_SPACE, [f32], block_size=1),
    Case("", Op.RESIZE_NEAREST_NEIGHBOR, [f32, ints([4, 4])], align_corners=True, half_pixel_centers=True),
    Case(
        "resize_bilinear.corners",
        Op.RESIZE_BILINEAR,
        [f32, ints([4, 4])],
        align_corners=True,
        half_pixel_centers=True,
    ),
    Case("", Op.GATHER, [f32, i32(2)]),
    Case("version.up_to_1", Op.GATHER, [i8, i32(2)], version=2),
    Case("gather.indices", Op.GATHER, [f32, i32(1, 2)]),
    Case("gather.indices", Op.GATHER, [f32, i64.holding([0])]),
    Case("!parse.constant_data", Op.GATHER, [f32.stored, i32(2)]),
    Case("", Op.ONE_HOT, [i32(2, 1, 1, 3), *ON_OFF], f32, axis=-1),
    Case("", Op.ONE_HOT, [i32(1, 3), *ON_OFF], f32, axis=3),
    Case("one_hot.axis", Op.ONE_HOT, [i32(1, 3), *ON_OFF], f32, axis=2),
    Case("one_hot.indices", Op.ONE_HOT, [i32(2, 3), *ON_OFF], f32, axis=-1),
    Case("one_hot.values", Op.ONE_HOT, [i32(3), *ON_OFF[:2], f32(1)], f32, axis=-1),
    Case("", "Convolution2DTransposeBias", CONV, custom_options=POOL_STRUCT[:12]),
    Case("window", "Convolution2DTransposeBias", CONV, custom_options=bytes(12)),
    Case("custom.options", "Convolution2DTransposeBias", CONV),
    Case("", "MaxPoolingWithArgmax2D", [f32], f32, f32, custom_options=POOL_STRUCT),
    Case("operands", "MaxPoolingWithArgmax2D", [f32], custom_options=POOL_STRUCT),
    Case("", "MaxUnpooling2D", [f32, f32], custom_options=POOL_STRUCT),
    Case("runtime_inputs.two", "MaxUnpooling2D", [f32, f32.stored], custom_options=POOL_STRUCT),
    Case("", "Resampler", [f32, f32(1, 8, 8, 2)]),
    Case("resampler.shapes", "Resampler", [f32, f32(1, 8, 8, 1)]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_node_breaks_exactly_these_rules(case):
    assert broken(case.verdict(BACKEND)) == case.breaks


def test_table_breaks_every_rule_but_those_tested_below():
    assert rules_missing_from(BACKEND, CASES) == {"metal.quantization", "metal.parse.same_operand"}


@pytest.mark.option("metal.enable_quantization")
@pytest.mark.parametrize(
    "case",
    [
        Case("quantization", Op.ADD, [i8, i8]),
        Case("quantization", Op.QUANTIZE, [f32], u8),
        Case("quantization", Op.DEQUANTIZE, [f16], f32),
        Case("", Op.DEQUANTIZE, [f16.stored], f32),
        Case("", Op.DENSIFY, [i8.stored], i8),
        Case("", Op.FULLY_CONNECTED, [f32(1, 4), i8(4, 4).stored]),
    ],
    ids=str,
)
def test_without_quantization_only_stored_tensors_may_be_8_bit(case):
    assert not case.verdict(BACKEND).refusals
    assert broken(case.verdict(BACKEND, enable_quantization=False)) == case.breaks


def test_one_tensor_as_both_operands_fails_later_except_in_add_and_mul():
    graph = GraphBuilder()
    image = f32.add_to(graph)
    for op in (Op.ADD, Op.MUL, Op.SUB):
        graph.op(op, [image, image])
    assert list(map(broken, judge(BACKEND, graph))) == [[], [], ["!parse.same_operand"]]


@pytest.mark.parametrize(
    ("readers", "breaks"),
    [
        ([(Op.CAST, DType.FLOAT32, 1)], []),
        ([(Op.CAST, DType.INT32, 1)], ["comparison.reader"]),
        ([(Op.LOGICAL_AND, DType.BOOL, 1)], ["comparison.reader"]),
        ([(Op.CAST, DType.FLOAT32, 1)] * 2, ["comparison.reader"]),
        ([(Op.SELECT_V2, DType.FLOAT32, 1)], []),
        ([(Op.SELECT_V2, DType.FLOAT32, 2)], ["comparison.reader"]),
    ],
)
def test_comparison_needs_one_read_that_gives_floats(readers, breaks):
    graph = GraphBuilder()
    mask = graph.op(Op.GREATER, [f32.add_to(graph), f32.add_to(graph)], dtype=DType.BOOL)
    for op, dtype, reads in readers:
        graph.op(op, [mask] * reads, dtype=dtype)
    assert broken(judge(BACKEND, graph)[0]) == breaks


@pytest.mark.parametrize(("readers", "breaks"), [(0, ["cast.from_bool"]), (1, []), (2, ["cast.from_bool"])])
def test_cast_of_a_mask_needs_one_reader(readers, breaks):
    graph = GraphBuilder()
    mask = graph.op(Op.GREATER, [f32.add_to(graph), f32.add_to(graph)], dtype=DType.BOOL)
    weights = graph.op(Op.CAST, [mask], dtype=DType.FLOAT32)
    for _ in range(readers):
        graph.op(Op.ABS, [weights])
    assert broken(judge(BACKEND, graph)[1]) == breaks


def test_only_arena_tensors_have_their_type_checked():
    graph = GraphBuilder()
    size = i32(1).add_to(graph)
    doubled = graph.op(Op.ADD, [size, size])
    assert broken(judge(BACKEND, graph)[0]) == ["type"]
    assert broken(judge(BACKEND, graph, persistent=[size, doubled])[0]) == []


@pytest.mark.parametrize(("weights", "breaks"), [(f16, []), (i8, ["runtime_inputs.one_or_two"])])
def test_dequantized_float16_weights_count_as_constants(weights, breaks):
    graph = GraphBuilder()
    stored = [weights(*shape).stored.add_to(graph) for shape in ((4, 3, 3, 4), (4,))]
    widened = [graph.op(Op.DEQUANTIZE, [tensor], dtype=DType.FLOAT32) for tensor in stored]
    graph.op(Op.CONV_2D, [f32.add_to(graph), *widened], **STEP)
    assert broken(judge(BACKEND, graph)[2]) == breaks
