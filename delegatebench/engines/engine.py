"""The interface that every engine has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from delegatebench.config.binding import Binding
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Plan
from delegatebench.records import Record


@dataclass(frozen=True)
class EngineRequest:
    binding: Binding
    allow_library: bool = False  # Loading a library runs its code, so a config alone never does.
    profile: bool = False  # Profiling slows a runtime down, so it needs an engine of its own.


class ProfileRow(Record):
    """Time per inference. Rows are disjoint; what cannot be attributed has no nodes."""

    subgraph: int
    nodes: tuple[int, ...]
    op: str
    ms: float
    backend: str | None = None  # Who ran it.
    macs: int | None = None
    output: str | None = None


class CacheReport(Record):
    status: Literal["hit", "miss", "rebuilt"]
    path: str | None  # None: in memory.
    verify_ms: float  # Our hashing and locking, which `init_ms` leaves out.
    cold_init_ms: float | None = None  # When the cache was built.
    warm_init_ms: float | None = None


class Engine(ABC):
    """Constructing one prepares the model. An EngineError says why that cannot be done."""

    init_ms: float  # Load, delegation and allocation; not imports, observation or cache checks.
    runtime: str  # Package and version.
    invoke: Callable[[], object]  # One whole inference and nothing else; this alone is timed.

    def __init__(self, request: EngineRequest) -> None:
        self.binding = request.binding
        self.notices: list[Notice] = []
        self.cache: CacheReport | None = None
        self.device: str | None = None  # The adapter or library that really ran.

    @abstractmethod
    def set_inputs(self, inputs: Sequence[Array]) -> None:
        """Before each `invoke`, in graph order. Types are right; a new shape resizes the model."""

    @abstractmethod
    def outputs(self) -> list[Array]:
        """Of the last `invoke`, as arrays that the caller owns. Raises if that invoke failed."""

    @abstractmethod
    def placement(self) -> Plan | None:
        """What really happened; None where no real delegate is involved."""

    @abstractmethod
    def profile(self, inputs: Sequence[Array], runs: int) -> list[ProfileRow]:
        """In execution order."""

    def close(self) -> None:  # noqa: B027
        """Release native resources."""
