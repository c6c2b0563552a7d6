"""A fused LSTM, as the ordinary ops of its steps.

Its state lasts from one call to the next, until the app resets the variables. So it stays in variable
tensors, which only a recurrent op may write. An RNN of one unit reads each before the steps, and another
writes it after them.
"""

import numpy as np

from delegatebench.model import Activation, Array, DType, Node, Op, Padding, Tensor
from delegatebench.rewrite.declaration import MOST_UNROLLED_NODES, rewrite
from delegatebench.rewrite.draft import Draft, recognise_float
from delegatebench.rewrite.preconditions import require

# Operands by position, with the gates in the order input, forget, output and cell.
_FROM_INPUT, _FROM_STATE, _BIASES = (1, 2, 4, 3), (5, 6, 8, 7), (12, 13, 15, 14)
_PEEPHOLES, _PROJECTION, _STATES, _NORMS = (9, 10, 11), (16, 17), (18, 19), (20, 21, 22, 23)
_SATURATED = 2.0**15  # Far past where a gate is 0 or 1, and within fp16.
_ACTIVATIONS = {Activation.TANH: Op.TANH, Activation.RELU: Op.RELU, Activation.RELU6: Op.RELU6}


@rewrite(
    "lstm.unroll",
    ops=[Op.UNIDIRECTIONAL_SEQUENCE_LSTM],
    pattern="A fused float LSTM, without peepholes, a projection or layer norm",
    replacement="Ordinary ops for each step. Four tiny RNN nodes on the CPU keep its state",
    exactness="rounding",
    most_nodes=MOST_UNROLLED_NODES,
    keeps_state=True,
)
def unroll_lstm(node: Node, draft: Draft) -> Tensor:
    recognise_float(node)
    _require_plain(node, draft)
    options, sequence = node.options, node.input(0)
    if not options.time_major:
        sequence = draft.transpose(sequence, (1, 0, 2))
    (steps, batch, width), units = sequence.shape, node.output.shape[-1]
    from_input, from_state, biases = (
        _joined(node, each, draft) for each in (_FROM_INPUT, _FROM_STATE, _BIASES)
    )
    fed = _product(
        draft.reshape(sequence, (1, steps, batch, width)), *_layer(from_input, biases, draft), draft
    )
    recurrent = _layer(from_state, np.zeros_like(biases), draft)
    activation, limit = _ACTIVATIONS[options.fused_activation_function], options.cell_clip
    if activation is Op.TANH:  # XNNPACK's LOGISTIC of an infinity is NaN.
        fed = draft.math(Op.MAXIMUM, -_SATURATED, draft.math(Op.MINIMUM, _SATURATED, fed))
    variables = [draft.variable((batch * units, 1)) for _ in _STATES]
    output, cell = (draft.reshape(_read(each, draft), (1, 1, batch, units)) for each in variables)
    outputs = []
    for step in range(steps):
        sums = draft.math(Op.ADD, draft.take(fed, 1, step, 1), _product(output, *recurrent, draft))
        gates = draft.math(Op.LOGISTIC, draft.take(sums, 3, 0, 3 * units))
        admitted, kept, shown = (draft.take(gates, 3, gate * units, units) for gate in range(3))
        update = draft.math(Op.MUL, admitted, draft.math(activation, draft.take(sums, 3, 3 * units, units)))
        cell = draft.math(Op.ADD, draft.math(Op.MUL, kept, cell), update)
        if limit > 0:
            cell = draft.math(Op.MAXIMUM, draft.math(Op.MINIMUM, cell, limit), -limit)
        output = draft.math(Op.MUL, shown, draft.math(activation, cell))
        outputs.append(output)
    for variable, state in zip(variables, (output, cell), strict=True):
        _keep(variable, draft.reshape(state, variable.shape), 0, draft)
    result = draft.reshape(draft.concatenate(outputs, 1), (steps, batch, units))
    return result if options.time_major else draft.transpose(result, (1, 0, 2))


def _require_plain(node: Node, draft: Draft) -> None:
    def has(positions: tuple[int, ...]) -> bool:
        return any(map(node.optional_input, positions))

    require(node.optional_input(_FROM_INPUT[0]), "its input and forget gates are coupled")
    require(node.input(_FROM_INPUT[0]).dtype is DType.FLOAT32, "its weights are quantized")
    require(not has(_PEEPHOLES), "it has peepholes")
    require(not has(_PROJECTION), "it has a projection")
    require(not has(_NORMS), "it has layer norm")
    require(not node.options.diagonal_recurrent_tensors, "its recurrent weights are diagonal")
    require(
        node.options.fused_activation_function in _ACTIVATIONS, "its activation is neither tanh nor a ReLU"
    )
    graph = draft.workspace.graph
    exposed = {tensor.index for tensor in (*graph.inputs, *graph.outputs)}
    states = {node.input(position).index: node.input(position) for position in _STATES}
    is_own = len(states) == len(_STATES) and all(len(draft.readers(each)) == 1 for each in states.values())
    require(is_own and exposed.isdisjoint(states), "its state is shared")


def _joined(node: Node, positions: tuple[int, ...], draft: Draft) -> Array:
    return np.concatenate([draft.value(node.input(position)) for position in positions])


def _layer(weights: Array, bias: Array, draft: Draft) -> tuple[Tensor, Tensor]:
    return draft.constant(weights[:, None, None, :]), draft.constant(bias)


def _product(source: Tensor, weights: Tensor, bias: Tensor, draft: Draft) -> Tensor:
    """As a 1x1 convolution, which keeps every tensor at rank 4."""
    output = draft.tensor(source, (*source.shape[:3], bias.size))
    return draft.op(
        Op.CONV_2D, [source, weights, bias], output, padding=Padding.VALID, stride_h=1, stride_w=1
    )


def _read(variable: Tensor, draft: Draft) -> Tensor:
    """Before all else, or it would split the delegate's nodes in two."""
    state = _keep(variable, draft.constant(np.zeros(variable.shape, np.float32)), 1, draft)
    draft.workspace.editor.move_first(draft.nodes[-1])
    return state


def _keep(variable: Tensor, value: Tensor, share: float, draft: Draft) -> Tensor:
    """Sets the variable to the value plus this share of itself, and returns that."""
    weights = [draft.constant(np.array(each, np.float32)) for each in ([[1]], [[share]], [0])]
    state = draft.op(Op.RNN, [value, *weights, variable], draft.tensor(value))
    draft.left_to_the_cpu.append(draft.nodes[-1].index)
    return state
