"""How a model's interface changed, and which of the changes break an app."""

from collections.abc import Iterator, Sequence

from delegatebench.results.changes import InterfaceChange
from delegatebench.results.interface import Port, SignatureInfo


def interface_changes(
    before: Sequence[SignatureInfo], after: Sequence[SignatureInfo]
) -> tuple[InterfaceChange, ...]:
    """Those that break an app come first."""
    changes, matched = [], []
    for old in before:
        new = next(
            (each for each in after if (each.is_first if old.key is None else each.key == old.key)), None
        )
        if new is None:
            changes.append(InterfaceChange(message=f'signature "{old.key}" is gone', breaks=True))
            continue
        matched.append(new)
        where = f' of "{new.key}"' if len(after) > 1 and new.key else ""
        for side, olds, news in (("input", old.inputs, new.inputs), ("output", old.outputs, new.outputs)):
            changes += (
                InterfaceChange(message=f"{side} {subject}{where} {what}", breaks=breaks)
                for subject, what, breaks in _port_changes(
                    olds, news, by_tensor=old.key is None, by_position=old.is_first and new.is_first
                )
            )
    changes += (
        InterfaceChange(message=f'signature "{each.key}" is new', breaks=False)
        for each in after
        if each.key and each not in matched
    )
    return tuple(sorted(changes, key=lambda change: not change.breaks))


def _port_changes(
    olds: Sequence[Port], news: Sequence[Port], *, by_tensor: bool, by_position: bool
) -> Iterator[tuple[str, str, bool]]:
    """The port, what happened to it, and whether that breaks. Without a signature, apps use tensor names."""
    old_names, new_names = (
        [port.tensor if by_tensor else port.name for port in side] for side in (olds, news)
    )
    taken = set()
    for position, (name, old) in enumerate(zip(old_names, olds, strict=True)):
        if new_names[position : position + 1] == [name]:
            now = position
        elif name in new_names:
            now = new_names.index(name)
            yield f'"{name}"', f"moved from position {position} to {now}", by_position
        elif position < len(news) and new_names[position] not in old_names:
            now = position
            yield f'"{name}"', f'is now named "{new_names[now]}"', True
        else:
            yield f'"{name}"', "is gone", True
            continue
        taken.add(now)
        yield from ((f'"{new_names[now]}"', *change) for change in _type_changes(old, news[now]))
    yield from (
        (f'"{name}"', "is new", True) for position, name in enumerate(new_names) if position not in taken
    )


def _type_changes(old: Port, new: Port) -> Iterator[tuple[str, bool]]:
    if old.type_text != new.type_text:
        only_opens = (old.dtype, old.shape) == (new.dtype, new.shape) and {*old.open_axes} <= {*new.open_axes}
        yield f"was {old.type_text}, and is {new.type_text}", not only_opens
    if old.dtype == new.dtype and (old.scale, old.zero_point) != (new.scale, new.zero_point):
        was, now = (f"scale {port.scale or 0:.6g}, zero point {port.zero_point or 0}" for port in (old, new))
        yield f"had {was}, and has {now}", False
