"""Which of the file's nodes each of XNNPACK's operators came from.

XNNPACK keeps the nodes' order, but renames, fuses, drops and adds operators. So the two sequences are
aligned by kind, and nodes that equally good alignments cannot tell apart share a group.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from delegatebench.model import Array, Node, Op, OpKind, Subgraph

MAX_ALIGNMENT_CELLS = 100_000_000

_CLAMPS = (Op.RELU, Op.RELU6, Op.RELU_N1_TO_1, Op.RELU_0_TO_1)
_POOLS = (Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D)
_RESHAPES = (Op.RESHAPE, Op.EXPAND_DIMS, Op.SQUEEZE)
_VARIABLES = (Op.READ_VARIABLE, Op.ASSIGN_VARIABLE)
_CONVERSIONS = (Op.QUANTIZE, Op.DEQUANTIZE, Op.CAST)
_TABULATED = (Op.ABS, Op.ELU, Op.GELU, Op.HARD_SWISH, Op.LEAKY_RELU, Op.LOGISTIC, Op.TANH)
_DYNAMIC_QUANTIZE = "Convert to dynamic range"

# By an operator's name, the ops that it can stand for.
_SOURCES: dict[str, tuple[OpKind, ...]] = {
    "Abs": (Op.ABS,),
    "Add": (Op.ADD,),
    "ApproxGELU": (Op.GELU,),
    "ArgMax Pooling": ("MaxPoolingWithArgmax2D",),
    "Average Pooling": (Op.AVERAGE_POOL_2D,),
    "Bankders Rounding": (Op.ROUND,),  # XNNPACK's spelling.
    "Batch Matrix Multiply": (Op.BATCH_MATMUL,),
    "Ceiling": (Op.CEIL,),
    "Clamp": (*_CLAMPS, *_POOLS, Op.MAXIMUM, Op.MINIMUM),
    "Constant Pad": (Op.PAD,),
    "Convert": (*_CONVERSIONS, *_VARIABLES),
    "Convolution": (Op.CONV_2D, Op.DEPTHWISE_CONV_2D),
    "Copy": (Op.CONCATENATION, Op.SPLIT, *_POOLS, *_VARIABLES),
    "Cosine": (Op.COS,),
    "Deconvolution": (Op.TRANSPOSE_CONV, "Convolution2DTransposeBias"),
    "Depth To Space": (Op.DEPTH_TO_SPACE,),
    "Divide": (Op.DIV,),
    "Dynamic Fully Connected": (Op.FULLY_CONNECTED, Op.CONV_2D, Op.BATCH_MATMUL),
    "ELU": (Op.ELU,),
    "Exp": (Op.EXP,),
    "Floor": (Op.FLOOR,),
    "Fully Connected": (Op.FULLY_CONNECTED, Op.CONV_2D, Op.BATCH_MATMUL),
    "GELU": (Op.GELU,),
    "HardSwish": (Op.HARD_SWISH,),
    # A lookup table, which replaces a chain of quantized elementwise nodes.
    "Invalid Unary Op": (*_TABULATED, *_CLAMPS, *_CONVERSIONS, Op.ADD, Op.SUB, Op.MUL),
    "LeakyReLU": (Op.LEAKY_RELU,),
    "Log": (Op.LOG,),
    "Max Pooling": (Op.MAX_POOL_2D,),
    "Maximum": (Op.MAXIMUM,),
    "Mean": (Op.MEAN, Op.AVERAGE_POOL_2D),
    "Mean Squared": (Op.MEAN, Op.SUM),
    "Minimum": (Op.MINIMUM,),
    "Multiply": (Op.MUL,),
    "Negate": (Op.NEG,),
    "Normalize": (Op.MUL, Op.DIV),
    "PReLU": (Op.PRELU,),
    "Reciprocal Square Root": (Op.RSQRT,),
    "Reduce Max": (Op.REDUCE_MAX,),
    "Reduce Min": (Op.REDUCE_MIN,),
    "Resize Bilinear": (Op.RESIZE_BILINEAR,),
    "Sigmoid": (Op.LOGISTIC,),
    "Sine": (Op.SIN,),
    "Slice": (Op.SLICE, Op.STRIDED_SLICE),
    "Softmax": (Op.SOFTMAX,),
    "Space To Depth": (Op.SPACE_TO_DEPTH,),
    "Square": (Op.SQUARE, Op.MUL),
    "Square Root": (Op.SQRT,),
    "Squared Difference": (Op.SQUARED_DIFFERENCE,),
    "Static Reshape": _RESHAPES,
    "Subtract": (Op.SUB,),
    "Sum": (Op.SUM,),
    "Sum Squared": (Op.SUM,),
    "TanH": (Op.TANH,),
    "Transpose": (Op.TRANSPOSE,),
    "Unpooling": ("MaxUnpooling2D",),
}
# Operators that a node adds just before its own.
_PRELUDES: dict[str, tuple[OpKind, ...]] = {
    "Static Reshape": (Op.FULLY_CONNECTED,),
    "Transpose": (Op.BATCH_MATMUL,),
    _DYNAMIC_QUANTIZE: (*_SOURCES["Fully Connected"], Op.DEPTHWISE_CONV_2D, Op.TRANSPOSE_CONV),
}


@dataclass
class Group:
    """Operators, by position, and the nodes that they ran; no nodes if those are not known."""

    operators: list[int]
    nodes: set[int] = field(default_factory=set)


def operator_kind(name: str) -> str:
    """As "Convolution" for "Convolution (NHWC, F32) IGEMM"."""
    kind = name.partition(" (")[0]
    return _DYNAMIC_QUANTIZE if kind == "Convert" and "QD" in name else kind


def attribute(subgraph: Subgraph, nodes: Sequence[Node], operators: Sequence[str]) -> list[Group]:
    """Disjoint groups, in execution order, that hold every operator. `nodes` are in the partition's order."""
    # A composite becomes any number of operators, which would be mistaken for its neighbours'.
    opaque = any(node.op is Op.STABLEHLO_COMPOSITE or node.custom_code.startswith("odml.") for node in nodes)
    if opaque or len(nodes) * len(operators) > MAX_ALIGNMENT_CELLS:
        return [Group(list(range(len(operators))), {node.index for node in nodes})]
    kinds = [operator_kind(name) for name in operators]
    candidates = [[nodes[position] for position in positions] for positions in _candidates(nodes, kinds)]
    _adopt_helpers(kinds, candidates)
    groups = _merged(candidates)
    _adopt_fused_nodes(subgraph, nodes, groups)
    return groups


def _candidates(nodes: Sequence[Node], kinds: Sequence[str]) -> list[list[int]]:
    """For each operator, the nodes that it pairs with in some longest common subsequence."""
    fits = {
        kind: np.array([node.kind in _SOURCES.get(kind, ()) for node in nodes], bool) for kind in set(kinds)
    }
    before = np.zeros((len(kinds) + 1, len(nodes) + 1), np.int16)  # The cell limit keeps lengths in range.
    for row, kind in enumerate(kinds):
        before[row + 1] = _extended(before[row], fits[kind])
    after = np.zeros(len(nodes) + 1, np.int16)  # The same for the rest of both, counted from their ends.
    found: list[list[int]] = []
    for row in reversed(range(len(kinds))):
        through = before[row, :-1] + 1 + after[::-1][1:]
        found.append(np.flatnonzero(fits[kinds[row]] & (through == before[-1, -1])).tolist())
        after = _extended(after, fits[kinds[row]][::-1])
    return found[::-1]


def _extended(lengths: Array, fits: Array) -> Array:
    """From the best length against each prefix of the nodes, to that with one more operator."""
    extended = lengths.copy()
    extended[1:] = np.maximum(lengths[1:], lengths[:-1] + fits)
    return np.maximum.accumulate(extended)


def _adopt_helpers(kinds: Sequence[str], candidates: list[list[Node]]) -> None:
    """Gives an unpaired operator to the neighbour that is known to add one like it."""
    for position in reversed(range(len(kinds) - 1)):
        if not candidates[position]:
            adders = _PRELUDES.get(kinds[position], ())
            candidates[position] = [node for node in candidates[position + 1] if node.kind in adders]
    for position in range(1, len(kinds)):
        if kinds[position] == "Clamp" and not candidates[position]:
            candidates[position] = [node for node in candidates[position - 1] if _has_activation(node)]


def _has_activation(node: Node) -> bool:
    return bool(node.options.fields.get("fused_activation_function"))


def _merged(candidates: Sequence[Sequence[Node]]) -> list[Group]:
    owners: dict[int, Group] = {}
    groups: list[Group] = []
    for position, nodes in enumerate(candidates):
        group = Group([position], {node.index for node in nodes})
        for node in nodes:
            if (other := owners.get(node.index)) and other.operators:
                group.operators += other.operators
                group.nodes |= other.nodes
                other.operators = []
        owners.update(dict.fromkeys(group.nodes, group))
        groups.append(group)
    return sorted((group for group in groups if group.operators), key=lambda group: min(group.operators))


def _adopt_fused_nodes(subgraph: Subgraph, nodes: Sequence[Node], groups: Sequence[Group]) -> None:
    """A node without an operator went into its reader's; a clamp, or a last node, into its writer's."""
    owners = {index: group for group in groups for index in group.nodes}

    def adopt(node: Node, neighbours: Sequence[Node | None]) -> None:
        owner = next((owners[other.index] for other in neighbours if other and other.index in owners), None)
        if owner and node.index not in owners:
            owner.nodes.add(node.index)
            owners[node.index] = owner

    def writers(node: Node) -> list[Node | None]:
        return [subgraph.producer(tensor) for tensor in node.present_inputs]

    for node in nodes:
        if node.op in (*_CLAMPS, Op.MAXIMUM, Op.MINIMUM):
            adopt(node, writers(node))
    for node in reversed(nodes):
        adopt(node, [reader for tensor in node.outputs for reader in subgraph.consumers(tensor)])
    for node in nodes:
        adopt(node, writers(node))
