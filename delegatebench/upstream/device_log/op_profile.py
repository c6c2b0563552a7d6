"""The rows of a log's op profile."""

import re
from collections.abc import Sequence

from delegatebench.results.device_log import LoggedOp
from delegatebench.upstream.device_log.litert_profile import BUILTIN, DELEGATE, PrintedRow, per_inference

_TIME = r"\d{1,12}(?:\.\d{1,12})?(?:e[+-]?\d{1,2})?"
_FIGURE = rf"(?:{_TIME}|-?nan|inf)"
_GAP = r"[\s,]++"
# Older versions have a [start] column before [first], so the columns are counted from the right.
_COLUMNS = re.compile(
    rf"(?<=[\s,])(?P<ms>{_TIME}){_GAP}(?P<share>{_FIGURE})%{_GAP}"
    rf"{_FIGURE}%{_GAP}-?{_FIGURE}{_GAP}(?P<calls>\d{{1,9}}){_GAP}"
)
_WHOLE_PERCENT = 99.5  # Each row's share is rounded.
_LITERT_TOTAL = re.compile(r"Timings \(microseconds\): count=\d{1,9} curr=(\d{1,15})$")
_SUBGRAPH = re.compile(r"Subgraph \(index: (\d{1,9})")


class OpProfile:
    """The first table in run order. Those of called subgraphs and of delegates would count time twice."""

    def __init__(self) -> None:
        self._rows: list[PrintedRow] = []
        self._total_ms: float | None = None
        self._subgraph = 0
        self._is_initialization = self._is_reading = False
        self._leading_figures = 1

    def rows(self, mean_ms: float | None) -> tuple[LoggedOp, ...]:
        """Per inference. `mean_ms` is the time of a timed one."""
        if self._rows and all(row.op.name in (BUILTIN, DELEGATE) for row in self._rows):
            return tuple(per_inference(self._rows, self._total_ms, mean_ms))
        return tuple(row.op.model_copy(update={"ms": row.op.ms * row.calls}) for row in self._rows)

    def missing_ms(self, rows: Sequence[LoggedOp]) -> float | None:
        """logcat cuts a message at 1,023 bytes. The remaining rows still give their shares of the whole."""
        percent = sum(row.percent for row in self._rows)
        if not 0 < percent < _WHOLE_PERCENT:
            return None
        return sum(row.ms for row in rows) * (100 / percent - 1)

    def read_row(self, line: str) -> bool:
        """Whether the line is a row of any table. A node's name could look like any other line."""
        found = _COLUMNS.search(line) if "%" in line else None
        if found and self._is_reading:
            self._rows.append(self._row(line, found))
        return bool(found)

    def read_heading(self, line: str) -> None:
        if "Profiling Info for" in line:
            self._is_initialization, self._subgraph = "Initialization" in line, 0
        elif "====" in line:
            self._is_reading = "Run Order" in line and not (self._is_initialization or self._rows)
        elif "node type" in line:
            self._leading_figures = 1 + ("start" in line)
        elif subgraph := _SUBGRAPH.search(line):
            self._subgraph = int(subgraph[1])
        elif total := _LITERT_TOTAL.search(line):
            self._total_ms = int(total[1]) / 1000

    def _row(self, line: str, found: re.Match[str]) -> PrintedRow:
        op, *leading = line[: found.start()].rsplit(maxsplit=self._leading_figures) or [""]
        start, first = ([0.0, 0.0] + [float(text) for text in leading if re.fullmatch(_TIME, text)])[-2:]
        name, index = line[found.end() :], None
        stem, colon, digits = name.rpartition(":")
        if colon and re.fullmatch(r"[0-9]{1,9}", digits):
            name, index = stem, int(digits)
        if name.startswith("[") and name.endswith("]"):
            name = name[1:-1]
        logged = LoggedOp(
            subgraph=self._subgraph, op=op.rstrip(","), name=name, index=index, ms=float(found["ms"])
        )
        percent = float(found["share"]) if re.fullmatch(_TIME, found["share"]) else 0.0
        return PrintedRow(logged, start, first, max(1, int(found["calls"])), percent)
