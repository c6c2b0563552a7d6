"""Mixes as models that hold no node which the backend refuses."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from delegatebench.config.binding import Binding
from delegatebench.model import Model, Node
from delegatebench.partitioning.planner import predict
from delegatebench.quantize.layers import Precision
from delegatebench.quantize.quantizer import Quantizer
from delegatebench.quantize.units import Units
from delegatebench.quantize.writing import Quantized, write
from delegatebench.search.precision.mixing import Mix

_MOST_TRIES = 4


@dataclass
class Placement:
    """It learns what is refused from the models that it writes. All must have one list of layers."""

    binding: Binding
    barred: dict[tuple[int, Precision], str] = field(default_factory=dict)  # By unit, with the reason.
    _kept: set[tuple[str, str]] = field(default_factory=set)  # Weightless nodes, by op and name.
    _left_before: dict[Units, set[int]] = field(default_factory=dict)

    def written(self, quantizer: Quantizer, mix: Mix) -> tuple[Quantized, Mix]:
        """With the mix that it has: a unit stays as it is stored where its precision is barred."""
        units = quantizer.units
        for unit, layer in enumerate(units.layers):
            if layer.node in quantizer.masked and not layer.is_table:
                for precision in (Precision.STATIC, Precision.DYNAMIC):
                    self.barred[unit, precision] = "it meets a mask, which int8 would lose"
        for _ in range(_MOST_TRIES):
            mix = tuple(Precision.STORED if pair in self.barred else pair[1] for pair in enumerate(mix))
            kept = self._kept_of(units)
            quantized = write(quantizer, mix, kept)
            if not (refused := dict(self._refused(quantizer, quantized))):
                return quantized, mix
            for node, why in refused.items():
                if node in units.layer_of or node in kept:
                    self.barred[units.owners[node], mix[units.owners[node]]] = why
                else:
                    self._kept.add((node.op_name, node.name))
        mix = (Precision.STORED,) * len(mix)
        return write(quantizer, mix), mix

    def unchecked(self, quantizer: Quantizer, mix: Mix) -> Model:
        """Sooner, by what is known so far."""
        return write(quantizer, mix, self._kept_of(quantizer.units)).model

    def _kept_of(self, units: Units) -> set[Node]:
        return {node for node in units.owners if (node.op_name, node.name) in self._kept}

    def _refused(self, quantizer: Quantizer, quantized: Quantized) -> Iterator[tuple[Node, str]]:
        """A table or a uint8 node that was refused as it was stored loses nothing in int8."""
        units = quantizer.units
        if units not in self._left_before:
            left = set(self._left(quantizer.model))
            if not any(layer.is_uint8 for layer in units.layers):
                left &= {layer.node.index for layer in units.layers if layer.is_table}
            self._left_before[units] = left
        for index, why in self._left(quantized.model).items():
            origin = quantized.origins[index]
            if index in quantized.written and origin.index not in self._left_before[units]:
                yield origin, f"{self.binding.config.backend} refuses it in int8{why and ': '}{why}"

    def _left(self, model: Model) -> dict[int, str]:
        backend = self.binding.config.delegate
        if not (backend.rules or backend.compiler):
            return {}
        plan = predict(replace(self.binding, model=model), advise=False)
        return {
            node.index: reasons[0].message
            for subgraph, node in plan.counted_nodes()
            if subgraph == plan.subgraph
            and (reasons := (*node.later_failures, *node.reasons))
            and node.status != "dropped"
        }
