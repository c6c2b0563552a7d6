"""Figures as people read them. An unknown one says so."""

from collections.abc import Iterable, Sequence
from itertools import groupby

UNKNOWN = "unknown"


def percent(share: float | None) -> str:
    """Never rounds a part up to everything, or down to nothing."""
    if share is None:
        return UNKNOWN
    if share in (0, 1) or 0.01 <= share <= 0.99:
        return f"{share:.0%}"
    return "<0.1%" if share < 0.001 else ">99.9%" if share > 0.999 else f"{share:.1%}"


def percent_at_most(share: float | None) -> str:
    """For an upper bound, which cannot also be "over"."""
    return percent(1 if share and share > 0.999 else share)


def number(value: float | None) -> str:
    """Three significant digits, without an exponent."""
    if value is None:
        return "-"
    decimals = next(
        (places for places, floor in enumerate((100, 10, 1, 0.1, 0.01)) if abs(value) >= floor), 5
    )
    return f"{value:,.{decimals}f}" if value else "0"


def scaled(value: float | None, unit: str = "") -> str:
    if value is None:
        return UNKNOWN
    for factor, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= factor:
            return f"{number(value / factor)} {prefix}{unit}"
    return f"{value:g} {unit}".rstrip()


def kib(size: int) -> str:
    return f"{size / 1024:,.1f} KiB"


def known_macs(macs: int | None, unknown_cost_nodes: int) -> str:
    return f"over {scaled(macs)}" if macs and unknown_cost_nodes else scaled(macs)


def count(amount: int, noun: str) -> str:
    return f"1 {noun}" if amount == 1 else f"{amount:,} {noun}s"


def first_few(texts: Sequence[str], most: int, separator: str = ", ") -> str:
    return separator.join([*texts[:most], "..."] if len(texts) > most else texts)


def ranges(indices: Iterable[int], most: int = 6) -> str:
    """0-3, 7, 9-12"""
    runs = [
        [index for _, index in run] for _, run in groupby(enumerate(sorted(indices)), lambda p: p[1] - p[0])
    ]
    return first_few([f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs], most, ",")
