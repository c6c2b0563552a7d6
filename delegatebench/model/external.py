"""Finding the weights that a model keeps outside its own bytes, in what the schema calls external buffers."""

import os
import struct
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from delegatebench.errors import ModelError
from delegatebench.model.bundles import is_model, weights_section
from delegatebench.model.graph import Source
from delegatebench.model.mapping import map_file
from delegatebench.model.streaming import mapping_of

_IN_BUNDLE = "tflite_weights"  # The group that a .litertlm file holds as a section.
_PLAIN = (b"", b"unpacked")


class ExternalWeights:
    """A file is mapped when a tensor first needs it. `files` are those so far."""

    def __init__(self, source: Source, buffers: list[Any], groups: list[str]) -> None:
        self._source, self._groups = source, groups
        self._buffers = {buffer.Id(): buffer for buffer in buffers}
        self._views: dict[tuple[str, int, int], memoryview] = {}  # Tensors that share weights share a view.
        self.files: dict[str, Source] = {}

    def data(self, identifier: int) -> memoryview:
        if (buffer := self._buffers.get(identifier)) is None or buffer.Group() >= len(self._groups):
            raise ModelError(
                f"the model is damaged: it refers to external buffer {identifier}, and has none such."
            )
        name, start, size = place = self._groups[buffer.Group()], buffer.Offset(), buffer.Length()
        if (packing := buffer.Packing() or b"") not in _PLAIN:
            how = packing.decode(errors="replace")
            raise ModelError(
                f'its weights in "{name}" are packed as "{how}", which only their delegate can read.'
            )
        if name not in self.files:
            self.files[name] = self._open(name)
        if start + size > (length := len(content := self.files[name].content)):
            raise ModelError(f'its weights in "{name}" are cut off: {length:,} bytes of {start + size:,}.')
        return self._views.setdefault(place, content[start : start + size])

    def _open(self, name: str) -> Source:
        source = self._source
        model, member = source.bundled_as or (source.file, None)
        bundle = mapping_of(source.data)
        if (
            member
            and bundle
            and name == _IN_BUNDLE
            and (section := weights_section(memoryview(bundle), member))
        ):
            return Source(source.label, section, bundled_as=source.bundled_as)
        if model is None:
            raise ModelError(
                f'its weights are in "{name}", and it has no folder to look in. Load it from a file.'
            )
        file = _beside(Path(model), name)
        try:
            return Source(file, map_file(file), file)
        except ModelError as cause:
            raise ModelError(f'cannot read its weights from "{name}", beside it: {cause}') from cause


def weight_files(model: str) -> list[Path]:
    """Those that a .tflite file names, relative to its folder. Empty for a file that cannot be read."""
    with suppress(ModelError, struct.error, ValueError, TypeError, IndexError):
        if is_model(content := map_file(model)):
            root = schema.Model.GetRootAs(content)
            groups = map(root.ExternalBufferGroups, range(root.ExternalBufferGroupsLength()))
            return [path for group in groups if (path := _relative((group.Name() or b"").decode()))]
    return []


def _relative(name: str) -> Path | None:
    path = PureWindowsPath(name)  # It knows the roots and separators of every system.
    is_inside = name.isprintable() and path.parts and not path.anchor and ".." not in path.parts
    return Path(*path.parts) if is_inside else None


def _beside(model: Path, name: str) -> str:
    """A model from a stranger must not make us read, and perhaps copy out, any file that it names."""
    if relative := _relative(name):
        file = Path(os.path.realpath(model.parent / relative))
        # In a download cache, the model and its weights are both links into one other folder.
        if any(file.is_relative_to(folder) for folder in (model.parent.resolve(), model.resolve().parent)):
            return str(file)
    raise ModelError(
        f'its weights are in "{name}", which is not beside it. Only the model\'s folder is read.'
    )
