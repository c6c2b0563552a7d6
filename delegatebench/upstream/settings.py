"""A stable delegate's settings JSON as an export, and as the source of a config."""

import json
from pathlib import Path
from typing import Any

from delegatebench.backends.xnnpack.options import DEFAULT_FLAGS
from delegatebench.config.fields import flattened
from delegatebench.config.loader import load_config, with_values
from delegatebench.config.schema import Config
from delegatebench.config.settings_conversion import (
    _LAYOUTS,
    _LIBRARY,
    _MAX_PRECISION,
    _NO_FALLBACK,
    _PRECISION_LOSS,
    _PRIORITY,
    _kind,
    to_settings,
)
from delegatebench.config.tflite_settings import Settings
from delegatebench.errors import ConfigError, UsageError
from delegatebench.upstream.conversion import Exported, Imported, Loss, host_path_notes, losses_between


def export_settings(config: Config) -> Exported:
    settings = to_settings(config)
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    read_back = import_settings(settings, "the settings", Path.cwd()).config
    notes = [*host_path_notes(config, text), *missing_library(settings)]
    if config.backend == "external" and not config.options["settings_file"]:
        notes.append(
            "Only a library with the stable ABI reads settings. For the external ABI, use --to flags."
        )
    return Exported(text, losses_between(config, read_back), tuple(notes))


def missing_library(settings: Settings) -> list[str]:
    note = f"A stable delegate is chosen by its library, so {_LIBRARY} must be added to load one."
    return [note] * (_LIBRARY not in flattened(settings))


def import_settings(
    settings: Settings, label: str, base: Path, *, backend: str | None = None, file: Path | None = None
) -> Imported:
    """`file` is where the settings are kept, which lets a config for an unknown delegate refer to them."""
    fields = flattened(settings)
    notes: list[str] = []
    if backend is None:
        backend = _backend(settings, label)
        if other := {"metal": "gpu", "gpu": "metal"}.get(backend):
            notes.append(f"GPU was read as {backend}. --backend {other} reads it as {other}.")
    elif backend not in _LAYOUTS:
        raise UsageError(f"upstream's settings have no entry for {backend}. Choose another --backend.")
    layout = _LAYOUTS[backend]
    if fields.get("delegate") == layout.delegate:
        del fields["delegate"]
    values = _traps(backend, settings, fields, notes)
    for field, key in layout.keys.items():
        if field in fields:
            values[key] = _our_value(key, fields.pop(field), base)
    if fields.pop(_NO_FALLBACK, False):
        values["fallback"] = "cpu"
    if backend == "external" and file and fields:
        values["options.settings_file"], fields = str(file), {}
    changes = {tuple(key.split(".")): value for key, value in values.items()}
    config = with_values(load_config({"backend": backend}), changes, label)
    return Imported(
        config, tuple(Loss(field, json.dumps(value)) for field, value in fields.items()), tuple(notes)
    )


def _backend(settings: Settings, label: str) -> str:
    """A stable delegate's settings often leave `delegate` out, and then their one block tells."""
    delegate, fields = settings.get("delegate", "NONE"), flattened(settings)
    named = [
        name
        for name, layout in _LAYOUTS.items()
        if (layout.table in settings if delegate == "NONE" else layout.delegate == delegate)
    ]
    if named == ["metal", "gpu"]:
        beyond_metal = {field for field in fields if field.startswith("gpu_")} - _LAYOUTS["metal"].keys.keys()
        return "gpu" if beyond_metal or _LIBRARY in fields else "metal"
    if len(named) == 1:
        return named[0]
    if _LIBRARY in fields:
        return "external"
    if delegate == "NONE" and not named:
        return "cpu" if settings.get(_NO_FALLBACK) else "xnnpack"
    found = f"has settings for {' and '.join(named)}" if named else f"is for {delegate}, which has no backend"
    raise ConfigError(f"{label} {found}. Choose one with --backend.")


def _traps(backend: str, settings: Settings, fields: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    """The keys that upstream sets by other rules than field to option. Their fields are taken out."""
    has_table = _LAYOUTS[backend].table in settings
    if backend == "xnnpack" and (flags := fields.pop("xnnpack_settings.flags", None)) is not None:
        bits = _kind("xnnpack_settings.flags").values.get(flags, flags)
        if bits & DEFAULT_FLAGS != DEFAULT_FLAGS:
            notes.append("Flags replace the default qs8 and qu8." if bits else "Zero flags mean the default.")
        return {"options.flags": bits or None}
    if backend == "metal" and not has_table:
        notes.append("Without a gpu_settings block, Metal turns quantization off.")
        return {"options.enable_quantization": False}
    if backend == "hexagon" and not has_table and fields.pop("max_delegated_partitions", 0) > 0:
        notes.append("Without a hexagon_settings block, Hexagon ignores max_delegated_partitions.")
    if backend == "gpu":
        may_lose, priority = fields.pop(_PRECISION_LOSS, False), fields.pop(_PRIORITY, "GPU_PRIORITY_AUTO")
        is_exact = not may_lose if priority == "GPU_PRIORITY_AUTO" else priority == _MAX_PRECISION
        return {"options.precision": "fp32" if is_exact else None}
    return {}


def _our_value(key: str, value: Any, base: Path) -> Any:
    """None is the default, which is what upstream makes of an empty path or a count below 1."""
    if key in ("threads", "partitioning.max_delegated_partitions"):
        return value if value > 0 else None
    if key == "options.library" and value:
        return str(base / value)
    return None if value == "" else value
