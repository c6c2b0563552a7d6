"""Percentages as people type them, and the margins of a timing."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field

from delegatebench.config.document import Document
from delegatebench.config.fields import Section, key_error

DEFAULT_THRESHOLD = 0.05
DEFAULT_RUN_NOISE = 0.10
LEAST_AMBIGUOUS_MARGIN = 0.25  # Nobody means 0.1% by 0.1, but 0.5 may be half a percent or half again.


def _number(value: object) -> float:
    try:
        number = float(re.sub(r"^(\d+),(\d\d?)$", r"\1.\2", str(value).strip().removesuffix("%").strip()))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError("it should be a percentage, such as 5%")
    return number


def _fraction(value: object, one: float) -> float:
    """`5%`, `5` and `0.05` are the same. A bare 1 could be 1% or 100%, so it takes the stricter: `one`."""
    number = _number(value)
    return round(number / 100, 12) if "%" in str(value) or number > 1 else one if number == 1 else number


def _share(value: object) -> float:
    if (share := _fraction(value, one=1.0)) > 1:
        raise ValueError("it should be at most 100%")
    return share


def _margin(value: object) -> float:
    if "%" not in str(value) and LEAST_AMBIGUOUS_MARGIN <= (number := _number(value)) < 1:
        raise ValueError(f"that could be {number:g}% or {number * 100:g}%. Write it with a % sign")
    return _fraction(value, one=0.01)


def _margin_or_off(value: object) -> float | str:
    return "off" if str(value).lower() in ("off", "none", "no", "false") else _margin(value)


Share = Annotated[float, BeforeValidator(_share, float | str)]
Similarity = Annotated[Share, Field(gt=0)]
Margin = Annotated[float, BeforeValidator(_margin, float | str)]
MarginOrOff = Annotated[float | Literal["off"], BeforeValidator(_margin_or_off, float | str)]


class FlagValues(Section):
    @classmethod
    def check_value(cls, key: str, value: object) -> None:
        """An unset variable in a CI script must not turn a check off."""
        if value is None or (isinstance(value, str) and not value.strip(", \t")):
            raise key_error(f'"{key}" has no value. Give it one, or remove it.', key)

    @classmethod
    def from_flags(cls, flags: Mapping[str, object]) -> Self:
        """One at a time first, so that an error names its flag. None is a flag that was not given."""
        given = {name: value for name, value in flags.items() if value is not None}
        for name, value in given.items():
            Document({name: value}, f"--{name.replace('_', '-')}").validate(cls)
        return cls.model_validate(given)


class Margins(FlagValues):
    threshold: Margin = DEFAULT_THRESHOLD
    run_noise: Margin = DEFAULT_RUN_NOISE
