"""A config to and from benchmark_model's flags."""

from pathlib import Path
from typing import Any

from delegatebench.backends.backend import CPU, DEFAULT_DELEGATE
from delegatebench.config.fields import flattened
from delegatebench.config.loader import load_config, with_values
from delegatebench.config.schema import MAX_SECONDS, Config
from delegatebench.config.tflite_settings import Settings
from delegatebench.errors import UsageError
from delegatebench.runtime.jobs import MAX_RUNS
from delegatebench.upstream.benchmark_flags import FLAGS, SETTINGS_FLAG, SWITCHES, CommandLine, Value
from delegatebench.upstream.claims import DEFAULT_SWITCH, choice_notes, claimants, most_general
from delegatebench.upstream.conversion import Imported, Loss
from delegatebench.upstream.input_layers import INPUT_FLAGS, layer_flags, read_layers
from delegatebench.upstream.settings import import_settings

# An absent flag counts with upstream's default.
_SHARED_KEYS = {
    "signature_to_run_for": "signature",
    "num_runs": "benchmark.runs",
    "max_secs": "benchmark.max_secs",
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
    upstream, values = config.delegate.upstream, flattened(config.to_dict())
    flags: dict[str, Value] = {name: True for name in upstream.switches if name not in upstream.flags}
    for name, key in {**upstream.flags, **_SHARED_KEYS}.items():
        if values[key] not in (None, FLAGS[name].default):
            flags[name] = values[key]
    upstream.write_flags(flags, config.options)
    if CPU in (config.backend, config.fallback):
        flags.setdefault(DEFAULT_SWITCH, False)
    flags["num_threads"] = config.threads
    if config.benchmark.min_secs is not None:
        flags["min_secs"] = config.benchmark.min_secs
    if "warmup" in config.changed_values().get("benchmark", {}):
        flags["warmup_runs"] = config.benchmark.warmup + 1  # Upstream's count includes the first inference.
    return flags | layer_flags(config.inputs)


def import_flags(
    flags: CommandLine,
    *,
    backend: str | None = None,
    settings: Settings | None = None,
    app: str | None = None,
) -> Imported:
    """`settings` is the content of the settings file that the flags name, where that is known.

    `app` is the benchmark app that the flags were for, if any.
    """
    unread = {name: flags[name] for name in flags.changed}

    def read(name: str) -> Any:
        unread.pop(name, None)
        if name in _BOUNDS:
            return min(max(flags[name], _BOUNDS[name][0]), _BOUNDS[name][1])
        return None if flags[name] == "" else flags[name]

    first = next(iter(flags.delegates), None)
    if settings is not None and first == SETTINGS_FLAG:
        start = import_settings(settings, str(read(first)), Path(), backend=backend)
    else:
        start = _start(flags, backend, app)
    backend, upstream, notes = start.config.backend, start.config.delegate.upstream, list(start.notes)
    keys, values = dict(_SHARED_KEYS), {}
    is_unasked = backend == DEFAULT_DELEGATE and not flags[DEFAULT_SWITCH]  # Then it ignores its flags.
    if not is_unasked and (settings is None or first != SETTINGS_FLAG):
        values = upstream.read_flags(unread, notes)
        later = set(upstream.switches) - {first} if first in upstream.switches else set()
        keys = {name: key for name, key in upstream.flags.items() if name not in later} | keys
    if first in upstream.switches:
        read(first)
    values |= {key: read(name) for name, key in keys.items()}
    if DEFAULT_SWITCH in flags.given and backend not in (CPU, DEFAULT_DELEGATE):
        values["fallback"] = DEFAULT_DELEGATE if read(DEFAULT_SWITCH) else CPU
    if "num_threads" in flags.given:
        values["threads"] = read("num_threads")
    if "min_secs" in flags.given:
        values["benchmark.min_secs"] = read("min_secs")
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


def _start(flags: CommandLine, backend: str | None, app: str | None) -> Imported:
    """The first delegate's defaults."""
    if backend or not flags.delegates:
        unasked = CPU if DEFAULT_SWITCH in flags.given else DEFAULT_DELEGATE
        return Imported(load_config({"backend": backend or unasked}))
    switch = flags.delegates[0]
    if not (backends := claimants(switch)):
        raise UsageError(f"--{switch} is for {SWITCHES[switch]}, which has no backend. Remove the flag.")
    if own := [each for each in backends if app in each.upstream.apps]:
        return Imported(load_config({"backend": own[0].name}))
    told = (each for each in backends if set(each.upstream.telltales) & flags.given.keys())
    chosen = next(told, most_general(backends))
    notes = tuple(choice_notes(f"--{switch}", chosen, backends))
    return Imported(load_config({"backend": chosen.name}), notes=notes)
