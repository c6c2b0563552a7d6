"""Small generated models: `demo` runs one, and models/ holds them all."""

from collections.abc import Callable
from typing import Any

import numpy as np

from delegatebench.model.builder import GraphBuilder
from delegatebench.model.dtypes import DType, Shape
from delegatebench.model.graph import Model
from delegatebench.model.ops import Op
from delegatebench.model.options import Activation, Padding
from delegatebench.model.tensor import Quantization, Tensor

_RELU6_RANGE = Quantization.of(6 / 255, -128)


class Layers:
    """Seeded layers in float32, or in int8 with per-channel weights."""

    def __init__(self, *, quantized: bool = False, seed: int = 0) -> None:
        self.graph, self._quantized, self._rng = GraphBuilder(), quantized, np.random.default_rng(seed)

    def image(self, size: int, channels: int = 3) -> Tensor:
        shape = (1, size, size, channels)
        if self._quantized:
            return self.graph.input(shape, DType.INT8, Quantization.of(1 / 127), name="image")
        return self.graph.input(shape, name="image")

    def conv(self, source: Tensor, name: str, filters: int, size: int = 1, stride: int = 1) -> Tensor:
        return self._convolve(Op.CONV_2D, source, name, (filters, size, size, source.shape[3]), 0, stride)

    def depthwise(self, source: Tensor, name: str, stride: int = 1) -> Tensor:
        shape = (1, 3, 3, source.shape[3])
        return self._convolve(Op.DEPTHWISE_CONV_2D, source, name, shape, 3, stride, depth_multiplier=1)

    def _convolve(
        self, op: Op, source: Tensor, name: str, shape: Shape, axis: int, stride: int, **options: Any
    ) -> Tensor:
        side = -(-source.shape[1] // stride)
        return self.graph.op(
            op,
            [source, *self._weights(source, name, shape, axis)],
            (1, side, side, shape[axis]),
            quantization=_RELU6_RANGE if self._quantized else None,
            name=name,
            version=3 if self._quantized else 1,
            padding=Padding.SAME,
            stride_h=stride,
            stride_w=stride,
            fused_activation_function=Activation.RELU6,
            **options,
        )

    def _weights(self, source: Tensor, name: str, shape: Shape, axis: int) -> tuple[Tensor, Tensor]:
        channels, constant = shape[axis], self.graph.constant
        spread = np.sqrt(
            6 * channels / np.prod(shape)
        )  # Keeps activations the same size from layer to layer.
        steps, bias = self._rng.integers(-127, 128, shape), self._rng.uniform(0, 0.2, channels)
        scales = np.full(channels, spread / 127, np.float32)
        if not self._quantized:
            weights = constant(steps * scales[0], DType.FLOAT32, name=f"{name}/weights")
            return weights, constant(bias, DType.FLOAT32, name=f"{name}/bias")
        bias_scales = scales * np.float32(source.scale)
        return (
            constant(steps, DType.INT8, Quantization.of(scales, axis=axis), name=f"{name}/weights"),
            constant(
                np.round(bias / bias_scales), DType.INT32, Quantization.of(bias_scales), name=f"{name}/bias"
            ),
        )


def tiny_cnn(*, quantized: bool) -> Model:
    """A MobileNet-like classifier. XNNPACK takes all of it in float, and all but the SOFTMAX in int8."""
    layers = Layers(quantized=quantized)
    graph, features = layers.graph, layers.conv(layers.image(96), "stem", 16, size=3, stride=2)
    for block, (filters, stride) in enumerate([(32, 1), (48, 2), (64, 2), (96, 2)]):
        features = layers.depthwise(features, f"block{block}/depthwise", stride)
        features = layers.conv(features, f"block{block}/project", filters)
    axes = graph.constant([1, 2], name="head/axes")
    pooled = graph.op(Op.MEAN, [features, axes], (1, 1, 1, 96), name="head/pool", keep_dims=True)
    logits = layers.conv(pooled, "head/logits", 10)
    flat = graph.op(
        Op.RESHAPE, [logits, graph.constant([1, 10], name="head/shape")], (1, 10), name="head/flatten"
    )
    scores = Quantization.of(1 / 256, -128) if quantized else None
    return graph.model(graph.op(Op.SOFTMAX, [flat], quantization=scores, name="scores", beta=1.0))


def cheap_tail() -> Model:
    """Metal keeps only its largest partition: here the five cheap nodes after the ROUND."""
    layers = Layers()
    graph, features = layers.graph, layers.conv(layers.image(64), "stem", 16, size=3)
    features = layers.conv(features, "body", 32, size=3)
    features = graph.op(Op.ROUND, [features], name="head/round")
    for op in (Op.ABS, Op.SQRT, Op.NEG, Op.TANH, Op.LOGISTIC):
        features = graph.op(op, [features], name=f"head/{op.name.lower()}")
    return graph.model(features)


def upsampler() -> Model:
    """As a converter leaves an image-to-image model: mirrored borders, and upsampling spelt with PACK."""
    layers = Layers()
    graph, features = layers.graph, layers.conv(layers.image(48), "stem", 8, size=3)
    for block in range(2):
        _, side, _, channels = features.shape
        name, wide = f"up{block}", 2 * side
        for axis, shape in ((3, (1, side, wide, channels)), (2, (1, wide, wide, channels))):
            copies = (*features.shape[:axis], 2, *features.shape[axis:])
            features = graph.op(
                Op.PACK, [features] * 2, copies, name=f"{name}/stack{axis}", axis=axis, values_count=2
            )
            features = graph.op(
                Op.RESHAPE, [features, graph.constant(shape)], shape, name=f"{name}/merge{axis}"
            )
        border = graph.constant([[0, 0], [1, 1], [1, 1], [0, 0]], name=f"{name}/border")
        features = graph.op(
            Op.MIRROR_PAD, [features, border], (1, wide + 2, wide + 2, channels), name=f"{name}/mirror"
        )
        features = layers.conv(features, f"{name}/conv", 8, size=3)
    return graph.model(layers.conv(features, "head", 3))


SAMPLES: dict[str, Callable[[], Model]] = {
    "tiny_cnn_f32": lambda: tiny_cnn(quantized=False),
    "tiny_cnn_int8": lambda: tiny_cnn(quantized=True),
    "cheap_tail": cheap_tail,
    "upsampler": upsampler,
}
