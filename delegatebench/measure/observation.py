"""What one engine did with one model. It is gathered as it happens, and stored as a Measurement."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.engines.engine import ProfileRow
from delegatebench.errors import EngineError
from delegatebench.inputs.calls import Calls
from delegatebench.measure.memory import memory_split
from delegatebench.measure.ratio import levels_of, levels_of_summary
from delegatebench.measure.statistics import combined, steady_state
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Plan
from delegatebench.results.compare import Statistic
from delegatebench.results.device import Device, Thermal
from delegatebench.results.report import Agreement, Failure, Measurement, OutputHealth
from delegatebench.targets.driver import Inference, Status, Timings
from delegatebench.targets.worker import Worker


@dataclass
class TimedProcess:
    startup_ms: float  # Init and the first inference.
    turns: list[Timings] = field(default_factory=list)

    @property
    def peak_rss_mb(self) -> float | None:
        return self.turns[-1].peak_rss_mb

    @cached_property
    def levels(self) -> dict[Statistic, float]:
        if summaries := [turn.summary for turn in self.turns if turn.summary]:
            return levels_of_summary(combined(summaries).latency_ms)
        return levels_of(np.concatenate([turn.own_nanoseconds for turn in self.turns]))


@dataclass(eq=False)
class Observation:
    engine: str
    binding: Binding
    status: Status | None = None
    first: Inference | None = None  # Before any variable has changed.
    outputs: Calls = ()  # Of the first inference and those that `start` added to it.
    processes: list[TimedProcess] = field(default_factory=list)
    agreement: Agreement | None = None
    health: tuple[OutputHealth, ...] | None = None
    profile: list[ProfileRow] | None = None
    error: EngineError | None = None
    device: Device | None = None
    before: Thermal | None = None  # The device's state, around all of the timing.
    after: Thermal | None = None
    why_no_outputs: str | None = None
    others: Sequence[Binding] = ()  # Signatures that ran in the same process.

    def start(self, worker: Worker, inputs: Sequence[Array], *later: Sequence[Array]) -> Inference:
        """Prepares the model in the worker and runs it once, then once more on each of `later`."""
        self.device = worker.target.device(self.engine, self.binding.config)
        worker.open(self.engine, self.binding, inputs)
        self.first, self.status = worker.invoke(), worker.status()
        self.why_no_outputs = worker.driver.can.why_no_outputs
        if self.why_no_outputs:
            return self.first
        self.outputs = [
            self.first.outputs,
            *(worker.call(values, self.binding.config.signature) for values in later),
        ]
        if later:
            worker.feed(inputs, self.binding.config.signature)
        return self.first

    @property
    def startup_ms(self) -> float:
        assert self.status and self.first
        return self.status.init_ms + self.first.ms

    @property
    def is_emulated(self) -> bool:
        return self.engine == "numpy" and self.binding.config.backend != "cpu"

    @property
    def placement(self) -> Plan | None:
        return self.status.placement if self.status else None

    @property
    def notices(self) -> tuple[Notice, ...]:
        return self.status.notices if self.status else ()

    @property
    def nanoseconds(self) -> Array:
        return np.concatenate([turn.nanoseconds for process in self.processes for turn in process.turns])

    @property
    def runs(self) -> int:
        return sum(turn.runs for process in self.processes for turn in process.turns)

    def steady_state(self) -> dict[str, Any]:
        """The fields of a Measurement that come from the timing."""
        summaries = [turn.summary for process in self.processes for turn in process.turns if turn.summary]
        return vars(combined(summaries)) if summaries else steady_state(self.nanoseconds)

    @property
    def typical_ms(self) -> float:
        latency = self.steady_state()["latency_ms"]
        return float(latency.median or latency.mean)

    def measurement(self) -> Measurement:
        """Start-up is the first process's; latency is over the samples of all of them."""
        device = self.device and self.device.model_copy(update={"before": self.before, "after": self.after})
        if self.error:
            return Measurement(
                engine=self.engine, emulated=self.is_emulated, device=device, error=Failure.of(self.error)
            )
        fields: dict[str, Any] = {}
        if status := self.status:
            fields |= {"runtime": status.runtime, "adapter": status.adapter, "placement": status.placement}
        if status and self.first and self.processes:
            peak_mb = max(filter(None, (process.peak_rss_mb for process in self.processes)), default=None)
            fields |= {
                "init_ms": status.init_ms,
                "first_ms": self.first.ms,
                "idle_rss_mb": status.idle_rss_mb,
                "peak_rss_mb": peak_mb,
                "memory": memory_split(self.engine, status, [self.binding, *self.others], peak_mb),
                "cache": status.cache,
                **self.steady_state(),
            }
            if stage := self.binding.stage:
                fields["tokens_per_s"] = stage.tokens / self.typical_ms * 1e3
        return Measurement(
            engine=self.engine,
            emulated=self.is_emulated,
            device=device,
            agreement=self.agreement,
            outputs=self.health,
            profile=self.profile,
            **fields,
        )
