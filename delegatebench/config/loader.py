"""Loading a config, and changing one from the command line."""

import os
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from delegatebench.backends.registry import backend_names, setting_text
from delegatebench.config.document import Document
from delegatebench.config.fields import canonical_key
from delegatebench.config.schema import Config
from delegatebench.errors import ConfigError, suggest
from delegatebench.files import is_stream


def load_config(source: str | os.PathLike[str] | Mapping[str, Any] | Config) -> Config:
    """From a YAML file, a backend's name or a mapping."""
    if isinstance(source, Config):
        return source
    if isinstance(source, Mapping):
        return Document(source, "config").validate(Config)
    if isinstance(source, str) and source.lower() in backend_names():
        return load_config({"backend": source})
    if not isinstance(source, str | os.PathLike):
        raise ConfigError(
            f"a config is a backend's name, a path or a mapping; got {type(source).__name__}. "
            "A second model goes to compare(), or to a gate's baseline."
        )
    path = Path(source)
    if not os.path.exists(os.path.expanduser(path)) and os.fspath(source).isidentifier():
        raise ConfigError(
            f'"{source}" is neither a file nor a backend. {suggest(str(source), backend_names())}'
        )
    document = Document.read(path)
    if document.data is None:
        raise ConfigError(
            f'{path}: the config is empty. It needs at least a line such as "backend: xnnpack".'
        )
    return document.validate(Config)


def parse_setting(setting: str, flag: str = "--set") -> tuple[tuple[str, ...], Any]:
    """`options.flags=[qs8]` as keys and a YAML value."""
    dotted, equals, text = setting.partition("=")
    if not equals or not dotted.strip():
        raise ConfigError(f'{flag} "{setting}" should be KEY=VALUE, such as options.flags=7.')
    section, *rest = dotted.strip().split(".")
    keys = [canonical_key(section), *rest]
    if keys[0] == "inputs" and len(rest) > 2:  # Tensor names have dots of their own.
        keys[1:-1] = [".".join(rest[:-1])]
    if keys[0] != "inputs":
        keys[1:2] = map(canonical_key, keys[1:2])
    return tuple(keys), Document.parse(text, f"{flag} {dotted}", Path.cwd()).data


def with_values(config: Config, changes: Mapping[tuple[str, ...], Any], label: str) -> Config:
    """The config with other values at those keys. `label` is what an error blames."""
    values = config.changed_values()
    for keys, value in changes.items():
        section = values
        for key in keys[:-1]:
            if not isinstance(section.get(key), dict):
                section[key] = {}
            section = section[key]
        section[keys[-1]] = value
    return Document(values, label).validate(Config)


def to_yaml(config: Config, file: Path | None = None) -> str:
    """Relative paths start at the folder of `file`, where the text will be saved."""
    values = config.seen_from(file.parent if file and not is_stream(file) else Path())
    nested = any(isinstance(value, dict) for value in values.values())
    return yaml.safe_dump(
        values, sort_keys=False, allow_unicode=True, default_flow_style=None if nested else False
    )


def config_words(config: Config, without: Container[str] = ("benchmark",)) -> Iterator[str]:
    """The flags that give this config."""
    values = config.changed_values()
    yield from ("--config", values.pop("backend"))
    for key, value in values.items():
        if key in without:
            continue
        settings = (
            {f"{key}.{name}": item for name, item in value.items()}
            if isinstance(value, dict)
            else {key: value}
        )
        for dotted, item in settings.items():
            yield from ("--set", f"{dotted}={setting_text(config.backend, dotted, item)}")
