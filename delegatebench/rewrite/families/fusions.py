"""Fewer passes over the data. Each node that goes is also one less that an int8 model rounds at."""

import numpy as np

from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import Array, DType, Node, Op, Tensor
from delegatebench.rewrite import fp16
from delegatebench.rewrite.declaration import Trigger, rewrite
from delegatebench.rewrite.draft import Draft, recognise_float, require_no_activation, same_type
from delegatebench.rewrite.families.constants import is_static, static_value
from delegatebench.rewrite.families.operands import ACTIVATIONS
from delegatebench.rewrite.preconditions import NotApplicableError, recognise, require
from delegatebench.rewrite.sizes.extents import fixed, fixed_shape, product
from delegatebench.rewrite.weights import require_own_weights

_LAYERS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED)
_FUSED = {op: activation for activation, op in ACTIVATIONS.items()}
_ARITHMETIC = {Op.ADD: np.add, Op.SUB: np.subtract, Op.MUL: np.multiply, Op.DIV: np.divide}
_FP16_STEP = 2.0**-10


def _varying_and_static(node: Node, draft: Draft) -> tuple[Tensor, Tensor]:
    """The operands of a float ADD, SUB, MUL or DIV, of which one depends on no input."""
    recognise_float(node)
    orders = [node.present_inputs, node.present_inputs[::-1]]
    for varying, static in orders if node.op in (Op.ADD, Op.MUL) else orders[:1]:
        if is_static(static, draft) and not is_static(varying, draft):
            return varying, static
    raise NotApplicableError


def _before_views(tensor: Tensor, draft: Draft) -> Tensor:
    while draft.producer(tensor, *VIEWS):
        tensor = draft.absorb_private(tensor).input(0)
    return tensor


@rewrite(
    "activation.fuse",
    ops=_FUSED,
    pattern="A ReLU after a layer, an ADD or a MUL",
    replacement="That op with a fused activation",
    trigger=Trigger.SPEED,
    any_size=True,
)
def fuse_activation(node: Node, draft: Draft) -> Tensor:
    earlier = draft.absorb_private(node.input(0), *_LAYERS, Op.ADD, Op.MUL)
    require_no_activation(earlier)
    require(same_type(earlier.output, node.output), "the ReLU changes the scale")
    return draft.copy(
        earlier, earlier.inputs, draft.tensor(node.output), fused_activation_function=_FUSED[node.op]
    )


@rewrite(
    "arithmetic.identity",
    ops=_ARITHMETIC,
    pattern="Adding zeros or multiplying by ones in float, as an attention mask that hides nothing does",
    replacement="A RESHAPE, or nothing",
    trigger=Trigger.SPEED,
    any_size=True,
)
def drop_identity(node: Node, draft: Draft) -> Tensor:
    varying, static = _varying_and_static(node, draft)
    shape = draft.shape(node.output)
    recognise(product(shape) == product(draft.shape(varying)))
    recognise(np.all(static_value(static, draft) == int(node.op in (Op.MUL, Op.DIV))))
    require_no_activation(node)
    return draft.reshape(varying, shape)


def _fp16_error(values: Array) -> float:
    """What fp16 loses beyond its rounding, as a share of the values' norm."""
    sizes = np.abs(values)
    if not sizes.max() <= fp16.LARGEST:
        return np.inf
    return float(np.linalg.norm(sizes[sizes < fp16.SMALLEST]) / (np.linalg.norm(sizes) or 1))


def _checked(new: Array, old: Array, draft: Draft) -> Tensor:
    require(
        _fp16_error(new) <= max(_FP16_STEP, 2 * _fp16_error(old)) < np.inf,
        "the new weights would not survive fp16",
    )
    return draft.constant(new)


@rewrite(
    "layer.arithmetic",
    ops=_ARITHMETIC,
    pattern="A float layer, then a bias, layer scale or batch norm: one constant for each channel",
    replacement="The layer, with that in its weights and bias",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def fold_into_layer(node: Node, draft: Draft) -> Tensor:
    result, static = _varying_and_static(node, draft)
    channels, shape = result.shape[-1], draft.shape(node.output)
    recognise(static.size == 1 or static.size == static.shape[-1] == channels)
    recognise(product(shape) == product(draft.shape(result)))
    result = _before_views(result, draft)
    layer = draft.absorb_private(result, *_LAYERS)
    recognise_float(layer)
    recognise(static.size == 1 or result.shape[-1] == channels)
    require_no_activation(layer)
    source, weights, bias = layer.input(0), layer.input(1), layer.optional_input(2)
    fixed_shape(draft.shape(weights))
    old_bias = draft.value(bias) if bias else np.zeros(result.shape[-1], np.float32)
    operand, apply = static_value(static, draft).ravel(), _ARITHMETIC[node.op]
    require(
        np.isfinite(operand).all() and (node.op is not Op.DIV or operand.all()), "the result is not finite"
    )
    if node.op in (Op.MUL, Op.DIV):
        require(weights.is_constant and weights.dtype is DType.FLOAT32, "its weights are not plain float32")
        require_own_weights(layer, draft)
        values = draft.value(weights)
        factors = (
            operand if layer.op is Op.DEPTHWISE_CONV_2D else operand.reshape(-1, *[1] * (values.ndim - 1))
        )
        weights = _checked(apply(values, factors), values, draft)
    inputs = [source, weights, _checked(apply(old_bias, operand), old_bias, draft)]
    activation = node.options.fused_activation_function
    return draft.reshape(
        draft.copy(layer, inputs, draft.tensor(result), fused_activation_function=activation), shape
    )


@rewrite(
    "sum.mean",
    ops=[Op.MUL, Op.DIV],
    pattern="A float SUM, divided by the number of its terms",
    replacement="MEAN",
    exactness="rounding",
    trigger=Trigger.SPEED,
    any_size=True,
)
def sum_as_mean(node: Node, draft: Draft) -> Tensor:
    total, static = _varying_and_static(node, draft)
    recognise(static.size == 1)
    summing = draft.absorb_private(total, Op.SUM)
    source = summing.input(0)
    axes = set((draft.value(summing.input(1)).ravel() % source.rank).tolist())
    count = fixed(product([draft.shape(source)[axis] for axis in axes]))
    recognise(static_value(static, draft).item() == np.float32(count if node.op is Op.DIV else 1 / count))
    require_no_activation(node)
    mean = draft.op(Op.MEAN, summing.inputs, draft.tensor(total), keep_dims=summing.options.keep_dims)
    return draft.reshape(mean, draft.shape(node.output))


@rewrite(
    "transpose.merge",
    ops=[Op.TRANSPOSE],
    pattern="Two TRANSPOSEs, with at most reshapes between them that add or drop axes of length 1",
    replacement="One TRANSPOSE, or none",
    trigger=Trigger.SPEED,
    any_size=True,
)
def merge_transposes(node: Node, draft: Draft) -> Tensor:
    earlier = draft.absorb_private(_before_views(node.input(0), draft), Op.TRANSPOSE)
    first, second = (draft.value(each.input(1)) % each.output.rank for each in (earlier, node))
    left, entered = draft.shape(earlier.output), draft.shape(node.input(0))
    recognise([n for n in left if n != 1] == [n for n in entered if n != 1])
    origins = (int(axis) for axis, extent in zip(first, left, strict=True) if extent != 1)
    origin = {axis: next(origins) for axis, extent in enumerate(entered) if extent != 1}
    order = [origin[axis] for axis in second if axis in origin]
    units = [axis for axis in range(len(first)) if axis not in order]
    return draft.reshape(draft.transpose(earlier.input(0), [*units, *order]), draft.shape(node.output))
