"""`doctor`: which backends and engines work on this host, found by running a small model on each."""

from typing import Any

import numpy as np

from delegatebench.backends.registry import backend_names, get_backend
from delegatebench.config.binding import Binding
from delegatebench.config.loader import load_config
from delegatebench.engines.engine import EngineRequest
from delegatebench.engines.registry import create_engine, why_unavailable
from delegatebench.errors import DelegateBenchError, EngineError, EngineTimeoutError
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.records import Record
from delegatebench.results.report import Envelope
from delegatebench.targets.host import environment
from delegatebench.targets.worker import Worker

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


def probe(backend: str, engine: str) -> Finding:
    """In this process."""
    graph = GraphBuilder()
    value = graph.input((1, 2, 2, 4))
    binding = Binding(graph.model(graph.op(Op.ADD, [value, value])), load_config(backend))
    try:
        runner = create_engine(engine, EngineRequest(binding))
        runner.set_inputs([np.full(value.shape, 1.5, np.float32)])
        runner.invoke()
        (output,) = runner.outputs()
        runner.close()
    except DelegateBenchError as error:
        return _broken(backend, engine, str(error))
    if not (output == 3).all():
        return _broken(backend, engine, f"it added 1.5 and 1.5 to {output.flat[0]}. {_REPAIR}")
    notices = {notice.code: notice.message for notice in runner.notices}
    if "nothing_delegated" in notices:
        return _broken(backend, engine, f"the delegate did not take a float32 ADD. {_REPAIR}")
    detail = runner.runtime
    if engine == "numpy" and backend != "cpu":
        detail += ", emulating the delegate"
    if runner.device:
        detail += f", on {runner.device}"
    if "software_adapter" in notices:
        detail += ": software, so its times say nothing about a GPU"
    return Finding(backend=backend, engine=engine, works=True, detail=detail)


def _diagnose(backend: str, engine: str) -> Finding:
    try:
        reason = why_unavailable(engine, load_config(backend))
    except ImportError as error:
        reason = f"its package does not load ({error}). {_REPAIR}"
    if reason:
        return _broken(backend, engine, reason)
    return probe(backend, engine) if engine == "numpy" else _probe_apart(backend, engine)


def _probe_apart(backend: str, engine: str) -> Finding:
    """A native runtime may crash or hang."""
    worker: Worker[None]
    with Worker("it", timeout=PROBE_TIMEOUT_SECS) as worker:
        try:
            return worker.run(probe, backend, engine)
        except EngineTimeoutError:
            return _broken(backend, engine, f"it gave no answer in {PROBE_TIMEOUT_SECS} s. {_REPAIR}")
        except EngineError as error:
            return _broken(backend, engine, f"{str(error).rstrip('.')}. {_REPAIR}")


def _broken(backend: str, engine: str, message: str) -> Finding:
    """An error's last sentence is its next step."""
    found, _, fix = message.rpartition(". ")
    detail = f"{found}." if found else message
    return Finding(backend=backend, engine=engine, works=False, detail=detail, fix=fix if found else _REPAIR)
