"""The ops that have a builder."""

from delegatebench.backends import name_of
from delegatebench.backends.fp16.weights import as_seen
from delegatebench.backends.rules import RuleSet
from delegatebench.backends.substitutes import substitute_among
from delegatebench.model import Node, Op, Tensor

SOURCE = "tflite/delegates/coreml"
BUILDERS = f"{SOURCE}/builders"
PREDICATE = f"{SOURCE}/coreml_delegate.mm: IsNodeSupportedByDelegate"

ACTIVATIONS = (Op.HARD_SWISH, Op.LOGISTIC, Op.RELU, Op.RELU6, Op.RELU_N1_TO_1, Op.TANH)
BINARY = (Op.ADD, Op.MUL)
BIASED_CONVOLUTIONS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D)
CONVOLUTIONS = (*BIASED_CONVOLUTIONS, Op.TRANSPOSE_CONV)
PADS = (Op.PAD, Op.PADV2, Op.MIRROR_PAD)
POOLS = (Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D)
# Those that every version of Core ML gets.
LAYERS = (
    *(*ACTIVATIONS, *BINARY, *CONVOLUTIONS, *PADS, *POOLS),
    *(Op.CONCATENATION, Op.FULLY_CONNECTED, Op.MEAN, Op.RESIZE_BILINEAR, Op.SOFTMAX),
)
BUILT = (*LAYERS, Op.RESHAPE)

_NEWER_VERSIONS = {Op.DEPTHWISE_CONV_2D: 2, Op.FULLY_CONNECTED: 6}

RULES = RuleSet(
    name_of(__name__),
    (*BUILT, Op.DEQUANTIZE),
    upstream=PREDICATE,
    substitute=substitute_among(LAYERS),
    as_seen=as_seen,
)
rule = RULES.rule


def highest_version(op: Op) -> int:
    return _NEWER_VERSIONS.get(op, 1)


def data_position(node: Node) -> int:
    """Of the input that the layer computes on."""
    return 2 if node.op is Op.TRANSPOSE_CONV else 0


def data_input(node: Node) -> Tensor:
    return node.input(data_position(node))


def as_4d(tensor: Tensor) -> tuple[int, ...]:
    """Batch, height, width and channels."""
    return (1,) * (4 - tensor.rank) + tensor.shape
