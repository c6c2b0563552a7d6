"""A node on each side of XNNPACK's rules, each also put to the real delegate."""

import struct

import pytest
from flatbuffers import flexbuffers

from delegatebench.backends.xnnpack.options import Flag
from delegatebench.model import Activation, Op, Padding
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
    verdict,
    weights,
)
from tests.support.xnnpack_oracle import delegated

X, M, RANK_7 = T(), T((4, 4)), T((1, 1, 1, 1, 1, 2, 4))
FILTER, BIAS, MATRIX = weights((4, 1, 1, 4)), weights((4,)), weights((4, 4))
Q_FILTER, Q_BIAS, Q_MATRIX = (
    weights((4, 1, 1, 4), I8, 0.5),
    weights((4,), I32, 0.25),
    weights((4, 4), I8, 0.5),
)
DEPTHWISE, FC = {"op": Op.DEPTHWISE_CONV_2D}, Op.FULLY_CONNECTED
ATTENTION, DOUBLED, HALVED = "odml.scaled_dot_product_attention", T((1, 8, 8, 4)), T((1, 2, 2, 4))
NO_ATTRIBUTES = bytes(flexbuffers.Dumps({}))
EXPERTS = [T((1, 1, 4)), T((1, 1, 1)), T((1, 1, 1), I32), *[weights((2, 4, 4))] * 3, weights((2,))]


def deconv(size, stride, y, filter_channels=4, **options):
    inputs = [ints(y.shape), weights((4, size, size, filter_channels)), X]
    return node(Op.TRANSPOSE_CONV, inputs, [y], stride_h=stride, stride_w=stride, **options)


def strided(strides=(1, 1), **masks):
    return node(Op.STRIDED_SLICE, [M, ints([0, 0]), ints([4, 4]), ints(strides)], **masks)


def split(count):
    return node(Op.SPLIT, [ints(0), T((count, 4))], [T((1, 4))] * count, num_splits=count)


def mediapipe(name, inputs, outputs, *fields):
    return node(name, inputs, outputs, custom_options=struct.pack(f"<{len(fields)}i", *fields))


def moe(inputs=EXPERTS, **changes):
    sizes = {"num_experts": 2, "num_active_experts": 1, "model_dim": 4, "hidden_dim": 4}
    return node(
        "moe", inputs, custom_options=bytes(flexbuffers.Dumps({**sizes, "weight_type": "fp32", **changes}))
    )


ACCEPTED = [
    node(Op.ABS, [T((1,) * 6)]),
    node(Op.RELU, [T(dtype=F16)]),
    node(Op.ELU, [q()]),
    node(Op.TANH, [q(dtype=U8)]),
    node(Op.ADD, [q(scale=2**-11), q()], [q()]),
    node(Op.MUL, [q(scale=2**-16), q()], [q()]),
    node(Op.ADD, [X, X], fused_activation_function=Activation.RELU6),
    node(Op.PRELU, [X, weights((4,), stored_as=F16)]),
    node(Op.LEAKY_RELU, [q()], alpha=0.2),
    node(Op.SOFTMAX, [X], beta=1.0),
    node(Op.QUANTIZE, [q()], [q(scale=2**-8)]),
    node(Op.DEQUANTIZE, [q(dtype=U8)], [X]),
    conv(X, Q_FILTER, BIAS),
    conv(X, Q_FILTER.but(zero=3), BIAS),
    conv(X, FILTER.but(stored_as=F16), BIAS),
    conv(X, weights((4, 1, 1, 2)), BIAS),
    conv(q(), Q_FILTER.but(scale=[0.5] * 4), Q_BIAS.but(scale=[0.25] * 4)),
    deconv(2, 2, DOUBLED),
    node(FC, [M, MATRIX], version=8),
    node(FC, [M, weights((4, 4), I2, [0.5] * 4)]),
    node(FC, [T((4, 32)), weights((32, 32), I4, block=32)]),
    node(Op.BATCH_MATMUL, [M, Q_MATRIX.but(scale=[0.5] * 4, axis=1)]),
    node(Op.BATCH_MATMUL, [q((4, 4)), q((4, 4))], [q((4, 4), scale=2**-12)]),
    pool(Op.MAX_POOL_2D, q(), q(HALVED.shape), stride_h=2, stride_w=2),
    node(Op.CONCATENATION, [X] * 5, [T((5, 4, 4, 4))]),
    split(4),
    strided(),
    node(Op.SLICE, [M, ints([0, 0], I64), ints([-1, 4], I64)]),
    node(Op.RESHAPE, [M, ints([16])], [T((16,))]),
    node(Op.MEAN, [q(), ints([0])], [q(scale=0.1)], keep_dims=True),
    node(ATTENTION, [X] * 4, custom_options=NO_ATTRIBUTES),
    mediapipe("Convolution2DTransposeBias", [X, weights((4, 2, 2, 4)), BIAS], [DOUBLED], 1, 2, 2),
    mediapipe("MaxUnpooling2D", [X, X], [DOUBLED], 2, 2, 2, 2, 2, 0),
    mediapipe("MaxPoolingWithArgmax2D", [X], [HALVED, HALVED], 1, 2, 2, 2, 2, 0),
    moe(),
    moe(activation="silu"),
]

REFUSED = [
    ("op", node(Op.EXPAND_DIMS, [M, ints(0)], [T((1, 4, 4))])),
    ("operand_count", node(Op.ABS, [X, X])),
    *(("type.float_only", node(op, [q()])) for op in (Op.RELU, Op.RELU6, Op.HARD_SWISH)),
    *(("type.float_only", node(op, [q(), weights((4,), I8, 0.5)])) for op in (Op.PRELU, Op.MAXIMUM)),
    ("type.float_only", pool(Op.AVERAGE_POOL_2D, q())),
    ("type.float_only softmax.beta", node(Op.SOFTMAX, [q()], beta=2.0)),
    ("type.activations", conv(q(dtype=I16), Q_FILTER, weights((4,), I64, 0.25))),
    ("type.elu", node(Op.ELU, [q(dtype=U8)])),
    ("type.no_fp16", pool(Op.MAX_POOL_2D, T(dtype=F16))),
    ("quantization.per_tensor", node(Op.TANH, [T(dtype=I8)])),
    ("fused_activation", node(Op.ADD, [X, X], fused_activation_function=Activation.TANH)),
    ("elementwise.shape", node(Op.ABS, [RANK_7])),
    ("elementwise.shape", node(Op.ADD, [T((0, 4)), T((4,))])),
    ("arithmetic.one_type", node(Op.ADD, [X, q()])),
    ("add.scale_ratio", node(Op.SUB, [q(scale=128), q()], [q()])),
    ("add.scale_ratio", node(Op.ADD, [q(), q(scale=2**-12)])),
    ("mul.scale_ratio", node(Op.MUL, [q(scale=2**-17), q()], [q()])),
    ("prelu.constant_slope", node(Op.PRELU, [X, X])),
    ("leaky_relu.alpha", node(Op.LEAKY_RELU, [q()], alpha=0.0)),
    ("leaky_relu.scale_ratio", node(Op.LEAKY_RELU, [q()], alpha=0.001)),
    ("quantize.requantization", node(Op.QUANTIZE, [q(dtype=U8)], [q()])),
    ("quantize.requantization", node(Op.QUANTIZE, [q()], [q(scale=2**-9)])),
    ("dequantize.type", node(Op.DEQUANTIZE, [T(dtype=F16)], [X])),
    ("densify.constant", node(Op.DENSIFY, [MATRIX])),
    ("conv.bias", conv(X, FILTER, None)),
    ("weights.constant", conv(X, FILTER.but(value=None), BIAS)),
    ("weights.type", conv(q(), Q_FILTER.but(dtype=I4), Q_BIAS)),
    ("weights.type_mix", conv(X, weights((1, 1, 1, 4), I8, 0.5), BIAS, **DEPTHWISE)),
    ("weights.layout", conv(q(), Q_FILTER.but(scale=[0.5] * 4, axis=3), Q_BIAS)),
    ("weights.layout", node(FC, [M, weights((4, 4), I2, 0.5)])),
    ("weights.layout", node(FC, [M, weights((4, 4), I8)])),
    ("weights.parameters", conv(q(), Q_FILTER.but(scale=[0.5, 0, 0.5, 0.5]), Q_BIAS)),
    ("weights.bias_type", conv(X, FILTER, BIAS.but(stored_as=F16))),
    ("window.positive", conv(X, FILTER, BIAS, stride_h=0)),
    ("conv.shape", conv(X, FILTER, BIAS, T(()))),
    ("conv.channels", deconv(2, 2, DOUBLED, filter_channels=2)),
    ("transpose_conv.output_shape", deconv(2, 2, T((1, 8, 8, 3)))),
    ("transpose_conv.geometry", deconv(1, 2, DOUBLED)),
    ("transpose_conv.geometry", deconv(5, 1, X, padding=Padding.VALID)),
    ("pool.stride", pool(Op.MAX_POOL_2D, X, stride_h=3)),
    ("resize.shape", node(Op.RESIZE_BILINEAR, [M, ints([2, 2])])),
    ("fully_connected.quant_spec", node(FC, [M, Q_MATRIX], quant_spec=NO_ATTRIBUTES)),
    ("fully_connected.weights_format", node(FC, [M, MATRIX], weights_format=1)),
    ("fully_connected.filter_shape", node(FC, [M, FILTER])),
    ("fully_connected.bias_size", node(FC, [M, MATRIX, weights((1,))])),
    ("fully_connected.packing", node(FC, [T((4, 3)), weights((4, 3), I4, 0.5)])),
    ("fully_connected.packing", node(FC, [T((4, 32)), weights((32, 32), I4, block=16)])),
    ("matmul.symmetric_weights", node(Op.BATCH_MATMUL, [q((4, 4)), q((4, 4), zero=1)])),
    ("batch_matmul.rank", node(Op.BATCH_MATMUL, [M, T((4,))])),
    ("batch_matmul.type_mix", node(Op.BATCH_MATMUL, [q((4, 4)), Q_MATRIX.but(scale=[0.5] * 4, axis=1)])),
    ("parameters.constant", node(Op.RESHAPE, [M, T((2,), I32)])),
    ("parameters.type", node(Op.PAD, [M, ints([[0, 0], [0, 0]], I64)])),
    ("copy.shape", node(Op.TRANSPOSE, [RANK_7, ints(list(range(7)))])),
    ("copy.same_quantization", node(Op.CONCATENATION, [q(dtype=U8), q(dtype=U8, zero=1)])),
    ("reshape.target", node(Op.RESHAPE, [M, ints([-1])], [T((16,))])),
    ("concatenation.inputs", node(Op.CONCATENATION, [X] * 6)),
    ("concatenation.axis", node(Op.CONCATENATION, [X, X], axis=4)),
    ("split.outputs", split(5)),
    ("pad.table", node(Op.PAD, [M, ints([[0, -1], [0, 0]])])),
    ("slice.bounds_shape", node(Op.SLICE, [M, ints([0]), ints([4])])),
    ("slice.rank", node(Op.SLICE, [RANK_7, ints([0] * 7), ints([1] * 7)])),
    ("slice.range", node(Op.SLICE, [M, ints([0, 0]), ints([0, 4])])),
    ("strided_slice.masks strided_slice.strides", strided((1, 2), shrink_axis_mask=1)),
    ("block_size", node(Op.SPACE_TO_DEPTH, [X], block_size=3)),
    ("reduce.axes", node(Op.SUM, [T(()), ints([0])])),
    ("attention.type", node(ATTENTION, [T(dtype=F16)] * 3, custom_options=NO_ATTRIBUTES)),
    ("attention.shape", node(ATTENTION, [X, X, X, T((1, 1, 4, 3))], custom_options=NO_ATTRIBUTES)),
    ("mediapipe.type", mediapipe("MaxUnpooling2D", [q(), X], [DOUBLED], 2, 2, 2, 2, 2, 0)),
    ("mediapipe.shape", mediapipe("MaxUnpooling2D", [X, X], [T(())], 2, 2, 2, 2, 2, 0)),
    ("mediapipe.options", mediapipe("MaxUnpooling2D", [X, X], [DOUBLED], 0)),
    ("mediapipe.pool", mediapipe("MaxUnpooling2D", [X, X], [DOUBLED], 2, 2, 2, 3, 3, 0)),
    ("mediapipe.pool", mediapipe("MaxUnpooling2D", [X, X], [DOUBLED], 1, 2, 2, 2, 2, 0)),
    ("mediapipe.pool", mediapipe("MaxPoolingWithArgmax2D", [X], [HALVED, HALVED], 1, 2, 2, 2, 2, 1)),
    ("mediapipe.geometry", mediapipe("Convolution2DTransposeBias", [X, FILTER, BIAS], [DOUBLED], 1, 2, 2)),
    (
        "mediapipe.constant_weights",
        mediapipe("Convolution2DTransposeBias", [X, FILTER, T((4,))], [X], 1, 1, 1),
    ),
    ("moe.attributes", moe(num_active_experts=3)),
    ("moe.type", moe([EXPERTS[0], EXPERTS[1], T((1, 1, 1), I64), *EXPERTS[3:]])),
    ("moe.weights", moe(hidden_dim=8)),
]

FAILING = [
    ("prepare.rank", node(FC, [RANK_7, MATRIX], keep_num_dims=True)),
    ("prepare.rank", node(Op.RESHAPE, [M, ints([1] * 6 + [16])], [T(())])),
    ("prepare.datatype", node(Op.TANH, [q(zero=200)])),
    ("prepare.same_quantization", node(Op.TRANSPOSE, [q((4, 4)), ints([1, 0])], [q((4, 4), scale=1)])),
    ("prepare.same_type", node(Op.BATCH_MATMUL, [M, M], [q((4, 4))])),
    ("prepare.requantization", conv(q(), Q_FILTER, Q_BIAS, q(scale=2**-10))),
    ("prepare.bias", conv(q(), Q_FILTER, Q_BIAS.but(scale=[0.25] * 4))),
    ("prepare.bias", node(FC, [M, Q_MATRIX, BIAS.but(stored_as=F16)])),
    ("prepare.depth_multiplier", conv(X, weights((1, 1, 1, 8)), weights((8,)), T((1, 4, 4, 8)), **DEPTHWISE)),
    ("prepare.pool_indices", mediapipe("MaxUnpooling2D", [X, T(dtype=I32)], [DOUBLED], 2, 2, 2, 2, 2, 0)),
    ("prepare.filter", conv(q(), Q_FILTER.but(zero=3), Q_BIAS)),
    ("prepare.filter", node(FC, [M, Q_MATRIX.but(zero=3)])),
    ("prepare.filter", node(FC, [q((4, 32)), weights((32, 32), I4, block=32)])),
    ("prepare.permutation", node(Op.TRANSPOSE, [M, ints([0, 1], I64)])),
    ("prepare.bias", conv(q(), Q_FILTER.but(scale=[0.5] * 4), Q_BIAS)),
    ("prepare.attention", node(ATTENTION, [T((4, 4, 4))] * 3, custom_options=NO_ATTRIBUTES)),
]

BY_FLAGS = [
    (Flag.QU8, Flag.QS8, "quantization.flag", node(Op.TANH, [q()])),
    (Flag.QS8, Flag.QU8, "quantization.flag", node(Op.TANH, [q(dtype=U8)])),
    (Flag.QU8, Flag.QS8, "quantization.flag", conv(X, Q_FILTER, BIAS)),
    (Flag.QU8, 3, "quantization.flag", conv(q(dtype=U8), Q_FILTER.but(dtype=U8), Q_BIAS)),
    (3, Flag.DYNAMIC_FULLY_CONNECTED, "weights.constant", node(FC, [M, M, T((4,))])),
    (3 | Flag.DISABLE_DYNAMICALLY_QUANTIZED_OPS, 3, "weights.hybrid_flag", node(FC, [M, Q_MATRIX])),
]


def really_claims(case, flags=3):
    with delegated(case.model(), int(flags)) as (partitions, _):
        return bool(partitions)


def label(value):
    return str(getattr(value, "kind", value))


@pytest.mark.parametrize("case", ACCEPTED, ids=label)
def test_accepted(case):
    assert broken_rules(case, "xnnpack") == []
    with delegated(case.model()) as (partitions, prepare):
        assert partitions
        prepare()


@pytest.mark.parametrize(("rules", "case"), REFUSED, ids=label)
def test_refused_for_exactly_these_reasons(rules, case):
    assert sorted(broken_rules(case, "xnnpack")) == sorted(rules.split())
    assert not really_claims(case)


@pytest.mark.parametrize(("rule", "case"), FAILING, ids=label)
def test_claimed_and_then_fails(rule, case):
    assert broken_rules(case, "xnnpack") == [rule]
    with delegated(case.model()) as (partitions, prepare):
        assert partitions
        with pytest.raises(RuntimeError, match="XNNPack"):
            prepare()


@pytest.mark.option("xnnpack.flags")
@pytest.mark.parametrize(("refusing", "accepting", "rule", "case"), BY_FLAGS, ids=label)
def test_flags_change_support(refusing, accepting, rule, case):
    assert broken_rules(case, "xnnpack", flags=int(refusing)) == [rule]
    assert broken_rules(case, "xnnpack", flags=int(accepting)) == []
    assert (really_claims(case, refusing), really_claims(case, accepting)) == (False, True)


def test_a_reason_gives_the_requirement_the_value_and_the_fix():
    (reason,) = verdict(node(FC, [M, M]).model(), "xnnpack").refusals
    assert (
        reason.message
        == "Requires that the filter and the bias are constant; the filter is given at run time."
    )
    assert "dynamic_fully_connected" in reason.fix


@pytest.mark.parametrize(
    ("right", "adj_x", "rules"),
    [(M, False, []), (M, True, ["prepare.fp16_matmul"]), (MATRIX, False, ["prepare.fp16_matmul"])],
)
def test_force_fp16_is_a_risk_to_some_matmuls(right, adj_x, rules):
    case = node(Op.BATCH_MATMUL, [M, right], adj_x=adj_x)
    assert broken_rules(case, "xnnpack", flags=["force_fp16"]) == rules
    assert broken_rules(case, "xnnpack") == []
