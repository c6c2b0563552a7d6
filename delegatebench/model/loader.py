"""From a path to a model, or to an error that says what the file is instead."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

from delegatebench.errors import ModelError, UsageError, suggest
from delegatebench.file_kinds import is_c_source
from delegatebench.model.bundles import bundled_models, is_model, llm_settings
from delegatebench.model.c_arrays import models_in
from delegatebench.model.editing import with_new_source
from delegatebench.model.graph import Model, Source
from delegatebench.model.limits import MAX_C_SOURCE_BYTES, check_limit
from delegatebench.model.mapping import map_file
from delegatebench.model.reader import read_bytes, read_model

MEMBER_MARK = "#"
IN_MEMORY = "(in memory)"  # What reports call a model that was given as bytes.
_LANGUAGE_MODEL = "prefill_decode"

ModelSource: TypeAlias = Model | str | os.PathLike[str] | bytes | bytearray | memoryview


def load_model(source: ModelSource) -> Model:
    """From a .tflite file, `bundle.task#name`, a C array or bytes. A file's weights stay in it, mapped."""
    if isinstance(source, Model):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        return read_bytes(bytes(source), IN_MEMORY)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"a model is a path, its bytes or what load_model gave; got {type(source).__name__}."
        )
    label = os.fspath(source)
    file, member = split_member(label)
    return map_model(os.path.abspath(os.path.expanduser(file)), label, member)


def label_of(source: ModelSource) -> str:
    if isinstance(source, Model):
        return source.source.label
    return os.fspath(source) if isinstance(source, str | os.PathLike) else IN_MEMORY


def bundle_members(source: ModelSource) -> dict[str, int]:
    """The path and size of each model, if this names a bundle of several and none of them."""
    if not isinstance(source, str | os.PathLike) or split_member(path := os.fspath(source))[1] is not None:
        return {}
    with suppress(ModelError):  # Loading it says why.
        if len(found := _members(path, map_file(os.path.expanduser(path)))) > 1:
            return {f"{path}{MEMBER_MARK}{name}": len(data) for name, data in found.items()}
    return {}


def split_member(path: str) -> tuple[str, str | None]:
    """The file, and the bundle's member if it names one. A file's own name may hold the mark too."""
    if MEMBER_MARK not in path or os.path.exists(os.path.expanduser(path)):
        return path, None
    file, _, member = path.rpartition(MEMBER_MARK)
    return file, member


def map_model(file: str, label: str, member: str | None = None) -> Model:
    try:
        content = map_file(file)
        members = _members(file, content)
        settings = llm_settings(content)
    except ModelError as cause:
        raise ModelError(f"{label}: {cause}") from cause
    if member is None and not members:
        return _read(Source(label, content, file))
    if member is None and len(members) > 1:
        member = _language_model_among(members, label)
        label = f"{label}{MEMBER_MARK}{member}"
    name = next(iter(members)) if member is None else member if member in members else f"{member}.tflite"
    if name not in members:
        raise ModelError(
            f'{label}: the file holds no model named "{member}". {suggest(str(member), members)}'
        )
    if is_c_source(file) and members:
        return _read(Source(label, members[name], made_from=(Source(label, content, file, (file, name)),)))
    return replace(_read(Source(label, members[name], bundled_as=(file, name))), llm_settings=settings)


def _members(file: str, content: memoryview) -> dict[str, memoryview]:
    if is_model(content):
        return {}
    if not is_c_source(file):
        return bundled_models(content)
    check_limit(len(content), MAX_C_SOURCE_BYTES, "bytes")
    data = bytes(content)
    return models_in(data.decode(json.detect_encoding(data), "replace"))  # Only comments hold other text.


def _language_model_among(members: Mapping[str, memoryview], label: str) -> str:
    """Such a bundle's other models, such as an embedder, only serve the one that prefills and decodes."""
    if named := [name for name in members if member_kind(name) == _LANGUAGE_MODEL]:
        return named[0]
    for name, data in members.items():
        keys = [each.key for each in read_model(Source(f"{label}{MEMBER_MARK}{name}", data)).signatures]
        if all(any(key.startswith(phase) for key in keys) for phase in ("prefill", "decode")):
            return name
    example = f"{label}{MEMBER_MARK}{next(iter(members))}"
    raise ModelError(
        f"{label} holds {len(members)} models: {', '.join(members)}. Choose one, as in {example}"
    )


def member_kind(member: str) -> str:
    return member.lower().rpartition("/")[2].removesuffix(".tflite").removeprefix("tf_lite_")


def member_names(bundle: str) -> list[str]:
    return list(bundled_models(map_file(bundle)))


def _read(source: Source) -> Model:
    """A model whose weights are elsewhere is hashed, run and saved as one that holds them."""
    model = read_model(source)
    files = model.stored.weight_files if model.stored else ()
    return with_new_source(model, (source, *files)) if files else model
