"""SVDF: filters over the features, then filters over a memory of their recent results."""

from functools import partial

import numpy as np

from delegatebench.errors import ModelError
from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.recurrent import INT8
from delegatebench.kernels.fixed_point.transcendental import INT16
from delegatebench.kernels.quantization import rescaler, scale_of
from delegatebench.kernels.recurrent.activations import activation_function
from delegatebench.kernels.recurrent.operands import (
    Operands,
    Transform,
    built_from,
    float_product,
    integer_product,
    required,
)
from delegatebench.kernels.recurrent.sequence import state_of
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Array, DType, Node, Op

_STATE = 4


def _remember(state: Array, features: Array, time_weights: Array, rank: int) -> Array:
    """Push the features into the state, then sum each unit's `rank` filters over it."""
    memory = state.reshape(*features.shape, -1)
    memory[..., :-1] = memory[..., 1:]
    memory[..., -1] = features
    by_unit = time_weights.reshape(-1, rank * time_weights.shape[1])
    sums: Array = np.einsum("bum,um->bu", memory.reshape(-1, *by_unit.shape), by_unit)
    return sums


def _float_filter(node: Node, state: Array, operands: Operands) -> Transform:
    features = float_product([required(operands[0])], asymmetric=node.options.asymmetric_quantize_inputs)
    time_weights, bias = required(operands[1]).real, operands[2].value if operands[2] else 0
    activate = activation_function(node.options.fused_activation_function)
    return lambda x: activate(_remember(state, features(x), time_weights, node.options.rank) + bias)


def _integer_filter(node: Node, state: Array, operands: Operands) -> Transform:
    """The runtime demands RELU here, and then leaves it to the output's range."""
    feature_weights, time_weights = map(required, operands[:2])
    source, output, state_scale = node.input(0), node.output, scale_of(node.input(_STATE))
    features = integer_product(feature_weights.value, source.zero_point)
    to_state = rescaler(float(scale_of(source) * feature_weights.scale / state_scale))
    to_output = rescaler(float(state_scale * time_weights.scale / scale_of(output)))
    wide_weights, bias = time_weights.value.astype(np.int32), operands[2].value if operands[2] else 0

    # An int8 state is TFLite Micro's, and has a zero point. LiteRT takes that of an int16 one as 0.
    limits, zero = (INT8, node.input(_STATE).zero_point) if state.dtype == np.int8 else (INT16, 0)
    bias = bias - zero * wide_weights.reshape(-1, node.options.rank * wide_weights.shape[1]).sum(1, np.int32)

    def invoke(x: Array) -> Array:
        sums = _remember(
            state, limits.saturate(to_state(features(x)) + zero), wide_weights, node.options.rank
        )
        return INT8.saturate(to_output(sums + bias) + output.zero_point).astype(np.int8)

    return invoke


def _has_runtime_types(node: Node) -> bool:
    types = node.input(0).dtype, node.input(_STATE).dtype
    return types in ((DType.FLOAT32, DType.FLOAT32), (DType.INT8, DType.INT16), (DType.INT8, DType.INT8))


@kernel(Op.SVDF, when=_has_runtime_types, foldable=False)
def svdf(node: Node, context: Context) -> Invoke:
    if node.options.rank < 1:
        raise ModelError(f"{node} has rank {node.options.rank}; it must be at least 1.")
    build = _float_filter if node.input(0).dtype is DType.FLOAT32 else _integer_filter
    filter_of = built_from(node, context, [1, 2, 3], partial(build, node, state_of(node, context, _STATE)))
    return lambda *arguments: filter_of(arguments)(arguments[0])
