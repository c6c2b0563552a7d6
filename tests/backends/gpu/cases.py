"""A node on each side of the GPU accelerator's rules, with the rules that it breaks."""

from dataclasses import replace

import numpy as np

from delegatebench.model import Activation, DType, Op, Padding
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.sparsity import SparseDimension, Sparsity
from tests.backends.metal.cases import BASIC_LSTM, BASIC_OUTPUTS, BIAS, POOL_STRUCT, SIGN_BIT, TANH
from tests.support.nodes import (
    bf16,
    boolean,
    composite,
    conv,
    f16,
    f32,
    i4,
    i8,
    i16,
    i32,
    i64,
    ints,
    node,
    u8,
)
from tests.support.verdicts import reshaped_at_run_time

FILTER = f32(4, 3, 3, 4).stored
DEPTHWISE = {"op": Op.DEPTHWISE_CONV_2D}
ROW, ROWS = f32(1, 4), f32(1, 3, 4)
PADDING = ints([[0, 0]] * 4)
ON_OFF = [ints(4), f32().stored, f32().stored]
QUERY, KEYS = f32(1, 4, 2, 8), f32(1, 6, 2, 8)
ATTENTION = "odml.scaled_dot_product_attention"
NORM = {"epsilon": 1e-5}
GROUPS = {**NORM, "sub_type": 0, "num_groups": 2}


def twice(case):
    return replace(case, repeats_input=True)


def dense(weights, bias=None, x=ROW, **options):
    return node(Op.FULLY_CONNECTED, [x, weights, bias], x.but(value=None), **options)


def transposed(kernel, size, **options):
    shape = [1, 2 * size, 2 * size, 4]
    operands = [ints(shape), f32(4, kernel, kernel, 4).stored, f32(1, size, size, 4)]
    return node(Op.TRANSPOSE_CONV, operands, f32(*shape), stride_w=2, stride_h=2, **options)


def strided(begin, end, stride, y, **masks):
    return node(Op.STRIDED_SLICE, [f32(4, 4), *map(ints, (begin, end, stride))], y, **masks)


def basic_lstm(inputs=BASIC_LSTM, **options):
    return node(Op.LSTM, inputs, *BASIC_OUTPUTS, kernel_type=1, **TANH | options)


def matmul(left, right, y):
    return node(Op.BATCH_MATMUL, [left, right], y)


CASES = [
    ("malformed", node(Op.PRELU, [f32])),
    *(("op", node(op, [f32])) for op in (Op.SQUEEZE, Op.RELU_0_TO_1, Op.BITWISE_XOR, Op.LOG_SOFTMAX)),
    *(("", node(op, [f32])) for op in (Op.CEIL, Op.ROUND, Op.GELU)),
    ("operands", node(Op.ADD_N, [f32] * 3)),
    ("rank", node(Op.ABS, [f32(1, 2, 2, 2, 4)])),
    ("", node(Op.ADD, [i32, i32])),
    ("", node(Op.MUL, [i16.scaled(None), i16.scaled(None)], version=4)),
    ("", node(Op.ARG_MAX, [i32, ints(3)], i32(1, 8, 8), output_type=DType.INT32)),
    ("type", node(Op.ARG_MAX, [f32, ints(3)], i64(1, 8, 8), output_type=DType.INT64)),
    ("type", node(Op.ADD, [i64, i64], version=4)),
    ("type", node(Op.TANH, [i16])),
    ("per_channel", node(Op.QUANTIZE, [f32], i8.scaled([0.5] * 4, axis=3), version=2)),
    ("version.up_to_1", node(Op.TOPK_V2, [i8(1, 8), ints(2)], i8(1, 2), i32(1, 2), version=2)),
    ("version.up_to_2", node(Op.SUB, [f32, f32], version=3)),
    ("", node(Op.GREATER, [f32, f32], boolean, version=3)),
    ("version.up_to_3", node(Op.GELU, [f32], version=4)),
    ("", node(Op.QUANTIZE, [f32], i8, version=4)),
    ("version.up_to_4", node(Op.QUANTIZE, [f32], i8, version=5)),
    ("version.up_to_5", node(Op.ABS, [f32], version=6)),
    ("version.up_to_6", conv(f32, FILTER, BIAS, version=7)),
    ("version.up_to_8", node(Op.MUL, [f32, f32], version=9)),
    ("version.up_to_9", node(Op.TRANSPOSE, [f32(4, 4), ints([1, 0])], version=10)),
    ("", dense(f32(4, 4).stored, version=17)),
    ("runtime_inputs.one", node(Op.ABS, [f32.stored])),
    ("runtime_inputs.one_or_two", dense(f32(4, 4), f32(4))),
    ("runtime_inputs.two", node("Resampler", [f32, f32.stored])),
    ("axes", node(Op.CUMSUM, [f32, i64().stored])),
    ("int32_parameters", node(Op.SLICE, [f32(4), i32(1), ints([2])], f32(2))),
    ("int32_parameters", node(Op.PAD, [f32, PADDING.but(dtype=DType.INT64)])),
    ("constant_type", node(Op.PADV2, [i16, PADDING, i16().stored])),
    ("constant_input", matmul(f32(4, 4).stored, f32(4, 4), f32(4, 4))),
    ("", node(Op.PAD, [f32.stored, PADDING])),
    ("pad.constant_input", node(Op.PAD, [bf16.stored, PADDING])),
    ("pad.constants", node(Op.PADV2, [f32, PADDING, f32()])),
    ("pad.table", node(Op.PAD, [ROW, ints([[0, 0]] * 2)])),
    ("mirror_pad.mode", node(Op.MIRROR_PAD, [f32, PADDING], mode=1)),
    ("", twice(node(Op.MUL, [f32, f32]))),
    ("same_operand", twice(node(Op.SUB, [f32, f32]))),
    ("", node(Op.ADD, [f32, f32(8, 4)])),
    ("", node(Op.ADD, [f32, f32().stored])),
    ("scalar_operand", node(Op.ADD, [f32, f32()])),
    ("constant_operand", node(Op.LOGICAL_AND, [boolean, boolean(1).stored])),
    ("", node(Op.SUB, [ROW.stored, ROW.stored])),
    ("constant_operands", node(Op.SUB, [ROW.stored, f32().stored])),
    ("activation", node(Op.ADD, [f32, f32], **SIGN_BIT)),
    ("", node(Op.SELECT_V2, [boolean(1, 4), ROW, ROW], ROW)),
    ("select.condition", node(Op.SELECT_V2, [u8(1, 4), ROW, ROW], ROW)),
    ("select.branch_shape", node(Op.SELECT_V2, [boolean, f32, f32(4)], f32)),
    ("softmax.beta", node(Op.SOFTMAX, [f32], beta=2)),
    ("cumsum.type", node(Op.CUMSUM, [i8, ints(0)])),
    ("quantized_side", node(Op.DEQUANTIZE, [f16], f32)),
    ("", node(Op.DEQUANTIZE, [i8.stored], f32)),
    ("dequantize.rank", node(Op.DEQUANTIZE, [i8(4).stored], f32(4))),
    ("window", conv(f32, FILTER, BIAS, stride_h=0)),
    ("custom.options", node("MaxUnpooling2D", [f32, f32])),
    ("", node("MaxUnpooling2D", [f32, f32], f32(1, 16, 16, 4), custom_options=POOL_STRUCT)),
    ("depthwise.shapes", conv(f32, f32(1, 3, 3, 4).stored, BIAS, depth_multiplier=2, **DEPTHWISE)),
    ("depthwise.bias", conv(f32, f32(1, 3, 3, 4).stored, None, **DEPTHWISE)),
    ("resampler.shapes", node("Resampler", [f32, f32(1, 8, 8, 1)])),
    ("", dense(i4(4, 4).stored)),
    ("fully_connected.weights", dense(u8(4, 4).stored, x=u8(1, 4))),
    ("fully_connected.input", dense(f32(4, 4), x=ROW.stored)),
    ("fully_connected.weights_format", dense(f32(4, 4).stored, weights_format=1)),
    (
        "fully_connected.keep_num_dims",
        node(Op.FULLY_CONNECTED, [ROWS, f32(4, 4).stored], f32(3, 4), keep_num_dims=True),
    ),
    ("", basic_lstm()),
    ("lstm.operands", basic_lstm([ROW, ROW, f32(16, 8), *BASIC_LSTM[3:]])),
    ("lstm.activation", basic_lstm(fused_activation_function=Activation.RELU)),
    ("lstm.basic", basic_lstm(cell_clip=1.0)),
    ("", node(Op.EMBEDDING_LOOKUP, [i32(3), i8(8, 4).stored.scaled([0.5] * 8)], f32(3, 4))),
    ("embedding_lookup.table", node(Op.EMBEDDING_LOOKUP, [i32(3), f32(8, 4)], f32(3, 4))),
    ("", matmul(f32(2, 3, 4), f32(4, 4).stored, f32(2, 3, 4))),
    ("", matmul(f32(2, 3, 4), f32(1, 2, 4, 4), f32(1, 2, 3, 4))),
    ("batch_matmul.shapes", matmul(f32(2, 3, 4), f32(1, 4, 4), f32(2, 3, 4))),
    ("", node(Op.PRELU, [f32, f32(1, 1, 4).stored])),
    ("prelu.alpha", node(Op.PRELU, [f32, f32(1).stored])),
    ("", strided([0, -3], [4, -1], [2, 1], f32(2, 2))),
    ("", strided([0, 0], [4, 99], [1, 1], f32(4, 4), end_mask=2)),
    ("strided_slice.bounds", strided([0, 0], [4, 99], [1, 1], f32(4, 4))),
    ("strided_slice.strides", strided([3, 0], [0, 4], [-1, 1], f32(3, 4))),
    ("strided_slice.masks", strided([0, 0], [1, 4], [1, 1], f32(4), shrink_axis_mask=1)),
    ("transpose.rank", node(Op.TRANSPOSE, [f32(4), ints([0])])),
    ("block_size", node(Op.DEPTH_TO_SPACE, [f32], block_size=1)),
    (
        "resize_bilinear.corners",
        node(Op.RESIZE_BILINEAR, [f32, ints([8, 8])], align_corners=True, half_pixel_centers=True),
    ),
    ("", node(Op.GATHER, [f32(8, 4).stored, i32(3)], f32(3, 4))),
    ("gather.indices", node(Op.GATHER, [f32(8, 4).stored, i32(1, 3)], ROWS)),
    ("same_type", node(Op.GATHER, [f32(8, 4).stored.but(stored_as=DType.FLOAT16), i32(3)], f32(3, 4))),
    ("", node(Op.DYNAMIC_UPDATE_SLICE, [ROWS, f32(1, 1, 4), i32(3)])),
    ("update_slice.start", node(Op.DYNAMIC_UPDATE_SLICE, [ROWS, f32(1, 1, 4), ints([0, 1, 0])])),
    ("", node(Op.ONE_HOT, [i32(1, 3), *ON_OFF], ROWS, axis=-1)),
    ("one_hot.axis", node(Op.ONE_HOT, [i32(3), *ON_OFF], f32(4, 3), axis=0)),
    ("composite.name", composite("odml.l2_norm", [ROWS])),
    ("composite.operands", composite("odml.swiglu", [ROWS] * 3)),
    ("composite.attributes", composite("odml.group_norm", [ROWS, BIAS, BIAS])),
    ("", composite("odml.rms_norm", [ROWS, BIAS], **NORM)),
    ("norm.weights", composite("odml.rms_norm", [ROWS, f32(4)], **NORM)),
    ("norm.weights", composite("odml.rms_norm", [ROWS, f32(1).stored], **NORM)),
    ("", composite("odml.group_norm", [ROWS, BIAS, BIAS], channel_axis=2, **GROUPS)),
    ("norm.axes", composite("odml.group_norm", [ROWS, BIAS, BIAS], channel_axis=-1, **GROUPS)),
    ("", composite(ATTENTION, [QUERY, KEYS, KEYS, boolean(1, 1, 4, 6)])),
    ("composite.shapes", composite(ATTENTION, [QUERY, KEYS, f32(1, 6, 2, 4)])),
    ("", composite("odml.rope", [QUERY, i32(1, 2)])),
    ("composite.shapes", composite("odml.rope", [QUERY, i32(1, 3)])),
    ("type", composite("custom_call.rotary_positional_embedding", [QUERY, i32(1, 2)])),
    ("!compile.dequantize", node(Op.DEQUANTIZE, [i8(4, 4).stored], f32(4, 4))),
    ("!compile.constant_data", node(Op.CUMSUM, [f32.stored, ints(1)])),
    ("!compile.constant_type", node(Op.MAXIMUM, [bf16, bf16.stored])),
    ("!compile.constant_type", node(Op.MAXIMUM, [i8.scaled(None), i8.scaled(None).stored])),
    ("!compile.constant_scale", node(Op.PADV2, [i32, PADDING, ints(7)])),
    ("!compile.bias", conv(f32, FILTER, f32(4))),
    ("!compile.int4", node(Op.RESHAPE, [i4(4).scaled(None), ints([4])])),
    ("!compile.runtime_weights", dense(i8(4, 4).scaled([0.5] * 4), x=i8(1, 4))),
    ("!compile.embedding_lookup", node(Op.EMBEDDING_LOOKUP, [i32(3), f32(8, 2, 4).stored], f32(3, 2, 4))),
    ("!compile.empty", node(Op.ABS, [f32(1, 0)])),
    ("!compile.permutation", node(Op.TRANSPOSE, [f32(4, 4), ints([-1, 0])])),
    ("!compile.one_hot", node(Op.ONE_HOT, [i32(3), ints(4), f32(), f32().stored], f32(3, 4), axis=-1)),
    ("!compile.top_k", node(Op.TOPK_V2, [f32(1, 3), ints(1)], f32(1, 1), i32(1, 1))),
    ("!compile.same_operand", twice(matmul(f32(1, 4, 4), f32(1, 4, 4), f32(1, 4, 4)))),
    ("!compile.select", node(Op.SELECT_V2, [boolean(3, 4), ROWS, ROWS], ROWS)),
    ("!wrong_result.dense_input", node(Op.FULLY_CONNECTED, [ROWS, f32(4, 12).stored], ROW)),
    ("!wrong_result.dense_input", node(Op.FULLY_CONNECTED, [f32(4), f32(4, 4).stored], ROW)),
    ("", node(Op.FULLY_CONNECTED, [ROWS, f32(4, 4).stored], f32(3, 4))),
    ("!wrong_result.dense_output", node(Op.FULLY_CONNECTED, [ROWS, i8(4, 4).stored], f32(3, 4))),
    ("!wrong_result.dense_bias", dense(f32(4, 4), BIAS)),
    ("", transposed(4, 3)),
    ("!wrong_result.transpose_conv", transposed(3, 3)),
    ("", transposed(3, 4)),
    ("!wrong_result.transpose_conv_activation", transposed(2, 4, fused_activation_function=Activation.RELU)),
    ("!wrong_result.embedding_scale", node(Op.EMBEDDING_LOOKUP, [i32(3), i8(8, 4).stored], f32(3, 4))),
    ("!wrong_result.constant_rows", node(Op.ADD, [f32(2, 2), f32(2, 2).but(value=[[1, 2], [3, 4]])])),
    ("", node(Op.ADD, [f32(2, 2), f32(2, 2).but(value=[[1, 2], [1, 2]])])),
    ("!wrong_result.constant_rank", node(Op.ADD, [f32(3, 4), f32(1, 1, 4).stored], ROWS)),
    ("!wrong_result.constant_rank", node(Op.ADD, [i32(3, 2), ints([1, 20])])),
    ("!wrong_result.int16_scale", node(Op.ADD, [i16.scaled(0.3)] * 2, i16.scaled(0.7))),
    ("!wrong_result.leaky_relu", node(Op.LEAKY_RELU, [f32], alpha=1.5)),
    ("!wrong_result.softmax", node(Op.SOFTMAX, [f32(4)], beta=1.0)),
    ("!wrong_result.top_k", node(Op.TOPK_V2, [f32(3, 5), ints(3)], f32(3, 3), i32(3, 3))),
    ("!wrong_result.cumsum", node(Op.CUMSUM, [f32, ints(1)], reverse=True)),
    ("!wrong_result.cumsum", node(Op.CUMSUM, [f32(3, 4), ints(0)])),
    ("!wrong_result.pad", node(Op.PAD, [f32(2, 3, 4), ints([[0, 0], [1, 1], [0, 0]])], f32(2, 5, 4))),
    ("!wrong_result.update_slice", node(Op.DYNAMIC_UPDATE_SLICE, [f32(3, 4), ROW, i32(2)])),
    (
        "!wrong_result.one_hot",
        node(Op.ONE_HOT, [i32(1, 3, 2), *ON_OFF[:2], f32().but(value=0)], f32(1, 3, 2, 4), axis=-1),
    ),
]


def _with_state():
    graph = GraphBuilder()
    return graph.model(graph.op(Op.ADD, [graph.input([4]), graph.tensor([4], is_variable=True)]))


def padded(op, *, shows_padding=False, before=Op.TANH):
    """Padding between an activation and a window of 3 by 3."""
    graph = GraphBuilder()
    edges = graph.constant([[0, 0], [1, 1], [1, 1], [0, 0]])
    x = graph.op(Op.PAD, [graph.op(before, [graph.input([1, 4, 4, 4])]), edges], [1, 6, 6, 4])
    options = {"padding": Padding.VALID, "stride_w": 1, "stride_h": 1}
    if op is Op.CONV_2D:
        rng = np.random.default_rng(0)
        weights = [graph.constant(rng.normal(size=shape).astype(np.float32)) for shape in ((4, 3, 3, 4), 4)]
        y = graph.op(op, [x, *weights], [1, 4, 4, 4], dilation_w_factor=1, dilation_h_factor=1, **options)
    else:
        y = graph.op(op, [x], [1, 4, 4, 4], filter_width=3, filter_height=3, **options)
    return graph.model(y, x) if shows_padding else graph.model(y)


def _with_sparse_float16():
    graph = GraphBuilder()
    sparsity = Sparsity((0, 1), (), (SparseDimension(4), SparseDimension(4)))
    stored = graph.tensor(
        [4, 4], DType.FLOAT16, data=memoryview(np.arange(16, dtype=np.float16).tobytes()), sparsity=sparsity
    )
    weights = graph.op(Op.DEQUANTIZE, [graph.op(Op.DENSIFY, [stored])], dtype=DType.FLOAT32)
    bias = graph.op(Op.DEQUANTIZE, [graph.constant(np.zeros(4, np.float16))], dtype=DType.FLOAT32)
    return graph.model(graph.op(Op.FULLY_CONNECTED, [graph.input([1, 4]), weights, bias]))


MODELS = {
    "wrong_result.merged_tensor": padded(Op.CONV_2D, shows_padding=True),
    "wrong_result.merged_padding": padded(Op.AVERAGE_POOL_2D),
    "wrong_result.sparse_float16": _with_sparse_float16(),
    "compile.op_code": node(Op.STABLEHLO_CASE, [i32()], f32).model(),
    "fp16_dequantize": node(Op.LOG_SOFTMAX, [f32.stored.but(stored_as=DType.FLOAT16)], f32).model(),
    "compile.variable": _with_state(),
    "compile.dynamic": reshaped_at_run_time(Op.ABS, f32),
    "no_fallback": node(Op.LOG_SOFTMAX, [f32]).model(),
}
MODEL_OPTIONS = {"no_fallback": {"cpu_fallback": False}}
