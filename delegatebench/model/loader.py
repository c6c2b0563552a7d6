"""From a path to a model, or to an error that says what the file is instead."""

import os
from dataclasses import replace

from delegatebench.errors import ModelError, suggest
from delegatebench.model.bundles import bundled_models, is_model, llm_settings
from delegatebench.model.editing import with_new_source
from delegatebench.model.graph import Model, Source
from delegatebench.model.mapping import map_file
from delegatebench.model.reader import read_model

MEMBER_MARK = "#"


class SeveralModelsError(ModelError):
    """A bundle was named, and none of its models."""

    def __init__(self, label: str, sizes: dict[str, int]) -> None:
        example = f"{label}{MEMBER_MARK}{next(iter(sizes))}"
        super().__init__(
            f"{label} holds {len(sizes)} models: {', '.join(sizes)}. Choose one, as in {example}"
        )
        self.sizes = sizes


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a .tflite file, or `bundle.task#name`. Its weights stay in the file, mapped read-only."""
    label = os.fspath(path)
    file, member = split_member(label)
    return map_model(os.path.abspath(os.path.expanduser(file)), label, member)


def split_member(path: str) -> tuple[str, str | None]:
    """The file, and the bundle's member if it names one. A file's own name may hold the mark too."""
    if MEMBER_MARK not in path or os.path.exists(os.path.expanduser(path)):
        return path, None
    file, _, member = path.rpartition(MEMBER_MARK)
    return file, member


def map_model(file: str, label: str, member: str | None = None) -> Model:
    try:
        content = map_file(file)
        members = {} if is_model(content) else bundled_models(content)
        settings = llm_settings(content)
    except ModelError as cause:
        raise ModelError(f"{label}: {cause}") from cause
    if member is None and not members:
        return _read(Source(label, content, file))
    if member is None and len(members) > 1:
        raise SeveralModelsError(label, {name: len(data) for name, data in members.items()})
    name = next(iter(members)) if member is None else member if member in members else f"{member}.tflite"
    if name not in members:
        raise ModelError(
            f'{label}: the file holds no model named "{member}". {suggest(str(member), members)}'
        )
    return replace(_read(Source(label, members[name], bundled_as=(file, name))), llm_settings=settings)


def member_names(bundle: str) -> list[str]:
    return list(bundled_models(map_file(bundle)))


def _read(source: Source) -> Model:
    """A model whose weights are elsewhere is hashed, run and saved as one that holds them."""
    model = read_model(source)
    files = model.stored.weight_files if model.stored else ()
    return with_new_source(model, (source, *files)) if files else model
