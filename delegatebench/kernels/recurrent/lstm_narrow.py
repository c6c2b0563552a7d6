"""The integer LSTM cell whose matrix products are stored in 8 bits: coupled gates, layer norm, projection."""

from collections.abc import Callable

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.fixed_point.recurrent import INT8, update_cell
from delegatebench.kernels.fixed_point.rescale import (
    quantize_multiplier,
    rescale_wide,
    round_half_away,
    rounding_shift_right,
)
from delegatebench.kernels.fixed_point.transcendental import INT16
from delegatebench.kernels.quantization import rescaler, scale_of
from delegatebench.kernels.recurrent.lstm_integer import CELL_STATE, OUTPUT_STATE, cell_integer_bits, clipper
from delegatebench.kernels.recurrent.lstm_weights import CANDIDATE, FORGET, OUTPUT, LstmGate, LstmWeights
from delegatebench.kernels.recurrent.operands import Operand, Transform, integer_product, required
from delegatebench.kernels.recurrent.sequence import Cell
from delegatebench.model import Array, Node, Tensor


def _q15(real: Array) -> Array:
    return INT16.saturate((real.astype(np.float32) * 2**15).astype(np.int64))


def _logistic(q12: Array) -> Array:
    return _q15(1 / (1 + np.exp(q12 * -(2.0**-12)).astype(np.float32)))


def _tanh(q12: Array) -> Array:
    return _q15(np.tanh(q12 * 2.0**-12))


def _normalize(sums: Array, weights: Operand, bias: Array) -> Array:
    """In float32, summing from left to right, since the result is rounded to Q3.12."""
    values, count = sums.astype(np.float32), np.float32(sums.shape[1])
    mean = values.cumsum(axis=1)[:, -1:] / count
    variance = np.square(values).cumsum(axis=1)[:, -1:] / count - mean * mean
    normal = (values - mean) * (1 / np.sqrt(np.where(variance > 0, variance, np.float32(1e-8))))
    real = normal * weights.value * weights.scale + bias.astype(np.float32) * (
        weights.scale / np.float32(1024)
    )
    return INT16.saturate(round_half_away(real * 2**12).astype(np.int64))


def _term(matrix: Operand, source: Tensor, stored: Tensor, total: Tensor) -> Transform:
    """A product, squeezed through the 8 bits of `stored`, on the scale of `total`."""
    product = integer_product(matrix.value, source.zero_point)
    to_stored = rescaler(float(matrix.scale * scale_of(source) / scale_of(stored)))
    to_total = rescaler(float(scale_of(stored) / scale_of(total)))
    return lambda rows: to_total(
        INT8.saturate(to_stored(product(rows)) + stored.zero_point) - stored.zero_point
    )


def _gate(node: Node, index: int, gate: LstmGate) -> Callable[[Array, Array], Array]:
    total, stored_input, stored_state = node.intermediates[3 * index : 3 * index + 3]
    from_input = _term(gate.weights, node.input(0), stored_input, total)
    from_state = _term(gate.recurrent_weights, node.input(OUTPUT_STATE), stored_state, total)
    norm_weights, activate = required(gate.norm_weights), _tanh if index == CANDIDATE else _logistic

    def finish(x: Array, output: Array) -> Array:
        # For the output gate the runtime reads a shift as this term's multiplier, which erases the term.
        sums = from_input(x) + (0 if index == OUTPUT else from_state(output))
        return activate(_normalize(INT16.saturate(sums), norm_weights, gate.bias.value))

    return finish


def narrow_cell(node: Node, weights: LstmWeights) -> Cell:
    if not (weights.projection and weights.gates[FORGET].norm_weights):
        raise UnsupportedOpError("LSTM with 8-bit gates but without layer normalization and a projection")
    state, cell_state, cell_clip = node.input(OUTPUT_STATE), node.input(CELL_STATE), node.options.cell_clip
    cell_bits = cell_integer_bits(node, cell_state, range(1))
    forget, candidate, expose = (_gate(node, i, weights.gates[i]) for i in (FORGET, CANDIDATE, OUTPUT))
    project = integer_product(weights.projection.value, 0, weights.projection_bias)
    to_state = quantize_multiplier(np.float32(weights.projection.tensor.scale * 2**-15 / state.scale))
    clip_cell = clipper(cell_clip if cell_clip < 1 else 0, cell_state)
    clip_output = clipper(node.options.proj_clip, node.output)

    def step(x: Array, output: Array, cell: Array) -> tuple[Array, Array]:
        cell = clip_cell(update_cell(cell, forget(x, output), None, candidate(x, output), cell_bits))
        hidden = rounding_shift_right(expose(x, output) * _tanh(cell / 8), 15)
        return clip_output(INT8.saturate(rescale_wide(project(hidden), *to_state) + state.zero_point)), cell

    return Cell(np.asarray, step)
