"""Drivers for our two kinds of worker process."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.engines.engine import ProfileRow
from delegatebench.engines.link import Link
from delegatebench.engines.litert.base import RuntimeEngine
from delegatebench.engines.registry import import_engine
from delegatebench.kernels.dynamic_range import Scheme
from delegatebench.model import Array
from delegatebench.runtime.protocol import Message
from delegatebench.runtime.timing import Budget
from delegatebench.targets.driver import Driver, Inference, Replay, Samples, Status


class ServiceDriver(Driver):
    def __init__(self, link: Link) -> None:
        self.link = link

    @property
    def pid(self) -> int | None:
        return self.link.pid

    def ask(self, name: str, expected_secs: float = 0, **fields: Any) -> Message:
        return self.link.ask(name, (), expected_secs, **fields)

    def invoke(self) -> Inference:
        fields, outputs = self.ask("invoke")
        return Inference(list(outputs), float(fields["ms"]))

    def sample(self, budget: Budget, in_one_thread: bool) -> Samples:
        secs = budget.max_secs + max(budget.pause_secs, budget.period_secs)
        fields, (nanoseconds, own) = self.ask(
            "sample", secs, budget=asdict(budget), in_one_thread=in_one_thread
        )
        return Samples(nanoseconds, own, fields["other_cores"], fields["peak_rss_mb"])

    def pin(self, turn: int) -> None:
        self.ask("pin", turn=turn)

    def unload(self) -> None:
        self.ask("close")

    def close(self) -> None:
        self.link.close()


class RuntimeDriver(ServiceDriver):
    """The engine's half that knows the model stays in this process."""

    _engine: RuntimeEngine

    def ask(self, name: str, expected_secs: float = 0, **fields: Any) -> Message:
        return getattr(self, "_engine", self.link).ask(name, (), expected_secs, **fields)

    def import_engine(self, engine: str) -> None:
        self.link.ask("import", package=import_engine(engine).PACKAGE)

    def open(self, engine: str, binding: Binding, inputs: Sequence[Array], profile: bool) -> float:
        created: RuntimeEngine = import_engine(engine).create(binding, profile, self.link)
        self._engine = created
        return created.init_ms

    def feed(self, inputs: Sequence[Array], signature: str | None) -> None:
        self._engine.select(signature)
        self._engine.set_inputs(inputs)
        self._inputs = inputs

    def status(self) -> Status:
        return Status(**self.ask("memory").fields, **dict(self._engine.state()))

    def profile(self, runs: int, expected_secs: float) -> list[ProfileRow]:
        return self._engine.profile(self._inputs, runs, expected_secs)


class NumpyDriver(ServiceDriver):
    def import_engine(self, engine: str) -> None:
        self.ask("import")

    def open(self, engine: str, binding: Binding, inputs: Sequence[Array], profile: bool) -> float:
        source = binding.model.source
        file, member = (source.bundled_as or (source.file, None)) if source.is_at_its_path() else (None, None)
        reply = self.link.ask(
            "open",
            () if file else [np.frombuffer(source.content, np.uint8)],
            source={"file": file, "label": source.label, "member": member},
            config=binding.config.to_dict(),
            profile=profile,
        )
        return float(reply.fields["init_ms"])

    def feed(self, inputs: Sequence[Array], signature: str | None) -> None:
        self.link.ask("feed", inputs, signature=signature)

    def status(self) -> Status:
        return Status(**self.ask("memory").fields, **self.ask("state").fields)

    def profile(self, runs: int, expected_secs: float) -> list[ProfileRow]:
        rows = self.ask("profile", expected_secs, runs=runs).fields["rows"]
        return [ProfileRow.model_validate(row) for row in rows]

    def replay(self, observed: Mapping[int, Array], scheme: Scheme | None) -> Replay:
        fields, values = self.link.ask(
            "replay", list(observed.values()), indices=list(observed), scheme=scheme
        )
        return Replay(dict(zip(fields["indices"], values, strict=True)), fields["handles"])
