"""The ops that Neuron knows, with the newest version of each."""

from delegatebench.analysis.op_groups import COMPARISONS
from delegatebench.backends import name_of
from delegatebench.backends.rules import RuleSet
from delegatebench.backends.substitutes import substitute_among
from delegatebench.model import Op, OpKind
from delegatebench.model.custom_ops import DETECTION_POSTPROCESS

REVISION = "chromiumos/platform/tflite fb4a27b8d090"
SOURCE = "delegate/mtk_neuron"
RUNTIME_VERSION = 8  # The major version; CAST and QUANTIZE depend on it.

PRECOMPILED = "cros-mtk-pre-compile"

ACTIVATIONS = (Op.RELU, Op.RELU6, Op.RELU_N1_TO_1, Op.LOGISTIC, Op.TANH)
ARG_EXTREMES = (Op.ARG_MAX, Op.ARG_MIN)
EXTREMES = (Op.MAXIMUM, Op.MINIMUM)
FLOAT_MATH = (Op.ABS, Op.EXP, Op.LOG, Op.POW)
LOGICAL = (Op.LOGICAL_AND, Op.LOGICAL_NOT, Op.LOGICAL_OR)
PADS = (Op.PAD, Op.PADV2)
POOLS = (Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D)
WEIGHTED = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED)

VERSION_CEILINGS: dict[int, tuple[OpKind, ...]] = {
    1: (
        *(*FLOAT_MATH, *LOGICAL, Op.CAST, Op.DIV, Op.EMBEDDING_LOOKUP, Op.FLOOR, Op.HASHTABLE_LOOKUP),
        *(Op.L2_POOL_2D, Op.LEAKY_RELU, Op.PRELU, Op.RESHAPE, Op.SQRT, Op.SQUEEZE, Op.SUM),
    ),
    2: (
        *(*ACTIVATIONS, *ARG_EXTREMES, *COMPARISONS, *PADS, *POOLS, Op.ADD, Op.BATCH_TO_SPACE_ND),
        *(Op.CONCATENATION, Op.DEQUANTIZE, Op.GATHER, Op.L2_NORMALIZATION, Op.MEAN, Op.MUL, Op.NEG, Op.PACK),
        *(Op.QUANTIZE, Op.REDUCE_ANY, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.SELECT, Op.SLICE, Op.SOFTMAX),
        *(Op.SPACE_TO_BATCH_ND, Op.SPACE_TO_DEPTH, Op.SPLIT_V, Op.STRIDED_SLICE, Op.TOPK_V2, Op.TRANSPOSE),
    ),
    3: (
        *(*EXTREMES, Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.RESIZE_BILINEAR, Op.RESIZE_NEAREST_NEIGHBOR),
        *(Op.SPLIT, Op.SUB, Op.TRANSPOSE_CONV),
    ),
    5: (Op.FULLY_CONNECTED,),
}
_ANY_VERSION: tuple[OpKind, ...] = (
    *(Op.DEPTH_TO_SPACE, Op.HARD_SWISH, Op.MIRROR_PAD, Op.REVERSE_V2, Op.RSQRT, Op.SQUARED_DIFFERENCE),
    *(Op.UNPACK, DETECTION_POSTPROCESS, PRECOMPILED),
)
_OPS = {*_ANY_VERSION}.union(*VERSION_CEILINGS.values())

RULES = RuleSet(
    name_of(__name__),
    _OPS,
    upstream=f"{SOURCE}/neuron_delegate_validation.cc: Validate",
    substitute=substitute_among(_OPS),
)
