"""The profile of LiteRT's own benchmark_model, which sums all inferences and all subgraphs in one table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from delegatebench.model import Op
from delegatebench.results.device_log import LoggedOp

BUILTIN, DELEGATE = "Builtin", "Delegate"  # Every row has one of these for a name.
_LOOP = Op.WHILE.name
_CALLERS = (_LOOP, Op.IF.name, Op.CALL_ONCE.name, Op.STABLEHLO_COMPOSITE.name, Op.STABLEHLO_WHILE.name)
_XNNPACK_OPERATOR = re.compile(r" \(N[A-Z]*[,)]")  # Its names have a layout, as in "Add (ND)".
_ROUNDING_MS = 0.002


@dataclass(frozen=True)
class PrintedRow:
    op: LoggedOp  # With the time of one call.
    start_ms: float  # Of the first call.
    first_ms: float
    calls: int
    percent: float


def per_inference(
    rows: Sequence[PrintedRow], total_ms: float | None, mean_ms: float | None
) -> list[LoggedOp]:
    """`total_ms` is the table's own sum, of which a share is finer than a row's rounded time."""
    inferences = next((row.calls for row in rows if row.op.name == BUILTIN), min(row.calls for row in rows))
    kept = list(_outermost(rows, inferences))
    sums = [total_ms * row.percent / 100 if total_ms else row.op.ms * row.calls for row in kept]
    if mean_ms and inferences > 1 and sum(sums) / inferences > mean_ms:  # A slow first inference is in it.
        sums = [max(0, ms - row.first_ms) for ms, row in zip(sums, kept, strict=True)]
        inferences -= 1
    return [row.op.model_copy(update={"ms": ms / inferences}) for row, ms in zip(kept, sums, strict=True)]


def _outermost(rows: Sequence[PrintedRow], inferences: int) -> Iterator[PrintedRow]:
    """A node that calls a subgraph, and a delegate's kernel, come before the rows of their own parts."""
    outer, percent_left = None, 0.0
    for row in rows:
        if row.calls < inferences or (outer and _is_part(row, outer, percent_left)):
            percent_left -= row.percent
            continue
        yield row
        if row.op.name == BUILTIN:
            outer, percent_left = row, row.percent


def _is_part(row: PrintedRow, outer: PrintedRow, percent_left: float) -> bool:
    kind = outer.op.op.partition("/")[0]
    if kind not in _CALLERS:
        return (
            kind not in Op.__members__ and row.op.name == DELEGATE and not _XNNPACK_OPERATOR.search(row.op.op)
        )
    if row.calls != outer.calls:
        return True
    if row.op.name == BUILTIN:
        return row.start_ms < outer.start_ms + outer.first_ms - _ROUNDING_MS
    return kind != _LOOP and row.percent <= percent_left  # A delegate's rows have no start.
