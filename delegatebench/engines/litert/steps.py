"""What a worker reports of a runtime's execution plan."""

from collections.abc import Sequence
from typing import TypeAlias

from delegatebench.engines.engine import CacheReport
from delegatebench.notices import Notice
from delegatebench.records import Record


class ObservedStep(Record):
    subgraph: int
    number: int  # The runtime's own: a file node's index, or past those for a partition.
    backend: str
    nodes: tuple[int, ...]
    is_unresolved: bool  # A custom op that has no kernel.
    has_invoke: bool
    is_opaque: bool  # A stable delegate's, whose kernel is behind a private struct.


Plans: TypeAlias = Sequence[Sequence[ObservedStep]]  # By subgraph; empty if the interpreter was never built.


class Observed(Record):
    init_ms: float
    plans: list[list[ObservedStep]]
    log: str
    adapter: str | None = None
    cache: CacheReport | None = None
    notices: tuple[Notice, ...] = ()


class Failed(Record):
    doing: str  # It completes "cannot ... the model".
    said: str
    plans: list[list[ObservedStep]]
    tensor: int | None  # The output that could not be read.
