"""What a gate found, and the verdict that follows."""

from typing import Literal, Self, TypeAlias

from pydantic import Field, model_validator

from delegatebench.errors import UsageError
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import NodeRef
from delegatebench.records import Record
from delegatebench.results.changes import Changes
from delegatebench.results.compare import Ratio
from delegatebench.results.report import Failure, Report, Result
from delegatebench.results.scores import Closeness

Status: TypeAlias = Literal["error", "fail", "inconclusive", "new", "accepted", "pass", "skipped"]
GateVerdict: TypeAlias = Literal["pass", "fail", "inconclusive"]
GATE_FAILED = 1


class Check(Record):
    result: int = 0  # Its position in `results`.
    name: str  # The limit's key in a gate file.
    status: Status
    message: str
    details: tuple[str, ...] = ()  # The nodes and settings that caused it.
    nodes: tuple[NodeRef, ...] = ()  # All those to blame, apart from the ones in the result's `changes`.
    value: float | None = None
    limit: float | None = None
    ratio: Ratio | None = None
    error: Failure | None = None
    is_unmade: bool = False  # It is inconclusive, since it could not be made.

    @classmethod
    def failed_to_run(cls, name: str, error: Failure) -> Self:
        return cls(name=name, status="error", message=error.message, error=error)

    @classmethod
    def impossible(cls, name: str, why: str, details: tuple[str, ...] = ()) -> Self:
        """It was asked for, and what it needs is not there."""
        error = Failure.of(UsageError(f"{name} cannot be checked: {why.rstrip('.')}."))
        return cls(name=name, status="error", message=why, details=details, error=error)

    @classmethod
    def unmade(cls, name: str, why: str | Failure, *, is_asked: bool) -> Self:
        """An error if the user asked for it; a default check is only skipped."""
        if isinstance(why, Failure):
            return cls.failed_to_run(name, why) if is_asked else cls.unmade(name, why.message, is_asked=False)
        return cls.impossible(name, why) if is_asked else cls(name=name, status="skipped", message=why)


class GateResult(Result):
    position: int = 0  # In the whole suite, whatever the shard.
    config_name: str | None = None  # The file or backend, as the gate names it.
    changes: Changes | None = None  # Since the baseline.
    closeness: Closeness | None = None  # To the baseline's outputs.
    warnings: tuple[Notice, ...] = ()  # The report's own list has them too, labelled in a suite.

    @property
    def label(self) -> str:
        return self.config_name or self.backend

    def labelled(self, notice: Notice, others: int = 0) -> Notice:
        """With whose it is, and how many others have it too."""
        more = f", and {others} more" if others else ""
        return Notice(notice.code, f"{self.subject} on {self.label}{more}: {notice.message}")


class Shard(Record):
    suite: str  # A digest of the models, configs and limits, by which shards know each other.
    parts: tuple[int, ...]  # Those that this report holds, counted from 1.
    count: int = Field(ge=1, le=10_000)


class GateReport(Report):
    command: str = "gate"
    results: tuple[GateResult, ...]
    verdict: GateVerdict
    checks: tuple[Check, ...]
    checked: tuple[str, ...] = ()  # Such as "latency", or "latency (3 of 5)" in a suite.
    not_checked: tuple[str, ...] = ()
    baseline: str | None = None
    strict: bool = False
    shard: Shard | None = None  # None: the whole suite.
    error: Failure | None = None

    @model_validator(mode="after")
    def _checks_have_results(self) -> Self:
        if any(not 0 <= check.result < len(self.results) for check in self.checks):
            raise ValueError("a check belongs to no result")
        return self

    @property
    def failures(self) -> list[Failure]:
        """A result's own failure counts through the check that needed it."""
        return [error for error in (*(check.error for check in self.checks), self.error) if error]

    @property
    def exit_status(self) -> int:
        has_failed = self.verdict == "fail" or (self.strict and self.verdict == "inconclusive")
        return max(super().exit_status, GATE_FAILED if has_failed else 0)

    @property
    def problems(self) -> list[str]:
        failing = ("fail", "inconclusive") if self.strict else ("fail",)
        return [*super().problems, *(f"{c.name}: {c.message}" for c in self.checks if c.status in failing)]

    def by_result(self) -> list[tuple[GateResult, list[Check]]]:
        grouped: list[list[Check]] = [[] for _ in self.results]
        for check in self.checks:
            grouped[check.result].append(check)
        return list(zip(self.results, grouped, strict=True))
