"""Models, saved results and a simulated machine, for compare, gate, sweep and report."""

import json
from dataclasses import dataclass, field

import numpy as np

from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.runtime.protocol import Message
from delegatebench.targets import target
from delegatebench.targets.worker import Worker
from tests.support.faults import InProcess


def chain(*steps, named=True):
    """Steps are "ABS" or "ABS:name". No delegate takes a CUMSUM; "Mystery" is a custom op."""
    graph = GraphBuilder()
    value = graph.input((1, 4, 4, 4))
    for step in steps:
        op, _, name = step.partition(":")
        operands = [value, graph.constant(1)] if op == "CUMSUM" else [value]
        value = graph.op(Op.__members__.get(op, op), operands, name=(name or op.lower()) if named else None)
    return graph.model(value)


WHOLE = ("ABS", "NEG", "SQUARE")
SPLIT = ("ABS", "CUMSUM:running_total", "NEG", "SQUARE")


def write_result(path, host="pixel", engine="device", placement=None, backend="hexagon", **measurement):
    """A result with only the contract's keys, as a device's log gives it."""
    result = {
        "model": {"path": "/data/local/tmp/model.tflite", "sha256": None},
        "config": {"backend": backend},
        "placement": placement,
        "measurements": [{"engine": engine, "emulated": engine == "numpy", **measurement}],
    }
    path.write_text(json.dumps({"schema_version": 1, "results": [result], "environment": {"host": host}}))
    return path


def checks(report):
    return {check["name"]: check for check in report["checks"]}


def statuses(report):
    return {check["name"]: check["status"] for check in report["checks"]}


def warning_codes(report):
    return {warning["code"] for warning in report["warnings"]}


@dataclass
class Machine:
    """Real engines in this process, on a clock that drifts, stalls and favours some processes."""

    cost_ms: object  # Of a binding: one time, or several that its runs take in turn. It may raise.
    offsets: float = 0.002
    stalls: float = 0.4  # The share of runs.
    peak_mb: object = lambda binding: 80.0
    init_ms: object = lambda binding: 1.0
    rng: object = field(default_factory=lambda: np.random.default_rng(0))
    turns: list = field(default_factory=list)
    workers: int = 0

    def install(self, monkeypatch):
        monkeypatch.setattr(target, "local_process", lambda engine, *arguments: _Worker(self, engine))
        open_model = Worker.open

        def noting_the_binding(worker, engine, binding, *arguments, **settings):
            worker._driver_of(engine).link.binding = binding
            return open_model(worker, engine, binding, *arguments, **settings)

        monkeypatch.setattr(Worker, "open", noting_the_binding)
        return self


class _Worker(InProcess):
    def __init__(self, machine, engine):
        super().__init__(engine)
        self.machine, self.offset = machine, np.exp(machine.rng.normal(0, machine.offsets))
        machine.workers += 1
        self.service.on_sample = self._sample

    def request(self, message, expected_secs):
        reply = super().request(message, expected_secs)
        if "init_ms" in reply.fields:
            reply.fields["init_ms"] = self.machine.init_ms(self.binding)
        if "ms" in reply.fields:
            reply.fields["ms"] = 1.0
        if "idle_rss_mb" in reply.fields:
            reply.fields["idle_rss_mb"] = 60.0
        return reply

    def _sample(self, arrays, budget, in_one_thread):
        machine, binding = self.machine, self.binding
        machine.turns.append(binding.model.source.label)
        drift = 1 + 0.2 * np.sin(len(machine.turns) / 400)
        stalls = 4 * (machine.rng.random(budget["runs"]) < machine.stalls)
        ms = np.resize(machine.cost_ms(binding), budget["runs"]) * self.offset * drift + stalls
        return Message(
            {"other_cores": None, "peak_rss_mb": machine.peak_mb(binding)}, [(ms * 1e6).astype(np.int64)] * 2
        )


def by_node_count(binding):
    return len(binding.model.subgraphs[0].nodes)
