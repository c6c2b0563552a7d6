"""Drivers for our two kinds of worker process."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from delegatebench.analysis.carried import CarriedTensor
from delegatebench.config.binding import Binding
from delegatebench.engines.engine import ProfileRow
from delegatebench.engines.link import Link
from delegatebench.engines.litert.base import RuntimeEngine, as_carried
from delegatebench.engines.registry import import_engine
from delegatebench.kernels.dynamic_range import Scheme
from delegatebench.model import Array
from delegatebench.model.graph import Source
from delegatebench.runtime.protocol import Message
from delegatebench.runtime.timing import Budget
from delegatebench.targets.driver import Driver, Inference, Played, Replay, Status, Timings


class ServiceDriver(Driver):
    def __init__(self, link: Link) -> None:
        self.link = link

    @property
    def pid(self) -> int | None:
        return self.link.pid

    def ask(
        self, name: str, expected_secs: float = 0, arrays: Sequence[Array] = (), **fields: Any
    ) -> Message:
        return self.link.ask(name, arrays, expected_secs, **fields)

    def invoke(self) -> Inference:
        fields, outputs = self.ask("invoke")
        return Inference(list(outputs), float(fields["ms"]))

    def sample(self, budget: Budget, in_one_thread: bool) -> Timings:
        secs = budget.max_secs + max(budget.pause_secs, budget.period_secs)
        fields, (nanoseconds, own) = self.ask(
            "sample", secs, budget=asdict(budget), in_one_thread=in_one_thread
        )
        return Timings(nanoseconds, own, fields["other_cores"], fields["peak_rss_mb"])

    def play(
        self,
        signature: str,
        carried: Sequence[CarriedTensor],
        fed: Sequence[Sequence[Array]],
        read: Sequence[int],
        is_first: bool,
        secs: float,
    ) -> Played:
        self.feed((), signature)
        arrays = [value for inputs in fed for value in inputs]
        fields, (nanoseconds, *outputs) = self.ask(
            "play", secs, arrays, calls=len(fed), carried=as_carried(carried), read=read, is_first=is_first
        )
        return Played(
            Timings(nanoseconds, nanoseconds, fields["other_cores"], fields["peak_rss_mb"]),
            [outputs[call * len(read) : (call + 1) * len(read)] for call in range(len(fed))],
        )

    def pin(self, turn: int) -> None:
        self.ask("pin", turn=turn)

    def unload(self) -> None:
        self.ask("close")

    def close(self) -> None:
        self.link.close()


class RuntimeDriver(ServiceDriver):
    """The engine's half that knows the model stays in this process."""

    _engine: RuntimeEngine

    def ask(
        self, name: str, expected_secs: float = 0, arrays: Sequence[Array] = (), **fields: Any
    ) -> Message:
        return getattr(self, "_engine", self.link).ask(name, arrays, expected_secs, **fields)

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
    _source: Source | None = None  # Of the model that the worker has read.
    _is_from_file = False

    def unload(self) -> None:
        if not self._is_from_file:
            self._source = None
        super().unload()

    def import_engine(self, engine: str) -> None:
        self.ask("import")

    def open(self, engine: str, binding: Binding, inputs: Sequence[Array], profile: bool) -> float:
        source = binding.model.source
        read = next(iter(source.made_from), source)  # The worker finds the weights beside it, as we did.
        is_there = all(each.is_at_its_path() for each in source.made_from or [source])
        file, member = (read.bundled_as or (read.file, None)) if is_there else (None, None)
        is_open, self._source = source is self._source, None
        reply = self.link.ask(
            "open",
            () if file or is_open else self.link.send_content(source),
            source=None if is_open else {"file": file, "label": source.label, "member": member},
            config=binding.config.to_dict(),
            profile=profile,
        )
        self._source, self._is_from_file = source, self._is_from_file if is_open else bool(file)
        return float(reply.fields["init_ms"])

    def feed(self, inputs: Sequence[Array], signature: str | None) -> None:
        self.link.ask("feed", inputs, signature=signature)

    def status(self) -> Status:
        return Status(**self.ask("memory").fields, **self.ask("state").fields)

    def profile(self, runs: int, expected_secs: float) -> list[ProfileRow]:
        rows = self.ask("profile", expected_secs, runs=runs).fields["rows"]
        return [ProfileRow.model_validate(row) for row in rows]

    def computed(self) -> list[int]:
        return list(self.ask("computed").fields["indices"])

    def replay(self, observed: Mapping[int, Array], scheme: Scheme | None, nodes: list[int] | None) -> Replay:
        fields, values = self.link.ask(
            "replay", list(observed.values()), indices=list(observed), scheme=scheme, nodes=nodes
        )
        known = {**observed, **dict(zip(fields["sent"], values, strict=True))}
        return Replay({index: known[index] for index in fields["indices"]}, fields["handles"])
