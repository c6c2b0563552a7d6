"""The ops that ML Drift has a parser for."""

from functools import partial

from delegatebench.analysis.op_groups import COMPARISONS, PADS, REDUCERS, RESIZES
from delegatebench.backends import name_of
from delegatebench.backends.fp16.weights import as_seen
from delegatebench.backends.rules import RuleSet
from delegatebench.backends.substitutes import substitute_among
from delegatebench.backends.tflite_gpu import SHARED_RULES
from delegatebench.backends.tflite_gpu import ops as classic
from delegatebench.backends.tflite_gpu.ops import POOLS, RESAMPLER, SELECTS
from delegatebench.model import Op, OpKind
from delegatebench.model.custom_ops import MAX_POOL_WITH_ARGMAX, MAX_UNPOOL, TRANSPOSE_CONV_BIAS

PARSERS = "ml_drift_delegate/tflite/model_builder.cc"
READERS = "ml_drift_delegate/tflite/operation_parser.cc"
WHEEL = "observed in ai-edge-litert 2.4.1"
LANES = 4  # Channels are stored in groups of this many.

UNARY = (*classic.UNARY, Op.CEIL, Op.LOGICAL_NOT, Op.ROUND)
BINARY = (
    *(*classic.BINARY, *COMPARISONS, Op.ADD, Op.ADD_N, Op.MUL),
    *(Op.ATAN2, Op.LOGICAL_OR, Op.RIGHT_SHIFT),
)
# RELU_0_TO_1 and BITWISE_XOR have parsers too, but the compatibility check that those call lacks them.
RELUS = (Op.RELU, Op.RELU6, Op.RELU_N1_TO_1, Op.LEAKY_RELU)

NEVER_NEGATIVE = (Op.ABS, Op.RELU, Op.RELU6, Op.SOFTMAX)

CUSTOM_NORMS = ("custom_call.GroupNorm", "custom_call.LayerNorm", "custom_call.RmsNorm")
MIXTURE_OF_EXPERTS = "moe"

ATTENTION = "odml.scaled_dot_product_attention"
CACHE_UPDATE = "odml.cache_update"
GROUP_NORM = "odml.group_norm"
RMS_NORM = "odml.rms_norm"
RUNTIME_BMM = "odml.runtime_bmm"
ROTARY = ("custom_call.rotary_positional_embedding", "odml.rope")
# The wheel has these kernels, and the published source does not. Only their operands are counted.
UNPUBLISHED: dict[str, tuple[int, ...]] = {
    "odml.blocked_ffw": (),
    "odml.fused_sdpa_cache_update": (7,),
    "odml.gated_delta_block": (6, 7),
    "odml.qkv_norm_rope": (3, 4),
    "odml.qsa_indexer_update": (9,),
    "odml.short_conv_step": (3, 4, 5),
    "odml.sparse_sdpa_transposed": (5,),
    "odml.swiglu": (1, 2),
}
# Each composite that has a kernel, with how many inputs it may have. Empty is any number.
COMPOSITES: dict[str, tuple[int, ...]] = {
    **dict.fromkeys((GROUP_NORM, RMS_NORM), ()),
    **dict.fromkeys(ROTARY, (2, 3)),
    ATTENTION: (3, 4),
    CACHE_UPDATE: (3, 7),
    RUNTIME_BMM: (3,),
    "odml.sdpa_transposed": (3, 4, 5),
    **UNPUBLISHED,
}
WITH_INDICES = (
    CACHE_UPDATE,
    RUNTIME_BMM,
    "odml.rope",
    "odml.sdpa_transposed",
    MIXTURE_OF_EXPERTS,
    *UNPUBLISHED,
)

_RAISED_CEILINGS = (
    Op.ABS,
    Op.ADD,
    Op.ADD_N,
    Op.FLOOR_DIV,
    Op.GELU,
    Op.GREATER,
    Op.MAXIMUM,
    Op.MINIMUM,
    Op.MUL,
)
VERSION_CEILINGS: dict[int, tuple[OpKind, ...]] = {
    1: (Op.CUMSUM, Op.ONE_HOT, Op.PRELU, Op.RESHAPE, Op.TOPK_V2, *SELECTS),
    2: (
        *(op for op in (*UNARY, *BINARY) if op not in _RAISED_CEILINGS),
        *(*RELUS, *POOLS, MAX_POOL_WITH_ARGMAX, Op.SPACE_TO_DEPTH, Op.STRIDED_SLICE),
    ),
    3: (Op.FLOOR_DIV, Op.GELU, Op.GREATER, Op.TRANSPOSE_CONV, *RESIZES),
    4: (Op.MAXIMUM, Op.MINIMUM, Op.QUANTIZE, Op.SOFTMAX),
    5: (Op.ABS, *PADS),
    6: (Op.ADD, Op.ADD_N, Op.CONCATENATION, Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.DEQUANTIZE),
    8: (Op.MUL, Op.SLICE),
    9: (Op.TRANSPOSE,),
}
_ANY_VERSION: tuple[OpKind, ...] = (
    *(Op.ARG_MAX, Op.BATCH_MATMUL, Op.BITCAST, Op.CAST, Op.DEPTH_TO_SPACE, Op.DYNAMIC_UPDATE_SLICE),
    *(Op.EMBEDDING_LOOKUP, Op.GATHER, Op.HARD_SWISH, Op.PACK, Op.REVERSE_V2, Op.SPLIT, Op.SPLIT_V),
    *(
        Op.FULLY_CONNECTED,
        Op.LSTM,
        Op.TILE,
        Op.UNPACK,
        *REDUCERS,
        Op.STABLEHLO_COMPOSITE,
        TRANSPOSE_CONV_BIAS,
        MAX_UNPOOL,
        RESAMPLER,
    ),
    *(*CUSTOM_NORMS, "custom_call.PixelShuffle", MIXTURE_OF_EXPERTS),
)
_OPS = {*_ANY_VERSION}.union(*VERSION_CEILINGS.values())

RULES = RuleSet(
    name_of(__name__),
    _OPS,
    upstream=f"{PARSERS}: NewOperationParser",
    substitute=substitute_among(_OPS),
    as_seen=as_seen,
)
rule = partial(RULES.rule, upstream=f"{PARSERS}: the op's IsSupported")
adopt = partial(RULES.adopt, SHARED_RULES)
