"""From one config to a config for each signature that a command covers."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from delegatebench.config.input_flags import assigned_inputs
from delegatebench.config.overrides import NO_OVERRIDES, Overrides
from delegatebench.config.schema import Config
from delegatebench.errors import DelegateBenchError
from delegatebench.model import Model
from delegatebench.model.entry import Entry

ALL = "all"


def signature_configs(
    model: Model, config: Config, overrides: Overrides = NO_OVERRIDES, *, all_by_default: bool = False
) -> list[Config]:
    """Among several, an input's settings go to the first signature that has this input."""
    asks_for_all = config.signature == ALL and all(signature.key != ALL for signature in model.signatures)
    if not (asks_for_all or (all_by_default and config.signature is None)):
        return [overrides.for_model(config, model)]
    entries = Entry.every(model)

    def share(entry: Entry, items: Iterable[str], find: Callable[[Entry, str], object]) -> list[str]:
        return [item for item in items if _owner(entries, item, find) is entry]

    def of_flag(entry: Entry, flag: str, assignments: Sequence[str]) -> list[str]:
        return share(entry, assignments, lambda each, text: assigned_inputs(each, flag, text))

    configs = []
    for entry in entries:
        values: dict[str, Any] = config.to_dict()
        values["signature"] = entry.key if len(entries) > 1 else None
        values["inputs"] = {
            name: values["inputs"][name] for name in share(entry, config.inputs, Entry.input_position)
        }
        if entry is not entries[0]:
            values["partitioning"]["exclude_nodes"] = ()
        own = replace(
            overrides,
            files=of_flag(entry, "--input", overrides.files),
            shapes=of_flag(entry, "--shape", overrides.shapes),
            ranges=of_flag(entry, "--range", overrides.ranges),
        )
        configs.append(own.for_model(Config.model_validate(values), model))
    return configs


def _owner(entries: Sequence[Entry], item: str, find: Callable[[Entry, str], object]) -> Entry:
    """What no signature has goes to the first, which reports it."""
    for entry in entries:
        with suppress(DelegateBenchError):
            find(entry, item)
            return entry
    return entries[0]
