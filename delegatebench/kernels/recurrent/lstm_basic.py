"""The LSTM's basic kernel: one matrix for all gates, and no options."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.recurrent import INT8, halves_up_rescaler
from delegatebench.kernels.fixed_point.rescale import rounding_shift_right
from delegatebench.kernels.fixed_point.transcendental import INT16, logistic_int16, tanh_int16
from delegatebench.kernels.recurrent.activations import sigmoid
from delegatebench.kernels.recurrent.lstm_integer import cell_integer_bits
from delegatebench.kernels.recurrent.operands import Operands, built_from, integer_product, required
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, DType, Node, Op

# From the input joined to the last output, and the cell: the new output and cell, and the gates' sums.
_Step: TypeAlias = Callable[[Array, Array], tuple[Array, Array, Array]]
_ZERO_POINT = 128
_CELL_BITS = 4


def is_basic(node: Node) -> bool:
    return bool(node.options.fields.get("kernel_type"))


def _float_step(node: Node, operands: Operands) -> _Step:
    weights, bias = map(required, operands)

    def step(joined: Array, cell: Array) -> tuple[Array, Array, Array]:
        sums = joined @ weights.value.T + bias.value
        admitted, candidate, kept, exposed = np.split(sums, 4, axis=-1)
        cell = sigmoid(admitted) * np.tanh(candidate) + sigmoid(kept) * cell
        return sigmoid(exposed) * np.tanh(cell), cell, sums

    return step


def _integer_step(node: Node, operands: Operands) -> _Step:
    weights, bias = map(required, operands)
    cell_integer_bits(node, node.outputs[1], range(_CELL_BITS, _CELL_BITS + 1))
    product = integer_product(weights.value.astype(np.int16) - weights.tensor.zero_point, _ZERO_POINT, bias)
    to_gates = halves_up_rescaler(bias.tensor.scale * 2**12)

    def gated(gate: Array, values: Array) -> Array:
        return INT16.multiply(logistic_int16(gate).astype(np.int64), values)

    def step(joined: Array, cell: Array) -> tuple[Array, Array, Array]:
        sums = INT16.saturate(to_gates(product(joined)))
        admitted, candidate, kept, exposed = np.split(sums, 4, axis=-1)
        added = rounding_shift_right(gated(admitted, tanh_int16(candidate)), _CELL_BITS)
        cell = INT16.saturate(added + gated(kept, cell))
        output = gated(exposed, tanh_int16(INT16.saturate(cell * 2)))
        output = INT8.saturate(rounding_shift_right(output, 8)) + _ZERO_POINT
        return output.astype(np.uint8), cell.astype(np.int16), sums.astype(np.int16)

    return step


@kernel(Op.LSTM, dtypes={DType.FLOAT32, DType.UINT8}, when=is_basic, foldable=False)
def basic_lstm(node: Node, context: Context) -> Invoke:
    build = _float_step if node.input(0).dtype is DType.FLOAT32 else _integer_step
    step_of = built_from(node, context, [2, 3], partial(build, node))

    def invoke(*arguments: Array) -> tuple[Array, ...]:
        joined = np.concatenate(arguments[:2], axis=-1)
        output, cell, sums = step_of(arguments)(joined, arguments[4])
        for tensor, state in (node.input(1), output), (node.input(4), cell):
            if tensor.is_variable:
                context.variable(tensor)[...] = state
        return output, cell, joined, sums

    return invoke
