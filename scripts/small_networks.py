"""Seeded small networks of many cheap nodes, in the families that run on phones and microcontrollers."""

import math
from collections.abc import Iterator

import numpy as np

from delegatebench.model import Activation, DType, Model, Op, Padding, Quantization
from delegatebench.model.builder import GraphBuilder

_SMALLEST_MAP = 8


class Network:
    """Layers whose weights keep the values' size. In int8, each tensor has a scale of its own."""

    def __init__(self, dtype, seed):
        self.rng, self.graph, self.dtype = np.random.default_rng(seed), GraphBuilder(), dtype

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def _steps(self, activation=Activation.NONE):
        scale = self.rng.uniform(0.03, 0.06)
        zero_point = int(self.rng.integers(-20, 20)) if activation is Activation.NONE else -128
        return None if self.dtype is DType.FLOAT32 else Quantization.of(scale, zero_point)

    def input(self, *shape):
        return self.graph.input(shape, self.dtype, self._steps())

    def _weighted(self, op, x, shape, stride, activation, **options):
        axis = 3 if op is Op.DEPTHWISE_CONV_2D else 0
        channels, constant = shape[axis], self.graph.constant
        steps = self.rng.integers(-127, 128, shape, np.int8)
        scale = 0.015 / math.sqrt(steps.size / channels)
        if self.dtype is DType.FLOAT32:
            operands = (
                constant(steps * np.float32(scale)),
                constant(self.rng.normal(0, 0.1, channels).tolist()),
            )
        else:
            scales = (scale * self.rng.uniform(0.7, 1.3, channels)).astype(np.float32)
            zeros, bias = np.zeros(channels, np.int64), self.rng.integers(-300, 300, channels, np.int32)
            operands = (
                constant(steps, quantization=Quantization(scales, zeros, axis)),
                constant(bias, quantization=Quantization(scales * np.float32(x.scale), zeros, 0)),
            )
        options |= {"stride_h": stride, "stride_w": stride, "fused_activation_function": activation}
        size = [-(-extent // stride) for extent in x.shape[1:3]]
        result = (x.shape[0], *size, channels), self.dtype, self._steps(activation)
        return self.graph.op(op, [x, *operands], *result, padding=Padding.SAME, **options)

    def conv(self, x, channels, taps=1, stride=1, activation=Activation.NONE):
        return self._weighted(Op.CONV_2D, x, (channels, taps, taps, x.shape[3]), stride, activation)

    def depthwise(self, x, taps=3, stride=1, activation=Activation.NONE):
        shape = 1, taps, taps, x.shape[3]
        return self._weighted(Op.DEPTHWISE_CONV_2D, x, shape, stride, activation, depth_multiplier=1)

    def pool(self, op, x, taps=2, stride=2):
        shape = x.shape[0], *(-(-extent // stride) for extent in x.shape[1:3]), x.shape[3]
        window = {"filter_height": taps, "filter_width": taps, "stride_h": stride, "stride_w": stride}
        return self.graph.op(op, [x], shape, padding=Padding.SAME, **window)

    def pad_channels(self, x, channels):
        margins = self.graph.constant([[0, 0], [0, 0], [0, 0], [0, channels - x.shape[3]]])
        return self.graph.op(Op.PAD, [x, margins], (*x.shape[:3], channels))

    def prelu(self, x):
        steps = self.rng.integers(-60, 128, (1, 1, x.shape[3]), np.int8)
        scale = self.pick(0.004, 0.01)  # Trained slopes are sometimes negative, and sometimes above 1.
        if self.dtype is DType.FLOAT32:
            slopes = self.graph.constant(steps * np.float32(scale))
        else:
            slopes = self.graph.constant(steps, quantization=Quantization.of(scale))
        return self.elementwise(Op.PRELU, x, slopes)

    def elementwise(self, op, *operands, **options):
        steps = self._steps(options.get("fused_activation_function", Activation.NONE))
        return self.graph.op(op, operands, None, self.dtype, steps, **options)

    def gate(self, x):
        """Squeeze and excitation."""
        mean = self.graph.op(Op.MEAN, [x, self.graph.constant([1, 2])], (1, 1, 1, x.shape[3]), keep_dims=True)
        logits = self.conv(self.conv(mean, max(4, x.shape[3] // 4), activation=Activation.RELU), x.shape[3])
        steps = None if self.dtype is DType.FLOAT32 else Quantization.of(1 / 256, -128)
        return self.elementwise(Op.MUL, x, self.graph.op(Op.LOGISTIC, [logits], None, self.dtype, steps))


def _shortcut(net, x, channels, stride):
    x = net.pool(Op.MAX_POOL_2D, x) if stride > 1 else x
    return net.pad_channels(x, channels) if channels > x.shape[3] else x


def separable(net, x, channels, stride):
    y = net.conv(net.depthwise(x, net.pick(3, 3, 5), stride), channels)
    fused = {"fused_activation_function": Activation.RELU}
    return net.elementwise(Op.ADD, y, _shortcut(net, x, channels, stride), **fused)


def bottleneck(net, x, channels, stride):
    y = net.prelu(net.conv(x, channels // 2, stride, stride))
    y = net.conv(net.depthwise(y), channels)
    return net.prelu(net.elementwise(Op.ADD, y, _shortcut(net, x, channels, stride)))


def inverted(net, x, channels, stride):
    y = net.elementwise(Op.HARD_SWISH, net.conv(x, x.shape[3] * net.pick(2, 3)))
    y = net.depthwise(y, net.pick(3, 5), stride, Activation.RELU6)
    y = net.conv(net.gate(y) if net.pick(True, False) else y, channels)
    return net.elementwise(Op.ADD, x, y) if x.shape == y.shape else y


def plain(net, x, channels, stride):
    if stride > 1:
        x = net.pool(net.pick(Op.MAX_POOL_2D, Op.AVERAGE_POOL_2D), x, net.pick(2, 3))
    return net.prelu(net.conv(x, channels, 3))


FAMILIES = separable, bottleneck, inverted, plain


def small_network(block, dtype, seed) -> Model:
    """A stem, then stages of blocks. Each stage halves the map and widens it."""
    net = Network(dtype, [seed, FAMILIES.index(block)])
    size, channels = net.pick(64, 96, 112, 128, 160, 192), net.pick(8, 12, 16, 24)
    x = net.conv(net.input(1, size, size, 3), channels, 3, 2, Activation.RELU)
    while True:
        for _ in range(net.pick(1, 2, 3)):
            x = block(net, x, channels, 1)
        if x.shape[1] <= _SMALLEST_MAP:
            return net.graph.model(x)
        channels = min(128, channels + net.pick(8, 16, channels))
        x = block(net, x, channels, 2)


def small_networks(seeds) -> Iterator[tuple[str, Model]]:
    for dtype in (DType.FLOAT32, DType.INT8):
        for block in FAMILIES:
            for seed in seeds:
                yield f"{block.__name__} {seed}, {dtype}", small_network(block, dtype, seed)
