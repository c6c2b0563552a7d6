"""The ops that XNNPACK knows, and the vocabulary of its rules."""

from delegatebench.backends import name_of
from delegatebench.backends.checks import EIGHT_BIT, FLOATS
from delegatebench.backends.rules import RuleSet, Scope
from delegatebench.backends.substitutes import substitute_among
from delegatebench.model import Op, OpKind
from delegatebench.model.custom_ops import MAX_POOL_WITH_ARGMAX, MAX_UNPOOL, TRANSPOSE_CONV_BIAS

from .options import Flag

MAX_RANK = 6
FLOATS_OR_8_BIT = (*FLOATS, *EIGHT_BIT)

FLOAT_UNARY = (
    *(Op.ABS, Op.CEIL, Op.COS, Op.EXP, Op.FLOOR, Op.GELU, Op.HARD_SWISH, Op.LOG, Op.NEG),
    *(Op.RELU, Op.RELU6, Op.RELU_N1_TO_1, Op.ROUND, Op.RSQRT, Op.SIN, Op.SQRT, Op.SQUARE),
)
UNARY = (*FLOAT_UNARY, Op.DEQUANTIZE, Op.ELU, Op.LEAKY_RELU, Op.LOGISTIC, Op.QUANTIZE, Op.TANH)
FLOAT_BINARY = (Op.DIV, Op.MAXIMUM, Op.MINIMUM, Op.PRELU, Op.SQUARED_DIFFERENCE)
ARITHMETIC = (Op.ADD, Op.MUL, Op.SUB)
BINARY = (*ARITHMETIC, *FLOAT_BINARY)
CONVOLUTIONS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.TRANSPOSE_CONV)
WEIGHTED = (*CONVOLUTIONS, Op.FULLY_CONNECTED)
POOLS = (Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D)
REDUCTIONS = (Op.MEAN, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.SUM)
BLOCK_MOVES = (Op.DEPTH_TO_SPACE, Op.SPACE_TO_DEPTH)
COPIES = (
    *BLOCK_MOVES,
    Op.CONCATENATION,
    Op.PAD,
    Op.RESHAPE,
    Op.SLICE,
    Op.SPLIT,
    Op.STRIDED_SLICE,
    Op.TRANSPOSE,
)
VARIABLE_ACCESS = (Op.READ_VARIABLE, Op.ASSIGN_VARIABLE)

MEDIAPIPE = (TRANSPOSE_CONV_BIAS, MAX_POOL_WITH_ARGMAX, MAX_UNPOOL)
ATTENTION = "odml.scaled_dot_product_attention"
MOE = "moe"

# EXPAND_DIMS has a visitor upstream, which refuses every node.
OPS: tuple[OpKind, ...] = (
    *(*UNARY, *BINARY, *WEIGHTED, *POOLS, *REDUCTIONS, *COPIES, *VARIABLE_ACCESS),
    *(Op.BATCH_MATMUL, Op.DENSIFY, Op.RESIZE_BILINEAR, Op.SOFTMAX, Op.VAR_HANDLE),
    *(*MEDIAPIPE, Op.STABLEHLO_COMPOSITE, ATTENTION, MOE),
)


def at(function: str) -> str:
    return f"tflite/delegates/xnnpack/xnnpack_delegate.cc: {function}"


def observed(function: str) -> str:
    """For a rule in which the released delegate is stricter or laxer than that source."""
    return f"{at(function)}, as ai-edge-litert 2.4.1 behaves"


RULES = RuleSet(name_of(__name__), OPS, upstream=at("Subgraph::VisitNode"), substitute=substitute_among(OPS))


def has_flag(scope: Scope, flag: Flag) -> bool:
    return bool(scope.options["flags"] & flag.value)
