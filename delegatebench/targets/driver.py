"""The interface to one kind of engine, wherever it runs, and what that reports."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from delegatebench.config.binding import Binding
from delegatebench.engines.engine import EngineState, ProfileRow
from delegatebench.model import Array
from delegatebench.records import Record
from delegatebench.results.report import Latency
from delegatebench.runtime.timing import Budget


class Resident(Record):
    """A worker's bytes in memory, by where they come from."""

    model: int
    code: int
    data: int


class Status(EngineState):
    idle_rss_mb: float | None = None  # The worker's peak before the model was prepared.
    rss_mb: float | None = None
    copied_bytes: int = 0  # The worker's own copies of the inputs and the outputs.
    resident: dict[Literal["idle", "loaded", "now"], Resident] | None = None  # Where the system tells.


@dataclass(frozen=True)
class Inference:
    outputs: list[Array]
    ms: float


@dataclass(frozen=True)
class Summary:
    runs: int
    latency_ms: Latency


@dataclass(frozen=True)
class Timings:
    nanoseconds: Array
    own_nanoseconds: Array  # The same, less the time that other processes held the core, where that is known.
    other_cores: float | None  # Kept busy by other processes meanwhile.
    peak_rss_mb: float | None
    summary: Summary | None = None  # In their place, from a program that does not give each time.

    @property
    def runs(self) -> int:
        return self.summary.runs if self.summary else len(self.nanoseconds)


@dataclass(frozen=True)
class Played:
    samples: Timings  # One for each call.
    outputs: list[list[Array]]  # Those that were asked for, of each call.


@dataclass(frozen=True)
class Replay:
    """The tensors that the reference computes rather than folds, by index."""

    values: dict[int, Array]
    handles: list[int]  # Of resources and variants, which have no value to send.


@dataclass(frozen=True)
class Abilities:
    stay_resident: bool = True  # Otherwise each request is a process, which prepares and warms up the model.
    why_no_outputs: str | None = None  # Of the open model.


class Driver(ABC):
    """`Worker` says what each method does."""

    can = Abilities()

    @property
    def pid(self) -> int | None:
        """Of its process on this host."""
        return None

    @abstractmethod
    def import_engine(self, engine: str) -> None: ...

    @abstractmethod
    def open(self, engine: str, binding: Binding, inputs: Sequence[Array], profile: bool) -> float: ...

    @abstractmethod
    def feed(self, inputs: Sequence[Array], signature: str | None) -> None: ...

    @abstractmethod
    def invoke(self) -> Inference: ...

    @abstractmethod
    def status(self) -> Status: ...

    @abstractmethod
    def sample(self, budget: Budget, in_one_thread: bool) -> Timings: ...

    @abstractmethod
    def profile(self, runs: int, expected_secs: float) -> list[ProfileRow]: ...

    @abstractmethod
    def pin(self, turn: int) -> None: ...

    @abstractmethod
    def unload(self) -> None:
        """Frees the model."""

    @abstractmethod
    def close(self) -> None: ...
