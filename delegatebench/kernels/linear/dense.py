"""FULLY_CONNECTED."""

from collections.abc import Callable

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.context import Context
from delegatebench.kernels.fixed_point.requantize import Rounding, round_once, round_product, round_twice
from delegatebench.kernels.fused_activation import quantized_bounds
from delegatebench.kernels.linear.arithmetic import INPUT_TYPES, Weighted
from delegatebench.kernels.linear.products import plan_pointwise
from delegatebench.kernels.linear.tiles import Run, TiledLayer
from delegatebench.kernels.quantization import rescaler, scale_of
from delegatebench.kernels.registry import Invoke, kernel
from delegatebench.model import Activation, Array, DType, Node, Op, Tensor

# Only the dynamic-range kernel applies these; with other types the runtime refuses them.
_NOT_CLAMPS: dict[Activation, Callable[[Array], Array]] = {
    Activation.TANH: np.tanh,
    Activation.SIGN_BIT: lambda y: np.signbit(y).astype(y.dtype),
}


def plan_dense(layer: TiledLayer, rows: Array) -> Run:
    if not rows.size or not layer.channels:  # With no inputs to sum, the runtime leaves out the bias too.
        return lambda x: np.zeros((len(x), layer.channels), layer.dtype)
    return plan_pointwise(layer, rows.shape, not rows.flags.c_contiguous)


def _rounding(filters: Tensor) -> Rounding:
    if filters.sparsity:
        return round_twice
    return round_once if filters.dtype is DType.INT16 else round_product


def _unshuffled(stored_blocks: Array) -> Array:
    """From signed blocks of 4 units by 16 inputs to [inputs, units], wide enough for exact sums."""
    units, depth = stored_blocks.shape
    blocks = stored_blocks.view(np.int8).reshape(units // 4, depth // 16, 4, 16)
    return blocks.swapaxes(1, 2).reshape(units, depth).T.astype(np.float64)


@kernel(Op.FULLY_CONNECTED, dtypes={DType.UINT8}, when=lambda node: bool(node.options.weights_format))
def fully_connected_shuffled(node: Node, context: Context) -> Invoke:
    """The format fixes the zero points. The second output is the runtime's workspace: the input, shuffled."""
    output, weights_of = node.outputs[0], context.packed(node.input(1), _unshuffled)
    to_output = rescaler(scale_of(node.input(0)) * scale_of(node.input(1)) / scale_of(output))
    bounds = quantized_bounds(node.options.fused_activation_function, output)

    def invoke(x: Array, weights: Array, bias: Array) -> tuple[Array, Array]:
        rows = (x ^ np.uint8(0x80)).reshape(-1, weights.shape[1])
        sums = (rows.view(np.int8) @ weights_of(weights)).astype(np.int64) + bias
        workspace = rows.reshape(len(rows), -1, 16).swapaxes(0, 1).reshape(x.shape)
        return to_output(sums).clip(*bounds).astype(np.int16), workspace

    return invoke


@kernel(Op.FULLY_CONNECTED, dtypes=INPUT_TYPES, when=lambda node: not node.options.weights_format)
def fully_connected(node: Node, context: Context) -> Invoke:
    source, filters, options = node.input(0), node.input(1), node.options
    blocks = filters.block_quantization
    if options.quant_spec:
        raise UnsupportedOpError("FULLY_CONNECTED with a quant_spec")
    is_one_row = filters.shape[-1:] == (source.size,)
    multiply = Weighted(
        node,
        source,
        filters,
        node.optional_input(2),
        np.transpose,
        keep_stored_order=is_one_row or blocks is not None or context.is_single_use,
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
