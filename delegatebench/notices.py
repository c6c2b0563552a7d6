"""Warnings, as data."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Notice:
    code: str
    message: str


ALREADY_COMPILED, WILL_NOT_LOAD = "already_compiled", "will_not_load"
# These change how everything else in a report is to be read, so they come first.
LEADING_CODES = (ALREADY_COMPILED, WILL_NOT_LOAD)
