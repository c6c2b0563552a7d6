import pytest

from delegatebench.backends.neuron import BACKEND
from delegatebench.model import Activation, DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.verdicts import (
    Case,
    boolean,
    broken,
    f16,
    f32,
    f64,
    i4,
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
FILTER = (4, 3, 3, 4)
CONV = [i8, i8(*FILTER).stored, BIAS]
UINT8_CONV = [u8, u8(*FILTER).stored, BIAS]
DENSE = [i8(1, 4), i8(4, 4).stored]
RANK_5 = f32(1, 2, 2, 2, 4)
BOUNDS = ints([1, 1, 1, 1])
BLOCK = ints([2, 2])

CASES = [
    Case("op", Op.SIN, [f32]),
    Case("op", Op.STABLEHLO_COMPOSITE, [f32]),
    Case("op", "Convolution2DTransposeBias", [f32]),
    Case("", "cros-mtk-pre-compile", [f32]),
    Case("", "TFLite_Detection_PostProcess", [f32]),
    *(
        Case("", op, [i16, i16], version=9)
        for op in (Op.SQUARED_DIFFERENCE, Op.RSQRT, Op.MIRROR_PAD, Op.UNPACK)
    ),
    Case("", Op.ADD, [RANK_5, RANK_5], version=1),
    Case("", Op.ADD, [i8, i8], version=2),
    Case("version.up_to_2", Op.MUL, [i8, i8], version=3),
    Case("type.arithmetic", Op.ADD, [i32, i32]),
    Case("type.arithmetic", Op.TANH, [i16], version=3),
    Case("!build.activation", Op.ADD, [f32, f32], fused_activation_function=Activation.TANH),
    Case("", Op.SUB, [i32, i32], version=3),
    Case("rank", Op.SUB, [f32, RANK_5]),
    Case("!build.type", Op.SQUEEZE, [f64]),
    Case("", Op.EXP, [f16]),
    Case("type.float", Op.ABS, [i8], version=2),
    Case("", Op.NEG, [i32]),
    Case("type.neg", Op.NEG, [i8]),
    Case("", Op.LOGICAL_OR, [boolean, boolean]),
    Case("type.logical", Op.LOGICAL_NOT, [i8]),
    Case("", Op.EQUAL, [boolean, boolean]),
    Case("type.comparison", Op.LESS, [i64, i64], boolean),
    Case("", Op.MAXIMUM, [f32, f32().stored]),
    Case("extreme.scalar", Op.MINIMUM, [f32, f32()]),
    Case("", Op.SELECT, [boolean, i32, i32], i32),
    Case("type.selection", Op.SELECT, [boolean, i64, i64], i64),
    Case("select.condition", Op.SELECT, [boolean(1), f32, f32], f32),
    Case("", Op.SOFTMAX, [f32]),
    Case("softmax.output", Op.SOFTMAX, [i8], version=2),
    Case("rank", Op.SOFTMAX, [RANK_5]),
    Case("", Op.CONV_2D, CONV, i8.scaled(0.25), version=3),
    Case("", Op.CONV_2D, [i16, *CONV[1:]]),
    Case("", Op.CONV_2D, UINT8_CONV, u8.scaled(0.26)),
    Case("uint8.scales", Op.CONV_2D, UINT8_CONV, u8.scaled(0.25)),
    # Below the output's scale in float64, but equal to it in float32.
    Case("uint8.scales", Op.FULLY_CONNECTED, [u8.scaled(0.1), u8.scaled(0.1).stored], u8.scaled(0.010000001)),
    Case("conv.bias", Op.CONV_2D, CONV[:2]),
    Case("version.up_to_3", Op.CONV_2D, [f32, *CONV[1:]], version=5),
    Case("type.arithmetic", Op.DEPTHWISE_CONV_2D, [i16, *CONV[1:]]),
    Case("weights.int4", Op.CONV_2D, [i8, i4(*FILTER).stored, BIAS], version=7),
    Case("", Op.FULLY_CONNECTED, [*DENSE, None], version=5),
    Case("version.up_to_5", Op.FULLY_CONNECTED, DENSE, version=6),
    Case("fully_connected.bias", Op.FULLY_CONNECTED, [*DENSE, i64(4).stored], version=7),
    Case("", Op.ARG_MAX, [f32, ints(3)], i32, output_type=DType.INT32),
    Case("arg.output type.int32", Op.ARG_MIN, [f32, i64.holding(3)], i64, output_type=DType.INT64),
    Case("", Op.CAST, [i32], f32),
    Case("type.cast", Op.CAST, [f32], i32),
    Case("cast.output", Op.CAST, [i32], i64),
    Case("", Op.QUANTIZE, [i16.scaled(0.5, 3)], i8, version=2),
    Case("type.quantize", Op.QUANTIZE, [i32], i8),
    Case("quantize.output", Op.QUANTIZE, [i16], i32),
    Case("quantize.scale", Op.QUANTIZE, [f32], i8.scaled([0.5] * 4), version=3),
    Case("quantize.scale", Op.QUANTIZE, [u8.scaled(None)], i8),
    Case("", Op.DEQUANTIZE, [f16.stored], f32, version=3),
    Case("type.dequantize", Op.DEQUANTIZE, [f16], f32, version=3),
    Case("", Op.GATHER, [i8, i32(2)], version=2),
    Case("type.gather", Op.GATHER, [f32, i32(2)]),
    Case("scalar_index", Op.GATHER, [i8, ints(0)]),
    Case("", Op.SUM, [f32, ints([1])]),
    Case("", Op.MEAN, [f32, ints(1)]),
    Case("scalar_index", Op.REDUCE_MAX, [f32, ints(1)]),
    Case("version.up_to_1", Op.SUM, [i8, ints([1])], version=2),
    Case("", Op.CONCATENATION, [f16, f16]),
    Case("type.float_or_8_bit", Op.CONCATENATION, [i32, i32]),
    Case("activation.none", Op.CONCATENATION, [f32, f32], fused_activation_function=Activation.RELU),
    Case("", Op.PACK, [i8, i8], axis=3),
    Case("pack.axis", Op.PACK, [i8, i8], axis=4),
    Case("pack.axis type.pack", Op.PACK, [u8, u8], axis=-1),
    Case("", Op.RESHAPE, [i32], new_shape=[256]),
    Case("reshape.scalar", Op.RESHAPE, [f32(1)], new_shape=[0]),
    Case("constant", Op.RESHAPE, [f32, i32(2)]),
    Case("", Op.RESIZE_BILINEAR, [f32, BLOCK]),
    Case("resize_bilinear.rank", Op.RESIZE_BILINEAR, [f32(8, 8, 4), BLOCK]),
    Case("inputs", Op.TRANSPOSE, [f32]),
    Case("", Op.PAD, [f32, i32(4, 2)]),
    Case("pad.empty", Op.PAD, [f32(1, 0), i32(2, 2).stored]),
    Case("", Op.BATCH_TO_SPACE_ND, [f32, BLOCK, ints([[0, 0], [0, 0]])]),
    Case("batch_to_space.crops", Op.BATCH_TO_SPACE_ND, [f32, BLOCK, ints([[0, 0], [0, 1]])]),
    Case("batch_to_space.crops", Op.BATCH_TO_SPACE_ND, [f32(2, 4, 4), ints([2]), ints([[0, 0]])]),
    Case("", Op.SPLIT, [ints(3), f32], f32, f32),
    Case("constant", Op.TOPK_V2, [f32, i32()]),
    Case("", Op.SPLIT_V, [f32, ints([3, -1]), ints(-1)]),
    Case("split_v.sizes", Op.SPLIT_V, [f32, ints([4, -1]), ints(-1)]),
    Case("split_v.sizes", Op.SPLIT_V, [f32, ints([4, 0]), ints(3)]),
    Case("type.int32", Op.SLICE, [f32, BOUNDS, i64.holding([1] * 4)]),
    Case("!build.strided_slice", Op.STRIDED_SLICE, [f32, BOUNDS, BOUNDS, BOUNDS], ellipsis_mask=1),
    Case("", Op.REVERSE_V2, [i16, ints([1])]),
    Case("type.reverse", Op.REVERSE_V2, [i64, ints([1])]),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_node_breaks_exactly_these_rules(case):
    assert broken(case.verdict(BACKEND)) == case.breaks


def test_table_breaks_every_rule():
    assert not rules_missing_from(BACKEND, CASES)


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        (Case("", Op.CONV_2D, [f32, *CONV[1:]], version=5), "dynamic-range"),
        (Case("", Op.CONV_2D, [i16, *CONV[1:]], version=4), "int16"),
        (Case("", Op.TRANSPOSE, [RANK_5, i32(5).stored], version=4), "Merge"),
        (Case("", Op.FULLY_CONNECTED, DENSE, version=6), "bias"),
        (Case("", Op.SUM, [i8, ints([1])], version=2), "float32"),
    ],
)
def test_version_fix_names_what_raised_the_version(case, advice):
    (reason,) = case.verdict(BACKEND).refusals
    assert advice in reason.fix


def test_version_raised_by_another_node_names_that_node():
    graph = GraphBuilder()
    for operand in (f32, RANK_5):
        graph.op(
            Op.TRANSPOSE, [operand.add_to(graph), i32(len(operand.shape)).stored.add_to(graph)], version=4
        )
    (reason,) = judge(BACKEND, graph)[0].refusals
    assert "node 1" in reason.message
    assert "Merge neighbouring axes" in reason.fix
