"""The trip count of a WHILE loop that steps an integer counter towards a fixed bound."""

from delegatebench.analysis.op_groups import VIEWS
from delegatebench.errors import ModelError
from delegatebench.model import Model, Node, Op, Subgraph, Tensor

# A comparison as `direction * left < direction * right + slack`.
_COMPARISONS = {Op.LESS: (1, 0), Op.LESS_EQUAL: (1, 1), Op.GREATER: (-1, 0), Op.GREATER_EQUAL: (-1, 1)}


def trip_count(model: Model, caller: Subgraph, node: Node) -> int | None:
    """How often the body runs; None unless every term of the condition is a counted comparison."""
    loop = _Loop(model, caller, node)
    if len(loop.cond.outputs) != 1 or not loop.is_well_formed:
        return None
    counts, pending, seen = [], [loop.cond.outputs[0]], set()
    while pending:
        test = loop.cond.producer(_origin(loop.cond, pending.pop()))
        if test is None or len(test.present_inputs) != 2:
            return None
        if test in seen:
            continue
        seen.add(test)
        if test.op is Op.LOGICAL_AND:
            pending.extend(test.present_inputs)
        elif (count := loop.passes(test)) is None:
            return None
        else:
            counts.append(count)
    return min(counts, default=None)


class _Loop:
    def __init__(self, model: Model, caller: Subgraph, node: Node) -> None:
        self.caller, self.initial = caller, node.present_inputs
        self.cond = model.subgraphs[node.options.cond_subgraph_index]
        self.body = model.subgraphs[node.options.body_subgraph_index]

    @property
    def is_well_formed(self) -> bool:
        return len(self.initial) == len(self.cond.inputs) == len(self.body.inputs) == len(self.body.outputs)

    def passes(self, test: Node) -> int | None:
        """How many times in a row the comparison holds."""
        left, right = (self._progression(tensor) for tensor in test.present_inputs)
        if test.op not in _COMPARISONS or left is None or right is None:
            return None
        direction, slack = _COMPARISONS[test.op]
        gap, closing = direction * (right[0] - left[0]) + slack, direction * (left[1] - right[1])
        if gap <= 0:
            return 0
        return -(-gap // closing) if closing > 0 else None

    def _progression(self, tensor: Tensor) -> tuple[int, int] | None:
        """The first value of a tensor of the condition, and its change per trip."""
        tensor = _origin(self.cond, tensor)
        if tensor not in self.cond.inputs:
            value = _integer(tensor)
            return None if value is None else (value, 0)
        slot = self.cond.inputs.index(tensor)
        start, step = self._start(slot), self._step(slot)
        return None if start is None or step is None else (start, step)

    def _start(self, slot: int) -> int | None:
        return _integer(_origin(self.caller, self.initial[slot]))

    def _step(self, slot: int) -> int | None:
        counter, result = self.body.inputs[slot], _origin(self.body, self.body.outputs[slot])
        if result is counter:
            return 0
        update = self.body.producer(result)
        if update is None or update.op not in (Op.ADD, Op.SUB) or len(update.present_inputs) != 2:
            return None
        left, right = (_origin(self.body, tensor) for tensor in update.present_inputs)
        if update.op is Op.ADD and right is counter:
            left, right = right, left
        amount = _integer(right) if left is counter else None
        return amount if amount is None or update.op is Op.ADD else -amount


def _origin(subgraph: Subgraph, tensor: Tensor) -> Tensor:
    before = len(subgraph.nodes)  # Only earlier nodes are followed, so a cyclic file ends too.
    while (node := subgraph.producer(tensor)) and node.op in VIEWS and node.index < before:
        tensor, before = node.optional_input(0) or tensor, node.index
    return tensor


def _integer(tensor: Tensor) -> int | None:
    if not tensor.is_constant or tensor.size != 1 or tensor.dtype.numpy.kind not in "iu":
        return None
    try:
        return int(tensor.value().item())
    except ModelError:
        return None
