"""A config to and from a stable delegate's settings JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from delegatebench.config.fields import flattened
from delegatebench.config.schema import Config
from delegatebench.config.tflite_settings import FIELDS, Enum, Settings, load_settings
from delegatebench.errors import UsageError

_LIBRARY = "stable_delegate_loader_settings.delegate_path"
_NO_FALLBACK = "disable_default_delegates"
_CPU_THREADS = "cpu_settings.num_threads"
_PRECISION_LOSS, _PRIORITY = "gpu_settings.is_precision_loss_allowed", "gpu_settings.inference_priority1"
_MAX_PRECISION = "GPU_PRIORITY_MAX_PRECISION"


@dataclass(frozen=True)
class _Layout:
    delegate: str
    table: str
    keys: Mapping[str, str]  # Each field's key in a config; both are dotted.


def _same_names(*tables: str) -> dict[str, str]:
    return {f"{table}.{name}": f"options.{name}" for table in tables for name in FIELDS[table]}


_LAYOUTS = {
    "xnnpack": _Layout(
        "XNNPACK",
        "xnnpack_settings",
        _same_names("xnnpack_settings") | {"xnnpack_settings.num_threads": "threads"},
    ),
    "hexagon": _Layout(
        "HEXAGON",
        "hexagon_settings",
        _same_names("hexagon_settings")
        | {"max_delegated_partitions": "partitioning.max_delegated_partitions", _CPU_THREADS: "threads"},
    ),
    "metal": _Layout(
        "GPU",
        "gpu_settings",
        {
            _PRECISION_LOSS: "options.allow_precision_loss",
            "gpu_settings.enable_quantized_inference": "options.enable_quantization",
            _CPU_THREADS: "threads",
        },
    ),
    "gpu": _Layout("GPU", "gpu_settings", {_CPU_THREADS: "threads"}),
    "neuron": _Layout(
        "MTK_NEURON",
        "mtk_neuron_settings",
        _same_names("mtk_neuron_settings", "compilation_caching_settings")
        | {_LIBRARY: "options.library", _CPU_THREADS: "threads"},
    ),
    "external": _Layout("", "", {_LIBRARY: "options.library", _CPU_THREADS: "threads"}),
    "cpu": _Layout("NONE", "", {_CPU_THREADS: "threads"}),
}


def to_settings(config: Config) -> Settings:
    """Every field is written, since a missing block or field does not always mean the delegate's default."""
    if config.backend not in _LAYOUTS:
        raise UsageError(
            f"upstream's settings have no entry for {config.backend}. Export it with --to flags."
        )
    layout, values = _LAYOUTS[config.backend], flattened(config.to_dict())
    fields: dict[str, Any] = {"delegate": layout.delegate} if layout.delegate else {}
    if file := config.options.get("settings_file"):
        fields |= flattened(load_settings(Path(file)))
    for field, key in layout.keys.items():
        if values[key] not in (None, ""):
            fields[field] = _upstream_value(_kind(field), values[key])
    if config.backend == "gpu":
        is_exact = config.options["precision"] == "fp32"
        fields[_PRECISION_LOSS] = not is_exact
        fields[_PRIORITY] = _MAX_PRECISION if is_exact else "GPU_PRIORITY_MIN_LATENCY"
    if config.fallback == "cpu":
        fields[_NO_FALLBACK] = True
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


def _kind(field: str) -> Any:
    table, _, name = field.partition(".")
    return FIELDS[table][name] if name else FIELDS[table]
