"""What a sweep found."""

from typing import Literal, Self

from pydantic import model_validator

from delegatebench.records import Record
from delegatebench.results.compare import Ratio
from delegatebench.results.report import Failure, PerSignature, Report


class Standing(Record):
    """Rank 1 is shared by `tied`, within the threshold of the best, and `unresolved`, not told from it."""

    result: int  # Its position in `results`.
    variant: str  # What sets it apart: "threads=2".
    status: Literal["best", "tied", "unresolved", "slower", "rejected", "idle", "failed", "unavailable"]
    rank: int | None = None
    ratio: Ratio | None = None  # Its latency over the best's.
    message: str = ""


class SweepReport(Report, PerSignature):
    command: str = "sweep"
    ranking: tuple[Standing, ...]  # The best first.
    threshold: float
    error: Failure | None = None

    @model_validator(mode="after")
    def _standings_have_results(self) -> Self:
        if not self.ranking or any(not 0 <= entry.result < len(self.results) for entry in self.ranking):
            raise ValueError("the ranking does not match the results")
        return self

    @property
    def failures(self) -> list[Failure]:
        return [*super().failures, *filter(None, [self.error])]
