"""A real runtime that computes chosen nodes wrongly, and models to try it on."""

import io
import threading
from dataclasses import replace

import numpy as np

from delegatebench.analysis.facts import with_tensors
from delegatebench.config.binding import Binding
from delegatebench.engines.link import Link
from delegatebench.engines.litert import engine as litert
from delegatebench.evaluate.checker import Checker
from delegatebench.inputs.calls import call_inputs
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.editing import with_subgraph
from delegatebench.model.encoding import encode
from delegatebench.runtime.protocol import receive, send
from delegatebench.runtime.service import RuntimeService
from delegatebench.targets import target
from delegatebench.targets.numpy_service import NumpyService
from delegatebench.targets.target import Target

WIDTH = 16


class InProcess(Link):
    """A worker in this process, where a test's patches apply. Messages still go through the protocol."""

    one_at_a_time = threading.RLock()  # Engines redirect this process's stderr while they load.

    def __init__(self, engine, *arguments):
        self.service = NumpyService() if engine == "numpy" else RuntimeService()
        self.service.on_pin = lambda arrays, turn: None  # It would pin the tests.

    def request(self, message, expected_secs):
        with self.one_at_a_time:
            return carried(self.service.answer(carried(message)))

    def close(self):
        with self.one_at_a_time:  # Another thread may be running the model that this frees.
            self.service.on_close()


class InProcessTarget(Target):
    """It spares a test the start-up of its workers."""

    def start_link(self, engine, config):
        return InProcess(engine)


def carried(message):
    pipe = io.BytesIO()
    send(pipe, message)
    pipe.seek(0)
    return receive(pipe)


def run_in_process(monkeypatch):
    monkeypatch.setattr(target, "local_process", InProcess)


def checker_of(binding, calls=None):
    return Checker(InProcessTarget().start("numpy", binding.config), binding, calls or call_inputs(binding))


def inject(monkeypatch, name, factor=1.5, when=lambda graph, node: True):
    """From now on the litert engine scales the weights of the node with this name, in any model."""
    create = litert.create

    def create_faulty(binding, *rest):
        model, graph = binding.model, binding.entry.subgraph
        for node in graph.nodes:
            if node.name == name and when(graph, node):
                model = with_subgraph(model, _with_scaled(graph, node.input(1), factor))
        return create(Binding(model, binding.config), *rest)

    run_in_process(monkeypatch)
    monkeypatch.setattr(litert, "create", create_faulty)


def is_fused(graph, node):
    """Whether the node's first input never leaves the delegate."""
    return graph.producer(node.input(0)) is not None and node.input(0) not in graph.outputs


def _with_scaled(graph, weights, factor):
    if weights.quantization:
        stored = weights.quantization
        scaled = replace(weights, quantization=replace(stored, scales=stored.scales * np.float32(factor)))
    else:
        scaled = replace(weights, data=encode(weights.value() * factor, weights.dtype))

    def swap(tensor):
        return scaled if tensor is weights else tensor

    nodes = tuple(with_tensors(node, swap) for node in graph.nodes)
    return replace(graph, tensors=tuple(map(swap, graph.tensors)), nodes=nodes)


def dense_chain(length, *, quantized=False):
    """Rotations, named layer0 and on, so that values and errors neither grow nor fade."""
    rng, builder = np.random.default_rng(0), GraphBuilder()
    if quantized:
        value = builder.input([4, WIDTH], DType.INT8, Quantization.of(0.01))
    else:
        value = builder.input([4, WIDTH])
    for layer in range(length):
        rotation = np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))[0].astype(np.float32)
        if quantized:
            weights = builder.constant(np.round(rotation * 127), DType.INT8, Quantization.of(1 / 127))
        else:
            weights = builder.constant(rotation)
        scale = Quantization.of(rng.uniform(0.02, 0.03)) if quantized else None
        value = builder.op(
            Op.FULLY_CONNECTED, [value, weights, None], quantization=scale, name=f"layer{layer}"
        )
    return builder.model(value)


def drifting_convolutions():
    """Correct runtimes end several steps apart on it."""
    builder, rng = GraphBuilder(), np.random.default_rng(0)
    value = builder.input([1, 16, 16, 8], DType.INT8, Quantization.of(0.02))
    for _ in range(12):
        weights = builder.constant(rng.integers(-127, 128, (8, 1, 1, 8)), DType.INT8, Quantization.of(0.006))
        bias = builder.constant(np.zeros(8), DType.INT32, Quantization.of(0.02 * 0.006))
        value = builder.op(Op.CONV_2D, [value, weights, bias], stride_h=1, stride_w=1)
    return builder.model(value)
