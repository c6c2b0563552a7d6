"""A node on each side of Core ML's rules, with the rules that it breaks."""

from delegatebench.model import Activation, DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.nodes import conv, f16, f32, i8, i32, i64, ints, node, pool

FILTER, BIAS = f32(4, 3, 3, 4).stored, f32(4).stored
HALF_FILTER, HALF_SCALAR = FILTER.but(stored_as=DType.FLOAT16), f32().stored.but(stored_as=DType.FLOAT16)
DEPTHWISE = {"op": Op.DEPTHWISE_CONV_2D}
DEPTHWISE_FILTER = f32(1, 3, 3, 4).stored
ROW, MATRIX = f32(1, 4), f32(4, 4).stored
UPCONV = [ints([1, 8, 8, 4]), FILTER, f32]
BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]
RANK_5 = f32(1, 2, 2, 2, 4)
POOLED = f32(1, 1, 1, 4)


def reshape(*shape, source=f32):
    return node(Op.RESHAPE, [source, ints(shape)], f32(*shape)).under(coreml_version=2)


CASES = [
    ("op", node(Op.SUB, [f32, f32])),
    ("malformed", node(Op.ADD, [f32, None])),
    ("", node(Op.ADD, [f32, POOLED], fused_activation_function=Activation.RELU6)),
    ("", node(Op.MUL, [f32, f32(1, 8, 8, 1)])),
    ("", node(Op.MUL, [f32(2, 8, 8, 4), HALF_SCALAR])),
    ("type", node(Op.MUL, [HALF_SCALAR, f32], f32)),
    ("type", node(Op.ADD, [i8, i8], version=2)),
    ("version.up_to_1", node(Op.ADD, [f32, f32], version=2)),
    ("binary.type", node(Op.ADD, [f32, f16])),
    ("binary.rank", node(Op.ADD, [RANK_5, RANK_5])),
    ("binary.broadcast", node(Op.ADD, [f32, f32(1, 1, 8, 4)])),
    ("binary.broadcast", node(Op.ADD, [f32(2, 8, 8, 4), BIAS])),
    ("", node(Op.DEQUANTIZE, [f16.stored], f32)),
    ("dequantize", node(Op.DEQUANTIZE, [f16], f32)),
    ("dequantize", node(Op.DEQUANTIZE, [i8.stored], f32)),
    ("", conv(f32, HALF_FILTER, BIAS)),
    ("constant", conv(f32, FILTER.but(stored_as=DType.INT8), BIAS)),
    ("constant", conv(f32, FILTER, f32(4))),
    ("conv.filter", conv(f32, f32(4, 16385, 1, 4).stored, BIAS)),
    ("activation.sign_bit", conv(f32, FILTER, BIAS, fused_activation_function=Activation.SIGN_BIT)),
    ("!build.weights", conv(f32, i8(4, 3, 3, 4).stored, BIAS)),
    ("!build.groups", conv(f32, f32(4, 3, 3, 2).stored, BIAS)),
    ("", conv(f32, DEPTHWISE_FILTER, BIAS, version=2, **DEPTHWISE)),
    ("version.up_to_2", conv(f32, DEPTHWISE_FILTER, BIAS, version=3, **DEPTHWISE)),
    ("!build.groups", conv(f32, DEPTHWISE_FILTER, BIAS, depth_multiplier=0, **DEPTHWISE)),
    ("", node(Op.TRANSPOSE_CONV, UPCONV, f32)),
    ("constant", node(Op.TRANSPOSE_CONV, [i32(4), FILTER, f32], f32)),
    ("!build.transpose_conv", node(Op.TRANSPOSE_CONV, [*UPCONV, BIAS], f32)),
    ("", node(Op.FULLY_CONNECTED, [ROW, MATRIX], version=6)),
    ("version.up_to_6", node(Op.FULLY_CONNECTED, [ROW, MATRIX, BIAS], version=7)),
    ("!build.dense_bias", node(Op.FULLY_CONNECTED, [ROW, MATRIX, None])),
    ("!build.dense_input", node(Op.FULLY_CONNECTED, [f32(1, 8), MATRIX, BIAS], f32(2, 4))),
    ("fully_connected.one_row", node(Op.FULLY_CONNECTED, [f32(2, 4), MATRIX, BIAS])),
    ("fully_connected.bias", node(Op.FULLY_CONNECTED, [ROW, MATRIX, i32(4).stored])),
    ("weights.type", conv(f32, i8(4, 3, 3, 4).stored, BIAS, version=5)),
    ("weights.type", node(Op.FULLY_CONNECTED, [ROW, i8(4, 4).stored, BIAS], version=9)),
    ("fully_connected.weights_format", node(Op.FULLY_CONNECTED, [ROW, MATRIX, BIAS], weights_format=1)),
    ("", pool(Op.MAX_POOL_2D, f32)),
    ("activation.none", pool(Op.AVERAGE_POOL_2D, f32, fused_activation_function=Activation.RELU)),
    ("", node(Op.SOFTMAX, [f32], beta=1.0)),
    ("softmax.beta", node(Op.SOFTMAX, [f32], beta=2.0)),
    ("!build.rank", node(Op.TANH, [RANK_5])),
    ("", node(Op.MEAN, [f32, ints([1, -2])], POOLED, keep_dims=True)),
    ("mean.keep_dims", node(Op.MEAN, [f32, ints([1, 2])], ROW)),
    ("mean.axes", node(Op.MEAN, [f32, ints([3])], f32(1, 8, 8, 1), keep_dims=True)),
    ("mean.axes", node(Op.MEAN, [f32(1, 8, 4), ints([1])], f32(1, 1, 4), keep_dims=True)),
    ("!wrong_result.mean", node(Op.MEAN, [f32, ints([1])], f32(1, 1, 8, 4), keep_dims=True)),
    ("", node(Op.MEAN, [f32(1, 8, 1, 4), ints([1])], POOLED, keep_dims=True)),
    ("", node(Op.CONCATENATION, [f32, f32], axis=-1)),
    ("concatenation", node(Op.CONCATENATION, [f32, f32], axis=1)),
    ("concatenation", node(Op.CONCATENATION, [ROW, ROW], axis=1)),
    ("", node(Op.PAD, [f32, ints(BORDER)])),
    ("pad.table", node(Op.PAD, [ROW, ints([[0, 0], [1, 1]])])),
    ("pad.axes", node(Op.PAD, [f32, ints([[0, 0]] * 3 + [[0, 1]])])),
    ("pad.axes", node(Op.PAD, [f32, i64.holding(BORDER)])),
    ("!wrong_result.pad_types", node(Op.PAD, [f32, i64.holding([[0, 0]] * 3 + [[0, 1]])])),
    ("", node(Op.PADV2, [f32, ints(BORDER), f32().stored])),
    ("!wrong_result.pad_types", node(Op.PADV2, [f32, ints(BORDER), HALF_SCALAR])),
    ("!build.pad_value", node(Op.PADV2, [f32, ints(BORDER), f32()])),
    ("", node(Op.MIRROR_PAD, [f32, ints(BORDER)], mode=0)),
    ("mirror_pad.mode", node(Op.MIRROR_PAD, [f32, ints(BORDER)], mode=1)),
    ("", reshape(1, 64, 4)),
    ("reshape.coreml_version", reshape(1, 64, 4).under()),
    ("reshape.shape", reshape(1, 256)),
    ("!wrong_result.batch", reshape(8, 8, 4)),
    ("!wrong_result.batch", node(Op.RELU, [f32(2, 8, 8, 4)]).under(coreml_version=2)),
    ("", node(Op.RELU, [f32(2, 8, 8, 4)])),
    ("", node(Op.RESIZE_BILINEAR, [f32, ints([8, 8])])),
    ("resize_bilinear.size", node(Op.RESIZE_BILINEAR, [f32, i32(2)])),
    ("!wrong_result.ignored_option", node(Op.RESIZE_BILINEAR, [f32, ints([8, 8])], half_pixel_centers=True)),
]


def with_a_variable(graph, tensor):
    handle = graph.tensor((), DType.RESOURCE)
    graph.node(Op.VAR_HANDLE, [], [handle], shared_name="state")
    graph.node(Op.ASSIGN_VARIABLE, [handle, tensor], [])
    return graph.model(tensor)


def _stateful():
    graph = GraphBuilder()
    return with_a_variable(graph, graph.op(Op.RELU, [f32.add_to(graph)]))


MODELS = {
    "crash.no_input": _stateful(),
    "crash.no_bias": conv(f32, FILTER, None).model(),
    "fp16_dequantize": node(Op.SUB, [f32, HALF_SCALAR]).model(),
}
