"""An array in an .npy or .npz file, read one row at a time. Mapping it would count towards memory."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from threading import Lock
from typing import IO, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from delegatebench.errors import InputError
from delegatebench.model import Array, Shape


class FileRows:
    """Along the leading axis."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        is_first_version = npy.read_magic(stream) == (1, 0)
        header = npy.read_array_header_1_0(stream) if is_first_version else npy.read_array_header_2_0(stream)
        self.shape, is_fortran, self.dtype = header
        self._stream, self._start, self._lock = stream, stream.tell(), Lock()
        if self.dtype.hasobject:
            raise InputError("it holds pickled objects. Save one plain array, with samples of one shape.")
        _refuse_no_samples(self.shape)
        self._row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        if (whole := (size - self._start) // max(1, self._row_bytes)) < len(self) and self._row_bytes:
            raise InputError(f"it is cut short: it holds {whole:,} of its {len(self):,} samples.")
        self._whole = None
        if is_fortran:  # Each row is spread over the whole file.
            self._whole = np.frombuffer(stream.read(), self.dtype).reshape(self.shape, order="F")

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> Array:
        if self._whole is not None:
            return np.asarray(self._whole[index])
        with self._lock:  # Threads share the stream's position.
            self._stream.seek(self._start + index * self._row_bytes)
            row = self._stream.read(self._row_bytes)
        return np.frombuffer(row, self.dtype).reshape(self.shape[1:])


Rows: TypeAlias = FileRows | Array


class HeldArrays:
    """Arrays that a program passed, by key. A lone one is `arr_0`."""

    def __init__(self, arrays: ArrayLike | Mapping[str, ArrayLike]) -> None:
        if isinstance(arrays, Iterator):
            raise InputError("an iterator can be read only once. Give a list or an array.")
        named = arrays if isinstance(arrays, Mapping) else {"arr_0": arrays}
        self._arrays = {str(key): np.asarray(value) for key, value in named.items()}
        self.keys = list(self._arrays)

    def rows(self, key: str) -> Rows:
        _refuse_no_samples(self._arrays[key].shape)
        return self._arrays[key]


def _refuse_no_samples(shape: Shape) -> None:
    if not shape or not shape[0]:
        raise InputError(f"its array is {list(shape)}, which holds no samples.")


class ArrayFile:
    """Its arrays by key. An .npy file's one is `arr_0`, as it would be in an .npz."""

    def __init__(self, path: Path, files: ExitStack) -> None:
        self._path, self._files, self._rows = path, files, dict[str, FileRows]()
        with path.open("rb") as file:
            is_archive = file.read(2) == b"PK"
        self._archive = files.enter_context(zipfile.ZipFile(path)) if is_archive else None
        members = self._archive.infolist() if self._archive else []
        self._members = {member.filename.removesuffix(".npy"): member for member in members}
        self.keys = list(self._members) if self._archive else ["arr_0"]

    def rows(self, key: str) -> Rows:
        if key not in self._rows:
            if self._archive:
                stream, size = self._archive.open(self._members[key]), self._members[key].file_size
            else:
                stream, size = self._path.open("rb"), self._path.stat().st_size
            self._rows[key] = FileRows(self._files.enter_context(stream), size)
        return self._rows[key]
