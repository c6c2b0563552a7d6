"""The inputs that say where a sequence ends: attention masks, and ids that have a padding id."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from delegatebench.analysis.costs import stored_source
from delegatebench.analysis.input_flow import Flow, uses
from delegatebench.model import DType, Model, Node, Op, Subgraph, Tensor
from delegatebench.model.entry import Entry

MASKED_SCORE = -1e4  # Added to a score, it or less takes that score out of a softmax.
_INDEX_OPERANDS = {(Op.GATHER, 1), (Op.GATHER_ND, 1), (Op.EMBEDDING_LOOKUP, 0), (Op.ONE_HOT, 0)}

_Uses = Sequence[tuple[Flow, Node, int]]


@dataclass(frozen=True)
class PaddedValues:
    """Real values, along the input's last axis."""

    after: float  # Past the sequence's end.
    within: float | None = None  # Set for a mask. Ids have values of their own.


def paddings(model: Model, entry: Entry) -> dict[int, PaddedValues]:
    """By the input's position."""
    graph = model.subgraphs[entry.subgraph.index]
    masks, ids = {}, {}
    for position, (name, tensor) in enumerate(zip(entry.input_names, graph.inputs, strict=True)):
        is_named = "mask" in f"{name} {tensor.name}".lower()
        is_plain = tensor.dtype in (DType.BOOL, DType.INT32, DType.INT64)
        if not tensor.rank or tensor.shape[-1] < 2 or not (is_plain or is_named):
            continue
        found = list(uses(model, graph, tensor))
        is_index = any((node.op, operand) in _INDEX_OPERANDS for _, node, operand in found)
        if not is_index and (mask := _mask(tensor, found, is_named=is_named)):
            masks[position] = mask
        elif is_plain and tensor.dtype is not DType.BOOL:
            ids[position] = (is_index, _padding_id(found))
    lengths = {graph.inputs[position].shape[-1] for position in masks}
    return masks | {
        position: PaddedValues(padding_id or 0)
        for position, (is_index, padding_id) in ids.items()
        if padding_id is not None or (is_index and graph.inputs[position].shape[-1] in lengths)
    }


def _mask(tensor: Tensor, found: _Uses, *, is_named: bool) -> PaddedValues | None:
    is_whole = tensor.dtype.numpy.kind in "biu" and not tensor.scale
    for flow, node, operand in found:
        is_unchanged = (flow.gain, flow.offsets) == (1, (0, 0))
        if node.op in (Op.SELECT, Op.SELECT_V2) and operand == 0:
            if_true, if_false = (_scalar(flow.subgraph, node.input(n)) for n in (1, 2))
            if if_true is not None and if_true <= MASKED_SCORE:  # As in PyTorch's key_padding_mask.
                return PaddedValues(after=1, within=0)
            if if_false is not None and if_false <= MASKED_SCORE:
                return PaddedValues(after=0, within=1)
        elif node.op is Op.CAST and node.output.dtype is DType.BOOL and is_whole and is_unchanged:
            return PaddedValues(after=0, within=1)
        elif node.op is Op.ADD and _feeds_softmax(flow.subgraph, node):
            if flow.gain >= -MASKED_SCORE:  # (1 - mask) * -10000
                return PaddedValues(after=0, within=1)
            if is_unchanged and not is_whole:
                return PaddedValues(after=MASKED_SCORE, within=0)
    # A mask of measures with more axes is a picture, as for inpainting.
    return PaddedValues(after=0, within=1) if is_named and (is_whole or tensor.rank <= 2) else None


def _padding_id(found: _Uses) -> float | None:
    """The one id that the model tests for, to make its own mask."""
    tested = {
        _scalar(flow.subgraph, node.input(1 - operand))
        for flow, node, operand in found
        if node.op in (Op.EQUAL, Op.NOT_EQUAL) and (flow.gain, flow.offsets) == (1, (0, 0))
    }
    return tested.pop() if len(tested) == 1 else None


def _feeds_softmax(graph: Subgraph, node: Node) -> bool:
    return any(reader.op is Op.SOFTMAX for reader in graph.consumers(node.output))


def _scalar(graph: Subgraph, tensor: Tensor) -> float | None:
    """The value of a constant that has only one."""
    stored = stored_source(graph, tensor)
    if stored is None or stored.scale or not stored.size or stored.dtype.numpy.kind not in "iuf":
        return None
    values = stored.value()
    return float(values.flat[0]) if np.all(values == values.flat[0]) else None
