"""What `fix` changed, and how that was checked."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field

from delegatebench.records import Record
from delegatebench.results.compare import Ratio
from delegatebench.results.report import Failure, PerSignature, Report, Result

Exactness = Literal["exact", "rounding", "step", "lossy"]


class UsedRewrite(Record):
    id: str
    nodes: tuple[int, ...]  # Of the model as it was.
    exactness: Exactness
    subgraph: int = 0
    replacement: str = ""


class RolledBack(Record):
    id: str
    op: str
    why: str


class Proof(Record):
    """How far this signature's outputs moved."""

    engine: str  # Whose kernels ran both models.
    calls: int
    data_samples: int  # Of those calls, the ones on the user's data.
    difference: str
    max_abs_error: float | None
    relative_l2: float | None
    is_loss: bool = False  # More than rounding or one step, which only --lossy allows.
    stress_calls: int = 0  # Of the calls, those on inputs that are made to break a rewrite.
    no_worse_on: tuple[str, ...] = ()  # The other engines and precisions that it was checked in.


class Prospect(Record):
    """What another flag would win, as predicted and not yet proven."""

    flag: str
    macs: float | None
    partitions: int
    size_bytes: int | None = None


class NearMissed(Record):
    """A rewrite that would cure these nodes of the result, but for one thing."""

    id: str
    nodes: tuple[int, ...]
    subgraph: int
    why: str


class FixReport(Report, PerSignature):
    command: str = "fix"
    results: tuple[Result, ...] = Field(min_length=2, max_length=2)  # Before, then after.
    is_changed: bool
    rewrites: tuple[UsedRewrite, ...] = ()  # In the whole model.
    rolled_back: tuple[RolledBack, ...] = ()
    proof: Proof | None = None
    ratio: Ratio | None = None  # After over before, on the real delegate.
    why_not_timed: str | None = None
    raised_versions: tuple[str, ...] = ()
    prospects: tuple[Prospect, ...] = ()
    near_misses: tuple[NearMissed, ...] = ()
    other_configs: tuple[Self, ...] = ()  # The same file under each further --config.

    @property
    def pages(self) -> Sequence[Self]:
        return (*super().pages, *(page for other in self.other_configs for page in other.pages))

    @property
    def failures(self) -> list[Failure]:
        """The original's are what `fix` is there to cure."""
        return [failure for page in self.pages for failure in page.results[1].failures]
