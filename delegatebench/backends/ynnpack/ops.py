"""The ops that YNNPACK knows, and the vocabulary of its rules."""

from delegatebench.backends import checks, name_of
from delegatebench.backends.rules import RuleSet, Scope
from delegatebench.backends.substitutes import substitute_among
from delegatebench.model import DType, Node, Op, OpKind, Tensor

MAX_RANK = 8
FLOATS = (DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16)
SUB_BYTE = (DType.INT4, DType.UINT4, DType.INT2)
TYPES = (*FLOATS, DType.FLOAT64, DType.INT32, DType.INT8, DType.UINT8, *SUB_BYTE)

CASTS = (Op.CAST, Op.STABLEHLO_CONVERT)
ROOTS = (Op.SQRT, Op.RSQRT, Op.STABLEHLO_RSQRT)
UNARY = (
    *(Op.ABS, Op.CEIL, Op.COS, Op.ELU, Op.EXP, Op.FLOOR, Op.GELU, Op.HARD_SWISH, Op.LEAKY_RELU, Op.LOG),
    *(Op.LOGISTIC, Op.NEG, Op.RELU, Op.RELU6, Op.RELU_0_TO_1, Op.RELU_N1_TO_1, Op.ROUND, Op.SIGN, Op.SIN),
    *(Op.SQUARE, Op.TANH, Op.STABLEHLO_ABS, Op.STABLEHLO_COSINE, Op.STABLEHLO_EXPONENTIAL),
    *(Op.STABLEHLO_FLOOR, Op.STABLEHLO_LOG, Op.STABLEHLO_LOGISTIC, Op.STABLEHLO_NEGATE, Op.STABLEHLO_TANH),
    *ROOTS,
)
DIVISIONS = (Op.DIV, Op.STABLEHLO_DIVIDE)
BINARY = (
    *(Op.ADD, Op.MAXIMUM, Op.MINIMUM, Op.MUL, Op.POW, Op.PRELU, Op.SQUARED_DIFFERENCE, Op.SUB),
    *(Op.STABLEHLO_ADD, Op.STABLEHLO_MAXIMUM, Op.STABLEHLO_MINIMUM, Op.STABLEHLO_MULTIPLY),
    *(Op.STABLEHLO_POWER, Op.STABLEHLO_SUBTRACT, *DIVISIONS),
)
CONVERSIONS = (*CASTS, Op.QUANTIZE, Op.DEQUANTIZE)
SOFTMAXES = (Op.SOFTMAX, Op.LOG_SOFTMAX)
POOLS = (Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D)
REDUCTIONS = (Op.MEAN, Op.REDUCE_MAX, Op.REDUCE_MIN, Op.SUM)
BLOCK_MOVES = (Op.DEPTH_TO_SPACE, Op.SPACE_TO_DEPTH)
PADS = (Op.PAD, Op.PADV2)
SLICES = (Op.SLICE, Op.STRIDED_SLICE)
COPIES = (*BLOCK_MOVES, *PADS, *SLICES, Op.EXPAND_DIMS, Op.RESHAPE, Op.SPLIT, Op.TRANSPOSE)
GATHERS = (Op.GATHER, Op.GATHER_ND)
CONVOLUTIONS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D)
RUNTIME_BMM = "odml.runtime_bmm"
MATMULS = (Op.BATCH_MATMUL, RUNTIME_BMM)
ATTENTIONS = ("odml.scaled_dot_product_attention", "odml.sdpa_transposed")

OPS: tuple[OpKind, ...] = (
    *(*UNARY, *BINARY, *CONVERSIONS, *SOFTMAXES, *POOLS, *REDUCTIONS, *COPIES, *GATHERS, *CONVOLUTIONS),
    *(*MATMULS, *ATTENTIONS, Op.CONCATENATION, Op.FULLY_CONNECTED, Op.STABLEHLO_CLAMP),
    Op.STABLEHLO_COMPOSITE,
)


def at(place: str) -> str:
    return f"tflite/delegates/ynnpack/{place}"


RULES = RuleSet(
    name_of(__name__),
    OPS,
    upstream=at("ynnpack_delegate.cc: IsNodeSupportedByDelegate"),
    substitute=substitute_among(OPS),
)


def kind_of(node: Node) -> OpKind:
    """A composite is judged as the custom op of its name."""
    return str(node.options.name or "unnamed") if node.op is Op.STABLEHLO_COMPOSITE else node.kind


def has_scales(tensor: Tensor) -> bool:
    return bool(tensor.quantization or tensor.block_quantization)


def is_quantized(tensor: Tensor) -> bool:
    """Scales on a float tensor are ignored."""
    return has_scales(tensor) and tensor.dtype not in (*FLOATS, DType.FLOAT64)


def not_constant(tensor: Tensor, scope: Scope) -> str | None:
    """YNNPACK counts a variable tensor as constant, too."""
    return None if tensor.is_variable else checks.not_constant(tensor, scope)
