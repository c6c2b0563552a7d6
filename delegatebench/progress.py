"""What a long command is doing now. The command line shows it as a status line."""

import logging

ACTIVITIES = logging.getLogger(__name__)


def announce(activity: str) -> None:
    ACTIVITIES.info(activity)
