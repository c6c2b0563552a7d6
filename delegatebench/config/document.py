"""YAML as plain data that remembers its lines, and validation errors that cite them.

Scalars stay text until a schema says what they are, so `no`, `010` and `"2"` each mean what the user meant.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from delegatebench.config.fields import canonical_key
from delegatebench.errors import ConfigError
from delegatebench.files import expanded, read_text

MAX_FILE_BYTES = 1 << 20
MAX_VALUES = 100_000  # After aliases are expanded.
MAX_DEPTH = 32

# A web page's no-break spaces, where they stand for YAML's own: as indentation, and after punctuation.
_PASTED_SPACES = re.compile(r"(?:^|(?<=[:,-]))[ \u00a0]+", re.MULTILINE)
_HINTS = {
    "'\\t'": "YAML is indented with spaces, not tabs",
    "'`'": "remove the ``` lines, which belong to Markdown",
    "mapping values": "check the indentation, and that the key on the line before has a colon and a space",
}

Location: TypeAlias = tuple[str, ...]
Schema = TypeVar("Schema", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    data: Any
    label: str  # The file, or the flag, that errors name.
    base: Path = field(default_factory=Path.cwd)  # Relative paths resolve against this.
    lines: Mapping[Location, int] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Document":
        text = read_text(path, max_bytes=MAX_FILE_BYTES, error=ConfigError)
        return cls.parse(text, str(path), expanded(path).absolute().parent)

    @classmethod
    def parse(cls, text: str, label: str, base: Path) -> "Document":
        converter = _Converter(label)
        text = _PASTED_SPACES.sub(lambda spaces: " " * len(spaces[0]), text)
        try:
            _check_depth(text, label)
            roots = [root for root in yaml.compose_all(text, yaml.SafeLoader) if not _is_null(root)]
        except yaml.MarkedYAMLError as cause:
            line = cause.problem_mark.line + 1 if cause.problem_mark else 1
            problem = next(
                (hint for mark, hint in _HINTS.items() if mark in str(cause.problem)), cause.problem
            )
            raise ConfigError(f"{label}:{line}: not valid YAML: {problem}.") from cause
        except (yaml.YAMLError, ValueError, OverflowError) as cause:
            raise ConfigError(f"{label}: not valid YAML: {str(cause).splitlines()[0]}.") from cause
        if len(roots) > 1:
            raise ConfigError(f"{label}:{roots[1].start_mark.line + 1}: the file has a second YAML document.")
        return cls(converter.convert(roots[0], ()) if roots else None, label, base, converter.lines)

    def part(self, *keys: str | int, data: Any) -> "Document":
        """The value at `keys`, as a document that still knows its lines."""
        prefix = _location(keys)
        lines = {at[len(prefix) :]: line for at, line in self.lines.items() if at[: len(prefix)] == prefix}
        return Document(data, self.label, self.base, lines)

    def error(self, keys: Sequence[str | int], message: str) -> ConfigError:
        at = _location(keys)
        known = (self.lines[at[:end]] for end in range(len(at), -1, -1) if at[:end] in self.lines)
        line = next(known, None)
        return ConfigError(f"{self.label}{f':{line}' if line else ''}: {message}")

    def validate(self, schema: type[Schema]) -> Schema:
        try:
            return schema.model_validate(self.data, context=self.base)
        except ValidationError as cause:
            problem = cause.errors()[0]
            keys = [*problem["loc"], *problem.get("ctx", {}).get("keys", ())]
            raise self.error(keys, _DESCRIPTIONS.get(problem["type"], _wrong_value)(problem)) from cause


def _location(keys: Sequence[str | int]) -> Location:
    return tuple(canonical_key(key) for key in keys)


def _dotted(problem: Any) -> str:
    return ".".join(map(str, problem["loc"])) or "the file"


def _wrong_value(problem: Any) -> str:
    value = problem["input"]
    shown = "empty" if value is None else f'"{value[:60]}"' if isinstance(value, str) else str(value)[:60]
    wanted = problem["msg"].removeprefix("Value error, ").split(", unable to")[0].split(" or instance of")[0]
    wanted = wanted.replace("Input should", "it should").replace("a valid dictionary", "key: value lines")
    wanted = wanted.replace("a valid tuple", "a list")
    return (
        f"{_dotted(problem)} is {shown}: {wanted[0].lower()}{wanted[1:]}{'' if wanted[-1] in '.?' else '.'}"
    )


_DESCRIPTIONS: dict[str, Callable[[Any], str]] = {
    "key": lambda problem: problem["ctx"]["text"],
    "missing": lambda problem: f"{_dotted(problem)} is required.",
}


def _is_null(node: yaml.Node) -> bool:
    return bool(node.tag == "tag:yaml.org,2002:null")


def _check_depth(text: str, label: str) -> None:
    """Before composing, which recurses."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, yaml.SafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        _check_limits(depth, count, label)


def _check_limits(depth: int, values: int, label: str) -> None:
    if depth > MAX_DEPTH:
        raise ConfigError(f"{label}: the YAML is nested past the limit of {MAX_DEPTH} levels.")
    if values > MAX_VALUES:
        raise ConfigError(f"{label}: the YAML expands past the limit of {MAX_VALUES:,} values.")


class _Converter:
    def __init__(self, label: str) -> None:
        self.label = label
        self.lines: dict[Location, int] = {}
        self.values = 0

    def convert(self, node: yaml.Node, at: Location, depth: int = 0) -> Any:
        self.values += 1
        _check_limits(depth, self.values, self.label)
        self.lines.setdefault(at, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item, (*at, str(n)), depth + 1) for n, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, at, depth + 1)
        return None if _is_null(node) else node.value

    def _mapping(self, node: yaml.MappingNode, at: Location, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{self.label}:{line}: a key must be plain text.")
            if key.tag == "tag:yaml.org,2002:merge":
                for parent in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(inherited := self.convert(parent, at, depth), dict):
                        raise ConfigError(f'{self.label}:{line}: "<<" merges only key: value lines.')
                    merged = inherited | merged
                continue
            child = (*at, canonical_key(key.value))
            if key.value in own:
                first = f"it is also on line {self.lines[child]}. Remove one."
                raise ConfigError(f'{self.label}:{line}: duplicate key "{key.value}": {first}')
            self.lines[child] = line
            own[key.value] = self.convert(value, child, depth)
        return merged | own
