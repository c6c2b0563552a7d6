"""`doctor`: which backends and engines work on this host, found by running a small model on each."""

from typing import Any

import numpy as np

from delegatebench.backends.registry import backend_names, get_backend
from delegatebench.config.binding import Binding
from delegatebench.config.loader import load_config
from delegatebench.errors import DelegateBenchError, EngineError, EngineTimeoutError
from delegatebench.measure.observation import Observation
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.records import Record
from delegatebench.results.report import Envelope
from delegatebench.targets.host import environment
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


def check_host() -> Checkup:
    return Checkup(findings=tuple(diagnose()), environment=environment())


def diagnose() -> list[Finding]:
    """One finding for each backend and each engine that can run it. It loads no delegate library."""
    return [_diagnose(name, engine) for name in backend_names() for engine in get_backend(name).engines]


def _diagnose(backend: str, engine: str) -> Finding:
    try:
        return Finding(backend=backend, engine=engine, works=True, detail=_probe(backend, engine))
    except ImportError as cause:
        error: DelegateBenchError = EngineError(f"its package does not load ({cause}).")
    except EngineTimeoutError:
        error = EngineError(f"it gave no answer in {PROBE_TIMEOUT_SECS} s.")
    except DelegateBenchError as cause:
        error = cause
    return Finding(
        backend=backend, engine=engine, works=False, detail=error.problem, fix=error.fix or _REPAIR
    )


def _probe(backend: str, engine: str) -> str:
    """Adds two numbers on the engine, and says what did that."""
    target, graph = Target(timeout=PROBE_TIMEOUT_SECS), GraphBuilder()
    value = graph.input((1, 2, 2, 4))
    binding = Binding(graph.model(graph.op(Op.ADD, [value, value])), load_config(backend))
    if reason := target.why_unavailable(engine, binding.config):
        raise reason
    observation = Observation(engine, binding)
    with target.start(engine, binding.config) as worker:
        (output,) = observation.start(worker, [np.full(value.shape, 1.5, np.float32)]).outputs
    if not (output == 3).all():
        raise EngineError(f"it added 1.5 and 1.5 to {output.flat[0]}.")
    found, codes = observation.measurement(), {notice.code for notice in observation.notices}
    if "nothing_delegated" in codes:
        raise EngineError("the delegate did not take a float32 ADD.")
    detail = str(found.runtime)
    if found.emulated:
        detail += ", emulating the delegate"
    if found.device:
        detail += f", on {found.device}"
    if "software_adapter" in codes:
        detail += ": software, so its times say nothing about a GPU"
    return detail
