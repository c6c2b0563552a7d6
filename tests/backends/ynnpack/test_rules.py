"""A node on each side of YNNPACK's rules."""

import pytest

import delegatebench as db
from delegatebench.model import Activation, DType, Op
from delegatebench.model.builder import GraphBuilder, assemble
from tests.support.nodes import (
    F16,
    I2,
    I4,
    I8,
    I16,
    I32,
    I64,
    U8,
    T,
    broken_rules,
    conv,
    ints,
    node,
    pool,
    q,
    weights,
)

X, M, RANK_9 = T(), T((4, 4)), T((1,) * 9)
FILTER, BIAS, Q_MATRIX = weights((4, 1, 1, 4)), weights((4,)), weights((4, 4), I8, 0.5)
Q_FILTER, Q_BIAS = weights((4, 1, 1, 4), I8, [0.5] * 4), weights((4,), I32, [0.25] * 4)
Q_DEPTHWISE = weights((1, 1, 1, 4), I8, [0.5] * 4, axis=3)
DEPTHWISE, FC, ATTENTION = {"op": Op.DEPTHWISE_CONV_2D}, Op.FULLY_CONNECTED, "odml.sdpa_transposed"
NO_PADDING = ints([[0, 0], [0, 0]])


def strided(begin=(0, 0), end=(4, 4), strides=(1, 2), **masks):
    return node(Op.STRIDED_SLICE, [M, ints(begin), ints(end), ints(strides)], **masks)


ACCEPTED = [
    node(Op.RELU, [q()], [q(scale=1)]),
    node(Op.STABLEHLO_ADD, [T(dtype=I32)] * 2),
    node(Op.ADD, [X, X], fused_activation_function=Activation.TANH),
    node(Op.CAST, [T(dtype=I32)], [X]),
    node(Op.CAST, [T(dtype=DType.BFLOAT16)], [T(dtype=I32)]),
    node(Op.DEQUANTIZE, [T(dtype=F16)], [X]),
    node(Op.QUANTIZE, [X], [q()]),
    node(Op.STABLEHLO_CLAMP, [X, X, X]),
    node(Op.SOFTMAX, [q()], [q(scale=2**-8)], beta=2.0),
    node(Op.CONCATENATION, [q(), *[q(scale=1)] * 6]),
    conv(q(), Q_FILTER, Q_BIAS),
    conv(q(dtype=U8), Q_FILTER, Q_BIAS),
    conv(X, weights((4, 1, 1, 2)), BIAS, T(())),
    conv(q(), Q_DEPTHWISE, Q_BIAS.but(scale=0.25), depth_multiplier=0, **DEPTHWISE),
    pool(Op.AVERAGE_POOL_2D, q(), stride_h=3),
    node(FC, [M, Q_MATRIX, None]),
    node(FC, [M, M]),
    node(FC, [q((4, 4)), weights((4, 4), I2, 0.5)]),
    node(Op.BATCH_MATMUL, [M, Q_MATRIX], asymmetric_quantize_inputs=True),
    node(Op.BATCH_MATMUL, [q((4, 4)), Q_MATRIX], [T((4, 4), I32)]),
    node("odml.runtime_bmm", [M, Q_MATRIX, T((1,), I64)]),
    node(ATTENTION, [X, X, X, T(dtype=DType.BOOL), T((1,), I32)]),
    node(Op.RESHAPE, [M, ints([-1])], [T((16,))]),
    node(Op.EXPAND_DIMS, [M, ints(-3)], [T((1, 4, 4))]),
    node(Op.PADV2, [M, ints([[1, 0], [0, 0]], I64), weights(())]),
    node(Op.SLICE, [M, ints([3, 0]), ints([-1, 4])]),
    strided(begin=(-1, 0), end=(0, 4), end_mask=1),
    strided(begin=(2, 0), end=(1, 4), offset=True),
    node(Op.GATHER, [q(), T((2,), U8)], [q(scale=1)], axis=-4),
    node(Op.GATHER_ND, [M, T((3, 2), I32)]),
    node(Op.MEAN, [q(), ints(1)]),
]

REFUSED = [
    ("op", node(Op.TRANSPOSE_CONV, [ints([1, 4, 4, 4]), FILTER, X], [X])),
    ("operand_count", node(Op.ABS, [X, X])),
    *(("type", node(Op.ABS, [T(dtype=dtype)])) for dtype in (DType.BOOL, I16, I64)),
    ("type", conv(q(dtype=I16), Q_FILTER, Q_BIAS.but(dtype=I64))),
    ("type.whole_bytes", node(FC, [T((4, 3)), weights((4, 3), I4, 0.5)])),
    ("type.unchanged", node(Op.RESHAPE, [q(), ints([64])], [X])),
    ("quantization.layout", node(FC, [T((4, 32)), weights((32, 32), I4, block=32)])),
    ("quantization.layout", conv(q(), Q_DEPTHWISE, Q_BIAS, **DEPTHWISE)),
    ("quantization.unchanged", node(Op.MEAN, [q(), ints(1)], [q(scale=1)])),
    ("quantization.unchanged", pool(Op.MAX_POOL_2D, q(), q(zero=1))),
    ("fused_activation", node(Op.MUL, [X, X], fused_activation_function=Activation.SIGN_BIT)),
    ("elementwise.sub_byte", node(Op.DEQUANTIZE, [weights((4,), I4, 0.5)], [T((4,))])),
    ("cast.constant cast.float_to_integer", node(Op.CAST, [BIAS], [T((4,), I32)])),
    ("root.unquantized", node(Op.RSQRT, [q()])),
    ("div.float_only", node(Op.DIV, [q(), q()])),
    ("clamp.type", node(Op.STABLEHLO_CLAMP, [T(dtype=F16)] * 3)),
    ("quantize.requantization", node(Op.QUANTIZE, [q(dtype=U8)], [q()])),
    ("conv.types", conv(X, Q_FILTER, BIAS)),
    ("conv.types", conv(q(dtype=U8), weights((4, 1, 1, 4), U8, 0.5), Q_BIAS)),
    ("conv.bias", conv(X, FILTER, None)),
    ("conv.rank", conv(M, FILTER, BIAS)),
    ("conv.channels", conv(X, weights((4, 1, 1, 3)), BIAS)),
    ("conv.channels", conv(X, weights((1, 1, 1, 4)), BIAS, depth_multiplier=2, **DEPTHWISE)),
    ("window.positive pool.rank", pool(Op.MAX_POOL_2D, M, stride_w=0)),
    ("matmul.types", node(FC, [q((4, 4), U8), weights((4, 4), U8, 0.5)])),
    ("matmul.shape", node(FC, [T((4,)), M])),
    ("fully_connected.filter_shape", node(FC, [M, weights((3, 4), I4, 0.5)])),
    ("batch_matmul.hybrid", node(Op.BATCH_MATMUL, [M, Q_MATRIX])),
    ("attention.type", node(ATTENTION, [q()] * 3)),
    ("attention.rank", node(ATTENTION, [M] * 3)),
    ("attention.extra_inputs", node(ATTENTION, [X, X, X, None, T((1,), I64)])),
    ("parameters.constant", node(Op.RESHAPE, [M, T((2,), I32)])),
    ("parameters.type", node(Op.SUM, [M, ints(0, I64)])),
    ("copy.rank", node(Op.SUM, [RANK_9, ints(0)])),
    ("copy.not_empty", node(Op.SUM, [T((0, 4)), ints(0)])),
    ("block_move.rank", node(Op.SPACE_TO_DEPTH, [X], [T(())], block_size=2)),
    ("reduce.axes", node(Op.SUM, [M, ints([[0]])])),
    ("transpose.permutation", node(Op.TRANSPOSE, [M, ints([-1, 0])])),
    ("axis", node(Op.GATHER, [M, T((2,), I32)], axis=2)),
    ("axis", node(Op.EXPAND_DIMS, [M, ints([3])])),
    ("reshape.target", node(Op.RESHAPE, [M])),
    ("pad.table", node(Op.PAD, [M, ints([[0, -1], [0, 0]])])),
    ("pad.unit_dimension", node(Op.PAD, [T((1, 4)), ints([[0, 1], [0, 0]])])),
    ("pad.value", node(Op.PADV2, [M, NO_PADDING, BIAS])),
    ("slice.bounds_shape", strided((0,), (4,), (1,))),
    ("slice.not_empty", node(Op.SLICE, [M, ints([4, 0]), ints([-1, 4])])),
    ("slice.not_empty", strided(begin=(-1, 0), end=(3, 4))),
    ("strided_slice.masks strided_slice.strides", strided(strides=(1, -1), shrink_axis_mask=1)),
    ("gather.index_type", node(Op.GATHER, [M, T((2,), I64)])),
    ("gather_nd.depth", node(Op.GATHER_ND, [M, T((3,), I32)])),
    ("prepare.rank", node(Op.ABS, [RANK_9])),
]


@pytest.mark.parametrize("case", ACCEPTED, ids=lambda case: str(case.kind))
def test_accepted(case):
    assert broken_rules(case, "ynnpack") == []


@pytest.mark.parametrize(("rules", "case"), REFUSED, ids=[rules for rules, _ in REFUSED])
def test_breaks_exactly_these_rules(rules, case):
    assert sorted(broken_rules(case, "ynnpack")) == sorted(rules.split())


@pytest.mark.parametrize(
    ("name", "inner", "status"),
    [
        (ATTENTION, Op.FLOOR_MOD, "delegated"),
        ("odml.rms_norm", Op.ADD, "delegated"),
        ("odml.rms_norm", Op.FLOOR_MOD, "unsupported"),
    ],
)
def test_a_composite_is_taken_by_name_or_for_what_is_inside(name, inner, status):
    main, body = GraphBuilder(), GraphBuilder("body")
    inputs, inner_inputs = ([graph.input(X.shape) for _ in range(3)] for graph in (main, body))
    y = main.tensor(X.shape)
    main.node(Op.STABLEHLO_COMPOSITE, inputs, [y], name=name, decomposition_subgraph_index=1)
    model = assemble([main.subgraph(y), body.subgraph(body.op(inner, inner_inputs[:2]), index=1)])
    assert db.partition(model, db.load_config("ynnpack")).subgraphs[0].nodes[0].status == status


def test_static_shape_says_what_the_prediction_assumes():
    config = db.load_config({"backend": "ynnpack", "options": {"static_shape": True}})
    model = node(Op.ABS, [X]).model()
    assert [notice.code for notice in config.delegate.notices(model, config.options)] == [
        "static_shape_order"
    ]
