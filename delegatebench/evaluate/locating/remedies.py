"""Changes of one delegate option that might make a model agree."""

from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from delegatebench.backends.options import Effect, Option
from delegatebench.config.binding import Binding
from delegatebench.config.loader import parse_setting, with_values
from delegatebench.config.schema import Config
from delegatebench.results.device import DEVICE_ENGINE
from delegatebench.verify.agreement import uses_fp16


def other_settings(config: Config, effect: Effect, engine: str | None = None) -> Iterator[str]:
    """Changes of one option, as KEY=VALUE for --set. Those that undo the user's own come first."""
    changed = config.delegate.changed_options(config.options)
    for option in sorted(config.delegate.options, key=lambda option: option not in changed):
        if effect in option.changes and (engine in (None, DEVICE_ENGINE) or engine in option.acts_on):
            for value in _other_values(option, config.options[option.name]):
                yield f"options.{option.name}={value}"


def _other_values(option: Option, current: object) -> list[str]:
    if option.type is bool:
        return [str(not current).lower()]
    if get_origin(option.type) is Literal:
        return [value for value in get_args(option.type) if value != current]
    if option.is_flags and isinstance(current, int):
        # Flags that the user set are cleared first, and the default ones last, since those cost most speed.
        flags = sorted(option.type, key=lambda flag: (bool(flag & option.default), not flag & current))
        return [option.spelled(current ^ int(flag)) for flag in flags]
    return []


def fp16_setting(binding: Binding, engine: str) -> str | None:
    """The KEY=VALUE that turns fp16 on, if it is off and the delegate would use it for this model."""
    if uses_fp16(binding):
        return None
    for setting in other_settings(binding.config, Effect.NUMERICS, engine):
        changed = with_values(binding.config, dict([parse_setting(setting, "--set")]), "--set")
        if uses_fp16(Binding(binding.model, changed)):
            return setting
    return None
