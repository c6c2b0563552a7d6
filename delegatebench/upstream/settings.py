"""A stable delegate's settings JSON as an export, and as the source of a config."""

import json
from pathlib import Path
from typing import Any

from delegatebench.backends.backend import CPU, DEFAULT_DELEGATE
from delegatebench.backends.registry import get_backend, ranked_backends
from delegatebench.backends.upstream import Upstream
from delegatebench.config.fields import flattened, library_path
from delegatebench.config.loader import load_config, with_values
from delegatebench.config.schema import Config
from delegatebench.config.settings_conversion import LIBRARY, NO_FALLBACK, field_keys, to_settings
from delegatebench.config.tflite_settings import Settings
from delegatebench.errors import ConfigError, UsageError
from delegatebench.upstream.claims import ANY_LIBRARY, choice_notes, most_general, name_if_shared
from delegatebench.upstream.conversion import Exported, Imported, Loss, host_path_notes, losses_between


def export_settings(config: Config) -> Exported:
    settings = to_settings(config)
    text = json.dumps(settings, indent=2, ensure_ascii=False) + "\n"
    read_back = import_settings(settings, "the settings", Path(), backend=name_if_shared(config.delegate))
    notes = [*host_path_notes(config, text), *missing_library(settings)]
    if config.delegate.upstream.settings_note:
        notes.append(config.delegate.upstream.settings_note)
    if config.backend == ANY_LIBRARY and not config.options["settings_file"]:
        notes.append(
            "Only a library with the stable ABI reads settings. For the external ABI, use --to flags."
        )
    return Exported(text, losses_between(config, read_back.config), tuple(notes))


def missing_library(settings: Settings) -> list[str]:
    note = f"A stable delegate is chosen by its library, so {LIBRARY} must be added to load one."
    return [] if LIBRARY in flattened(settings) else [note]


def import_settings(
    settings: Settings, label: str, base: Path, *, backend: str | None = None, file: Path | None = None
) -> Imported:
    """`file` is where the settings are kept, which lets a config for an unknown delegate refer to them."""
    fields = flattened(settings)
    notes: list[str] = []
    backend = backend or _backend(settings, label, notes)
    upstream = get_backend(backend).upstream
    if upstream.delegate is None:
        raise UsageError(f"upstream's settings have no entry for {backend}. Choose another --backend.")
    if fields.get("delegate") == upstream.delegate:
        del fields["delegate"]
    values = upstream.read_settings(fields, _has_table(upstream, settings), notes)
    for field, key in field_keys(get_backend(backend)).items():
        if field in fields:
            values[key] = _our_value(key, fields.pop(field), base)
    if fields.pop(NO_FALLBACK, False):
        values["fallback"] = CPU
    if backend == ANY_LIBRARY and file and fields:
        values["options.settings_file"], fields = str(file), {}
    changes = {tuple(key.split(".")): value for key, value in values.items()}
    config = with_values(load_config({"backend": backend}), changes, label)
    return Imported(
        config, tuple(Loss(field, json.dumps(value)) for field, value in fields.items()), tuple(notes)
    )


def _has_table(upstream: Upstream, settings: Settings) -> bool:
    return bool(upstream.tables) and upstream.tables[0] in settings


def _backend(settings: Settings, label: str, notes: list[str]) -> str:
    """A stable delegate's settings often leave `delegate` out, and then their one block tells."""
    delegate, fields = settings.get("delegate", "NONE"), flattened(settings)
    named = [
        each
        for each in ranked_backends()
        if (_has_table(each.upstream, settings) if delegate == "NONE" else each.upstream.delegate == delegate)
    ]
    if len({each.upstream.delegate for each in named}) == 1:
        given = {field for field in fields if field.startswith((*named[0].upstream.tables, LIBRARY))}
        given |= {field for each in named for field in field_keys(each) if field in fields}
        chosen = next((each for each in named if given <= field_keys(each).keys()), most_general(named))
        notes.extend(choice_notes(f"{chosen.upstream.delegate}", chosen, named))
        return chosen.name
    if LIBRARY in fields:
        return ANY_LIBRARY
    if delegate == "NONE" and not named:
        return CPU if settings.get(NO_FALLBACK) else DEFAULT_DELEGATE
    names = " and ".join(each.name for each in named)
    found = f"has settings for {names}" if named else f"is for {delegate}, which has no backend"
    raise ConfigError(f"{label} {found}. Choose one with --backend.")


def _our_value(key: str, value: Any, base: Path) -> Any:
    """None is the default, which is what upstream makes of an empty path or a count below 1."""
    if key in ("threads", "partitioning.max_delegated_partitions"):
        return value if value > 0 else None
    if key == "options.library" and value:
        return library_path(value, base)
    return None if value == "" else value
