"""Each node's own error, apart from what it inherits.

A node is given the reference's tensors, as the model would store them. The reference's node is given those
same rounded values. What then differs between the two is the node's own doing. Our kernels do that part,
since no runtime lets a node's inputs be replaced. The total error is the real engine's.
"""

from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from delegatebench.analysis.stated_ranges import real_range
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.evaluate.bindings import without_caches
from delegatebench.evaluate.paired import Answers, Callers, answers, stored_inputs
from delegatebench.evaluate.replaying import Replayer
from delegatebench.inputs.feeds import Feed, evenly
from delegatebench.inputs.real_values import is_quantized, to_real, to_stored
from delegatebench.model import Array, DType, Node, Op, Tensor
from delegatebench.model.editing import with_outputs
from delegatebench.progress import advance, announce
from delegatebench.targets.choice import check_room
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.node_errors import Fit, NodeError
from delegatebench.verify.fidelity.pairing import CONVERSIONS, Pairing
from delegatebench.verify.fidelity.ranges import is_variance, to_softmax
from delegatebench.verify.fidelity.weights import node_weights, weights_gap
from delegatebench.verify.tolerance import relative, squared_error

MOST_SAMPLES, LEAST_SAMPLES = 32, 2
_VALUE_BUDGET = 10_000_000  # Over all tensors and samples. Large tensors need few samples to be well known.
_MOST_CHANNELS = 64
_LAYERS_AT_ONCE = 64
_DYNAMIC_OPS = (Op.FULLY_CONNECTED, Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.BATCH_MATMUL, Op.TRANSPOSE_CONV)


def exposing(binding: Binding, tensors: Sequence[Tensor]) -> Binding:
    """With these as its outputs, after its own."""
    graph = binding.entry.subgraph
    outputs = [*graph.outputs, *(tensor for tensor in dict.fromkeys(tensors) if tensor not in graph.outputs)]
    if len(outputs) == len(graph.outputs):
        return binding
    return replace(
        binding,
        model=with_outputs(binding.model, graph.index, outputs),
        config=without_caches(binding.config),
    )


def exposed_interface(interface: Interface, pairs: Mapping[Tensor, Tensor]) -> Interface:
    """Its outputs are the real ones, then the model's tensors in `pairs`, each with the reference's."""
    model, reference = (
        exposing(interface.model, list(pairs)),
        exposing(interface.reference, list(pairs.values())),
    )
    positions = {tensor.index: n for n, tensor in enumerate(reference.entry.subgraph.outputs)}
    by_index = {tensor.index: positions[other.index] for tensor, other in pairs.items()}
    added = [by_index[tensor.index] for tensor in model.entry.subgraph.outputs[len(interface.outputs) :]]
    return Interface(model, reference, interface.inputs, [*interface.outputs, *added])


class LayerSurvey:
    def __init__(self, interface: Interface) -> None:
        self.interface, self.pairing = interface, Pairing(interface)
        self._graph = graph = interface.model.entry.subgraph
        self._pairs = {tensor: pair.reference for tensor, pair in self.pairing.pairs.items()}
        self.errors = {
            tensor: self._node_error(node, tensor)
            for node in graph.nodes
            for tensor in node.outputs
            if tensor in self._pairs and node.op is not Op.DEQUANTIZE and not self._is_shared_rounding(node)
        }
        self.samples = 0

    def chosen(self, total: int) -> Sequence[int]:
        prepared = self.interface.model.prepared.model.subgraphs[self._graph.index]
        values = sum(prepared.tensors[tensor.index].size for tensor in self.errors)
        count = min(MOST_SAMPLES, max(LEAST_SAMPLES, _VALUE_BUDGET // max(1, values)))
        return evenly(total, count)

    def run(self, target: Target, callers: Callers, samples: Feed, indices: Sequence[int]) -> None:
        model, reference = _for_numpy(self.interface.model), _for_numpy(self.interface.reference)
        for binding in (model, reference):
            check_room("numpy", binding)
        computed = {tensor: self._pairs[tensor] for tensor in self.errors}
        exposed = exposed_interface(self.interface, computed)
        with target.start("numpy", model.config) as ours, target.start("numpy", reference.config) as theirs:
            for done, index in enumerate(indices):  # One at a time, since each holds every tensor.
                announce(f"Running {samples.name(index)} with every layer exposed")
                (each,) = answers(callers, exposed, samples, [index], "")
                for step, steps in self._add(each, exposed, (ours, model), (theirs, reference)):
                    advance("Looking at the layers", done * steps + step, len(indices) * steps)
                del each

    def _add(
        self, each: Answers, exposed: Interface, ours: tuple[Worker, Binding], theirs: tuple[Worker, Binding]
    ) -> Iterator[tuple[int, int]]:
        """Some layers at a time, which spares memory. Yields how many are done, and how many there are."""
        graph, inputs = self._graph, [each.inputs[position] for position in self.interface.inputs]
        tensors = [graph.tensors[tensor.index] for tensor in exposed.model.entry.subgraph.outputs]
        observed = dict(zip(tensors, each.model, strict=True))
        truth = dict(zip(tensors, each.reference, strict=True)) | dict(zip(graph.inputs, inputs, strict=True))
        given = {
            tensor.index: to_stored(_without_nan(truth[tensor]), tensor).reshape(observed[tensor].shape)
            for tensor, error in self.errors.items()
            if error.node.op not in CONVERSIONS and truth[tensor].size == observed[tensor].size
        }
        model = self._replayer(*ours, inputs, given, given.__getitem__)
        known = model.values(tensor for tensor in self._pairs if tensor.index not in given) | given
        held = {tensor: known[tensor.index] for tensor in self._pairs if tensor.index in known}
        held |= zip(graph.inputs, stored_inputs(self.interface.model, inputs), strict=True)
        read = {self._pairs[tensor].index: tensor for tensor in self._replacing(held)}
        reference = self._replayer(
            *theirs, each.inputs, read, lambda index: self._as_read(read[index], held[read[index]])
        )
        layers = list(self.errors)
        for start in range(0, len(layers), _LAYERS_AT_ONCE):
            yield start, len(layers)
            some = layers[start : start + _LAYERS_AT_ONCE]
            alone, ideal = model.values(some), reference.values(self._pairs[tensor] for tensor in some)
            for tensor in some:
                error, other = self.errors[tensor], self._pairs[tensor]
                if error.node.op in CONVERSIONS:
                    wanted = (
                        to_real(held[source], source) if (source := error.node.input(0)) in held else None
                    )
                else:
                    wanted = to_real(ideal[other.index], other) if other.index in ideal else None
                if tensor.index not in alone or wanted is None or wanted.size != alone[tensor.index].size:
                    continue
                error.add(to_real(alone[tensor.index], tensor), wanted, truth[tensor], observed[tensor])
                for fit in error.inputs:
                    if is_quantized(fit.tensor):
                        fit.add(truth[fit.tensor], truth[fit.tensor])
                    elif fit.tensor in held:
                        fit.add_dynamic(held[fit.tensor])
        self.samples += 1

    def _replayer(
        self,
        worker: Worker,
        binding: Binding,
        real: Sequence[Array],
        given: Collection[int],
        value_of: Callable[[int], Array],
    ) -> Replayer:
        inputs = stored_inputs(binding, real)
        if not self.samples:
            worker.open("numpy", binding, inputs)
        return Replayer(worker, binding, inputs, given, value_of)

    def _replacing(self, held: Container[Tensor]) -> Iterator[Tensor]:
        """The tensors whose values the reference's nodes read in place of their own.

        A quantized input is left as it was, so that its rounding counts towards the node that reads it.
        """
        for tensor in self._pairs:
            is_read = any(node.op not in CONVERSIONS for node in self._graph.consumers(tensor))
            if is_read and tensor in held and tensor not in self._graph.inputs:
                yield tensor

    def _as_read(self, tensor: Tensor, stored: Array) -> Array:
        other = self._pairs[tensor]
        value = to_stored(_without_nan(to_real(stored, tensor)), other)
        return (
            value.reshape(other.shape) if other.shape != tensor.shape and value.size == other.size else value
        )

    def _is_shared_rounding(self, node: Node) -> bool:
        """A QUANTIZE that the reference has too."""
        readers = self.interface.reference.entry.subgraph.consumers
        return node.op is Op.QUANTIZE and any(
            other.op is Op.QUANTIZE and real_range(other.output) == real_range(node.output)
            for other in readers(self._pairs[node.output])
        )

    def _node_error(self, node: Node, tensor: Tensor) -> NodeError:
        graph, first = self._graph, node.present_inputs[0]
        inputs = [
            Fit(source)
            for source in node.present_inputs
            if source in graph.inputs and is_quantized(source) and node.op not in CONVERSIONS
        ]
        has_integer_weights = any(t.quantization or t.block_quantization for t in node.present_inputs)
        if node.op in _DYNAMIC_OPS and first.dtype is DType.FLOAT32 and has_integer_weights:
            inputs.append(Fit(first))
        error = NodeError(node, Fit(tensor), inputs, is_variance=is_variance(graph, tensor))
        if node.op is Op.PADV2:
            error.may_hold = "padding"
        elif to_softmax(graph, tensor):
            error.may_hold = "mask"
        if other := self.pairing.nodes.get(node):
            theirs = node_weights(self.interface.reference.entry.subgraph, other)
            ours = sorted(node_weights(graph, node).items(), key=lambda item: -item[1].tensor.size)
            gaps = [gap for at, weights in ours if at in theirs and (gap := weights_gap(weights, theirs[at]))]
            if gaps:
                error.weights_error = relative(gaps[0][0] ** 2, gaps[0][1] ** 2)
                error.bias_gap = max((gap for gap, _ in gaps[1:]), default=0)
                if (at := ours[0][0]) in theirs:
                    error.channel_error = _channel_error(node, ours[0][1].tensor, theirs[at].tensor)
        return error


def _without_nan(values: Array) -> Array:
    """Not a copy, unless it has one."""
    has_nan = values.dtype.kind in "fc" and np.isnan(values).any()
    return np.nan_to_num(values, posinf=np.inf, neginf=-np.inf) if has_nan else values


def _channel_error(node: Node, ours: Tensor, theirs: Tensor) -> float:
    """One large filter can round all the others away, and hardly move the error of the whole."""
    if not (is_quantized(ours) and ours.rank > 1 and ours.shape == theirs.shape) or (
        theirs.quantization and not theirs.scale
    ):
        return 0
    axis = -1 if node.op in (Op.DEPTHWISE_CONV_2D, Op.BATCH_MATMUL) else 0
    channels = list(evenly(ours.shape[axis], _MOST_CHANNELS))
    got, wanted = (
        np.moveaxis(to_real(tensor.value().take(channels, axis), tensor), axis, 0)
        for tensor in (ours, theirs)
    )
    return float(np.median([relative(*squared_error(*pair)) for pair in zip(got, wanted, strict=True)]))


def _for_numpy(binding: Binding) -> Binding:
    """Our kernels round as the delegate does, where they can emulate it."""
    config = without_caches(binding.config)
    if "numpy" not in config.delegate.engines:
        config = Config(
            backend="cpu", threads=config.threads, signature=config.signature, inputs=config.inputs
        )
    return Binding(binding.model, config)
