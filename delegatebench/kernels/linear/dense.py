"""FULLY_CONNECTED."""

from collections.abc import Callable

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.requantize import Rounding, round_once, round_product, round_twice
from delegatebench.kernels.linear.arithmetic import INPUT_TYPES, Weighted
from delegatebench.kernels.linear.products import plan_pointwise
from delegatebench.kernels.linear.tiles import Layer, Run
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Activation, Array, DType, Node, Op, Tensor

# Only the dynamic-range kernel applies these; with other types the runtime refuses them.
_NOT_CLAMPS: dict[Activation, Callable[[Array], Array]] = {
    Activation.TANH: np.tanh,
    Activation.SIGN_BIT: lambda y: np.signbit(y).astype(y.dtype),
}


def plan_dense(layer: Layer, rows: Array) -> Run:
    if not rows.size or not layer.channels:  # With no inputs to sum, the runtime leaves out the bias too.
        return lambda x: np.zeros((len(x), layer.channels), layer.dtype)
    return plan_pointwise(layer, rows.shape, not rows.flags.c_contiguous)


def _rounding(filters: Tensor) -> Rounding:
    if filters.sparsity:
        return round_twice
    return round_once if filters.dtype is DType.INT16 else round_product


@kernel(Op.FULLY_CONNECTED, dtypes=INPUT_TYPES)
def fully_connected(node: Node, context: Context) -> Invoke:
    source, filters, options = node.input(0), node.input(1), node.options
    blocks = filters.block_quantization
    if options.weights_format:
        raise UnsupportedOpError("FULLY_CONNECTED with shuffled weights")
    if options.quant_spec:
        raise UnsupportedOpError("FULLY_CONNECTED with a quant_spec")
    is_one_row = filters.shape[-1:] == (source.size,)
    multiply = Weighted(
        node,
        source,
        filters,
        node.optional_input(2),
        np.transpose,
        keep_stored_order=is_one_row or blocks is not None,
        rounding=_rounding(filters),
        asymmetric=options.asymmetric_quantize_inputs or blocks is not None,
    ).prepare(context, plan_dense)
    activate, keep_rank = _NOT_CLAMPS.get(options.fused_activation_function), options.keep_num_dims

    def invoke(x: Array, weights: Array, bias: Array | None = None) -> Array:
        units, depth = weights.shape
        rows = x.reshape(-1, depth) if depth else np.empty((np.prod(x.shape[:-1], dtype=int), 0), x.dtype)
        y: Array = multiply(rows, weights, bias)
        if activate:
            y = activate(y)
        return y.reshape(*x.shape[:-1], units) if keep_rank else y

    return invoke
