"""The LSTM's full kernel: one step, a sequence, or a sequence both ways."""

from collections.abc import Callable

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.context import Context
from delegatebench.kernels.recurrent.lstm_basic import is_basic
from delegatebench.kernels.recurrent.lstm_float import float_cell
from delegatebench.kernels.recurrent.lstm_integer import CELL_STATE, OUTPUT_STATE, integer_cell
from delegatebench.kernels.recurrent.lstm_narrow import narrow_cell
from delegatebench.kernels.recurrent.lstm_weights import LstmWeights
from delegatebench.kernels.recurrent.operands import Operands
from delegatebench.kernels.recurrent.sequence import Cell, both_ways, layer, one_way
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import DType, Node, Op

# The number of intermediate tensors tells the integer schemes apart.
_INTEGER_CELLS: dict[int, Callable[[Node, LstmWeights], Cell]] = {5: integer_cell, 12: narrow_cell}


@kernel(
    Op.LSTM,
    Op.UNIDIRECTIONAL_SEQUENCE_LSTM,
    dtypes={DType.FLOAT32, DType.INT8},
    when=lambda node: not is_basic(node),
    foldable=False,
)
def lstm(node: Node, context: Context) -> Invoke:
    cell = float_cell if node.input(0).dtype is DType.FLOAT32 else _INTEGER_CELLS.get(len(node.intermediates))
    if cell is None:
        raise UnsupportedOpError(
            f"{node.op_name} on int8 with {len(node.intermediates)} intermediate tensors"
        )

    def build(operands: Operands) -> Cell:
        return cell(node, LstmWeights.of(operands))

    return one_way(layer(node, context, build, [*range(1, 18), *range(20, 24)], [OUTPUT_STATE, CELL_STATE]))


@kernel(Op.BIDIRECTIONAL_SEQUENCE_LSTM, dtypes={DType.FLOAT32}, foldable=False)
def bidirectional_lstm(node: Node, context: Context) -> Invoke:
    def build(operands: Operands) -> Cell:
        return float_cell(node, LstmWeights.of(operands, extras_are_aux=True))

    forward = layer(node, context, build, [*range(1, 18), *range(40, 44)], [35, 36])
    backward = layer(node, context, build, [*range(18, 35), *range(44, 48)], [37, 38], backward=True)
    return both_ways(node, forward, backward, aux_slot=39, aux_weights_slot=41)
