"""How a model's interface changed, and which of the changes break an app."""

from collections.abc import Iterator, Sequence

from delegatebench.results.changes import InterfaceChange
from delegatebench.results.interface import FileInfo, MetadataInfo, Port, SignatureInfo


def interface_changes(
    before: Sequence[SignatureInfo], after: Sequence[SignatureInfo]
) -> tuple[InterfaceChange, ...]:
    """What changed, with the changes that break an app first."""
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
        if old.metadata and new.metadata:
            changes += (
                InterfaceChange(message=message, breaks=breaks)
                for message, breaks in _metadata_changes(old.metadata, new.metadata)
            )
        with_stated = all(each.metadata and each.metadata.is_present for each in (old, new))
        for side, olds, news in (("input", old.inputs, new.inputs), ("output", old.outputs, new.outputs)):
            changes += (
                InterfaceChange(message=f"{side} {subject}{where} {what}", breaks=breaks)
                for subject, what, breaks in _port_changes(
                    olds,
                    news,
                    by_tensor=old.key is None,
                    by_position=old.is_first and new.is_first,
                    with_stated=with_stated,
                )
            )
    changes += (
        InterfaceChange(message=f'signature "{each.key}" is new', breaks=False)
        for each in after
        if each.key and each not in matched
    )
    return tuple(sorted(changes, key=lambda change: not change.breaks))


def lacks_metadata_record(interface: Sequence[SignatureInfo]) -> bool:
    return any(each.is_first and each.metadata is None for each in interface)


def _port_changes(
    olds: Sequence[Port], news: Sequence[Port], *, by_tensor: bool, by_position: bool, with_stated: bool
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
        if with_stated:
            yield from ((f'"{new_names[now]}"', *change) for change in _stated_changes(old, news[now]))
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


def _stated_changes(old: Port, new: Port) -> Iterator[tuple[str, bool]]:
    for subject in old.stated | new.stated:
        was, now = old.stated.get(subject), new.stated.get(subject)
        if was is None:
            yield f"now states its {subject}: {now}", False
        elif now is None:
            yield f"no longer states its {subject}, which was {was}", True
        elif was != now:
            adds_translations = subject == "labels" and now.startswith(f"{was}, ")
            yield f"stated its {subject} as {was}, and states {now}", not adds_translations


def _metadata_changes(old: MetadataInfo, new: MetadataInfo) -> Iterator[tuple[str, bool]]:
    if old.is_present != new.is_present:
        yield f"TFLITE_METADATA is {'new' if new.is_present else 'gone, or unreadable'}", old.is_present
    for kind, olds, news in (
        ("packed file", old.files, new.files),
        ("custom metadata", old.custom, new.custom),
    ):
        for name in olds | news:
            if change := _file_change(olds.get(name), news.get(name)):
                yield f'the {kind} "{name}" {change}', name in olds


def _file_change(old: FileInfo | None, new: FileInfo | None) -> str | None:
    if old is None or new is None:
        return "is new" if new else "is gone"
    if old.digest == new.digest:
        return None
    if old.lines is None or new.lines is None:
        return "has other content"
    if old.sorted_digest == new.sorted_digest:
        return "has its lines in another order"
    return "has other lines" if old.lines == new.lines else f"had {old.lines:,} lines, and has {new.lines:,}"
