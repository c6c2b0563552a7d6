"""What a sweep found."""

from typing import Literal, Self

from pydantic import model_validator

from delegatebench.config.schema import Config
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
    def best(self) -> Config | None:
        """Of several signatures, the one whose worst loses least against that signature's own best."""
        losses = [
            {each.result: each.ratio.estimate if each.ratio else 1.0 for each in page.ranking if each.rank}
            for page in self.pages
        ]
        everywhere = [variant for variant in losses[0] if all(variant in loss for loss in losses)]
        if not everywhere:
            return None
        if not (self.other_signatures or self.skipped_signatures):
            return Config.model_validate(self.results[everywhere[0]].config)
        best = min(everywhere, key=lambda variant: max(loss[variant] for loss in losses))
        return Config.model_validate(self.results[best].config | {"signature": None})

    @property
    def failures(self) -> list[Failure]:
        return [*super().failures, *filter(None, [self.error])]
