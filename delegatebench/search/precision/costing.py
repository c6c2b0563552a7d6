"""What each unit costs in each precision: by a profile, or where nothing can be timed, by its work."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from delegatebench.analysis.costs import node_macs
from delegatebench.config.binding import Binding
from delegatebench.errors import EngineError
from delegatebench.model import Array, Op
from delegatebench.progress import announce
from delegatebench.quantize.layers import Layer, Precision
from delegatebench.quantize.quantizer import Quantizer
from delegatebench.quantize.units import Units
from delegatebench.quantize.writing import Quantized
from delegatebench.search.precision.mixing import Costs, Mix
from delegatebench.search.precision.placing import Placement
from delegatebench.search.stopwatch import Stopwatch

_WHOLE_FILE = 0.1  # Of the fastest time. Size vies with speed only for the allowed error.
_LEAST_SAVING = 0.03  # Less may be the profile's noise.
_INT8_WORK = 0.25  # Where nothing can be timed.
_CONVERSION_MACS = 8  # For each value, where no profile shows one.
_CONVERSIONS = (Op.QUANTIZE, Op.DEQUANTIZE)


def unit_macs(binding: Binding, units: Units) -> Array:
    """Of each unit's layer."""
    nodes = binding.prepared.model.subgraphs[units.graph.index].nodes
    macs = (node_macs(binding.prepared, units.graph.index, nodes[layer.node.index]) for layer in units.layers)
    return np.array([each or 0 for each in macs], float)


class Costing:
    """Times each precision on a model that has it throughout."""

    def __init__(self, quantizer: Quantizer, placement: Placement, stopwatch: Stopwatch | None) -> None:
        self._quantizer, self._placement, self._stopwatch = quantizer, placement, stopwatch
        self._units, self._binding = quantizer.units, placement.binding
        self._macs = unit_macs(self._binding, self._units)
        self._value_cost = _CONVERSION_MACS / max(1, self._macs.sum())
        self.times: list[dict[Precision, float]] = [{} for _ in self._units.layers]
        self.is_timed, self._measured = bool(stopwatch), dict[Mix, float]()
        self._rest = 0.0  # Of the nodes that are in no unit.
        for precision in (Precision.STORED, Precision.STATIC, *[Precision.DYNAMIC] * bool(stopwatch)):
            self._measure(precision)

    def time_of(self, costs: Costs) -> float:
        """Of the cheapest mix, over the original's. It is measured, since picking by a profile flatters."""
        mix = tuple(Precision.STORED if each is Precision.WEIGHTS else each for each in costs.cheapest())
        if not self._stopwatch:
            return Costs(self.times, costs.borders).of(mix)
        if mix not in self._measured:
            announce("Timing the fastest mix")
            self._measured[mix] = self._stopwatch.ratio(
                self._placement.written(self._quantizer, mix)[0].model
            )
        return self._measured[mix]

    def costs(self) -> Costs:
        layers, units = self._units.layers, list[dict[Precision, float]]()
        for layer, times in zip(layers, self.times, strict=True):
            own = dict(times)
            if own.get(Precision.DYNAMIC, 0) > (1 - _LEAST_SAVING) * own[Precision.STORED]:
                del own[Precision.DYNAMIC]
            # A CPU delegate unpacks the weights once, as it starts.
            if (
                Precision.WEIGHTS in layer.precisions
                and self._stopwatch
                and self._binding.config.delegate.runs_on_cpu
            ):
                own[Precision.WEIGHTS] = own[Precision.STORED]
            units.append(own)
        costs = Costs(units, self._borders())
        # Each loses more than the next, and is not worth that for next to nothing.
        without_static = costs.without(Precision.STATIC)
        in_float = without_static.without(Precision.DYNAMIC)
        for precision, one, other in (
            (Precision.STATIC, costs, without_static),
            (Precision.DYNAMIC, without_static, in_float),
        ):
            if self.time_of(one) > (1 - _LEAST_SAVING) * self.time_of(other):
                costs = costs.without(precision)
        byte = _WHOLE_FILE * self.time_of(costs) / self._binding.model.source.size
        priced = [
            {each: cost + byte * _bytes(layer, each) for each, cost in own.items()}
            for layer, own in zip(layers, costs.units, strict=True)
        ]
        return Costs(priced, costs.borders)

    def _borders(self) -> dict[tuple[int, int], float]:
        """A tensor is converted once, however many read it."""
        tensors = self._binding.prepared.model.subgraphs[self._units.graph.index].tensors
        readers, borders = defaultdict(set), defaultdict[tuple[int, int], float](float)
        for first, second, tensor in self._units.borders():
            readers[first, tensor.index].add(second)
        for (first, index), seconds in readers.items():
            for second in seconds:
                borders[first, second] += tensors[index].size * self._value_cost / len(seconds)
        return borders

    def _measure(self, precision: Precision) -> None:
        mix = tuple(
            precision if precision in layer.precisions else Precision.STORED for layer in self._units.layers
        )
        if precision not in mix:
            return
        announce(f"Profiling the layers: {precision}" if self._stopwatch else f"Placing {precision}")
        quantized, mix = self._placement.written(self._quantizer, mix)
        if not self._stopwatch:
            times = (
                self._macs / max(1, self._macs.sum()) * (1 if precision is Precision.STORED else _INT8_WORK)
            )
        else:
            try:
                whole = self._measured[mix] = self._stopwatch.ratio(quantized.model)
            except EngineError:
                if precision is Precision.STORED:
                    raise
                return
            times = self._shares(quantized, whole)
            if precision is Precision.STORED:
                self._rest = max(0, whole - times.sum())
            elif (unexplained := whole - times.sum() - self._rest) > 0:
                own_times = times * [each is precision for each in mix]
                times += unexplained * own_times / (own_times.sum() or 1)
            times = self._pooled(times)
        for own, time, taken in zip(self.times, times.tolist(), mix, strict=True):
            if taken is precision:
                own[precision] = time

    def _pooled(self, times: Array) -> Array:
        """Units that do the same work get one time, which has less noise."""
        tensors, work = (
            self._binding.prepared.model.subgraphs[self._units.graph.index].tensors,
            defaultdict(list),
        )
        for node, unit in self._units.owners.items():
            work[unit].append(
                (node.op, *(tensors[each.index].shape for each in (*node.present_inputs, *node.outputs)))
            )
        alike = defaultdict(list)
        for unit, nodes in work.items():
            alike[tuple(nodes)].append(unit)
        for units in alike.values():
            times[units] = np.median(times[units])
        return times

    def _shares(self, quantized: Quantized, whole: float) -> Array:
        """Each unit's part of the whole. A delegate that shows no nodes has it shared out by their MACs."""
        assert self._stopwatch
        index, owners = self._units.graph.index, self._units.owners
        graph, times = quantized.model.subgraphs[index], np.zeros(len(self._macs))
        rows = self._stopwatch.profile(quantized.model)
        scale, converting = whole / (sum(row.ms for row in rows) or 1), np.zeros(2)
        for row in (row for row in rows if row.subgraph == index and row.nodes):
            origins = {quantized.origins[n] for n in row.nodes}
            layers: Sequence[int] = [owners[each] for each in origins if each in self._units.layer_of]
            if units := layers or [owners[each] for each in origins if each in owners][:1]:
                weights = self._macs[units] + 1
                times[units] += row.ms * scale * weights / weights.sum()
            if len(row.nodes) == 1 and (node := graph.nodes[row.nodes[0]]).op in _CONVERSIONS:
                converting += row.ms * scale, node.output.size
        unseen = self._macs * (times == 0)
        times += scale * sum(row.ms for row in rows if not row.nodes) * unseen / (unseen.sum() or 1)
        if converting.all():
            self._value_cost = converting[0] / converting[1]
        return times if times.any() else whole * self._macs / max(1, self._macs.sum())


def _bytes(layer: Layer, precision: Precision) -> int:
    return layer.stored_weights.nbytes if precision is Precision.STORED else layer.stored_weights.size
