"""What a long command is doing now. The command line shows it as a status line."""

import logging

from delegatebench.text import printable

ACTIVITIES = logging.getLogger(__name__)


def announce(activity: str) -> None:
    ACTIVITIES.info(printable(activity))


def advance(activity: str, done: int, total: int) -> None:
    """For work that can be counted, which the command line shows with a bar."""
    ACTIVITIES.info(f"{printable(activity)}: {done:,} of {total:,}", extra={"share_done": done / total})
