"""The scale and the zero point of each activation."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from delegatebench.model import Activation, Array, DType, Node, Op, Quantization, Tensor
from delegatebench.quantize.observations import BIN_CENTRES, Values
from delegatebench.quantize.ops import FIXED_OUTPUTS, JOINS, activations
from delegatebench.quantize.units import Units

_STEPS = 255
_LEAST_WIDTH = 1e-6
_SHARES = np.linspace(1, 0.2, 33)  # Of each end, that are tried.
# Outside these, the op's result no longer changes.
_TELLING = {
    Op.HARD_SWISH: (-3, math.inf),
    Op.GELU: (-5, math.inf),
    Op.RELU: (0, math.inf),
    Op.RELU6: (0, 6),
    Op.LOGISTIC: (-8, 8),
    Op.TANH: (-4, 4),
}


def covering(low: float, high: float) -> Quantization:
    """In int8. Zero is always exact, for padding and ReLU."""
    low, high = min(low, 0), max(high, 0)
    scale = max(high - low, _LEAST_WIDTH) / _STEPS
    return Quantization.of(scale, round(-low / scale) - 128)


def in_type(quantization: Quantization, was: DType, dtype: DType) -> Quantization:
    """The same real values, in the other 8-bit type."""
    offset = 128 * ((dtype is DType.UINT8) - (was is DType.UINT8))
    return Quantization(quantization.scales, quantization.zero_points + offset)


class Ranges:
    def __init__(self, units: Units, values: Mapping[int, Values], *, clips: bool) -> None:
        """With `clips`, a range gives up rare values where that lowers the squared error."""
        self._units, self._graph, self._values, self._clips = units, units.graph, values, clips
        self._known: dict[Tensor, Quantization] = {}

    def of(self, tensor: Tensor) -> Quantization:
        if tensor not in self._known:
            self._known[tensor] = self._choose(tensor)
        return self._known[tensor]

    def is_masked(self, tensor: Tensor) -> bool:
        values = self._values.get(self._root(tensor).index)
        return bool(values and values.is_masked)

    def _choose(self, tensor: Tensor) -> Quantization:
        if (root := self._root(tensor)) is not tensor:
            return self.of(root)
        if (producer := self._graph.producer(tensor)) in self._units.owners:
            assert producer
            if producer.op in FIXED_OUTPUTS:
                return FIXED_OUTPUTS[producer.op]
        if join := self._join_of(tensor):
            return self.of(join.output)
        if tensor.quantization and tensor.dtype is DType.UINT8:
            return in_type(tensor.quantization, DType.UINT8, DType.INT8)
        values = self._values[tensor.index]
        floors, ceiling = self._telling(tensor)
        low, high = float(np.maximum(values.lows, floors).min()), min(float(values.highs.max()), ceiling)
        if self._clips and producer and tensor not in self._answers:
            low, high = _least_error(values.counts, low, high)
        return covering(low, high)

    def _root(self, tensor: Tensor) -> Tensor:
        while (node := self._graph.producer(tensor)) and node in self._units.movers:
            tensor = activations(self._graph, node)[0]
        return tensor

    def _join_of(self, tensor: Tensor) -> Node | None:
        """The one that alone reads it, and would otherwise have to rescale it."""
        readers = self._graph.consumers(tensor)
        if len(readers) != 1 or readers[0] not in self._units.owners or tensor in self._graph.outputs:
            return None
        if readers[0] in self._units.movers and len(readers[0].outputs) == 1:
            return self._join_of(readers[0].output)
        return readers[0] if readers[0].op in (JOINS - {Op.MAXIMUM, Op.MINIMUM}) else None

    def _telling(self, tensor: Tensor) -> tuple[Array | float, float]:
        """The lowest and the highest value that its readers can tell from those beyond."""
        readers = self._graph.consumers(tensor)
        if tensor in self._graph.outputs or not readers:
            return -math.inf, math.inf
        if (floors := self._gate_floors(tensor, readers)) is not None:
            return floors, math.inf
        ends = [_TELLING.get(reader.op, (-math.inf, math.inf)) for reader in readers]
        return min(low for low, _ in ends), max(high for _, high in ends)

    def _gate_floors(self, tensor: Tensor, readers: tuple[Node, ...]) -> Array | float | None:
        """For x * gate(x), where the gate shuts. SiLU is that, and so is a hard swish that was equalized."""
        if len(readers) != 2 or readers[1].op is not Op.MUL:
            return None
        first, gain, bias = readers[0], np.ones(1), np.zeros(1)
        last = first
        if (layer := self._units.layer_of.get(first)) and layer.is_depthwise:
            if layer.stored_weights.shape[1:] != (1, 1, tensor.shape[-1]):
                return None
            gain, bias = layer.matrix().ravel(), layer.bias()
            if not first.options.fused_activation_function and len(self._graph.consumers(first.output)) == 1:
                (last,) = self._graph.consumers(first.output)
        is_hard = last.options.fields.get("fused_activation_function") == Activation.RELU6 and last is first
        if not (last.op is Op.LOGISTIC or (is_hard and layer)) or gain.min() <= 0:
            return None
        if last.output not in readers[1].inputs or len(self._graph.consumers(last.output)) != 1:
            return None
        floors: Array = ((0 if is_hard else _TELLING[Op.LOGISTIC][0]) - bias) / gain
        return floors

    @cached_property
    def _answers(self) -> set[Tensor]:
        """The tensors that no layer reads on the way out. Their rare, large values are the answer."""
        found = set(self._graph.outputs)
        for node in reversed(self._graph.nodes):
            if node not in self._units.layer_of and found.intersection(node.outputs):
                found.update(node.present_inputs)
        return found


def _least_error(counts: Array, low: float, high: float) -> tuple[float, float]:
    (bins,) = np.nonzero(counts)
    values, counts = BIN_CENTRES[bins].clip(low, high).astype(np.float64), counts[bins]
    lows, highs = low * _SHARES, high * _SHARES
    below = np.minimum(values - lows[:, None], 0) ** 2 @ counts
    above = np.maximum(values - highs[:, None], 0) ** 2 @ counts
    rounded = counts[np.abs(values) > (high - low) * 1e-6].sum()
    errors = below[:, None] + above + rounded * ((highs - lows[:, None]) / _STEPS) ** 2 / 12
    row, column = np.unravel_index(errors.argmin(), errors.shape)
    return float(lows[row]), float(highs[column])
