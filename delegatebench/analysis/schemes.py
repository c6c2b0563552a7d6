"""How each layer with weights is quantized. A file called "int8" may be any of these."""

from collections import Counter
from typing import Literal

from delegatebench.analysis.costs import stored_source
from delegatebench.model import DType, Model, Node, Op, Subgraph, Tensor
from delegatebench.records import Record

Kind = Literal["float", "float16", "weight-only", "dynamic-range", "full-integer"]
_CONVOLUTIONS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.CONV_3D, Op.TRANSPOSE_CONV, Op.CONV_3D_TRANSPOSE)
_RECURRENT = (Op.LSTM, Op.UNIDIRECTIONAL_SEQUENCE_LSTM, Op.BIDIRECTIONAL_SEQUENCE_LSTM, Op.RNN, Op.SVDF)
_SEQUENCES = (Op.UNIDIRECTIONAL_SEQUENCE_RNN, Op.BIDIRECTIONAL_SEQUENCE_RNN)
LAYERS = frozenset({*_CONVOLUTIONS, *_RECURRENT, *_SEQUENCES, Op.FULLY_CONNECTED, Op.BATCH_MATMUL})


class Scheme(Record):
    kind: Kind
    activations: str  # As stored between the layers.
    weights: str


class SchemeUse(Scheme):
    layers: int


def layer_scheme(graph: Subgraph, node: Node) -> Scheme | None:
    """None unless it is a convolution, a matrix product or a recurrent layer, with constant weights."""
    if node.op not in LAYERS or not node.outputs:
        return None
    operands = [
        (tensor, stored) for tensor in node.present_inputs if (stored := stored_source(graph, tensor))
    ]
    if not (operands := [pair for pair in operands if pair[1].rank > 1]):
        return None
    read, stored = max(operands, key=lambda pair: pair[1].size)
    kind: Kind = "float16" if stored.dtype is DType.FLOAT16 else "float"
    if _is_integer(node.output):
        kind = "full-integer"
    elif _is_integer(stored):
        kind = "dynamic-range" if _is_integer(read) else "weight-only"
    return Scheme(kind=kind, activations=str(node.output.dtype), weights=str(stored.dtype))


def schemes(model: Model) -> list[SchemeUse]:
    """The commonest first."""
    found = Counter(layer_scheme(graph, node) for graph in model.subgraphs for node in graph.nodes)
    return [SchemeUse(**dict(scheme), layers=count) for scheme, count in found.most_common() if scheme]


def _is_integer(tensor: Tensor) -> bool:
    return tensor.dtype.numpy.kind in "iu"
