"""The building blocks of a schema for files that people type."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError

from delegatebench.errors import suggest
from delegatebench.records import Record


def canonical_key(key: object) -> str:
    return re.sub(r"[- ]", "_", unicodedata.normalize("NFKC", str(key)).strip().lower())


def key_error(text: str, *keys: str) -> PydanticCustomError:
    """An error that is reported as written, at the line of `keys`."""
    return PydanticCustomError("key", "{text}", {"text": text, "keys": keys})


def choose(value: object, choices: Iterable[str], prefixes: Iterable[str] = ()) -> str:
    """The choice that the value spells, in any letter case, with or without upstream's prefix."""
    by_letters = {_letters(choice): choice for choice in choices}
    typed = _letters(value)
    for spelling in (typed, *(typed.removeprefix(_letters(prefix)) for prefix in prefixes)):
        if spelling in by_letters:
            return by_letters[spelling]
    raise ValueError(f"there is no such value. {suggest(str(value), by_letters.values())}")


def _letters(value: object) -> str:
    return canonical_key(value).replace("_", "")


def whole_number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a whole number")
    return int(value, 16) if isinstance(value, str) and re.fullmatch(r"0[xX][0-9a-fA-F]+", value) else value


def listed(value: object) -> object:
    """`a, b` and a lone `a` are lists too."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value] if isinstance(value, int | float) else value


def resolve_path(value: str, info: ValidationInfo) -> str:
    if "\0" in value:
        raise ValueError("a path cannot hold a NUL character")
    if not value or info.context is None:  # A saved result's paths stay as they were written.
        return value
    return rebased(value, info.context, os.curdir)


def rebased(path: str, old: str | Path, new: str | Path) -> str:
    """A path that is relative to the folder `old`, as one relative to `new`. Others stay as they are."""
    if os.path.isabs(os.path.expanduser(path)):
        return path if path.startswith("~") else os.path.normpath(path)
    whole = os.path.abspath(os.path.join(old, path))
    if Path(whole).drive != Path(os.path.abspath(new)).drive:
        return whole
    relative = os.path.relpath(whole, new)
    # A library's bare name is searched for, and "./name" is not.
    needs_dot = relative.startswith("~") or (path.startswith("./") and not os.path.dirname(relative))
    return os.path.join(os.curdir, relative) if needs_dot else relative


def is_bare_name(path: str) -> bool:
    return os.path.basename(path) == path


def library_path(name: str, base: str | Path) -> str:
    """A bare name is left for the system's loader to find, unless `base` has a file of that name."""
    if is_bare_name(name) and not os.path.isfile(Path(base, name)):
        return name
    path = rebased(name, base, os.curdir)
    return os.path.join(os.curdir, path) if is_bare_name(path) else path


def path_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Integer = Annotated[int, BeforeValidator(whole_number)]
FilePath = Annotated[str, BeforeValidator(path_text), AfterValidator(resolve_path)]
Listed = BeforeValidator(listed)


class Section(Record):
    """Keys match in any letter case; a key with no value takes its default; an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=())

    @classmethod
    def unknown_key(cls, key: str) -> str:
        return f'unknown key "{key}". {suggest(key, cls.model_fields)}'

    @classmethod
    def check_value(cls, key: str, value: object) -> None:
        """Refuse what must not fall back to a default."""

    @classmethod
    def complete(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Fill in defaults that depend on other keys."""
        return values

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, data: object) -> object:
        if not isinstance(data, Mapping):
            return data
        names = {_letters(name): name for name in cls.model_fields}
        values: dict[str, Any] = {}
        for key, value in data.items():
            name = names.get(_letters(key))
            if name is None:
                raise key_error(cls.unknown_key(str(key)), str(key))
            if name in values:
                raise key_error(f'duplicate key "{key}". Remove one.', str(key))
            cls.check_value(str(key), value)
            values[name] = value
        return cls.complete({name: value for name, value in values.items() if value is not None})


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted key."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
