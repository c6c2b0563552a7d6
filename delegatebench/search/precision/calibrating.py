"""Running a model over the calibration samples, to show its tensors to the quantizer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.evaluate.bindings import on_default_delegate
from delegatebench.evaluate.layers import exposing
from delegatebench.evaluate.paired import stored_inputs
from delegatebench.inputs.feeds import Blank, Feed
from delegatebench.inputs.padding import with_padded_masks
from delegatebench.inputs.real_values import to_real
from delegatebench.model import Array, Model, Op, Tensor
from delegatebench.progress import advance
from delegatebench.quantize.layers import Layer
from delegatebench.quantize.observations import Covariance, Values
from delegatebench.quantize.quantizer import Quantizer
from delegatebench.quantize.units import Units
from delegatebench.targets.choice import REAL_ENGINE
from delegatebench.targets.target import Target

_ANY_REACH = 4
_PADDED_SAMPLES = 4


@dataclass(frozen=True)
class Calibrator:
    """On this host's XNNPACK, whatever the model is for."""

    target: Target
    feed: Feed
    indices: Sequence[int]
    blank: Blank | None = None

    def quantizer(self, model: Model, units: Units) -> Quantizer:
        dense = {layer.source for layer in units.layers if layer.node.op is Op.FULLY_CONNECTED}
        values: dict[int, Values] = {}
        for tensor, value in self._values(
            model, [*units.watched, *units.graph.inputs, *units.graph.outputs], values, "Calibrating"
        ):
            if value.dtype.kind == "f":
                if tensor.index not in values:
                    values[tensor.index] = Values(max([1, *value.shape[-1:]]), keeps_rows=tensor in dense)
                values[tensor.index].add(value)
        return Quantizer(model, units, values)

    def covariances(self, quantizer: Quantizer) -> dict[Layer, Covariance]:
        """Dense layers that read one tensor share theirs."""
        found: dict[Layer, Covariance] = {}
        by_source: dict[Tensor, dict[Layer | None, Covariance]] = {}
        for layer in quantizer.units.layers:
            if (
                layer.mixes_channels
                and layer.node.op is not Op.TRANSPOSE_CONV
                and layer.node not in quantizer.masked
            ):
                shared = by_source.setdefault(layer.source, {})
                key = None if layer.node.op is Op.FULLY_CONNECTED else layer
                found[layer] = shared[key] = shared.get(key) or Covariance(layer)
        for tensor, value in self._values(
            quantizer.model, list(by_source), quantizer.values, "Measuring covariances"
        ):
            for covariance in by_source[tensor].values():
                covariance.add(value)
        return found

    @cached_property
    def _padded(self) -> list[list[Array]]:
        """Where every sample fills its mask, some that do not. Otherwise the mask would get no range."""
        found: list[list[Array]] = []
        for index in self.indices:
            if not (sample := with_padded_masks(self.feed.binding, self.feed.real(index), index)):
                return []
            found = [*found, sample][:_PADDED_SAMPLES]
        return found

    def _values(
        self, model: Model, tensors: Sequence[Tensor], seen: Mapping[int, Values], activity: str
    ) -> Iterator[tuple[Tensor, Array]]:
        """The blank comes last, and only its values that are near those `seen` by then."""
        plain = Binding(model, on_default_delegate(self.feed.binding.config))
        graph, tensors = plain.entry.subgraph, list(dict.fromkeys(tensors))
        binding = exposing(plain, [tensor for tensor in tensors if tensor not in graph.inputs])
        shown = [tensor.index for tensor in (*graph.inputs, *binding.entry.subgraph.outputs)]
        with self.target.start(REAL_ENGINE, binding.config) as worker:
            count, blanks = len(self.indices) + len(self._padded), [self.blank.real(0)] if self.blank else []
            for done, real in enumerate(chain(map(self.feed.real, self.indices), self._padded, blanks)):
                advance(activity, done, count + len(blanks))
                inputs = stored_inputs(binding, real)
                if not done:
                    worker.open(REAL_ENGINE, binding, inputs)
                values = dict(
                    zip(shown, [*inputs, *worker.call(inputs, binding.config.signature)], strict=True)
                )
                for tensor in tensors:
                    value = to_real(values[tensor.index], tensor)
                    if done < count or (tensor.index in seen and seen[tensor.index].is_near(value)):
                        yield tensor, value
                del values


def uncalibrated(model: Model, units: Units) -> Quantizer:
    """Its models are only ever timed. The time does not depend on the ranges, and their outputs are wrong."""
    any_values = Values(1)
    any_values.add(np.array([[-_ANY_REACH], [_ANY_REACH]]))
    return Quantizer(model, units, {tensor.index: any_values for tensor in units.watched}, clips=False)
