"""What a conversion to or from one of upstream's formats yields, and how its losses are found."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from delegatebench.backends.registry import setting_text
from delegatebench.config.fields import flattened, is_bare_name
from delegatebench.config.schema import Config


@dataclass(frozen=True)
class Loss:
    key: str  # A config's dotted key, a flag, or a settings field.
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.key} ({self.detail})" if self.detail else self.key


@dataclass(frozen=True)
class Imported:
    config: Config
    losses: tuple[Loss, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Exported:
    text: str
    losses: tuple[Loss, ...] = ()
    notes: tuple[str, ...] = ()


def losses_between(config: Config, read_back: Config) -> tuple[Loss, ...]:
    """An export is read back and compared, so that no option, even a new one, is dropped in silence."""
    before, after = flattened(config.to_dict()), flattened(read_back.to_dict())

    def shown(key: str, value: object) -> str:
        return "unset" if value is None else setting_text(config.backend, key, value)

    return tuple(
        Loss(key, f"{shown(key, before.get(key))} becomes {shown(key, after.get(key))}")
        for key in before | after
        if before.get(key) != after.get(key)
    )


def host_path_notes(config: Config, text: str) -> Iterator[str]:
    paths = {
        f"options.{option.name}": config.options[option.name]
        for option in config.delegate.options
        if option.type is Path and config.options[option.name] not in option.keywords
    } | {f"inputs.{name}.file": spec.file for name, spec in config.inputs.items()}
    for key, path in paths.items():
        if path and not is_bare_name(path) and Path(path).name in text:
            yield f"{key} is {path}. The device needs it at that path."
