"""What `compare` found, and the ratio and the changes that `gate` and `sweep` store too."""

from typing import Literal, TypeAlias

from pydantic import Field

from delegatebench.config.margins import DEFAULT_THRESHOLD
from delegatebench.records import Record
from delegatebench.results.changes import Changes
from delegatebench.results.report import PerSignature, Report, Result
from delegatebench.results.scores import Closeness

Verdict: TypeAlias = Literal["slower", "faster", "same", "inconclusive"]


Statistic: TypeAlias = Literal["min", "median", "p90", "mean"]


class Ratio(Record):
    """B's latency over A's. `pairs` and `confidence` are None unless the two were interleaved."""

    estimate: float
    low: float | None = None
    high: float | None = None
    pairs: int | None = None
    confidence: float | None = None
    statistic: Statistic | None = None  # Of each process's runs.

    @property
    def compared_runs(self) -> str:
        names = {"median": "median runs", "p90": "90th percentiles", "mean": "mean runs"}
        return names.get(str(self.statistic), "fastest runs")


class CompareReport(Report, PerSignature):
    command: str = "compare"
    results: tuple[Result, ...] = Field(min_length=2, max_length=2)
    ratio: Ratio | None = None  # None: they were compared in structure only.
    verdict: Verdict
    threshold: float = DEFAULT_THRESHOLD
    changes: Changes = Changes()
    similarity: float | None = None  # The closeness's.
    closeness: Closeness | None = None  # Of B's outputs to A's.
    why_no_closeness: str | None = None
