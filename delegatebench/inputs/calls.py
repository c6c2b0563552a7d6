"""The consecutive calls over which a model's outputs are checked."""

from collections.abc import Sequence, Set
from typing import TypeAlias

from delegatebench.analysis.per_model import once_per_model
from delegatebench.config.binding import Binding
from delegatebench.inputs.values import input_values
from delegatebench.model import Array, Model, Op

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
    return _reaches(binding, _with_state(binding.model))


def calls_are_independent(binding: Binding) -> bool:
    """No call leaves anything for the next: no variable, table or place in a series of random numbers."""
    return not (is_stateful(binding) or _reaches(binding, _remembering(binding.model)))


def _reaches(binding: Binding, subgraphs: Set[int]) -> bool:
    return bool(subgraphs) and any(
        graph.index in subgraphs for graph in binding.model.reachable_from(binding.entry.subgraph.index)
    )


@once_per_model
def _with_state(model: Model) -> set[int]:
    return {
        graph.index
        for graph in model.subgraphs
        for node in graph.nodes
        if node.op is Op.ASSIGN_VARIABLE or any(tensor.is_variable for tensor in node.present_inputs)
    }


@once_per_model
def _remembering(model: Model) -> set[int]:
    ops = (*RANDOM_OPS, Op.HASHTABLE_IMPORT)
    return {graph.index for graph in model.subgraphs for node in graph.nodes if node.op in ops}
