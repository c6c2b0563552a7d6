"""The consecutive calls over which a model's outputs are checked."""

from collections.abc import Sequence
from typing import TypeAlias

from delegatebench.config.binding import Binding
from delegatebench.inputs.values import input_values
from delegatebench.model import Array, Op

Calls: TypeAlias = Sequence[Sequence[Array]]  # The inputs, or the outputs, of each call in turn.

STATEFUL_CALLS = 5
MAX_SAMPLES = 1000
RANDOM_OPS = (Op.RANDOM_UNIFORM, Op.RANDOM_STANDARD_NORMAL, Op.MULTINOMIAL)


def call_inputs(binding: Binding, sample: int = 0) -> Calls:
    """One call, or several for a model with state. Generated inputs differ from call to call."""
    count = STATEFUL_CALLS if is_stateful(binding) else 1
    stride = 1 if binding.data else MAX_SAMPLES
    return [input_values(binding, sample + call * stride) for call in range(count)]


def is_stateful(binding: Binding) -> bool:
    return any(
        node.op is Op.ASSIGN_VARIABLE or any(tensor.is_variable for tensor in node.present_inputs)
        for node in binding.reachable_nodes
    )


def calls_are_independent(binding: Binding) -> bool:
    """No call leaves anything for the next: no variable, table or place in a series of random numbers."""
    remembering = (*RANDOM_OPS, Op.HASHTABLE_IMPORT)
    return not is_stateful(binding) and all(node.op not in remembering for node in binding.reachable_nodes)
