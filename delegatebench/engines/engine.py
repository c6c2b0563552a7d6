"""The interface that every engine has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Literal

from delegatebench.config.binding import Binding
from delegatebench.model import Array
from delegatebench.model.entry import Entry
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Plan
from delegatebench.records import Record


class ProfileRow(Record):
    """Time per inference. Rows are disjoint; what cannot be attributed has no nodes."""

    subgraph: int
    nodes: tuple[int, ...]
    op: str
    ms: float
    backend: str | None = None  # Who ran it.
    macs: int | None = None
    output: str | None = None
    part: str | None = None  # The label of its nodes. It may be known where the nodes are not.


class CacheReport(Record):
    status: Literal["hit", "miss", "rebuilt"]
    path: str | None  # None: in memory.
    verify_ms: float  # Our hashing and locking, which `init_ms` leaves out.
    cold_init_ms: float | None = None  # When the cache was built.
    warm_init_ms: float | None = None


class EngineState(Record):
    """What an open engine knows of itself."""

    runtime: str
    adapter: str | None
    placement: Plan | None
    init_ms: float
    cache: CacheReport | None
    notices: tuple[Notice, ...]


class Engine(ABC):
    """Holds a whole model. Constructing one prepares it, and an EngineError says why that cannot be done."""

    init_ms: float  # Load, delegation and allocation; not imports, observation or cache checks.
    runtime: str  # Package and version.

    def __init__(self, binding: Binding) -> None:
        self.binding = binding  # Of the selected signature.
        self._bindings = {binding.entry.subgraph.index: binding}
        self.notices: list[Notice] = []
        self.cache: CacheReport | None = None
        self.adapter: str | None = None  # The GPU or the library that really ran.

    def select(self, signature: str | None) -> None:
        """The calls that follow go to this signature. Variables keep their values."""
        index = Entry.of(self.binding.model, signature).subgraph.index
        if index not in self._bindings:
            self._bindings[index] = self.binding.at_signature(signature)
        if self._bindings[index] is not self.binding:
            self.binding = self._bindings[index]
            self._enter()

    @abstractmethod
    def _enter(self) -> None:
        """Makes the signature of `binding` the one that runs, and prepares it the first time."""

    @abstractmethod
    def set_inputs(self, inputs: Sequence[Array]) -> None:
        """Before each `invoke`, in graph order. Types are right; a new shape resizes the model."""

    @abstractmethod
    def invoke(self) -> None:
        """One whole inference."""

    @abstractmethod
    def outputs(self) -> list[Array]:
        """Of the last `invoke`, as arrays that the caller owns. Raises if that invoke failed."""

    @abstractmethod
    def placement(self) -> Plan | None:
        """What really happened; None where no real delegate is involved."""

    @abstractmethod
    def profile(self, inputs: Sequence[Array], runs: int) -> list[ProfileRow]:
        """In execution order."""

    def state(self) -> EngineState:
        return EngineState(
            runtime=self.runtime,
            adapter=self.adapter,
            placement=self.placement(),
            init_ms=self.init_ms,
            cache=self.cache,
            notices=tuple(self.notices),
        )

    def close(self) -> None:  # noqa: B027
        """Release native resources."""
