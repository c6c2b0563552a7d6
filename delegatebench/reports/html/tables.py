"""How a table block is drawn: its bars, and whether a phone has room for its columns."""

from collections import defaultdict
from collections.abc import Sequence

from delegatebench.reports.blocks import Table, plain

_PHONE_WIDTH, _CELL_PADDING, _WRAPPED_TEXT = 44, 2, 12  # In characters.


def is_wide(table: Table) -> bool:
    """On a phone, each row of such a table wraps, and each cell has its title."""
    needed = 0
    for at, (title, is_figure) in enumerate(table.columns):
        longest = max((len(plain(row[at])) for row in table.rows if at < len(row)), default=0)
        needed += max(len(title), longest if is_figure else min(longest, _WRAPPED_TEXT)) + _CELL_PADDING
    return needed > _PHONE_WIDTH


def bar_paths(stretches: Sequence[tuple[str, float]]) -> dict[str, str]:
    """An SVG path for each role, in a frame of 100 by 10."""
    paths: dict[str, str] = defaultdict(str)
    left = 0.0
    for role, share in stretches:
        # The delegate's are taller, so that the bar reads without colour.
        top, height = (0, 10) if role in ("delegate", "time") else (3, 4)
        paths[role] += f"M{left:.2f} {top}h{100 * share:.2f}v{height}h-{100 * share:.2f}z"
        left += 100 * share
    return paths
