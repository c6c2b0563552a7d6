"""Warnings, as data."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Notice:
    code: str
    message: str
