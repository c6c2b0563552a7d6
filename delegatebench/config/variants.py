"""The configs that a sweep tries."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import psutil

from delegatebench.backends.backend import Attachment
from delegatebench.config.loader import load_config, parse_setting, with_values
from delegatebench.config.schema import Config
from delegatebench.errors import UsageError
from delegatebench.model import DType, Model

MAX_VARIANTS = 32  # Each has a worker alive at the same time.
MOST_DEFAULT_THREADS = 8

Keys: TypeAlias = tuple[str, ...]
Axes: TypeAlias = dict[Keys, dict[str, Any]]  # For each key, its values by how they are shown.

_BACKEND = ("backend",)
_ONE_BACKENDS_OWN = ("options", "partitioning", "fallback")
_VALUE = re.compile(r"""(?:\[[^\]]*\]|\{[^}]*\}|"[^"]*"|'[^']*'|[^,])+""")


@dataclass(frozen=True)
class Variant:
    label: str
    config: Config


def parse_axes(settings: Sequence[str]) -> Axes:
    """`options.flags=[qs8,qu8],7` has two values: a comma inside brackets or quotes does not separate."""
    axes: Axes = {}
    for setting in settings:
        key, _, text = setting.partition("=")
        if not key.strip() or not (
            values := [value.strip() for value in _VALUE.findall(text) if value.strip()]
        ):
            raise UsageError(f'--vary "{setting}" should be KEY=V1,V2, such as threads=1,2,4.')
        for value in values:
            keys, parsed = parse_setting(f"{key}={value}", "--vary")
            if keys[0] == "benchmark":
                raise UsageError(f"--vary {key} would change how the model is timed, not how it runs.")
            axes.setdefault(keys, {})[f"{'.'.join(keys)}={value}"] = parsed
    return axes


def default_axes(model: Model, config: Config, *, only_threads: bool, cores: int | None = None) -> Axes:
    """Threads up to `cores` or this host's, and fp16 where the delegate has it and the model could use it."""
    cores = min(cores or psutil.cpu_count(logical=False) or 1, MOST_DEFAULT_THREADS)
    counts = sorted({config.threads, cores, *(count for count in (1, 2, 4) if count <= max(cores, 2))})
    threads: Axes = {("threads",): {f"threads={count}": count for count in counts}}
    outputs = [tensor for graph in model.subgraphs for node in graph.nodes for tensor in node.outputs]
    is_float = sum(tensor.dtype is DType.FLOAT32 for tensor in outputs) > len(outputs) / 2
    own = config.delegate.sweep_axes(config.options, is_float)
    options: Axes = {("options", name): values for name, values in own.items()}
    if config.delegate.attachment is Attachment.ACCELERATOR:  # Its speed does not depend on threads.
        return options
    return threads if only_threads else threads | options


def variants(config: Config, axes: Axes) -> list[Variant]:
    if (count := math.prod(map(len, axes.values()))) > MAX_VARIANTS:
        raise UsageError(f"that is {count:,} configs, over the limit of {MAX_VARIANTS}. Vary fewer values.")
    backends = [load_config({"backend": name}) for name in axes.get(_BACKEND, {}).values()]
    somebodys = {name for each in backends for name in each.options}
    found: dict[str, Variant] = {}
    for choice in product(*(values.items() for values in axes.values())):
        variant = _variant(config, dict(zip(axes, choice, strict=True)), somebodys)
        found.setdefault(str(variant.config.to_dict()), variant)
    return list(found.values())


def _variant(config: Config, choice: Mapping[Keys, tuple[str, Any]], somebodys: set[str]) -> Variant:
    """Another backend starts from its own defaults, and ignores an option that only its rivals have."""
    if (
        _BACKEND in choice
        and (other := load_config({"backend": choice[_BACKEND][1]})).backend != config.backend
    ):
        shared = {
            key: value for key, value in config.changed_values().items() if key not in _ONE_BACKENDS_OWN
        }
        config = load_config(shared | {"backend": other.backend})
    foreign = {("options", name) for name in somebodys - config.options.keys()}
    own = {keys: chosen for keys, chosen in choice.items() if keys not in foreign}
    changed = with_values(config, {keys: value for keys, (_, value) in own.items()}, "--vary")
    return Variant(" ".join(label for label, _ in own.values()), changed)
