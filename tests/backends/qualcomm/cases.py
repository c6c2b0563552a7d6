"""A node on each side of the plugin's rules, with the rules that it breaks."""

from delegatebench.model import Activation, DType, Op
from delegatebench.model.builder import GraphBuilder, assemble
from tests.support.nodes import Operand, bf16, boolean, f16, f32, i4, i8, i16, i32, i64, ints, node, u8

PADDINGS = ints([[0, 0]] * 4)
BOUNDS = ints([1, 1, 1, 1])
WIDE_BIAS = [i16(1, 4), i8(4, 4).stored, i64.holding([0, 0, 0, 2**31])]
TEXT = Operand(dtype=DType.STRING)


def composite(name, *body_ops):
    """Node 1 is the composite, between two ABS."""
    body, main = GraphBuilder("body"), GraphBuilder()
    inner = f32.add_to(body)
    for op in body_ops:
        inner = body.op(op, [inner])
    before = main.op(Op.ABS, [f32.add_to(main)])
    result = main.tensor(before.shape)
    main.node(Op.STABLEHLO_COMPOSITE, [before], [result], name=name, decomposition_subgraph_index=1)
    return assemble([main.subgraph(main.op(Op.ABS, [result])), body.subgraph(inner, index=1)])


def beside_a_string():
    """Node 0 is one that the plugin would take."""
    graph = GraphBuilder()
    return graph.model(graph.op(Op.ABS, [f32.add_to(graph)]), graph.op("Tokenize", [TEXT.add_to(graph)]))


def beside_a_variable():
    graph = GraphBuilder()
    state = graph.tensor(f32.shape, is_variable=True)
    return graph.model(graph.op(Op.ADD, [graph.op(Op.ABS, [f32.add_to(graph)]), state]))


MODELS = {
    "model.state": beside_a_variable(),
    "model.tensors": beside_a_string(),
    "cpu_call": composite("odml.cpu_call", Op.ABS),
}

CASES = [
    ("malformed", node(Op.REVERSE_V2, [f32, None])),
    ("", node(Op.SQUEEZE, [f32])),
    ("", node(Op.ADD_N, [f32, f32])),
    ("", node(Op.EXPAND_DIMS, [f32, ints(0)])),
    ("op", node(Op.REDUCE_PROD, [f32, ints([1])])),
    ("op", node("Tokenize", [u8])),
    ("", node(Op.ADD, [f32(1, 2, 2, 2, 2, 2)] * 2, version=7)),
    ("tensor.type", node(Op.ADD, [bf16, bf16])),
    ("tensor.type", node(Op.RESHAPE, [TEXT, BOUNDS])),
    ("", node(Op.FULLY_CONNECTED, [f32(1, 32), i4(4, 32).stored, None])),
    ("tensor.blockwise", node(Op.FULLY_CONNECTED, [f32(1, 64), i4(4, 64).stored.but(block=32), None])),
    ("bias.int32_range", node(Op.FULLY_CONNECTED, WIDE_BIAS)),
    ("", node(Op.FULLY_CONNECTED, [*WIDE_BIAS[:2], i64.holding([0, 0, 0, 2**31 - 1])])),
    ("", node(Op.FULLY_CONNECTED, WIDE_BIAS, fused_activation_function=Activation.RELU)),
    ("", node(Op.MEAN, [f32, ints(1)])),
    ("constant", node(Op.MEAN, [f32, i32(1)])),
    ("index.int32", node(Op.SUM, [f32, i64.holding([1])])),
    ("reduce.axes", node(Op.REDUCE_MAX, [f32, ints([[1]])])),
    ("", node(Op.REDUCE_ANY, [boolean, i32(1)])),
    ("", node(Op.RESHAPE, [f32, i32(4)])),
    ("constant", node(Op.TRANSPOSE, [f32, i32(4)])),
    ("constant index.int32", node(Op.SLICE, [f32, i64(4), BOUNDS])),
    ("", node(Op.ARG_MAX, [f32, i64.holding(3)], i32(1, 8, 8))),
    ("index.signed", node(Op.TILE, [f32, i16.holding([1] * 4)])),
    ("index.32_bit", node(Op.TOPK_V2, [f32, i64.holding(2)], f32, i32)),
    ("", node(Op.STRIDED_SLICE, [f32, BOUNDS, BOUNDS, BOUNDS], new_axis_mask=1)),
    ("strided_slice.ellipsis", node(Op.STRIDED_SLICE, [f32, BOUNDS, BOUNDS, BOUNDS], ellipsis_mask=1)),
    ("", node(Op.REVERSE_V2, [f32, ints([1])])),
    ("reverse.one_axis", node(Op.REVERSE_V2, [f32, ints([1, 2])])),
    ("", node(Op.GATHER, [f32, i32(2)])),
    ("gather.batch_dims", node(Op.GATHER, [f32, i32(1, 2)], axis=1, batch_dims=1)),
    ("", node(Op.PAD, [i16, PADDINGS])),
    ("", node(Op.MIRROR_PAD, [f16, PADDINGS])),
    ("pad.type", node(Op.PAD, [i32, PADDINGS])),
    ("pad.type", node(Op.PAD, [i8.scaled(None), PADDINGS])),
    ("pad.negative", node(Op.PAD, [f32, ints([[0, -1]] * 4)])),
    ("", node(Op.PADV2, [i8, PADDINGS, i8().stored])),
    ("pad.value", node(Op.PADV2, [i16, PADDINGS, i16().stored])),
    ("constant", node(Op.PADV2, [f32, PADDINGS, f32()])),
    ("", node(Op.BROADCAST_TO, [boolean, BOUNDS])),
    ("broadcast_to.type", node(Op.BROADCAST_TO, [i64, BOUNDS])),
    ("", node(Op.ONE_HOT, [i32(2), ints(4), f32().stored, f32().stored], f32(2, 4))),
    ("one_hot.type", node(Op.ONE_HOT, [i32(2), ints(4), ints(1), ints(0)], i32(2, 4))),
    ("one_hot.same_type", node(Op.ONE_HOT, [i32(2), ints(4), f32().stored, f32().stored], i8(2, 4))),
    ("", node(Op.LEAKY_RELU, [i8])),
    ("leaky_relu.per_tensor", node(Op.LEAKY_RELU, [i8.scaled([0.5] * 4, axis=3)])),
    ("", node(Op.DYNAMIC_UPDATE_SLICE, [f32, f32, i32(4)])),
    ("dynamic_update_slice.rank", node(Op.DYNAMIC_UPDATE_SLICE, [f32(8), f32(2), i32(1)])),
    ("", node(Op.STABLEHLO_COMPOSITE, [f32], name="odml.rms_norm")),
    ("", node(Op.STABLEHLO_COMPOSITE, [bf16], name="odml.npu_call")),
    ("composite", node(Op.STABLEHLO_COMPOSITE, [f32], name="odml.scaled_dot_product_attention")),
]
