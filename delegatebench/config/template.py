"""A commented config for one backend, from the schema and the backend's option declarations."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from enum import IntFlag
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic import BaseModel

from delegatebench.backends.options import Option
from delegatebench.config.schema import Config

_WIDTH = 100
_EXAMPLES = {
    "signature": "signature: serving_default",
    "context": "context: 4096",
    "inputs": "inputs: {image: {shape: [1, 224, 224, 3], range: [0, 255]}}    # or file: cat.npy",
}


def template(config: Config) -> str:
    """It loads as `config`. A key without a value is commented out."""
    backend = config.delegate
    command = "run" if backend.observed_only else "coverage"
    lines = [
        f"# For {backend.title}. Only `backend` is required, and every other value is the default.",
        f"#   delegatebench {command} MODEL --config {backend.name}.yaml",
    ]
    for key, value in config.to_dict().items():
        field, section = Config.model_fields[key], getattr(config, key)
        if key == "options" and not backend.options:
            continue
        lines += ["", *_comment(field.description or "")]
        if key == "options":
            lines += [
                f"{key}:",
                *_entries({option.name: _describe(option) for option in backend.options}, value),
            ]
        elif isinstance(section, BaseModel):
            docs = {name: inner.description or "" for name, inner in type(section).model_fields.items()}
            lines += [f"{key}:", *_entries(docs, value)]
        else:
            lines.append(f"# {_EXAMPLES[key]}" if key in _EXAMPLES else _assignment(key, value))
    return "\n".join(lines) + "\n"


def option_choices(option: Option) -> list[str]:
    """The names that the option's value, or each item of it, is chosen from."""
    declared = get_args(option.type)[0] if get_origin(option.type) is list else option.type
    if isinstance(declared, type) and issubclass(declared, IntFlag):
        return [name.lower() for name in declared.__members__]
    return list(get_args(declared)) if get_origin(declared) is Literal else []


def _describe(option: Option) -> str:
    text = option.doc
    if choices := option_choices(option):
        text += f" Choose from: {', '.join(choices)}."
    if option.device_only and option.changes:
        text += " It acts only on the device."
    return text


def _entries(docs: Mapping[str, str], values: Mapping[str, Any]) -> Iterator[str]:
    for name, doc in docs.items():
        yield from _comment(doc, "  ")
        yield f"  {_assignment(name, values[name])}"


def _assignment(name: str, value: object) -> str:
    if value is None:
        return f"# {name}:"
    is_word = isinstance(value, str) and value.isidentifier() and yaml.safe_load(value) == value  # Not `off`.
    return f"{name}: {value if is_word else json.dumps(value)}"


def _comment(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")
