"""A node on each side of XNNPACK's rules, with the rules that it breaks."""

import struct

import numpy as np
from flatbuffers import flexbuffers

from delegatebench.backends.xnnpack.options import Flag
from delegatebench.model import Activation, DType, Op, Padding
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.sparsity import SparseDimension, Sparsity
from tests.support.control_flow import composite
from tests.support.nodes import conv, f16, f32, i2, i4, i8, i16, i32, i64, ints, node, pool, u8

M, RANK_7 = f32(4, 4), f32(1, 1, 1, 1, 1, 2, 4)
FILTER, BIAS, MATRIX = f32(4, 1, 1, 4).stored, f32(4).stored, f32(4, 4).stored
Q_FILTER, Q_BIAS, Q_MATRIX = (
    i8(4, 1, 1, 4).stored,
    i32(4).scaled(0.25).stored,
    i8(4, 4).stored,
)
DEPTHWISE, FC = {"op": Op.DEPTHWISE_CONV_2D}, Op.FULLY_CONNECTED
ATTENTION, DOUBLED, HALVED = "odml.scaled_dot_product_attention", f32(1, 16, 16, 4), f32(1, 4, 4, 4)
NO_ATTRIBUTES = bytes(flexbuffers.Dumps({}))
EXPERTS = [f32(1, 1, 4), f32(1, 1, 1), i32(1, 1, 1), *[f32(2, 4, 4).stored] * 3, f32(2).stored]


def deconv(size, stride, y, filter_channels=4, **options):
    inputs = [ints(y.shape), f32(4, size, size, filter_channels).stored, f32]
    return node(Op.TRANSPOSE_CONV, inputs, y, stride_h=stride, stride_w=stride, **options)


def strided(strides=(1, 1), **masks):
    return node(Op.STRIDED_SLICE, [M, ints([0, 0]), ints([4, 4]), ints(strides)], **masks)


def split(count):
    return node(Op.SPLIT, [ints(0), f32(count, 4)], *[f32(1, 4)] * count, num_splits=count)


def mediapipe(name, inputs, outputs, *fields):
    return node(name, inputs, *outputs, custom_options=struct.pack(f"<{len(fields)}i", *fields))


def moe(inputs=EXPERTS, **changes):
    sizes = {"num_experts": 2, "num_active_experts": 1, "model_dim": 4, "hidden_dim": 4}
    return node(
        "moe", inputs, custom_options=bytes(flexbuffers.Dumps({**sizes, "weight_type": "fp32", **changes}))
    )


ACCEPTED = [
    node(Op.ABS, [f32(*(1,) * 6)]),
    node(Op.RELU, [f16]),
    node(Op.ELU, [i8]),
    node(Op.TANH, [u8]),
    node(Op.ADD, [i8.scaled(2**-11), i8], i8),
    node(Op.MUL, [i8.scaled(2**-16), i8], i8),
    node(Op.ADD, [f32, f32], fused_activation_function=Activation.RELU6),
    node(Op.PRELU, [f32, f32(4).stored.but(stored_as=DType.FLOAT16)]),
    node(Op.LEAKY_RELU, [i8], alpha=0.2),
    node(Op.SOFTMAX, [f32], beta=1.0),
    node(Op.QUANTIZE, [i8], i8.scaled(2**-8)),
    node(Op.DEQUANTIZE, [u8], f32),
    conv(f32, Q_FILTER, BIAS),
    conv(f32, Q_FILTER.but(zero=3), BIAS),
    conv(f32, FILTER.but(stored_as=DType.FLOAT16), BIAS),
    conv(f32, f32(4, 1, 1, 2).stored, BIAS),
    conv(i8, Q_FILTER.but(scale=[0.5] * 4), Q_BIAS.but(scale=[0.25] * 4)),
    deconv(2, 2, DOUBLED),
    node(FC, [M, MATRIX], version=8),
    node(FC, [M, i2(4, 4).scaled([0.5] * 4).stored]),
    node(FC, [f32(4, 32), i4(32, 32).stored.but(block=32)]),
    node(Op.BATCH_MATMUL, [M, Q_MATRIX.but(scale=[0.5] * 4, axis=1)]),
    node(Op.BATCH_MATMUL, [i8(4, 4), i8(4, 4)], i8(4, 4).scaled(2**-12)),
    pool(Op.MAX_POOL_2D, i8, i8(*HALVED.shape), stride_h=2, stride_w=2),
    node(Op.CONCATENATION, [f32] * 5, f32(5, 8, 8, 4)),
    split(4),
    strided(),
    node(Op.SLICE, [M, i64.holding([0, 0]), i64.holding([-1, 4])]),
    node(Op.RESHAPE, [M, ints([16])], f32(16)),
    node(Op.MEAN, [i8, ints([0])], i8.scaled(0.1), keep_dims=True),
    node(ATTENTION, [*[f32] * 3, f32(1, 1, 8, 8)], custom_options=NO_ATTRIBUTES),
    mediapipe("Convolution2DTransposeBias", [f32, f32(4, 2, 2, 4).stored, BIAS], [DOUBLED], 1, 2, 2),
    mediapipe("MaxUnpooling2D", [f32, f32], [DOUBLED], 2, 2, 2, 2, 2, 0),
    mediapipe("MaxPoolingWithArgmax2D", [f32], [HALVED, HALVED], 1, 2, 2, 2, 2, 0),
    moe(),
    moe(activation="silu"),
]

REFUSED = [
    ("op", node(Op.EXPAND_DIMS, [M, ints(0)], f32(1, 4, 4))),
    ("operand_count", node(Op.ABS, [f32, f32])),
    *(("type.float_only", node(op, [i8])) for op in (Op.RELU, Op.RELU6, Op.HARD_SWISH)),
    *(("type.float_only", node(op, [i8, i8(4).stored])) for op in (Op.PRELU, Op.MAXIMUM)),
    ("type.float_only", pool(Op.AVERAGE_POOL_2D, i8)),
    ("type.float_only softmax.beta", node(Op.SOFTMAX, [i8], beta=2.0)),
    ("type.activations", conv(i16, Q_FILTER, i64(4).scaled(0.25).stored)),
    ("type.elu", node(Op.ELU, [u8])),
    ("type.no_fp16", pool(Op.MAX_POOL_2D, f16)),
    ("quantization.per_tensor", node(Op.TANH, [i8.scaled(None)])),
    ("fused_activation", node(Op.ADD, [f32, f32], fused_activation_function=Activation.TANH)),
    ("elementwise.shape", node(Op.ABS, [RANK_7])),
    ("elementwise.shape", node(Op.ADD, [f32(0, 4), f32(4)])),
    ("arithmetic.one_type", node(Op.ADD, [f32, i8])),
    ("add.scale_ratio", node(Op.SUB, [i8.scaled(128), i8], i8)),
    ("add.scale_ratio", node(Op.ADD, [i8, i8.scaled(2**-12)])),
    ("mul.scale_ratio", node(Op.MUL, [i8.scaled(2**-17), i8], i8)),
    ("prelu.constant_slope", node(Op.PRELU, [f32, f32])),
    ("leaky_relu.alpha", node(Op.LEAKY_RELU, [i8], alpha=0.0)),
    ("leaky_relu.scale_ratio", node(Op.LEAKY_RELU, [i8], alpha=0.001)),
    ("quantize.requantization", node(Op.QUANTIZE, [u8], i8)),
    ("quantize.requantization", node(Op.QUANTIZE, [i8], i8.scaled(2**-9))),
    ("dequantize.type", node(Op.DEQUANTIZE, [f16], f32)),
    ("densify.constant", node(Op.DENSIFY, [MATRIX])),
    ("conv.bias", conv(f32, FILTER, None)),
    ("weights.constant", conv(f32, FILTER.but(value=None), BIAS)),
    ("weights.type", conv(i8, Q_FILTER.but(dtype=DType.INT4), Q_BIAS)),
    ("weights.type_mix", conv(f32, i8(1, 1, 1, 4).stored, BIAS, **DEPTHWISE)),
    ("weights.layout", conv(i8, Q_FILTER.but(scale=[0.5] * 4, axis=3), Q_BIAS)),
    ("weights.layout", node(FC, [M, i2(4, 4).stored])),
    ("weights.layout", node(FC, [M, i8(4, 4).scaled(None).stored])),
    ("weights.parameters", conv(i8, Q_FILTER.but(scale=[0.5, 0, 0.5, 0.5]), Q_BIAS)),
    ("weights.bias_type", conv(f32, FILTER, BIAS.but(stored_as=DType.FLOAT16))),
    ("window.positive", conv(f32, FILTER, BIAS, stride_h=0)),
    ("conv.shape", conv(f32, FILTER, BIAS, f32())),
    ("conv.channels", deconv(2, 2, DOUBLED, filter_channels=2)),
    ("transpose_conv.output_shape", deconv(2, 2, f32(1, 16, 16, 3))),
    ("transpose_conv.geometry", deconv(1, 2, DOUBLED)),
    ("transpose_conv.geometry", deconv(9, 1, f32, padding=Padding.VALID)),
    ("pool.stride", pool(Op.MAX_POOL_2D, f32, stride_h=3)),
    ("resize.shape", node(Op.RESIZE_BILINEAR, [M, ints([2, 2])])),
    ("fully_connected.quant_spec", node(FC, [M, Q_MATRIX], quant_spec=NO_ATTRIBUTES)),
    ("fully_connected.weights_format", node(FC, [M, MATRIX], weights_format=1)),
    ("fully_connected.filter_shape", node(FC, [M, FILTER])),
    ("fully_connected.bias_size", node(FC, [M, MATRIX, f32(1).stored])),
    ("fully_connected.packing", node(FC, [f32(4, 3), i4(4, 3).stored])),
    ("fully_connected.packing", node(FC, [f32(4, 32), i4(32, 32).stored.but(block=16)])),
    ("matmul.symmetric_weights", node(Op.BATCH_MATMUL, [i8(4, 4), i8(4, 4).scaled(0.5, zero=1)])),
    ("batch_matmul.rank", node(Op.BATCH_MATMUL, [M, f32(4)])),
    ("batch_matmul.type_mix", node(Op.BATCH_MATMUL, [i8(4, 4), Q_MATRIX.but(scale=[0.5] * 4, axis=1)])),
    ("parameters.constant", node(Op.RESHAPE, [M, i32(2)])),
    ("parameters.type", node(Op.PAD, [M, i64.holding([[0, 0], [0, 0]])])),
    ("copy.shape", node(Op.TRANSPOSE, [RANK_7, ints(list(range(7)))])),
    ("copy.same_quantization", node(Op.CONCATENATION, [u8, u8.scaled(0.5, zero=1)])),
    ("reshape.target", node(Op.RESHAPE, [M, ints([-1])], f32(16))),
    ("concatenation.inputs", node(Op.CONCATENATION, [f32] * 6)),
    ("concatenation.axis", node(Op.CONCATENATION, [f32, f32], axis=4)),
    ("split.outputs", split(5)),
    ("pad.table", node(Op.PAD, [M, ints([[0, -1], [0, 0]])])),
    ("slice.bounds_shape", node(Op.SLICE, [M, ints([0]), ints([4])])),
    ("slice.rank", node(Op.SLICE, [RANK_7, ints([0] * 7), ints([1] * 7)])),
    ("slice.range", node(Op.SLICE, [M, ints([0, 0]), ints([0, 4])])),
    ("strided_slice.masks strided_slice.strides", strided((1, 2), shrink_axis_mask=1)),
    ("block_size", node(Op.SPACE_TO_DEPTH, [f32], block_size=3)),
    ("reduce.axes", node(Op.SUM, [f32(), ints([0])])),
    ("attention.type", node(ATTENTION, [f16] * 3, custom_options=NO_ATTRIBUTES)),
    ("attention.shape", node(ATTENTION, [f32, f32, f32, f32(1, 1, 4, 3)], custom_options=NO_ATTRIBUTES)),
    ("mediapipe.type", mediapipe("MaxUnpooling2D", [i8, f32], [DOUBLED], 2, 2, 2, 2, 2, 0)),
    ("mediapipe.shape", mediapipe("MaxUnpooling2D", [f32, f32], [f32()], 2, 2, 2, 2, 2, 0)),
    ("mediapipe.options", mediapipe("MaxUnpooling2D", [f32, f32], [DOUBLED], 0)),
    ("mediapipe.pool", mediapipe("MaxUnpooling2D", [f32, f32], [DOUBLED], 2, 2, 2, 3, 3, 0)),
    ("mediapipe.pool", mediapipe("MaxUnpooling2D", [f32, f32], [DOUBLED], 1, 2, 2, 2, 2, 0)),
    ("mediapipe.pool", mediapipe("MaxPoolingWithArgmax2D", [f32], [HALVED, HALVED], 1, 2, 2, 2, 2, 1)),
    ("mediapipe.geometry", mediapipe("Convolution2DTransposeBias", [f32, FILTER, BIAS], [DOUBLED], 1, 2, 2)),
    (
        "mediapipe.constant_weights",
        mediapipe("Convolution2DTransposeBias", [f32, FILTER, f32(4)], [f32], 1, 1, 1),
    ),
    ("moe.attributes", moe(num_active_experts=3)),
    ("moe.type", moe([EXPERTS[0], EXPERTS[1], i64(1, 1, 1), *EXPERTS[3:]])),
    ("moe.weights", moe(hidden_dim=8)),
]

FAILING = [
    ("!prepare.rank", node(FC, [RANK_7, MATRIX], keep_num_dims=True)),
    ("!prepare.rank", node(Op.RESHAPE, [M, ints([1] * 6 + [16])], f32())),
    ("!prepare.datatype", node(Op.TANH, [i8.scaled(0.5, zero=200)])),
    ("!prepare.same_quantization", node(Op.TRANSPOSE, [i8(4, 4), ints([1, 0])], i8(4, 4).scaled(1))),
    ("!prepare.same_type", node(Op.BATCH_MATMUL, [M, M], i8(4, 4))),
    ("!prepare.requantization", conv(i8, Q_FILTER, Q_BIAS, i8.scaled(2**-10))),
    ("!prepare.bias", conv(i8, Q_FILTER, Q_BIAS.but(scale=[0.25] * 4))),
    ("!prepare.bias", node(FC, [M, Q_MATRIX, BIAS.but(stored_as=DType.FLOAT16)])),
    (
        "!prepare.depth_multiplier",
        conv(f32, f32(1, 1, 1, 8).stored, f32(8).stored, f32(1, 8, 8, 8), **DEPTHWISE),
    ),
    ("!prepare.pool_indices", mediapipe("MaxUnpooling2D", [f32, i32], [DOUBLED], 2, 2, 2, 2, 2, 0)),
    ("!prepare.filter", conv(i8, Q_FILTER.but(zero=3), Q_BIAS)),
    ("!prepare.filter", node(FC, [M, Q_MATRIX.but(zero=3)])),
    ("!prepare.filter", node(FC, [i8(4, 32), i4(32, 32).stored.but(block=32)])),
    ("!prepare.permutation", node(Op.TRANSPOSE, [M, i64.holding([0, 1])])),
    ("!prepare.bias", conv(i8, Q_FILTER.but(scale=[0.5] * 4), Q_BIAS)),
    ("!prepare.attention", node(ATTENTION, [f32(4, 4, 4)] * 3, custom_options=NO_ATTRIBUTES)),
]

BY_FLAGS = [
    (Flag.QU8, Flag.QS8, "quantization.flag", node(Op.TANH, [i8])),
    (Flag.QS8, Flag.QU8, "quantization.flag", node(Op.TANH, [u8])),
    (Flag.QU8, Flag.QS8, "quantization.flag", conv(f32, Q_FILTER, BIAS)),
    (Flag.QU8, 3, "quantization.flag", conv(u8, Q_FILTER.but(dtype=DType.UINT8), Q_BIAS)),
    (3, Flag.DYNAMIC_FULLY_CONNECTED, "weights.constant", node(FC, [M, M, f32(4)])),
    (3 | Flag.DISABLE_DYNAMICALLY_QUANTIZED_OPS, 3, "weights.hybrid_flag", node(FC, [M, Q_MATRIX])),
]


HANDLE = f32().but(dtype=DType.RESOURCE)
CASES = [
    *(("", case) for case in ACCEPTED),
    *REFUSED,
    *FAILING,
    *((rule, case.under(flags=refusing)) for refusing, _, rule, case in BY_FLAGS),
    ("malformed", node(Op.SLICE, [M])),
    ("variable.handle", node(Op.READ_VARIABLE, [HANDLE], M)),
    ("variable.handle variable.rank", node(Op.READ_VARIABLE, [HANDLE], f32())),
    ("", node(Op.BATCH_MATMUL, [M, M], adj_x=True)),
    ("", node(Op.BATCH_MATMUL, [M, MATRIX])),
    ("", node(Op.BATCH_MATMUL, [M, M]).under(flags=Flag.FORCE_FP16)),
    ("!prepare.fp16_matmul", node(Op.BATCH_MATMUL, [M, M], adj_x=True).under(flags=Flag.FORCE_FP16)),
    ("!prepare.fp16_matmul", node(Op.BATCH_MATMUL, [M, MATRIX]).under(flags=Flag.FORCE_FP16)),
]


def _variable_read_as(*values):
    graph = GraphBuilder()
    handle = graph.tensor((), DType.RESOURCE)
    graph.node(Op.VAR_HANDLE, [], [handle], shared_name="state")
    return graph.model(*(graph.op(Op.READ_VARIABLE, [handle], value.shape, value.dtype) for value in values))


def sparse_identity(graph, dtype):
    rows = SparseDimension(2, None, None)
    columns = SparseDimension(0, np.array([0, 1, 2], np.int32), np.array([0, 1], np.int32))
    data = memoryview(np.ones(2, dtype.numpy).tobytes())
    return graph.tensor((2, 2), dtype, sparsity=Sparsity((0, 1), (), (rows, columns)), data=data)


def _dense_layer_with_sparse_weights():
    graph = GraphBuilder()
    return graph.model(graph.op(FC, [graph.input((1, 2)), sparse_identity(graph, DType.FLOAT32)]))


def scaled_sum(dtype=DType.FLOAT32, op=Op.MUL, factor=0.25, between=None, second_reader=None):
    """`second_reader` of the constant: "near" is in the same partition, and "far" in another."""
    graph = GraphBuilder()
    x, constant = graph.input((2, 3), dtype), graph.constant(factor, dtype)
    total = graph.op(Op.SUM, [x, graph.constant([1])], (2,))
    result = graph.op(op, [graph.op(between, [total]) if between else total, constant])
    if second_reader == "far":
        result = graph.op(Op.FLOOR_MOD, [result, graph.constant(100.0)])
    return graph.model(graph.op(Op.ADD, [result, constant]) if second_reader else result)


MODELS = {
    "wrong_result.scaled_sum": scaled_sum(DType.FLOAT16),
    "fully_connected.dense": _dense_layer_with_sparse_weights(),
    "composite.name": composite("odml.rms_norm", Op.ADD),
    "folding.readers": node(Op.POW, [f32, BIAS.but(stored_as=DType.FLOAT16)]).model(),
    "variable.used": _variable_read_as(i64(4)),
    "variable.one_type": _variable_read_as(f32(4), f32(2, 2)),
}
