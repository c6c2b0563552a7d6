"""The ops that have a parser, and the view of a node that the rules check."""

from functools import partial

from delegatebench.analysis.op_groups import COMPARISONS
from delegatebench.backends import name_of
from delegatebench.backends.fp16.weights import as_seen
from delegatebench.backends.rules import RuleSet
from delegatebench.backends.substitutes import substitute_among
from delegatebench.model import Op, OpKind
from delegatebench.model.custom_ops import MAX_POOL_WITH_ARGMAX, MAX_UNPOOL, TRANSPOSE_CONV_BIAS

PARSERS = "tflite/delegates/gpu/common/model_builder.cc"
COMPATIBILITY = "tflite/tools/versioning/gpu_compatibility.cc"

RESAMPLER = "Resampler"

UNARY = (
    *(Op.ABS, Op.COS, Op.ELU, Op.EXP, Op.FLOOR, Op.GELU, Op.LOG, Op.LOGISTIC),
    *(Op.NEG, Op.RSQRT, Op.SIGN, Op.SIN, Op.SQRT, Op.SQUARE, Op.TANH),
)
# ADD, ADD_N, MUL and the comparisons are binary too, but each has rules of its own.
BINARY = (
    *(Op.DIV, Op.FLOOR_DIV, Op.FLOOR_MOD, Op.LOGICAL_AND, Op.MAXIMUM),
    *(Op.MINIMUM, Op.POW, Op.SQUARED_DIFFERENCE, Op.SUB),
)
RELUS = (Op.RELU, Op.RELU6, Op.RELU_0_TO_1, Op.RELU_N1_TO_1, Op.LEAKY_RELU)
REDUCTIONS = (Op.MEAN, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.REDUCE_PROD, Op.SUM)
CONVOLUTIONS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.TRANSPOSE_CONV)
POOLS = (Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D)
PADS = (Op.PAD, Op.PADV2, Op.MIRROR_PAD)
RESIZES = (Op.RESIZE_BILINEAR, Op.RESIZE_NEAREST_NEIGHBOR)
SELECTS = (Op.SELECT, Op.SELECT_V2)

VERSION_CEILINGS: dict[int, tuple[OpKind, ...]] = {
    1: (Op.CUMSUM, Op.DENSIFY, Op.GATHER, Op.ONE_HOT, Op.PRELU, Op.RESHAPE, *SELECTS),
    2: (
        *(*UNARY, *BINARY, *COMPARISONS, *RELUS, *POOLS, *PADS, MAX_POOL_WITH_ARGMAX),
        *(Op.ADD, Op.ADD_N, Op.CONCATENATION, Op.QUANTIZE, Op.SLICE, Op.SOFTMAX, Op.SPACE_TO_DEPTH),
    ),
    3: (Op.DEQUANTIZE, Op.MUL, Op.TRANSPOSE_CONV, *RESIZES),
    4: (Op.LSTM, Op.STRIDED_SLICE, Op.TRANSPOSE),
    6: (Op.CONV_2D, Op.DEPTHWISE_CONV_2D),
    9: (Op.FULLY_CONNECTED,),
}
_ANY_VERSION: tuple[OpKind, ...] = (
    *(Op.BATCH_MATMUL, Op.CAST, Op.DEPTH_TO_SPACE, Op.HARD_SWISH, Op.PACK, Op.SPLIT, Op.SPLIT_V),
    *(Op.TILE, Op.UNPACK, *REDUCTIONS, TRANSPOSE_CONV_BIAS, MAX_UNPOOL, RESAMPLER),
)
_OPS = {*_ANY_VERSION}.union(*VERSION_CEILINGS.values())

RULES = RuleSet(
    name_of(__name__),
    _OPS,
    upstream=f"{PARSERS}: NewOperationParser",
    substitute=substitute_among(_OPS),
    as_seen=as_seen,
)
rule = partial(RULES.rule, upstream=f"{COMPATIBILITY}: CheckGpuDelegateCompatibility")
