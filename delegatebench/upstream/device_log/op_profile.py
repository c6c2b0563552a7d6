"""The rows of a log's op profile."""

import re

from delegatebench.results.device_log import LoggedOp

_FIGURE = r"(?:\d{1,12}(?:\.\d{1,12})?(?:e[+-]?\d{1,2})?|-?nan|inf)"
_GAP = r"[\s,]++"
# Older versions have a [start] column before [first], so the columns are counted from the right.
_COLUMNS = re.compile(
    rf"(?<=[\s,])(?P<ms>\d{{1,12}}(?:\.\d{{1,12}})?(?:e[+-]?\d{{1,2}})?){_GAP}(?P<share>{_FIGURE})%{_GAP}"
    rf"{_FIGURE}%{_GAP}-?{_FIGURE}{_GAP}(?P<calls>\d{{1,9}}){_GAP}"
)
_WHOLE_PERCENT = 99.5  # Each row's share is rounded.
_SUBGRAPH = re.compile(r"Subgraph \(index: (\d{1,9})")


class OpProfile:
    """The first table in run order. Those of called subgraphs and of delegates would count time twice."""

    def __init__(self) -> None:
        self.rows: list[LoggedOp] = []
        self._subgraph = 0
        self._is_initialization = self._is_reading = False
        self._leading_figures = 1
        self._percent = 0.0

    @property
    def missing_ms(self) -> float | None:
        """logcat cuts a message at 1,023 bytes. The remaining rows still give their shares of the whole."""
        if not 0 < self._percent < _WHOLE_PERCENT:
            return None
        return sum(row.ms for row in self.rows) * (100 / self._percent - 1)

    def read_row(self, line: str) -> bool:
        """Whether the line is a row of any table. A node's name could look like any other line."""
        found = _COLUMNS.search(line) if "%" in line else None
        if found and self._is_reading:
            self.rows.append(self._row(line, found))
            self._percent += float(found["share"])
        return bool(found)

    def read_heading(self, line: str) -> None:
        if "Profiling Info for" in line:
            self._is_initialization, self._subgraph = "Initialization" in line, 0
        elif "====" in line:
            self._is_reading = "Run Order" in line and not (self._is_initialization or self.rows)
        elif "node type" in line:
            self._leading_figures = 1 + ("start" in line)
        elif subgraph := _SUBGRAPH.search(line):
            self._subgraph = int(subgraph[1])

    def _row(self, line: str, found: re.Match[str]) -> LoggedOp:
        op = (line[: found.start()].rsplit(maxsplit=self._leading_figures) or [""])[0].rstrip(",")
        name, index = line[found.end() :], None
        stem, colon, digits = name.rpartition(":")
        if colon and re.fullmatch(r"[0-9]{1,9}", digits):
            name, index = stem, int(digits)
        if name.startswith("[") and name.endswith("]"):
            name = name[1:-1]
        ms = float(found["ms"]) * max(1, int(found["calls"]))
        return LoggedOp(subgraph=self._subgraph, op=op, name=name, index=index, ms=ms)
