"""`doctor`: which backends and engines work on this host, found by running a small model on each."""

from dataclasses import replace
from typing import Any

import numpy as np

from delegatebench import codes
from delegatebench.backends.registry import backend_names, get_backend
from delegatebench.config.binding import Binding
from delegatebench.config.loader import load_config
from delegatebench.config.schema import Config
from delegatebench.errors import DelegateBenchError, EngineError, EngineTimeoutError
from delegatebench.inputs.real_values import to_real, to_stored
from delegatebench.measure.observation import Observation
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.partitioning.planner import predict
from delegatebench.records import Record
from delegatebench.results.report import Envelope
from delegatebench.targets.target import Target

PROBE_TIMEOUT_SECS = 60

_REPAIR = "Reinstall the runtime's package, and check the GPU driver if it is gpu."


class Finding(Record):
    backend: str
    engine: str
    works: bool
    detail: str
    fix: str | None = None


class Checkup(Envelope):
    command: str = "doctor"
    findings: tuple[Finding, ...]
    environment: dict[str, Any]


def check_host(target: Target | None = None) -> Checkup:
    target = target or Target()
    return Checkup(findings=tuple(diagnose(target)), environment=target.environment())


def diagnose(target: Target | None = None) -> list[Finding]:
    """One finding for each backend and each engine that can run it. It loads no delegate library."""
    target = replace(target or Target(), timeout=PROBE_TIMEOUT_SECS)
    return [
        _diagnose(target, name, engine)
        for name in backend_names()
        for engine in (target.engines if target.is_device else get_backend(name).engines)
    ]


def _diagnose(target: Target, backend: str, engine: str) -> Finding:
    try:
        return Finding(backend=backend, engine=engine, works=True, detail=_probe(target, backend, engine))
    except ImportError as cause:
        error: DelegateBenchError = EngineError(f"its package does not load ({cause}).")
    except EngineTimeoutError:
        error = EngineError(f"it gave no answer in {PROBE_TIMEOUT_SECS} s.")
    except DelegateBenchError as cause:
        error = cause
    return Finding(
        backend=backend, engine=engine, works=False, detail=error.problem, fix=error.fix or _REPAIR
    )


def _sum_for(config: Config) -> Binding:
    """Two ADDs in a row, since some delegates leave a lone node. In int8 if the delegate takes no floats."""
    for dtype, quantization in ((DType.FLOAT32, None), (DType.INT8, Quantization.of(0.25))):
        graph = GraphBuilder()
        value = graph.input((1, 2, 2, 4), dtype, quantization)
        zeros = graph.constant(np.zeros(value.shape), dtype, quantization)
        binding = Binding(graph.model(graph.op(Op.ADD, [graph.op(Op.ADD, [value, value]), zeros])), config)
        if not config.delegate.rules or predict(binding, advise=False).coverage.delegated_nodes:
            break
    return binding


def _probe(target: Target, backend: str, engine: str) -> str:
    """Adds two numbers on the engine, and says what did that."""
    binding = _sum_for(load_config(backend))
    (value,), (total,) = binding.entry.subgraph.inputs, binding.entry.subgraph.outputs
    inputs = [to_stored(np.full(value.shape, 1.5, np.float32), value)]
    if reason := target.why_unavailable(engine, binding.config):
        raise reason
    observation = Observation(engine, binding)
    with target.start(engine, binding.config) as worker:
        outputs = observation.start(worker, inputs).outputs
    if outputs and not (to_real(outputs[0], total) == 3).all():
        raise EngineError(f"it added 1.5 and 1.5 to {to_real(outputs[0], total).flat[0]}.")
    found, warned = observation.measurement(), {notice.code for notice in observation.notices}
    if codes.NOTHING_DELEGATED in warned:
        raise EngineError("the delegate did not take an ADD.")
    detail = str(found.runtime)
    if found.emulated:
        detail += ", emulating the delegate"
    if found.adapter:
        detail += f", on {found.adapter}"
    if codes.SOFTWARE_ADAPTER in warned:
        detail += ": software, so its times say nothing about a GPU"
    return detail
