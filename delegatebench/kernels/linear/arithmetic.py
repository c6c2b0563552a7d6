"""What an op's types decide: how its weights are held, and how its sums become its output."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.context import Context
from delegatebench.kernels.dynamic_range import quantize_rows
from delegatebench.kernels.fixed_point.requantize import (
    FLOAT32_EXACT_UP_TO,
    Requantization,
    Rounding,
    round_once,
    round_twice,
)
from delegatebench.kernels.fused_activation import float_bounds, quantized_bounds
from delegatebench.kernels.linear.scratch import Scratch, aligned_bytes
from delegatebench.kernels.linear.tiles import Run, TiledLayer
from delegatebench.kernels.passes import Apply, Pass, clamp
from delegatebench.kernels.quantization import scale_of
from delegatebench.kernels.registry import Invoke
from delegatebench.model import Activation, Array, DType, Node, Op, Tensor

# Takes the layer, an input like those to come, and whatever else the plan depends on.
Planner: TypeAlias = Callable[..., Run]

FLOAT32 = np.dtype(np.float32)
_FITS_PER_PIXEL = 4  # With more channels than this, fitting float32 lines costs more than it saves.
_MOST_PLANS = 8
_NARROW = {DType.INT8, DType.INT4, DType.INT2}
_WEIGHT_TYPES = {
    DType.FLOAT32: {DType.FLOAT32, DType.UINT8, *_NARROW},
    DType.UINT8: {DType.UINT8},
    DType.INT8: _NARROW,
    DType.INT16: {DType.INT16, *_NARROW},
}
INPUT_TYPES = frozenset(_WEIGHT_TYPES)


def fixed_point_rounding(node: Node, source: Tensor) -> Rounding:
    """16-bit inputs get 64-bit accumulators, and their rounding, unless the op asks for a 32-bit bias."""
    is_wide = source.dtype is DType.INT16 and node.options.fields.get("quantized_bias_type") != DType.INT32
    return round_once if is_wide else round_twice


def channel_scales(filters: Tensor, channels: int) -> Array:
    if filters.quantization is None:
        raise ValueError(f"its {filters.dtype} weights have no scales")
    return np.broadcast_to(filters.quantization.scales, channels)


def real_weights(node: Node, stored: Array, context: Context) -> Array:
    """What the integer weights of a dynamic-range node stand for, in their stored order."""
    filters, steps = node.input(1), stored.view(np.int8).astype(FLOAT32)
    if filters.block_quantization:
        steps *= _block_scales(filters, context)
    else:
        axis = -1 if node.op is Op.DEPTHWISE_CONV_2D else 0  # Of the output channels.
        if node.op is Op.BATCH_MATMUL:
            axis = -2 if node.options.adj_y else -1
        np.moveaxis(steps, axis, -1)[...] *= channel_scales(filters, steps.shape[axis])
    return steps


def _float_passes(bias: Array | None, activation: Activation) -> list[Pass]:
    passes: list[Pass] = [Apply(np.add, (bias.ravel(),))] if bias is not None and bias.any() else []
    low, high = float_bounds(activation)
    return [*passes, clamp(low, high, FLOAT32)] if math.isfinite(low) else passes


@dataclass(frozen=True)
class Weighted:
    """An op that sums inputs times weights, adds a bias and clamps."""

    node: Node
    source: Tensor
    filters: Tensor
    bias: Tensor | None
    arrange: Callable[[Array], Array]  # A view of the stored weights as [*taps, inputs per group, outputs].
    keep_stored_order: bool = False  # Whether the products suit the weights' own order in memory.
    rounding: Rounding | None = None  # By default, `fixed_point_rounding`.
    asymmetric: bool = True  # How a float input is quantized to meet integer weights.
    centred: bool = False  # Whether the plan takes the zero point off its input, or leaves it to the bias.

    @property
    def activation(self) -> Activation:
        return Activation(self.node.options.fields.get("fused_activation_function", Activation.NONE))

    def prepare(self, context: Context, planner: Planner) -> Invoke:
        """A function of input, weights and bias. With constant weights, it plans once per input shape."""
        if self.filters.dtype not in _WEIGHT_TYPES[self.source.dtype]:
            raise UnsupportedOpError(
                f"{self.node.op_name} on {self.source.dtype} with {self.filters.dtype} weights"
            )
        blocks = self.filters.block_quantization
        is_dense_hybrid = self.node.op is Op.FULLY_CONNECTED and self._is_hybrid
        if blocks and (not is_dense_hybrid or blocks.axes):
            raise UnsupportedOpError(f"{self.node.op_name} with this kind of blockwise quantization")
        build, plan = self._layer_builder(context), self._planner(planner)
        if not all(tensor is None or context.is_constant(tensor) for tensor in (self.filters, self.bias)):
            return lambda x, weights, bias=None, *more: plan(build(weights, bias), bias, x, *more)(x)

        # Packing has happened, so the builder does not look at the weights that it is given.
        constant_bias = context.constant(self.bias)
        layer = build(np.empty(0), constant_bias)
        plans: dict[Hashable, Run] = {}

        def invoke(x: Array, weights: Array, bias: Array | None = None, *more: Hashable) -> Array:
            key = x.shape, x.flags.c_contiguous, more
            if key not in plans:
                if len(plans) == _MOST_PLANS:
                    plans.clear()
                plans[key] = plan(layer, constant_bias, x, *more)
            return plans[key](x)

        return invoke

    @property
    def _is_hybrid(self) -> bool:
        return self.source.dtype is DType.FLOAT32 and self.filters.dtype is not DType.FLOAT32

    def _layer_builder(self, context: Context) -> Callable[[Array, Array | None], TiledLayer]:
        needs_only_sums = self.node.op is Op.FULLY_CONNECTED and self.source.dtype is DType.FLOAT32
        scratch = Scratch.of(context, self.node.output.nbytes) if needs_only_sums else Scratch.of(context)
        weights_of = self._weights(context)
        if self.source.dtype is not DType.FLOAT32:
            totals = context.packed(self.filters, lambda stored: _signed_totals(weights_of(stored)))
            return lambda stored, bias: self._integer_layer(weights_of(stored), totals(stored), bias, scratch)

        def build(stored: Array, bias: Array | None) -> TiledLayer:
            weights = weights_of(stored)
            _check_bias(bias, weights)
            passes = [] if self._is_hybrid else _float_passes(bias, self.activation)
            return TiledLayer(weights, passes, FLOAT32, 0, scratch)

        return build

    def _weights(self, context: Context) -> Callable[[Array], Array]:
        def convert(stored: Array) -> Array:
            if stored.dtype == FLOAT32 and stored.flags.c_contiguous and stored.flags.aligned:
                return stored
            weights = aligned_bytes(stored.size * FLOAT32.itemsize).view(FLOAT32).reshape(stored.shape)
            # Old converters labelled the symmetric int8 weights of dynamic-range layers as uint8.
            weights[...] = stored.view(np.int8) if self._is_hybrid else stored
            if self._is_blockwise:
                weights *= _block_scales(self.filters, context)
            elif self._has_offset_weights:
                weights -= self.filters.zero_point
            return weights

        if not self.keep_stored_order and context.is_constant(self.filters):
            return context.packed(self.filters, lambda stored: convert(self.arrange(stored)))
        converted = context.packed(self.filters, convert)
        return lambda stored: self.arrange(converted(stored))

    @property
    def _has_offset_weights(self) -> bool:
        """The other kernels take their weights as symmetric, whatever the file says."""
        kind = self.source.dtype
        honoured = kind is DType.UINT8 or (kind is not DType.FLOAT32 and self.node.op is Op.FULLY_CONNECTED)
        return honoured and self.filters.zero_point != 0

    @property
    def _is_blockwise(self) -> bool:
        return self.filters.block_quantization is not None

    def _integer_layer(
        self, weights: Array, totals: Array, bias: Array | None, scratch: Scratch
    ) -> TiledLayer:
        _check_bias(bias, weights)
        source, output, (positive, negative) = self.source, self.node.output, totals
        limits = np.iinfo(source.dtype.numpy)
        taken_off = source.zero_point if self.centred else 0
        padding = source.zero_point - taken_off
        low, high = min(limits.min - taken_off, padding), max(limits.max - taken_off, padding)
        # This bounds every partial sum too, in whatever order BLAS adds.
        reach = np.maximum(high * positive + low * negative, -(low * positive + high * negative))
        is_built_once = self.filters.is_constant and (self.bias is None or self.bias.is_constant)
        requantization = Requantization(
            source.scale * channel_scales(self.filters, len(reach)).astype(np.float64) / scale_of(output),
            (0 if bias is None else bias.ravel()) - padding * (positive + negative),
            reach,
            output.zero_point,
            quantized_bounds(self.activation, output),
            output.dtype.numpy,
            _FITS_PER_PIXEL * output.size // len(reach) if is_built_once else 0,
        )
        passes = (self.rounding or fixed_point_rounding(self.node, source))(requantization)
        exact = weights if reach.max() <= FLOAT32_EXACT_UP_TO else weights.astype(np.float64)
        return TiledLayer(exact, passes, output.dtype.numpy, source.zero_point, scratch)

    def _planner(self, planner: Planner) -> Callable[..., Run]:
        if not self._is_hybrid:
            return lambda layer, bias, *rest: planner(layer, *rest)

        def plan(layer: TiledLayer, bias: Array | None, *rest: object) -> Run:
            sums_of, passes = planner(layer, *rest), _float_passes(bias, self.activation)
            scales = np.float32(1) if self._is_blockwise else channel_scales(self.filters, layer.channels)

            def run(x: Array) -> Array:
                steps, input_scales = quantize_rows(
                    x, asymmetric=self.asymmetric, axis=tuple(range(1, x.ndim))
                )
                y = sums_of(steps)
                y *= input_scales * scales
                return _apply_in_place(passes, y)

            return run

        return plan


def _apply_in_place(passes: list[Pass], values: Array) -> Array:
    for step in passes:
        assert isinstance(step, Apply)
        step.function(values, *step.operands, values)
    return values


def _check_bias(bias: Array | None, weights: Array) -> None:
    if bias is not None and bias.size != weights.shape[-1]:
        raise ValueError(f"it has {bias.size} biases for {weights.shape[-1]} channels")


def _signed_totals(weights: Array) -> Array:
    """Per output channel, the sum of the positive weights and that of the negative ones."""
    inputs = tuple(range(weights.ndim - 1))
    total, magnitude = weights.sum(inputs, np.float64), np.abs(weights).sum(inputs, np.float64)
    totals: Array = np.stack([total + magnitude, total - magnitude]) / 2
    return totals


def _block_scales(filters: Tensor, context: Context) -> Array:
    """One scale per weight of a dense layer, whose blocks run along its inputs."""
    blocks = filters.block_quantization
    assert blocks is not None
    if blocks.zero_points_tensor >= 0 and context.subgraph.tensors[blocks.zero_points_tensor].value().any():
        raise UnsupportedOpError("FULLY_CONNECTED with blockwise zero points other than 0")  # As the runtime.
    scales: Array = context.subgraph.tensors[blocks.scales_tensor].value().astype(FLOAT32)
    return scales.reshape(filters.shape[0], -1).repeat(blocks.block_size, axis=1)
