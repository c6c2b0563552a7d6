"""The plain recurrent cell: one step, a sequence, or a sequence both ways."""

from functools import partial

from delegatebench.kernels.context import Context
from delegatebench.kernels.recurrent.activations import activation_function
from delegatebench.kernels.recurrent.operands import Operands, float_product, required
from delegatebench.kernels.recurrent.sequence import Cell, both_ways, layer, one_way
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, DType, Node, Op


def _cell(node: Node, operands: Operands) -> Cell:
    weights, recurrent_weights, bias = map(required, operands[:3])
    product = partial(float_product, asymmetric=node.options.asymmetric_quantize_inputs)
    from_inputs = [product([matrix]) for matrix in (weights, *operands[3:]) if matrix]
    from_state = product([recurrent_weights])
    activate = activation_function(node.options.fused_activation_function)

    def feed(*sequences: Array) -> Array:
        return sum((multiply(x) for multiply, x in zip(from_inputs, sequences, strict=True)), bias.value)

    return Cell(feed, lambda fed, state: (activate(fed + from_state(state)),))


@kernel(Op.RNN, Op.UNIDIRECTIONAL_SEQUENCE_RNN, dtypes={DType.FLOAT32}, foldable=False)
def rnn(node: Node, context: Context) -> Invoke:
    return one_way(layer(node, context, partial(_cell, node), [1, 2, 3], [4]))


@kernel(Op.BIDIRECTIONAL_SEQUENCE_RNN, dtypes={DType.FLOAT32}, foldable=False)
def bidirectional_rnn(node: Node, context: Context) -> Invoke:
    forward = layer(node, context, partial(_cell, node), [1, 2, 3, 10], [4])
    backward = layer(node, context, partial(_cell, node), [5, 6, 7, 11], [8], backward=True)
    one_pass = both_ways(node, forward, backward, aux_slot=9, aux_weights_slot=10)
    if node.input(1).dtype is DType.FLOAT32 or not node.options.time_major:
        return one_pass

    def invoke(*arguments: Array) -> object:
        # With 8-bit weights the runtime repeats the whole sequence once per step, carrying the state over.
        for _ in range(len(arguments[0]) - 1):
            one_pass(*arguments)
        return one_pass(*arguments)

    return invoke
