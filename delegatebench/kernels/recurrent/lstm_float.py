"""The LSTM cell on float activations, with float or 8-bit weights."""

from collections.abc import Callable
from functools import partial

import numpy as np

from delegatebench.kernels.recurrent.activations import activation_function, sigmoid
from delegatebench.kernels.recurrent.lstm_weights import (
    CANDIDATE,
    FORGET,
    INPUT,
    OUTPUT,
    LstmGate,
    LstmWeights,
)
from delegatebench.kernels.recurrent.operands import Transform, float_product
from delegatebench.kernels.recurrent.sequence import Cell
from delegatebench.model import Activation, Array, Node

_NORM_EPSILON = np.float32(1e-8)


def _gate(gate: LstmGate, columns: slice, activate: Transform) -> Callable[[Array, Array], Array]:
    peephole = gate.peephole.real if gate.peephole else None

    def finish(sums: Array, cell: Array) -> Array:
        values = sums[:, columns]
        if peephole is not None:
            values = values + peephole * cell
        if gate.norm_weights:
            centred = values - values.mean(axis=1, keepdims=True)
            deviation = np.sqrt(np.square(centred).mean(axis=1, keepdims=True) + _NORM_EPSILON)
            values = centred / deviation * gate.norm_weights.value + gate.bias.value
        return activate(values)

    return finish


def _clipped(values: Array, limit: float) -> Array:
    return np.minimum(np.maximum(values, -limit), limit) if limit > 0 else values


def float_cell(node: Node, weights: LstmWeights) -> Cell:
    options, gates = node.options, weights.gates.values()
    product = partial(float_product, asymmetric=options.asymmetric_quantize_inputs)
    from_inputs = [product([gate.weights for gate in gates])]
    if aux_weights := [gate.aux_weights for gate in gates if gate.aux_weights]:
        from_inputs.append(product(aux_weights))
    from_state = product([gate.recurrent_weights for gate in gates])
    bias = np.concatenate([np.zeros_like(g.bias.value) if g.norm_weights else g.bias.value for g in gates])
    activate = activation_function(options.fused_activation_function)
    finish = {
        index: _gate(gate, weights.columns[index], activate if index == CANDIDATE else sigmoid)
        for index, gate in weights.gates.items()
    }
    project = product([weights.projection]) if weights.projection else None
    projection_bias = weights.projection_bias.value if weights.projection_bias else 0
    # With no activation the runtime never copies the cell out, and reads the candidate in its place.
    emits_candidate = options.fused_activation_function is Activation.NONE

    def feed(*sequences: Array) -> Array:
        return sum((multiply(x) for multiply, x in zip(from_inputs, sequences, strict=True)), bias)

    def step(fed: Array, output: Array, cell: Array) -> tuple[Array, Array]:
        sums = fed + from_state(output)
        kept, candidate = finish[FORGET](sums, cell), finish[CANDIDATE](sums, cell)
        admitted = finish[INPUT](sums, cell) if INPUT in finish else 1 - kept
        cell = _clipped(kept * cell + admitted * candidate, options.cell_clip)
        output = finish[OUTPUT](sums, cell) * (candidate if emits_candidate else activate(cell))
        if project:
            output = _clipped(project(output) + projection_bias, options.proj_clip)
        return output, cell

    return Cell(feed, step)
