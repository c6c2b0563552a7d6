"""Working out ahead of time what does not depend on the model's inputs."""

import numpy as np

from delegatebench.analysis.op_groups import SHAPE_READERS, VIEWS
from delegatebench.model import Array, DType, Node, Op, Tensor
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft
from delegatebench.rewrite.preconditions import recognise, require

MOST_SHAPE_VALUES = 4096
MOST_FOLDED_BYTES = 1 << 28
_NODE_BYTES = 100  # About what a node and its result take in a file.
_TOO_LARGE = f"the constant would take over {MOST_FOLDED_BYTES >> 20} MiB"
_UNPACKING = (Op.DEQUANTIZE, Op.DENSIFY)
_MOVING = (
    *VIEWS,
    Op.FILL,
    Op.CAST,
    Op.PACK,
    Op.CONCATENATION,
    Op.BROADCAST_TO,
    Op.TILE,
    Op.GATHER,
    Op.SLICE,
    Op.STRIDED_SLICE,
)
_WEIGHTED = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED, Op.TRANSPOSE_CONV, Op.BATCH_MATMUL)


def _require_foldable(node: Node) -> None:
    recognise(node.present_inputs and not node.called_subgraphs)
    require(sum(tensor.nbytes for tensor in node.outputs) <= MOST_FOLDED_BYTES, _TOO_LARGE)
    require(all(tensor.dtype.numpy.kind in "biuf" for tensor in node.outputs), "its result is not of numbers")
    require(all(tensor.size for tensor in node.outputs), "its result is empty")


def _folded(node: Node, draft: Draft) -> list[Tensor]:
    _require_foldable(node)
    return [
        draft.constant(value, tensor)
        for value, tensor in zip(draft.computed(node), node.outputs, strict=True)
    ]


@rewrite(
    "fold.shapes",
    ops=None,
    pattern="SHAPE or RANK of a fixed shape, and small integers and copies that follow from constants",
    replacement="Constants",
    trigger=Trigger.ALWAYS,
)
def fold_shapes(node: Node, draft: Draft) -> Tensor | list[Tensor] | None:
    if node.op in SHAPE_READERS:
        shape = node.input(0).shape
        require(shape or node.op is Op.RANK, "its result is empty")
        return draft.constant(shape if node.op is Op.SHAPE else len(shape), node.output)
    if node.op in _UNPACKING or not all(tensor.is_constant for tensor in node.present_inputs):
        return None
    recognise(node.op in _MOVING or all(tensor.dtype.numpy.kind != "f" for tensor in node.outputs))
    return _folded(node, draft) if all(tensor.size <= MOST_SHAPE_VALUES for tensor in node.outputs) else None


@rewrite(
    "fold.constant",
    ops=None,
    pattern="A node on constants alone, such as DENSIFY or GATHER_ND, or ZEROS_LIKE of a fixed shape",
    replacement="Its result, as a constant, and likewise for the nodes that then follow from constants",
    exactness="rounding",
    spreads=True,
)
def fold_constant(node: Node, draft: Draft) -> Tensor | list[Tensor] | None:
    if node.op is Op.ZEROS_LIKE and not node.output.quantization:
        return draft.constant(np.zeros(node.output.shape), node.output)
    return _folded(node, draft) if all(map(draft.is_known, node.present_inputs)) else None


@rewrite(
    "fold.static",
    ops=None,
    pattern="Nodes that depend on no input, whose result takes no more room than they and their constants",
    replacement="That result, as a constant",
    exactness="rounding",
    trigger=Trigger.SPEED,
)
def fold_static(node: Node, draft: Draft) -> Tensor:
    static = draft.workspace.static
    recognise(len(node.outputs) == 1 and node.output.index in static and node.op not in _UNPACKING)
    # Only the last of them is replaced, since the results on the way may be far larger.
    readers = draft.live_readers(node.output)
    recognise(not all(any(tensor.index in static for tensor in each.outputs) for each in readers))
    dying, freed = {node.index}, dict[int, int]()
    for each in reversed(static_nodes(node.output, draft)):
        if each.index in dying or all(draft.is_private(tensor, dying) for tensor in each.outputs):
            dying.add(each.index)
            draft.absorbed += [each] if each.index != node.index else []
            constants = (t for t in each.present_inputs if t.is_constant and draft.is_private(t, dying))
            freed.update((tensor.index, len(tensor.data or b"")) for tensor in constants)
    room = sum(freed.values()) + _NODE_BYTES * len(dying)
    require(node.output.nbytes <= room, "the constant would make the file larger")
    return draft.constant(static_value(node.output, draft), node.output)


def static_nodes(tensor: Tensor, draft: Draft) -> list[Node]:
    """Those that compute it, each after the ones that it reads."""
    ordered, pending = dict[int, Node](), list(filter(None, [draft.producer(tensor)]))
    while pending:
        producers = filter(None, map(draft.producer, pending[-1].present_inputs))
        if waiting := next((node for node in producers if node.index not in ordered), None):
            pending.append(waiting)
        else:
            node = pending.pop()
            ordered[node.index] = node
    return list(ordered.values())


def is_static(tensor: Tensor, draft: Draft) -> bool:
    return tensor.is_constant or tensor.index in draft.workspace.static


def static_value(tensor: Tensor, draft: Draft) -> Array:
    """Of a constant, or of what the model computes from constants alone."""
    known = draft.workspace.static_values
    if tensor.index not in draft.workspace.static:
        return draft.value(tensor)
    if tensor.index not in known:
        values = dict[int, Array]()
        for node in static_nodes(tensor, draft):
            _require_foldable(node)
            given = {t.index: values[t.index] for t in node.present_inputs if t.index in values}
            values.update(zip((t.index for t in node.outputs), draft.computed(node, given), strict=True))
        known[tensor.index] = values[tensor.index]
    return known[tensor.index]


@rewrite(
    "fold.weights",
    ops=None,
    pattern="A node whose weights come from a DEQUANTIZE or DENSIFY",
    replacement="The node on plain constants, which take more room",
    any_size=True,
)
def fold_weights(node: Node, draft: Draft) -> Tensor | None:
    packed = [tensor for tensor in node.present_inputs if not tensor.is_constant and draft.is_known(tensor)]
    if not packed or len(node.outputs) > 1 or node.called_subgraphs or node.intermediates:
        return None
    shared = draft.workspace.shared
    for tensor in packed:
        if tensor.index not in shared:
            require(tensor.nbytes <= MOST_FOLDED_BYTES, _TOO_LARGE)
            shared[tensor.index] = draft.constant(draft.value(tensor), tensor)
    return draft.again([shared[tensor.index] if tensor in packed else tensor for tensor in node.inputs])


@rewrite(
    "weights.float",
    ops=_WEIGHTED,
    pattern="Dynamic-range weights: int8, under float activations",
    replacement="float32 weights. They take four times the room, and the input is no longer quantized",
    exactness="lossy",
    any_size=True,
)
def float_weights(node: Node, draft: Draft) -> Tensor:
    weights = node.input(1)
    recognise(node.output.dtype is DType.FLOAT32 and weights.dtype in (DType.INT8, DType.INT4))
    require(weights.quantization, "its weights have no scale for each tensor or channel")
    plain = draft.constant(real_values(weights, draft))
    return draft.again([plain if position == 1 else tensor for position, tensor in enumerate(node.inputs)])


def real_values(tensor: Tensor, draft: Draft) -> Array:
    quantization, values = tensor.quantization, draft.value(tensor)
    assert quantization
    shape = [
        -1 if axis == quantization.axis and quantization.per_channel else 1 for axis in range(tensor.rank)
    ]
    return np.asarray(
        (values - quantization.zero_points.reshape(shape)) * quantization.scales.reshape(shape), np.float32
    )
