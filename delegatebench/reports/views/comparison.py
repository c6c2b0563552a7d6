"""Ratios and changes on the page, for compare, gate and sweep."""

from collections.abc import Iterator

from delegatebench.partitioning.plan import Plan
from delegatebench.reports.blocks import Item, Span
from delegatebench.reports.units import UNKNOWN, count
from delegatebench.results.changes import Changes, explained, partition_count
from delegatebench.results.compare import Ratio


def interval(ratio: Ratio, places: int = 3) -> str:
    if ratio.low is None or ratio.high is None:
        return "no interval"
    return f"{ratio.low:.{places}f} to {ratio.high:.{places}f}"


def partitions(plan: Plan) -> str:
    return UNKNOWN if (amount := partition_count(plan)) is None else str(amount)


def ratio_row(ratio: Ratio | None) -> dict[str, object]:
    fields = {"ratio": "estimate", "ratio_low": "low", "ratio_high": "high", "process_pairs": "pairs"}
    return {column: ratio and getattr(ratio, field) for column, field in fields.items()}


def change_items(changes: Changes, most: int, *, with_interface: bool = True) -> Iterator[Item]:
    for each in changes.interface[:most] if with_interface else ():
        yield Item(Span(each.message, "warn" if each.breaks else "plain"))
    yield from map(Item, changes.config)
    texts = explained((change.summary, change.reason) for change in changes.nodes[:most])
    for change, text in zip(changes.nodes, texts, strict=False):
        yield Item(Span(text, "warn" if change.is_lost else "plain"))
    if (rest := len(changes.nodes) - most) > 0:
        yield Item(Span(f"and {count(rest, 'more node')}; the JSON has them all", "dim"))
    yield from map(Item, changes.work)
