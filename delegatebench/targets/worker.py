"""A worker, as commands use it: open a model on an engine, feed it, then invoke, sample or profile it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol, Self

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.engines.engine import CacheReport, ProfileRow
from delegatebench.errors import error_type
from delegatebench.kernels.dynamic_range import Scheme
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Plan
from delegatebench.records import Record
from delegatebench.targets.protocol import Message
from delegatebench.targets.timing import Budget


class Channel(Protocol):
    """Carries requests to a `Service`, wherever that runs."""

    @property
    def pid(self) -> int: ...

    def request(self, message: Message, expected_secs: float) -> Message: ...

    def close(self) -> None: ...


class Status(Record):
    """What an open engine knows of itself."""

    runtime: str
    device: str | None
    placement: Plan | None
    init_ms: float
    idle_rss_mb: float  # The worker's peak before the model was prepared.
    rss_mb: float
    cache: CacheReport | None
    notices: tuple[Notice, ...]


@dataclass(frozen=True)
class Inference:
    outputs: list[Array]
    ms: float


@dataclass(frozen=True)
class Samples:
    nanoseconds: Array
    own_nanoseconds: Array  # The same, less the time that other processes held the core, where that is known.
    other_cores: float | None  # Kept busy by other processes meanwhile.
    peak_rss_mb: float


@dataclass(frozen=True)
class Replay:
    """The tensors that the reference computes rather than folds, by index."""

    values: dict[int, Array]
    handles: list[int]  # Of resources and variants, which have no value to send.


@dataclass(frozen=True)
class Worker:
    channel: Channel
    allow_library: bool = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.channel.close()

    def import_engine(self, engine: str) -> None:
        """Most of a worker's start. `open` does it too; apart, several workers can do it at once."""
        self._ask("import", engine=engine)

    def open(self, engine: str, binding: Binding, inputs: Sequence[Array], *, profile: bool = False) -> float:
        """Prepares the model in place of any earlier one, and feeds it. Returns the init time in ms."""
        source = binding.model.source
        source.check_intact()
        file, member = (source.bundled_as or (source.file, None)) if source.is_at_its_path() else (None, None)
        reply = self._ask(
            "open",
            () if file else [np.frombuffer(source.content, np.uint8)],
            engine=engine,
            source={"file": file, "label": source.label, "member": member},
            config=binding.config.to_dict(),
            allow_library=self.allow_library,
            profile=profile,
        )
        self.feed(inputs, binding.config.signature)
        return float(reply.fields["init_ms"])

    def feed(self, inputs: Sequence[Array], signature: str | None) -> None:
        """The inferences that follow run this signature on these inputs."""
        self._ask("feed", inputs, signature=signature)

    def invoke(self) -> Inference:
        fields, outputs = self._ask("invoke")
        return Inference(list(outputs), fields["ms"])

    def call(self, inputs: Sequence[Array], signature: str | None) -> list[Array]:
        self.feed(inputs, signature)
        return self.invoke().outputs

    def status(self) -> Status:
        return Status.model_validate(self._ask("status").fields)

    def sample(self, budget: Budget, *, in_one_thread: bool = False) -> Samples:
        """`in_one_thread` says that the calling thread does all of an inference's work."""
        secs = budget.max_secs + max(budget.pause_secs, budget.period_secs)
        fields, (nanoseconds, own) = self._ask(
            "sample", expected_secs=secs, budget=asdict(budget), in_one_thread=in_one_thread
        )
        return Samples(nanoseconds, own, fields["other_cores"], fields["peak_rss_mb"])

    def profile(self, runs: int, expected_secs: float = 0) -> list[ProfileRow]:
        rows = self._ask("profile", expected_secs=expected_secs, runs=runs).fields["rows"]
        return [ProfileRow.model_validate(row) for row in rows]

    def replay(self, observed: Mapping[int, Array], scheme: Scheme | None = None) -> Replay:
        """See `NumpyEngine.replay`."""
        fields, values = self._ask("replay", list(observed.values()), indices=list(observed), scheme=scheme)
        return Replay(dict(zip(fields["indices"], values, strict=True)), fields["handles"])

    def _ask(
        self, name: str, arrays: Sequence[Array] = (), expected_secs: float = 0, **fields: Any
    ) -> Message:
        reply = self.channel.request(Message({"request": name, **fields}, arrays), expected_secs)
        if error := reply.fields.get("error"):
            raise error_type(error["code"])(error["problem"], fix=error["fix"])
        return reply
