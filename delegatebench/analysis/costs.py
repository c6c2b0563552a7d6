"""What a node costs: its arithmetic, how often it runs, and the weights that it reads."""

import math
from collections import Counter
from collections.abc import Callable

from delegatebench.analysis.loops import trip_count
from delegatebench.analysis.op_groups import CALLS, LOOPS
from delegatebench.analysis.prepare import Prepared
from delegatebench.errors import ModelError
from delegatebench.model import Model, Node, Op, OpKind, Subgraph, Tensor, custom_ops

_UNPACKERS = frozenset({Op.DEQUANTIZE, Op.DENSIFY})
_OPAQUE = frozenset({Op.CUSTOM, Op.DELEGATE, Op.CALL, Op.STABLEHLO_CUSTOM_CALL})


def node_macs(prepared: Prepared, subgraph_index: int, node: Node) -> int | None:
    """The multiply-accumulates of one run of a node of `prepared.model`. None is unknown, never free.

    Convolutions, matrix products and recurrent ops count their products. A pool counts each element of
    each window. Ops that pick a part of a tensor count the elements that they write. Everything else,
    data movement included, counts one per element of its largest operand, so that a model without any
    convolution still has meaningful shares. A call costs 0: `call_counts` says how often its callees run.
    """
    if node.op in LOOPS:
        return (
            None if trip_count(prepared.model, prepared.model.subgraphs[subgraph_index], node) is None else 0
        )
    if node.op in CALLS or node.op is Op.CALL_ONCE:
        return 0
    if node.kind not in _COSTS and (node.op in _OPAQUE or node.op.name not in Op.__members__):
        return None
    unknown = prepared.unknown.get(subgraph_index)
    if unknown and any(tensor.index in unknown for tensor in (*node.present_inputs, *node.outputs)):
        return None
    try:
        return _COSTS.get(node.kind, _largest_operand)(node)
    except (ModelError, IndexError, ZeroDivisionError):  # Operands that the op cannot have.
        return None


def call_counts(prepared: Prepared, entry: int) -> dict[int, int | None]:
    """How often each reachable subgraph runs per inference; None under recursion or an unbounded loop.

    An initializer counts 0 and every branch 1. A reduction's body counts 0, being part of its node's cost.
    """
    model = prepared.model
    calls = {
        subgraph.index: [call for node in subgraph.nodes for call in _calls(model, subgraph, node)]
        for subgraph in model.reachable_from(entry)
    }
    waiting = Counter(callee for made in calls.values() for callee, _ in made)
    totals: dict[int, int | None] = {**dict.fromkeys(calls, 0), entry: 1}
    ready = [] if waiting[entry] else [entry]
    while ready:
        caller = ready.pop()
        for callee, times in calls[caller]:
            runs, total = repeated(totals[caller], times), totals[callee]
            totals[callee] = None if runs is None or total is None else total + runs
            waiting[callee] -= 1
            if not waiting[callee]:
                ready.append(callee)
    return {index: None if waiting[index] else total for index, total in totals.items()}


def constant_folding_nodes(subgraph: Subgraph) -> frozenset[int]:
    """The DEQUANTIZE and DENSIFY nodes that only unpack a stored constant, directly or in a chain."""
    return frozenset(
        node.index
        for node in subgraph.nodes
        if node.op in _UNPACKERS and node.present_inputs and stored_source(subgraph, node.present_inputs[0])
    )


def weight_tensors(subgraph: Subgraph, node: Node) -> tuple[Tensor, ...]:
    """The stored constants that a node reads, each once, seen through the nodes that unpack them."""
    sources = (stored_source(subgraph, tensor) for tensor in node.present_inputs)
    return tuple(dict.fromkeys(source for source in sources if source))


def stored_source(subgraph: Subgraph, tensor: Tensor) -> Tensor | None:
    """The constant that the tensor is, or is unpacked from."""
    for _ in range(len(_UNPACKERS) + 1):  # A constant is at most densified, then dequantized.
        if tensor.is_constant:
            return tensor
        node = subgraph.producer(tensor)
        if node is None or node.op not in _UNPACKERS or not node.present_inputs:
            break
        tensor = node.present_inputs[0]
    return None


def _calls(model: Model, subgraph: Subgraph, node: Node) -> list[tuple[int, int | None]]:
    if node.op in LOOPS:
        trips = trip_count(model, subgraph, node)
        tests = None if trips is None else trips + 1
        return [(node.options.cond_subgraph_index, tests), (node.options.body_subgraph_index, trips)]
    return [(callee, int(node.op in CALLS)) for callee in node.called_subgraphs]


def repeated(left: int | None, right: int | None) -> int | None:
    """A count times a cost, where None is unknown and nothing times anything is nothing."""
    if 0 in (left, right):
        return 0
    return None if left is None or right is None else left * right


def _largest_operand(node: Node) -> int:
    return max((tensor.size for tensor in (*node.present_inputs, *node.outputs)), default=0)


def _written(node: Node) -> int:
    return sum(tensor.size for tensor in node.outputs)


def _filtered(pixels: Tensor, weights: Tensor) -> int:
    """Every weight meets every position of a channels-last tensor once."""
    return math.prod(pixels.shape[:-1]) * weights.size


def _batch_matmul(node: Node) -> int:
    return node.output.size * node.input(0).shape[-2 if node.options.adj_x else -1]


def _recurrent(node: Node) -> int:
    """Every weight matrix meets every step of every sequence once."""
    basic_lstm = node.op is Op.LSTM and node.options.kernel_type
    operands = [node.input(2)] if basic_lstm else node.present_inputs[1:]
    matrices = (tensor for tensor in operands if tensor.rank == 2 and not tensor.is_variable)
    return sum(_filtered(node.input(0), matrix) for matrix in matrices)


def _fourier(node: Node) -> int:
    points = math.prod(node.output.shape[-2:])
    return 2 * node.output.size * points.bit_length()


def _dot_general(node: Node) -> int:
    contracted = node.options.lhs_contracting_dimensions or ()
    return node.output.size * math.prod(node.input(0).shape[axis] for axis in contracted)


def _stablehlo_convolution(node: Node) -> int:
    weights = node.input(1)
    channels: int = weights.shape[node.options.kernel_output_feature_dimension]
    return node.output.size * weights.size // channels


_FAMILIES: list[tuple[list[OpKind], Callable[[Node], int]]] = [
    ([Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.CONV_3D], lambda node: _filtered(node.output, node.input(1))),
    ([Op.TRANSPOSE_CONV, Op.CONV_3D_TRANSPOSE], lambda node: _filtered(node.input(2), node.input(1))),
    ([custom_ops.TRANSPOSE_CONV_BIAS], lambda node: _filtered(node.input(0), node.input(1))),
    ([Op.FULLY_CONNECTED], lambda node: node.input(0).size * node.input(1).shape[0]),
    ([Op.BATCH_MATMUL], _batch_matmul),
    ([Op.STABLEHLO_DOT_GENERAL], _dot_general),
    ([Op.STABLEHLO_CONVOLUTION], _stablehlo_convolution),
    ([Op.LSTM, Op.UNIDIRECTIONAL_SEQUENCE_LSTM, Op.BIDIRECTIONAL_SEQUENCE_LSTM], _recurrent),
    ([Op.RNN, Op.UNIDIRECTIONAL_SEQUENCE_RNN, Op.BIDIRECTIONAL_SEQUENCE_RNN, Op.SVDF], _recurrent),
    ([Op.RFFT2D], _fourier),
    (
        [Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, Op.L2_POOL_2D],
        lambda node: node.output.size * node.options.filter_height * node.options.filter_width,
    ),
    (
        [Op.STABLEHLO_REDUCE_WINDOW],
        lambda node: node.output.size * math.prod(node.options.window_dimensions or ()),
    ),
    ([Op.GATHER, Op.GATHER_ND, Op.EMBEDDING_LOOKUP, Op.HASHTABLE_LOOKUP, Op.STABLEHLO_GATHER], _written),
    ([Op.SLICE, Op.STRIDED_SLICE, Op.STABLEHLO_SLICE, Op.STABLEHLO_DYNAMIC_SLICE], _written),
    ([Op.SHAPE, Op.RANK], _written),
    ([Op.DYNAMIC_UPDATE_SLICE, Op.STABLEHLO_DYNAMIC_UPDATE_SLICE], lambda node: node.input(1).size),
    ([custom_ops.DETECTION_POSTPROCESS], lambda node: node.input(0).size + node.input(1).size),
    ([custom_ops.MAX_POOL_WITH_ARGMAX, custom_ops.MAX_UNPOOL], _largest_operand),
]
_COSTS = {kind: cost for kinds, cost in _FAMILIES for kind in kinds}
