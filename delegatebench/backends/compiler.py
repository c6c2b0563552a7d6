"""A vendor's compiler that decides placement itself, and what a backend reads back from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from delegatebench.backends.options import OptionValues
from delegatebench.backends.rules import Rule, Verdict
from delegatebench.model import Model
from delegatebench.records import Record


class NodeEstimate(Record):
    subgraph: int
    index: int
    cycles: int
    sram_bytes: int  # The most that is in use while it runs.


class Estimate(Record):
    """A compiler's own figures for the accelerator. Nothing was measured, and CPU nodes count as free."""

    compiler: str
    accelerator: str
    system: str  # The clock and the memories that it assumed.
    memory_mode: str
    clock_hz: float
    cycles: int
    sram_bytes: int  # For the whole file.
    other_memory_bytes: dict[str, int] = {}  # noqa: RUF012
    nodes: tuple[NodeEstimate, ...] = ()  # Each accelerated node's part of `cycles`.
    has_loop: bool = False  # Some of those nodes run more than once, and are counted once.

    @property
    def origin(self) -> str:
        return f"{self.compiler}'s estimate for {self.accelerator} ({self.system}, {self.memory_mode})"


@dataclass(frozen=True)
class CompiledStep:
    nodes: tuple[int, ...]
    is_accelerated: bool


@dataclass(frozen=True)
class Compilation:
    """`steps` holds each node of each subgraph once, in execution order."""

    revision: str
    steps: Sequence[Sequence[CompiledStep]]
    refusals: Mapping[tuple[int, int], Verdict]  # For each node that is not accelerated, by subgraph too.
    estimate: Estimate


@dataclass(frozen=True)
class Compiler:
    compile: Callable[[Model, OptionValues], Compilation]
    rules: tuple[Rule, ...]  # What its reasons are sorted into.
