"""Changes of one delegate option that might make a model agree."""

from collections.abc import Iterator
from enum import IntFlag
from typing import Literal, get_args, get_origin

from delegatebench.backends.options import Effect, Option, Where
from delegatebench.config.schema import Config


def candidate_settings(config: Config, engine: str) -> Iterator[str]:
    """Each as KEY=VALUE for --set, those that undo the user's own changes first."""
    changed = config.delegate.changed_options(config.options)
    for option in sorted(config.delegate.options, key=lambda option: option not in changed):
        if Effect.NUMERICS in option.changes and Where(engine) in option.acts_on:
            for value in _other_values(option, config.options[option.name]):
                yield f"options.{option.name}={value}"


def _other_values(option: Option, current: object) -> list[str]:
    if option.type is bool:
        return [str(not current).lower()]
    if get_origin(option.type) is Literal:
        return [value for value in get_args(option.type) if value != current]
    if isinstance(option.type, type) and issubclass(option.type, IntFlag) and isinstance(current, int):
        # Flags that the user set are cleared first, and the default ones last, since those cost most speed.
        flags = sorted(option.type, key=lambda flag: (bool(flag & option.default), not flag & current))
        return [str(current ^ int(flag)) for flag in flags]
    return []
