"""A config to and from benchmark_model's flags."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from delegatebench.backends.registry import backend_names
from delegatebench.backends.xnnpack.options import DEFAULT_FLAGS, Flag
from delegatebench.backends.ynnpack.options import OPTIONS as YNNPACK_OPTIONS
from delegatebench.config.fields import flattened
from delegatebench.config.loader import load_config, with_values
from delegatebench.config.schema import MAX_RUNS, MAX_SECONDS, Config
from delegatebench.config.tflite_settings import Settings
from delegatebench.errors import UsageError
from delegatebench.upstream.benchmark_flags import DELEGATE_FLAGS, FLAGS, CommandLine, Value
from delegatebench.upstream.conversion import Imported, Loss
from delegatebench.upstream.input_layers import INPUT_FLAGS, layer_flags, read_layers
from delegatebench.upstream.settings import import_settings

SETTINGS_FLAG = "stable_delegate_settings_file"

_SHARED_KEYS = {
    "signature_to_run_for": "signature",
    "num_runs": "benchmark.runs",
    "min_secs": "benchmark.min_secs",
    "max_secs": "benchmark.max_secs",
}
# The flags that are a config's key under another name. An absent one counts with upstream's default.
_BACKEND_KEYS: Mapping[str, Mapping[str, str]] = {
    "xnnpack": {
        "xnnpack_weight_cache_file_path": "options.weight_cache_file_path",
        "xnnpack_runtime_flags": "options.runtime_flags",
    },
    "ynnpack": {f"ynnpack_{option.name}": f"options.{option.name}" for option in YNNPACK_OPTIONS},
    "hexagon": {
        "hexagon_profiling": "options.print_graph_profile",
        "max_delegated_partitions": "partitioning.max_delegated_partitions",
        "min_nodes_per_partition": "partitioning.min_nodes_per_partition",
    },
    "metal": {
        "gpu_precision_loss_allowed": "options.allow_precision_loss",
        "gpu_experimental_enable_quant": "options.enable_quantization",
        "gpu_wait_type": "options.wait_type",
    },
    "external": {"external_delegate_path": "options.library", SETTINGS_FLAG: "options.settings_file"},
}
# Upstream takes any number; past these, a config's limit means the same.
_BOUNDS = {
    "num_threads": (1, float("inf")),
    "num_runs": (1, MAX_RUNS),
    "warmup_runs": (1, MAX_RUNS),
    "min_secs": (0, MAX_SECONDS),
    "max_secs": (0, MAX_SECONDS),
    "max_delegated_partitions": (0, float("inf")),
    "min_nodes_per_partition": (0, float("inf")),
}


def to_flags(config: Config) -> dict[str, Value]:
    """The delegate comes first, since upstream applies delegates in the order of their flags."""
    backend, options, values = config.backend, config.options, flattened(config.to_dict())
    switch = "use_gpu" if backend == "metal" else f"use_{backend}"
    flags: dict[str, Value] = {switch: True} if switch in FLAGS else {}
    for name, key in {**_BACKEND_KEYS.get(backend, {}), **_SHARED_KEYS}.items():
        if values[key] not in (None, FLAGS[name].default):
            flags[name] = values[key]
    if backend == "xnnpack" and options["flags"] & Flag.FORCE_FP16:
        flags["xnnpack_force_fp16"] = True
    if backend == "gpu" and options["precision"] == "fp32":
        flags["gpu_precision_loss_allowed"] = False
    if backend == "external":
        _add_library(flags, options)
    if config.fallback == "cpu" or backend == "cpu":
        flags.setdefault("use_xnnpack", False)
    flags["num_threads"] = config.threads
    if "warmup" in config.changed_values().get("benchmark", {}):
        flags["warmup_runs"] = config.benchmark.warmup + 1  # Upstream's count includes the first inference.
    return flags | layer_flags(config.inputs)


def _add_library(flags: dict[str, Value], options: Mapping[str, Any]) -> None:
    if SETTINGS_FLAG in flags:
        flags.pop("external_delegate_path", None)  # Upstream would apply two delegates.
        return
    if "external_delegate_path" not in flags:
        raise UsageError("the config names no delegate. Set options.library or options.settings_file.")
    pairs = [
        f"{key}:{str(value).lower() if isinstance(value, bool) else value}"
        for key, value in options["library_options"].items()
    ]
    if kept := [pair for pair in pairs if pair.count(":") == 1 and ";" not in pair]:
        flags["external_delegate_options"] = ";".join(kept)


def import_flags(
    flags: CommandLine, *, backend: str | None = None, settings: Settings | None = None
) -> Imported:
    """`settings` is the content of the settings file that the flags name, where that is known."""
    unread = dict.fromkeys(flags.changed)

    def read(name: str) -> Any:
        unread.pop(name, None)
        if name in _BOUNDS:
            return min(max(flags[name], _BOUNDS[name][0]), _BOUNDS[name][1])
        return None if flags[name] == "" else flags[name]

    first = next(iter(flags.delegates), None)
    if settings is not None and first == SETTINGS_FLAG:
        start = import_settings(settings, str(read(first)), Path.cwd(), backend=backend)
        keys: Mapping[str, str] = {}
    else:
        start = _start(flags, backend)
        keys = _BACKEND_KEYS.get(start.config.backend, {})
    backend, notes = start.config.backend, list(start.notes)
    if first and DELEGATE_FLAGS[first][1] == ("gpu" if backend == "metal" else backend):
        read(first)
    values: dict[str, Any] = {}
    if backend == "xnnpack" and not flags["use_xnnpack"]:
        keys = {}  # The runtime's default XNNPACK reads none of its flags.
    elif backend == "xnnpack" and read("xnnpack_force_fp16"):
        values["options.flags"] = int(DEFAULT_FLAGS | Flag.FORCE_FP16)
    elif backend == "gpu":
        values["options.precision"] = None if read("gpu_precision_loss_allowed") else "fp32"
        values["options.wait_type"] = read("gpu_wait_type")
    elif first == "external_delegate_path":
        keys = {first: keys[first]} if first in keys else keys
        values["options.library_options"] = _library_options(read("external_delegate_options") or "", notes)
    elif first == SETTINGS_FLAG and first in keys:
        keys = {first: keys[first]}
    values |= {key: read(name) for name, key in {**keys, **_SHARED_KEYS}.items()}
    if "use_xnnpack" in flags.given and backend not in ("cpu", "xnnpack"):
        values["fallback"] = "xnnpack" if read("use_xnnpack") else "cpu"
    if "num_threads" in flags.given:
        values["threads"] = read("num_threads")
    if "warmup_runs" in flags.given:
        values["benchmark.warmup"] = read("warmup_runs") - 1
    values["inputs"] = read_layers(flags)
    config = with_values(
        start.config, {tuple(key.split(".")): value for key, value in values.items()}, "the flags"
    )
    losses = [
        *start.losses,
        *(Loss(flags.spelled(name)) for name in unread if name not in ("graph", *INPUT_FLAGS)),
        *(Loss(word, "benchmark_model does not read it either") for word in flags.unconsumed),
    ]
    return Imported(config, tuple(losses), tuple(notes))


def _start(flags: CommandLine, backend: str | None) -> Imported:
    """The first delegate's defaults. Only Metal builds have gpu_wait_type, so that flag tells them apart."""
    notes = []
    if backend is None and not flags.delegates:
        backend = "cpu" if "use_xnnpack" in flags.given else "xnnpack"
    elif backend is None:
        title, backend = DELEGATE_FLAGS[flags.delegates[0]]
        if backend not in backend_names():
            raise UsageError(f"--{flags.delegates[0]} is for {title}, which has no backend. Remove the flag.")
        if backend == "gpu":
            backend, other = ("metal", "gpu") if flags["gpu_wait_type"] else ("gpu", "metal")
            notes.append(f"--use_gpu was read as {backend}. --backend {other} reads it as {other}.")
    return Imported(load_config({"backend": backend}), notes=tuple(notes))


def _library_options(text: str, notes: list[str]) -> dict[str, str]:
    options = {}
    for item in filter(None, text.split(";")):
        key, *values = item.removesuffix(":").split(":")
        if len(values) == 1:
            options[key] = values[0]
        else:
            notes.append(
                f'"{item}" in --external_delegate_options is not KEY:VALUE. As upstream, it is skipped.'
            )
    return options
