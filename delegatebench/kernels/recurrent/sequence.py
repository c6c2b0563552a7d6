"""Running a cell along a sequence, in one direction or both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from delegatebench.errors import ModelError
from delegatebench.kernels.context import Context
from delegatebench.kernels.recurrent.operands import Arguments, Operands, built_from
from delegatebench.kernels.registry import Invoke
from delegatebench.model import Array, Node, Op


@dataclass(frozen=True)
class Cell:
    # From the inputs of all steps, and the auxiliary ones if any: all that needs no state.
    feed: Callable[..., Array]
    # From one step's share of that and the states: the new states, of which the first is the output.
    step: Callable[..., Sequence[Array]]


# From the node's arguments, and its sequences, to the output sequence.
Layer: TypeAlias = Callable[[Arguments, Sequence[Array]], Array]


def state_of(node: Node, context: Context, slot: int) -> Array:
    if not node.input(slot).is_variable:
        raise ModelError(f"{node} keeps state in input {slot}, which is not a variable tensor.")
    return context.variable(node.input(slot))


def layer(
    node: Node,
    context: Context,
    build: Callable[[Operands], Cell],
    weight_slots: Sequence[int],
    state_slots: Sequence[int],
    *,
    backward: bool = False,
) -> Layer:
    cell_of = built_from(node, context, weight_slots, build)
    variables = [state_of(node, context, slot) for slot in state_slots]
    time_major = node.options.fields.get("time_major", True)

    def run(arguments: Arguments, sequences: Sequence[Array]) -> Array:
        cell, single_step = cell_of(arguments), sequences[0].ndim == 2
        fed = cell.feed(*sequences)
        fed = fed[None] if single_step else fed if time_major else fed.swapaxes(0, 1)
        step_count, batch = fed.shape[:2]
        stored = [variable.reshape(batch, -1) for variable in variables]
        states: Sequence[Array] = stored
        outputs = np.empty((step_count, *stored[0].shape), stored[0].dtype)
        for time in reversed(range(step_count)) if backward else range(step_count):
            states = cell.step(fed[time], *states)
            outputs[time] = states[0]
        for variable, state in zip(stored, states, strict=True):
            variable[...] = state
        return outputs[0] if single_step else outputs if time_major else outputs.swapaxes(0, 1)

    return run


def one_way(forward: Layer) -> Invoke:
    return lambda *arguments: forward(arguments, arguments[:1])


def both_ways(node: Node, forward: Layer, backward: Layer, aux_slot: int, aux_weights_slot: int) -> Invoke:
    """An auxiliary input that has no weights of its own is the backward layer's input."""
    aux, aux_weights = node.optional_input(aux_slot), node.optional_input(aux_weights_slot)
    forward_slots = backward_slots = [0]
    if aux is not None and aux.size:
        if aux_weights is not None and aux_weights.size:
            forward_slots = backward_slots = [0, aux_slot]
        elif node.options.time_major or node.op is not Op.BIDIRECTIONAL_SEQUENCE_RNN:
            backward_slots = [aux_slot]  # The runtime's batch-major RNN overlooks it.

    def invoke(*arguments: Array) -> Array | tuple[Array, Array]:
        outputs = (
            forward(arguments, [arguments[slot] for slot in forward_slots]),
            backward(arguments, [arguments[slot] for slot in backward_slots]),
        )
        return np.concatenate(outputs, axis=-1) if node.options.merge_outputs else outputs

    return invoke
