"""A config as a stable delegate's settings."""

import os
from pathlib import Path
from typing import Any

from delegatebench.backends.backend import CPU, Backend
from delegatebench.config.fields import flattened
from delegatebench.config.schema import Config
from delegatebench.config.tflite_settings import FIELDS, Enum, Settings, load_settings
from delegatebench.errors import UsageError

LIBRARY = "stable_delegate_loader_settings.delegate_path"
NO_FALLBACK = "disable_default_delegates"


def field_keys(backend: Backend) -> dict[str, str]:
    """Each settings field's key in a config; both are dotted."""
    options, others = backend.default_options(), backend.upstream.fields
    keys = {
        f"{table}.{name}": f"options.{name}"
        for table in backend.upstream.tables
        for name in FIELDS[table]
        if name in options or f"{table}.{name}" in others
    } | dict(others)
    return keys if "threads" in keys.values() else keys | {"cpu_settings.num_threads": "threads"}


def to_settings(config: Config) -> Settings:
    """Every field is written, since a missing block or field does not always mean the delegate's default."""
    upstream, values = config.delegate.upstream, flattened(config.to_dict())
    if upstream.delegate is None:
        other_way = "Export it with --to flags." if upstream.switches else "It has no flags either."
        raise UsageError(f"upstream's settings have no entry for {config.backend}. {other_way}")
    for option in config.delegate.options:  # No delegate expands `~`.
        if option.type is Path and (path := config.options[option.name]):
            values[f"options.{option.name}"] = os.path.expanduser(path)
    fields: dict[str, Any] = {"delegate": upstream.delegate} if upstream.delegate else {}
    if file := config.options.get("settings_file"):
        fields |= flattened(load_settings(Path(file)))
    for field, key in field_keys(config.delegate).items():
        if values[key] not in (None, ""):
            table_name, _, name = field.partition(".")
            fields[field] = _upstream_value(FIELDS[table_name][name] if name else FIELDS[field], values[key])
    fields |= upstream.write_settings(config.options)
    if config.fallback == CPU:
        fields[NO_FALLBACK] = True
    settings: Settings = {}
    for field, value in fields.items():
        *tables, name = field.split(".")
        table = settings
        for part in tables:
            table = table.setdefault(part, {})
        table[name] = value
    return settings


def _upstream_value(kind: Any, value: Any) -> Any:
    if isinstance(kind, list):
        return [_upstream_value(kind[0], item) for item in value]
    if isinstance(kind, Enum) and isinstance(value, str):
        return next(name for name in kind.values if name.endswith(value.upper()))
    return value
