"""The ops that the plugin has a builder for."""

from delegatebench.analysis.op_groups import COMPARISONS, PADS, REDUCERS, RESIZES
from delegatebench.backends import name_of
from delegatebench.backends.rules import RuleSet
from delegatebench.backends.substitutes import substitute_among
from delegatebench.model import Op, OpKind

COMPOSE = "litert/vendors/qualcomm/compiler/qnn_compose_graph.cc"
BUILDERS = "litert/vendors/qualcomm/core/builders"
GROUPING = "litert/compiler/plugin/compiler_plugin.cc: PartitionModel"

NORMS = ("odml.rms_norm", "odml.group_norm", "odml.l2_norm")
# With these two, a model's author places a composite's body by hand.
NPU_CALL, CPU_CALL = "odml.npu_call", "odml.cpu_call"

_NAMES = """
    ABS ADD ARG_MAX ARG_MIN AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND BROADCAST_TO CAST CEIL
    CONCATENATION CONV_2D CONV_3D COS CUMSUM DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE DIV
    DYNAMIC_UPDATE_SLICE ELU EMBEDDING_LOOKUP EXP FLOOR FLOOR_DIV FLOOR_MOD FULLY_CONNECTED GATHER GATHER_ND
    GELU HARD_SWISH L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC
    LOG_SOFTMAX MAXIMUM MAX_POOL_2D MINIMUM MUL NEG ONE_HOT PACK POW PRELU QUANTIZE RELU RELU6 RELU_0_TO_1
    RELU_N1_TO_1 RESHAPE REVERSE_V2 ROUND RSQRT SCATTER_ND SELECT SELECT_V2 SIGN SIN SLICE SOFTMAX
    SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V SQRT SQUARE SQUARED_DIFFERENCE STABLEHLO_COMPOSITE
    STRIDED_SLICE SUB TANH TILE TOPK_V2 TRANSPOSE TRANSPOSE_CONV UNPACK
"""
# The released plugins are newer than the source. ai-edge-litert 2.3.0 has the first two, and 2.4.1 all.
_RELEASED = (
    Op.ADD_N,
    Op.SQUEEZE,
    Op.ATAN2,
    Op.CONV_3D_TRANSPOSE,
    Op.EXPAND_DIMS,
    Op.LOCAL_RESPONSE_NORMALIZATION,
)
_BUILTINS = {*(Op[name] for name in _NAMES.split()), *_RELEASED, *COMPARISONS, *PADS, *RESIZES, *REDUCERS}
OPS: set[OpKind] = {*_BUILTINS - {Op.REDUCE_PROD}, "TFLite_Detection_PostProcess"}

RULES = RuleSet(
    name_of(__name__),
    OPS,
    upstream=f"{COMPOSE}: GetOpBuilders",
    substitute=substitute_among(OPS),
    as_seen=lambda node, scope: None if node.composite == NPU_CALL else node,
)
