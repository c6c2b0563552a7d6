"""The LSTM cell on int8 activations, with 16-bit gates and cell state. Gates are Q3.12, then Q0.15."""

from collections.abc import Callable

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.fixed_point.elementwise import power_of_two
from delegatebench.kernels.fixed_point.recurrent import INT8, layer_norm, update_cell, wide_product
from delegatebench.kernels.fixed_point.rescale import quantize_multiplier, rescale
from delegatebench.kernels.fixed_point.transcendental import INT16, logistic_int16, tanh_int16
from delegatebench.kernels.quantization import rescaler, scale_of
from delegatebench.kernels.recurrent.lstm_weights import (
    CANDIDATE,
    FORGET,
    INPUT,
    OUTPUT,
    LstmGate,
    LstmWeights,
)
from delegatebench.kernels.recurrent.operands import Operand, Transform, integer_product
from delegatebench.kernels.recurrent.sequence import Cell
from delegatebench.model import Array, Node, Tensor

OUTPUT_STATE, CELL_STATE = 18, 19
_HIDDEN = 4  # Among the intermediates, after one per gate.


def clipper(limit: float, tensor: Tensor) -> Transform:
    """Clipping to a real magnitude, unless that is under one step. The zero point is ignored."""
    steps = int(np.minimum(np.float32(limit) / scale_of(tensor), np.iinfo(tensor.dtype.numpy).max))
    return (lambda values: np.minimum(np.maximum(values, -steps), steps)) if steps > 0 else np.asarray


def cell_integer_bits(node: Node, tensor: Tensor, allowed: range) -> int:
    exponent = power_of_two(float(scale_of(tensor)))
    if exponent is None or 15 + exponent not in allowed:
        raise UnsupportedOpError(f"{node.op_name} with a cell state of scale {tensor.scale:g}")
    return 15 + exponent


def _scaled_product(
    matrices: list[Operand], source: Tensor, scales: list[np.float32], bias: Array | int
) -> Transform:
    product = integer_product(np.concatenate([matrix.value for matrix in matrices]), source.zero_point)
    factors = [m.scale * scale_of(source) / scale for m, scale in zip(matrices, scales, strict=True)]
    to_gate = quantize_multiplier(np.repeat(factors, len(matrices[0].value)))
    return lambda rows: rescale(product(rows) + bias, *to_gate)


def _gate(
    node: Node, gate: LstmGate, columns: slice, scale: np.float32, cell_bits: int, activate: Transform
) -> Callable[[Array, Array], Array]:
    normalize = gate.norm_weights and layer_norm(
        gate.norm_weights.value, gate.bias.value, gate.norm_weights.scale
    )
    peephole = gate.peephole
    from_cell = rescaler(
        float(np.float32(2.0 ** (cell_bits - 15)) * peephole.scale / scale if peephole else 0)
    )
    # The runtime takes the peephole to be as wide as the output, and runs it over the flattened batch.
    width = gate.recurrent_weights.value.shape[1]
    rows_apart = not node.options.fields.get("time_major", True)

    def finish(sums: Array, cell: Array) -> Array:
        values = sums[:, columns]
        if peephole:
            batch = 1 if rows_apart else len(cell)
            reached = np.tile(peephole.value[:width].astype(np.int64), batch)
            spread = np.pad(reached, (0, batch * cell.shape[1] - len(reached))).reshape(batch, -1)
            values = INT16.saturate(values + from_cell(spread * cell))
        return activate(normalize(values) if normalize else values)

    return finish


def _output(node: Node, weights: LstmWeights) -> Transform:
    """From the Q0.30 product of the output gate and the squashed cell."""
    hidden, state = node.intermediates[_HIDDEN], node.input(OUTPUT_STATE)
    to_hidden = rescaler(float(np.float32(2.0**-30) / scale_of(hidden)))
    if not weights.projection:
        return lambda product: INT8.saturate(to_hidden(product) + hidden.zero_point)
    # Ahead of a projection, the runtime negates the hidden zero point.
    project = integer_product(weights.projection.value, -hidden.zero_point, weights.projection_bias)
    to_state = rescaler(float(weights.projection.scale * scale_of(hidden) / scale_of(state)))
    clip = clipper(node.options.proj_clip, node.output)

    def output(product: Array) -> Array:
        projected = project(INT8.saturate(to_hidden(product) - hidden.zero_point))
        return clip(INT8.saturate(to_state(projected) + state.zero_point))

    return output


def integer_cell(node: Node, weights: LstmWeights) -> Cell:
    gates, cell_state = weights.gates, node.input(CELL_STATE)
    cell_bits = cell_integer_bits(node, cell_state, range(7))
    scales = [np.float32(node.intermediates[i].scale if g.norm_weights else 2**-12) for i, g in gates.items()]
    bias = np.concatenate(
        [g.bias.value if g.norm_weights is None else np.zeros_like(g.bias.value) for g in gates.values()]
    )
    from_input = _scaled_product([g.weights for g in gates.values()], node.input(0), scales, bias)
    from_state = _scaled_product(
        [g.recurrent_weights for g in gates.values()], node.input(OUTPUT_STATE), scales, 0
    )
    finish = {
        i: _gate(
            node, gate, weights.columns[i], scale, cell_bits, tanh_int16 if i == CANDIDATE else logistic_int16
        )
        for (i, gate), scale in zip(gates.items(), scales, strict=True)
    }
    clip, to_output = clipper(node.options.cell_clip, cell_state), _output(node, weights)

    def step(fed: Array, output: Array, cell: Array) -> tuple[Array, Array]:
        sums = INT16.saturate(fed + from_state(output))
        admitted = finish[INPUT](sums, cell) if INPUT in finish else None
        cell = clip(
            update_cell(cell, finish[FORGET](sums, cell), admitted, finish[CANDIDATE](sums, cell), cell_bits)
        )
        return to_output(wide_product(finish[OUTPUT](sums, cell), tanh_int16(cell, cell_bits))), cell

    return Cell(lambda x: INT16.saturate(from_input(x)), step)
