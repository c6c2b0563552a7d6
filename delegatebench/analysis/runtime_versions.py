"""The oldest TensorFlow Lite release that has a kernel for every node of a model.

The releases are those of tflite/converter/tools/versioning/runtime_version.cc, at LiteRT f67457790c9c.
"""

from functools import cache

from delegatebench.model import Model, Node, Op
from delegatebench.records import Record

# Ops, then the release that added their version 1, 2 and so on. Upstream lists none for a "-".
_RELEASES = """
EMBEDDING_LOOKUP_SPARSE HASHTABLE_LOOKUP L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LSH_PROJECTION: 1.5
RELU_N1_TO_1 RESHAPE SKIP_GRAM: 1.5
FAKE_QUANT: 1.5 1.10
FULLY_CONNECTED: 1.5 1.10 1.14 1.14 2.0 2.1 2.3 2.3 2.3 2.11 2.15 2.17 2.18 2.21
DEPTHWISE_CONV_2D: 1.5 1.12 1.14 2.2 2.3 2.3 2.11
L2_NORMALIZATION SPACE_TO_DEPTH: 1.5 1.14
CONV_2D: 1.5 1.14 1.14 2.3 2.4 2.9 2.11 2.15
SPLIT: 1.5 1.14 1.14 2.3 2.23
MUL: 1.5 1.14 1.15 2.3 2.6 2.11 2.13 2.23
SVDF: 1.5 1.14 2.2 2.3
AVERAGE_POOL_2D MAX_POOL_2D RNN: 1.5 1.14 2.3
CONCATENATION: 1.5 1.14 2.3 2.14 2.21 2.23 2.23
SOFTMAX: 1.5 1.14 2.3 2.23
ADD: 1.5 1.14 2.4 2.6 2.13 2.23
PAD: 1.5 1.14 2.4 2.6 2.20 2.23
RELU6: 1.5 1.14 2.5
RELU: 1.5 2.1 2.5
CAST: 1.5 2.7 2.8 2.9 2.12 2.15 2.17 2.21 2.23
TRANSPOSE: 1.6 1.14 1.15 2.3 2.4 2.12 2.14.4 2.22 2.23
GATHER: 1.6 1.14 1.15 2.4 2.5 2.13 2.15 2.23
STRIDED_SLICE: 1.6 1.14 2.1 2.2 2.5 2.6 2.14 2.14
SUB: 1.6 1.14 2.3 2.4 2.4
BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND: 1.6 1.14 2.3 2.12
MEAN: 1.6 1.14 2.4
DIV: 1.6 2.3
SQUEEZE: 1.6 2.5
LSTM: 1.7 1.10 1.14 2.3
RESIZE_BILINEAR: 1.7 1.14 2.2 2.5
TOPK_V2: 1.7 1.14 2.13
EXP: 1.7 2.12
PRELU: 1.8
FLOOR NEG: 1.9
SPARSE_TO_DENSE: 1.9 1.14 1.15
PADV2: 1.9 1.14 2.4 2.6 2.20 2.23
ARG_MAX ARG_MIN: 1.9 1.14 2.9
TRANSPOSE_CONV: 1.9 2.2 2.3 2.13 2.15
SIN: 1.9 2.23
EXPAND_DIMS POW SHAPE: 1.10
SUM: 1.10 1.15
RSQRT: 1.10 2.5 2.15
SQRT: 1.10 2.21
TILE: 1.10.1 2.2 2.8
LOGICAL_AND LOGICAL_NOT LOGICAL_OR ONE_HOT REDUCE_ANY: 1.11
UNPACK: 1.11 1.14 2.2 2.3 2.22 2.23
PACK: 1.11 1.14 2.3 2.13 2.23
REDUCE_MAX REDUCE_MIN: 1.11 1.14 2.5
REDUCE_PROD: 1.11 2.6
SQUARE ZEROS_LIKE: 1.12
EMBEDDING_LOOKUP: 1.13 1.14 1.14 2.18 2.21
FILL: 1.13 2.3 2.5 2.12 2.23
ABS: 1.13 2.4 2.5 2.6 2.12
FLOOR_MOD: 1.13 2.13
RANGE: 1.13 2.14
DEQUANTIZE: 1.13.1 1.14 1.15 2.2 2.7 2.18 2.21 2.22 2.23
RESIZE_NEAREST_NEIGHBOR: 1.13.1 1.14 2.3 2.4
UNIDIRECTIONAL_SEQUENCE_LSTM: 1.13.1 1.14 2.3 2.12
LEAKY_RELU: 1.13.1 2.3
MIRROR_PAD: 1.13.1 2.3 2.12
SPLIT_V: 1.13.1 2.3 2.23
SQUARED_DIFFERENCE: 1.13.1 2.5
ADD_N CEIL ELU MATRIX_DIAG MATRIX_SET_DIAG RANK REVERSE_SEQUENCE ROUND UNIQUE: 1.14
GREATER LESS_EQUAL LOG_SOFTMAX: 1.14 1.14
BIDIRECTIONAL_SEQUENCE_LSTM: 1.14 1.14 1.14
SLICE: 1.14 1.14 1.14 2.4 2.5 2.14 2.21 2.23
BIDIRECTIONAL_SEQUENCE_RNN LOGISTIC TANH UNIDIRECTIONAL_SEQUENCE_RNN: 1.14 1.14 2.3
MAXIMUM MINIMUM: 1.14 1.14 2.3 2.3
EQUAL: 1.14 1.14 2.3 2.13 2.21
NOT_EQUAL: 1.14 1.14 2.3 2.21
SELECT: 1.14 1.14 2.12 2.12
FLOOR_DIV GREATER_EQUAL LESS: 1.14 1.14 2.13
QUANTIZE: 1.14 1.15 2.7 2.21 2.21 2.21
REVERSE_V2: 1.14 2.2 2.5 2.23
GATHER_ND: 1.14 2.3 2.5 2.13 2.16 2.23
WHERE: 1.14 2.8
LOG: 1.14 2.15
COS: 1.14 2.23
HARD_SWISH IF WHILE: 1.15
NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND: 2.1
DEPTH_TO_SPACE: 2.1 2.5
DENSIFY SEGMENT_SUM: 2.2
SELECT_V2: 2.2 2.12
BATCH_MATMUL: 2.3 2.3 2.4 2.5
CUMSUM: 2.4
CALL_ONCE COMPLEX_ABS CONV_3D HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE IMAG REAL RFFT2D: 2.5
BROADCAST_TO: - 2.5 2.5 2.23
ASSIGN_VARIABLE BROADCAST_ARGS CONV_3D_TRANSPOSE READ_VARIABLE REDUCE_ALL VAR_HANDLE: 2.6
BUCKETIZE MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM: 2.8
GELU: 2.9 2.9 2.23
DYNAMIC_UPDATE_SLICE: 2.9 2.17 2.19 2.20 2.21 2.22
ATAN2 RELU_0_TO_1 UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM: 2.10
UNSORTED_SEGMENT_MIN: 2.11
SIGN: 2.11 2.12
BITCAST BITWISE_XOR RIGHT_SHIFT: 2.13
DILATE REDUCE_WINDOW STABLEHLO_RNG_BIT_GENERATOR STABLEHLO_SCATTER: 2.15
STABLEHLO_ADD STABLEHLO_GATHER STABLEHLO_MAXIMUM STABLEHLO_MINIMUM STABLEHLO_MULTIPLY STABLEHLO_PAD: 2.16
STABLEHLO_REDUCE_WINDOW: 2.16
STABLEHLO_AND STABLEHLO_CASE STABLEHLO_CBRT STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT: 2.17
"""


class RuntimeNeed(Record):
    version: str | None  # None if no op of the model is listed.
    needed_by: list[str]  # The ops that need that very release, each with its version.
    unlisted: list[str]  # Builtin ops with no release on record, which may need a newer one.

    def is_newer_than(self, other: "RuntimeNeed") -> bool:
        ours, theirs = ([int(part) for part in (each.version or "0").split(".")] for each in (self, other))
        return ours > theirs


def runtime_need(model: Model) -> RuntimeNeed:
    """Of the whole file, since a runtime looks up the ops of every subgraph as it loads."""
    nodes = (node for graph in model.subgraphs for node in graph.nodes if node.op is not Op.CUSTOM)
    releases = {f"{node.label} version {node.version}": _release(node) for node in nodes}
    newest = max(filter(None, releases.values()), default=None)
    return RuntimeNeed(
        version=".".join(map(str, newest)) if newest else None,
        needed_by=sorted(op for op, release in releases.items() if release and release == newest),
        unlisted=sorted(op for op, release in releases.items() if not release),
    )


def _release(node: Node) -> tuple[int, ...] | None:
    text = _table().get((node.op_name, node.version), "-")
    return None if text == "-" else (*map(int, text.split(".")), 0)[:3]


@cache
def _table() -> dict[tuple[str, int], str]:
    rows = (line.split(":") for line in _RELEASES.strip().splitlines())
    return {
        (op, version): release
        for ops, releases in rows
        for op in ops.split()
        for version, release in enumerate(releases.split(), 1)
    }
