"""Several reports, stored as one."""

from typing import Annotated

from pydantic import BeforeValidator, SerializeAsAny

from delegatebench.results.report import Failure, Report
from delegatebench.results.saved import parse_report


def _typed(part: object) -> object:
    return part if isinstance(part, Report) else parse_report(part, "a part of the merged report")


class MergedReport(Report):
    """Reports that keep their own verdicts and rankings. `results` has those of them all."""

    command: str = "report"
    parts: tuple[Annotated[SerializeAsAny[Report], BeforeValidator(_typed)], ...]

    @property
    def failures(self) -> list[Failure]:
        return [failure for part in self.parts for failure in part.failures]

    @property
    def exit_status(self) -> int:
        return max((part.exit_status for part in self.parts), default=0)
