"""The schema of a backend's `options`, built from its declarations."""

import re
from enum import IntFlag
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, create_model

from delegatebench.backends.options import Option
from delegatebench.backends.registry import get_backend
from delegatebench.config.fields import (
    Integer,
    Listed,
    Section,
    choose,
    library_path,
    path_text,
    resolve_path,
)
from delegatebench.errors import suggest

_SET_ELSEWHERE = {
    "threads": "threads",
    "num_threads": "threads",
    "max_delegated_partitions": "partitioning.max_delegated_partitions",
    "min_nodes_per_partition": "partitioning.min_nodes_per_partition",
}


class _Options(Section):
    backend: ClassVar[str]

    @classmethod
    def unknown_key(cls, key: str) -> str:
        hint = suggest(key, [*cls.model_fields, "threads"])
        if key.lower() in _SET_ELSEWHERE:
            hint = f'Set "{_SET_ELSEWHERE[key.lower()]}", outside "options".'
        return f'unknown option "{key}" for backend {cls.backend}. {hint}'


@cache
def options_schema(backend: str) -> type[Section]:
    fields: dict[str, Any] = {
        option.name: (
            _annotation(option.type, option) | None
            if option.default is None
            else _annotation(option.type, option),
            Field(option.default, description=option.doc),
        )
        for option in get_backend(backend).options
    }
    schema: type[_Options] = create_model(f"{backend.title()}Options", __base__=_Options, **fields)
    schema.backend = backend
    return schema


def _annotation(declared: Any, option: Option) -> Any:
    if get_origin(declared) is list:
        return Annotated[list[_annotation(get_args(declared)[0], option)], Listed]  # type: ignore[misc]
    if get_origin(declared) is Literal:
        spell = partial(choose, choices=get_args(declared), prefixes=option.prefixes)
        return Annotated[declared, BeforeValidator(lambda value: spell(value))]
    if declared is int:
        return Annotated[Integer, Field(ge=option.minimum, le=option.maximum)]
    if declared is Path:

        def resolve(value: str, info: ValidationInfo) -> str:
            if option.is_library and info.context is not None and "\0" not in value:
                return library_path(value, info.context)
            return value if value in option.keywords else resolve_path(value, info)

        return Annotated[str, BeforeValidator(path_text), AfterValidator(resolve)]
    if isinstance(declared, type) and issubclass(declared, IntFlag):
        parse = BeforeValidator(lambda value: _flag_bits(value, declared, option), int | str | list[str])
        return Annotated[int, parse]
    return declared


def _flag_bits(value: object, flags: type[IntFlag], option: Option) -> int:
    """Upstream's integer, or names: as a list, or in one string as C and FlatBuffers JSON join them."""
    known = {name.lower(): int(flag) for name, flag in flags.__members__.items()}
    every = bits = 0
    for flag in known.values():
        every |= flag
    for item in value if isinstance(value, list | tuple) else re.findall(r"[^\s,|]+", str(value)):
        if re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20}", word := str(item)):
            bits |= int(word, 16 if "x" in word.lower() else 10)
        else:
            bits |= known[choose(word, known, option.prefixes)]
    if bits & ~every:
        raise ValueError(f"{bits & ~every:#x} is not a flag. Choose from: {', '.join(known)}.")
    return bits
