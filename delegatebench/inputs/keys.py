"""Which array of an .npz file is which input."""

from collections.abc import Mapping
from typing import TypeVar

from delegatebench.errors import InputError
from delegatebench.model.entry import Entry

Item = TypeVar("Item")
_PREFIXES = ("", "input_", "arr_")


def pick_input(items: Mapping[str, Item], entry: Entry, position: int, *, may_take_any: bool) -> Item:
    """Keras calls a first input "input_1", which is also the key of a second. No key may stand for both."""
    count = len(entry.subgraph.inputs)
    names = [entry.input_names, [tensor.name for tensor in entry.subgraph.inputs]]
    namings = [*names, *([f"{prefix}{n}" for n in range(count)] for prefix in _PREFIXES)]
    for naming in namings:
        if len(items.keys() & naming) == count:
            return items[naming[position]]
    others = {name for naming in names for n, name in enumerate(naming) if n != position}
    others -= {entry.input_names[position]}
    keys = [naming[position] for naming in namings]
    if may_take_any and len(items) == 1:
        keys += items
    for key in keys:
        if key in items and key not in others:
            return items[key]
    shared = next((key for key in keys if key in items), None)
    why = f' "{shared}" is the name of another input.' if shared else ""
    raise InputError(f'it has no array named "{keys[0]}"; it has {", ".join(items) or "none"}.{why}')
