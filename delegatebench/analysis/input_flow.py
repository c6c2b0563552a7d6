"""Where an input's values go, for as long as they are only moved, converted, scaled or shifted."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from delegatebench.analysis import op_groups as groups
from delegatebench.analysis.costs import stored_source
from delegatebench.analysis.facts import MAX_VALUE_ELEMENTS, evaluate, with_tensors
from delegatebench.model import Array, DType, Model, Node, Op, Subgraph, Tensor

FOREIGN = -1  # The origin of an element that comes from elsewhere.
_MAX_TRACKED_ELEMENTS = 4096
_MAX_TRACKED_OPERANDS = 32
_MAX_VISITS = 8  # Paths that split and join again would otherwise multiply.

_JOINS = frozenset({Op.PACK, Op.CONCATENATION})
# The operand whose elements each op rearranges.
_MOVED = {
    **dict.fromkeys([Op.SLICE, Op.STRIDED_SLICE, Op.UNPACK, Op.SPLIT_V, Op.GATHER, Op.GATHER_ND], 0),
    **dict.fromkeys([Op.TRANSPOSE, Op.TILE, Op.BROADCAST_TO, Op.REVERSE_V2, *groups.PADS], 0),
    Op.SPLIT: 1,
}
# The operands of which each op may hand on an element, at a place that depends on the data.
_PICKED = {
    **dict.fromkeys([Op.SELECT, Op.SELECT_V2], (1, 2)),
    **dict.fromkeys([Op.MINIMUM, Op.MAXIMUM], (0, 1)),
    **dict.fromkeys([Op.REDUCE_MIN, Op.REDUCE_MAX, Op.UNIQUE, Op.ABS], (0,)),
}


@dataclass(frozen=True, eq=False)
class Flow:
    """A tensor whose stored values are `gain` times the input's, plus an offset within `offsets`."""

    subgraph: Subgraph
    tensor: Tensor
    origins: Array | None  # Each element's flat position in the input; None if that is not tracked.
    gain: float = 1.0
    offsets: tuple[float, float] = (0.0, 0.0)
    decides_loop: bool = False  # It is in a loop's condition.

    def mapped(self, gain: float, least: float, greatest: float) -> "Flow":
        low, high = sorted(gain * offset for offset in self.offsets)
        return replace(self, gain=self.gain * gain, offsets=(low + least, high + greatest))


def uses(model: Model, subgraph: Subgraph, tensor: Tensor) -> Iterator[tuple[Flow, Node, int]]:
    """Each operand that holds the input's values, as a flow, a node and a position; the nearest first."""
    origins = np.arange(tensor.size, dtype=np.int32) if tensor.size <= _MAX_TRACKED_ELEMENTS else None
    pending = deque([Flow(subgraph, tensor, origins)])
    visits: Counter[Tensor] = Counter()
    returns: defaultdict[Tensor, dict[Tensor, Flow]] = defaultdict(dict)  # Callees' outputs to callers'.
    while pending:
        flow = pending.popleft()
        visits[flow.tensor] += 1
        if visits[flow.tensor] > _MAX_VISITS:
            continue
        for result, caller in returns[flow.tensor].items():
            pending.append(
                replace(flow, subgraph=caller.subgraph, tensor=result, decides_loop=caller.decides_loop)
            )
        for node in flow.subgraph.consumers(flow.tensor):
            for position in (n for n, operand in enumerate(node.inputs) if operand is flow.tensor):
                yield flow, node, position
                if node.op in groups.CALLS:
                    pending.extend(_into_callees(model, flow, node, position, returns))
                elif node.outputs:
                    pending.extend(_through(model, flow, node, position))


def _into_callees(
    model: Model, flow: Flow, node: Node, position: int, returns: defaultdict[Tensor, dict[Tensor, Flow]]
) -> Iterator[Flow]:
    slot = position - (node.op in groups.BRANCHES)
    for index in node.called_subgraphs:
        callee = model.subgraphs[index]
        is_condition = node.op in groups.LOOPS and index == node.options.cond_subgraph_index
        if not is_condition:
            for inner, outer in zip(callee.outputs, node.outputs, strict=False):
                returns[inner][outer] = flow
        if 0 <= slot < len(callee.inputs):
            decides_loop = flow.decides_loop or is_condition
            yield replace(flow, subgraph=callee, tensor=callee.inputs[slot], decides_loop=decides_loop)


def _through(model: Model, flow: Flow, node: Node, position: int) -> Iterator[Flow]:
    op, source, output = node.op, flow.tensor, node.output
    onward = replace(flow, tensor=output, origins=flow.origins if output.size == source.size else None)
    if position == 0 and (op in groups.VIEWS or op is Op.CAST) and output.dtype is not DType.BOOL:
        yield onward
    elif op in (Op.QUANTIZE, Op.DEQUANTIZE):
        gain = (source.scale or 1) / (output.scale or 1)
        shift = output.zero_point - gain * source.zero_point
        yield onward.mapped(gain, shift, shift)
    elif op in _JOINS or _MOVED.get(op) == position:
        moved = _moved_origins(model, flow, node)
        for tensor in node.outputs:
            origins = moved.get(tensor.index)
            if origins is None or (origins != FOREIGN).any():
                yield replace(flow, tensor=tensor, origins=None if origins is None else origins.ravel())
    elif position in _PICKED.get(op, ()) and _is_plain_integer(source):
        yield onward
    elif op in (Op.ADD, Op.SUB, Op.MUL) and len(node.present_inputs) == 2 and not source.scale:
        yield from _arithmetic(onward, node, position)


def _arithmetic(onward: Flow, node: Node, position: int) -> Iterator[Flow]:
    other = node.present_inputs[1 - position]
    stored = stored_source(onward.subgraph, other)
    if stored is None:
        if node.op is Op.ADD and _is_plain_integer(other):
            yield onward.mapped(2, 0, 0)  # Each term may use half of the range of the sum.
        return
    if stored.scale or not 0 < stored.size <= MAX_VALUE_ELEMENTS or stored.dtype.numpy.kind not in "iuf":
        return
    least, greatest = float(stored.value().min()), float(stored.value().max())
    if not np.isfinite([least, greatest]).all():
        return
    if node.op is Op.ADD:
        yield onward.mapped(1, least, greatest)
    elif node.op is Op.SUB:
        yield onward.mapped(-1, least, greatest) if position else onward.mapped(1, -greatest, -least)
    elif least > 0 or greatest < 0:
        yield onward.mapped(max(least, greatest, key=abs), 0, 0)


def _moved_origins(model: Model, flow: Flow, node: Node) -> dict[int, Array]:
    """Run the node's kernel on positions instead of values."""
    if flow.origins is None or flow.origins.size != flow.tensor.size or node.op in groups.PADS:
        return {}
    if len(node.inputs) > _MAX_TRACKED_OPERANDS or any(
        tensor.size > _MAX_TRACKED_ELEMENTS for tensor in (*node.present_inputs, *node.outputs)
    ):
        return {}
    data = node.present_inputs if node.op in _JOINS else (flow.tensor,)
    values: dict[int, Array] = {tensor.index: np.full(tensor.shape, FOREIGN, np.int32) for tensor in data}
    values[flow.tensor.index] = flow.origins.reshape(flow.tensor.shape)
    for tensor in node.present_inputs:
        if tensor not in data:
            if not tensor.is_constant:
                return {}
            values[tensor.index] = tensor.value()

    def as_positions(tensor: Tensor) -> Tensor:
        is_data = tensor in data or tensor in node.outputs
        return replace(tensor, dtype=DType.INT32, quantization=None, data=None) if is_data else tensor

    return evaluate(model, flow.subgraph, with_tensors(node, as_positions), values)


def _is_plain_integer(tensor: Tensor) -> bool:
    return tensor.dtype.numpy.kind in "iu" and not tensor.scale
