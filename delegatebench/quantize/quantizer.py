"""A model, what was seen of its values, and the methods that turn those into scales and weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from delegatebench.model import Array, Model, Node, Op, Tensor
from delegatebench.quantize.gains import best_gains, reading
from delegatebench.quantize.layers import Layer, Precision
from delegatebench.quantize.observations import Covariance, Values
from delegatebench.quantize.ops import activations
from delegatebench.quantize.ranges import Ranges
from delegatebench.quantize.rounding import Rounded, rounded
from delegatebench.quantize.units import Units

_WORTH_A_NODE = 0.7  # Of the error that is left.


@dataclass(frozen=True, eq=False)
class Quantizer:
    """It keeps what it has worked out, so that many mixes of precisions cost little more than one."""

    model: Model
    units: Units
    values: Mapping[int, Values]  # By tensor, for those that the units watch.
    covariances: Mapping[Layer, Covariance] = field(default_factory=dict)  # These layers get GPTQ.
    clips: bool = True
    smooths: bool = False  # A dynamic layer's input may get gains first (SmoothQuant).
    _rounded: dict[tuple[Layer, float, bool], Rounded] = field(default_factory=dict, init=False)
    _gains: dict[Tensor, Array | None] = field(default_factory=dict, init=False)

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.units, self.values, clips=self.clips)

    @cached_property
    def masked(self) -> set[Node]:
        """The nodes that meet a mask, which would vanish in int8."""
        return {
            node
            for node in self.units.owners
            if any(map(self.ranges.is_masked, (*activations(self.units.graph, node), *node.outputs)))
        }

    def gains(self, layer: Layer) -> Array | None:
        """For a dynamic layer's input. Layers that read one tensor share them, and so one MUL."""
        source = layer.source
        if not (self.smooths and layer.mixes_channels):
            return None
        if source not in self._gains:
            readers = [each for each in self.units.layers if each.source is source and each.mixes_channels]
            found = best_gains([reading(each, self.values, is_dynamic=True) for each in readers])
            self._gains[source] = found.values if found.error < _WORTH_A_NODE * found.error_before else None
        return self._gains[source]

    def weights(self, layer: Layer, precision: Precision) -> Rounded:
        gains = self.gains(layer) if precision is Precision.DYNAMIC else None
        scale = float(self.ranges.of(layer.source).scales[0]) if precision is Precision.STATIC else 0
        key = layer, scale, gains is not None
        if key not in self._rounded:
            # Many integer runtimes take only one scale for a dense layer.
            has_one_scale = layer.node.op is Op.GATHER or (
                self.units.is_whole and layer.node.op is Op.FULLY_CONNECTED
            )
            self._rounded[key] = rounded(
                layer,
                None if layer.is_table else self.values[layer.source.index],
                self.covariances.get(layer),
                gains=gains,
                input_scale=scale,
                per_channel=not has_one_scale,
            )
        return self._rounded[key]
