"""What --data and --labels name. It knows no model, and holds no sample in memory."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from delegatebench import codes
from delegatebench.errors import InputError, UsageError
from delegatebench.files import expanded
from delegatebench.inputs.data.arrays import ArrayFile, HeldArrays
from delegatebench.inputs.data.folders import SAMPLE_SUFFIXES, list_samples
from delegatebench.inputs.files import blaming
from delegatebench.model import Array
from delegatebench.notices import Notice

DataSource: TypeAlias = str | os.PathLike[str] | ArrayLike | Mapping[str, ArrayLike]
_ARRAYS = "arrays"  # What reports call data that has no file.


@dataclass(frozen=True)
class Dataset:
    """Either the rows of `arrays`, or the `files` in a folder."""

    path: Path
    labels: Path | Array | None
    arrays: ArrayFile | HeldArrays | None = None
    files: Sequence[str] | None = None
    notices: tuple[Notice, ...] = ()


@contextmanager
def open_data(data: DataSource | None, labels: DataSource | None = None) -> Iterator[Dataset | None]:
    if data is None:
        if labels is not None:
            raise UsageError("labels need the samples that they belong to. Add --data.")
        yield None
        return
    classes: Path | Array | None = None
    if isinstance(labels, str | os.PathLike):
        if not (classes := expanded(labels)).exists():
            raise InputError(f"{classes}: No such file or directory.")
    elif labels is not None:
        with blaming("labels"):
            classes = np.asarray(labels)
    with ExitStack() as files:
        if isinstance(data, str | os.PathLike):
            with blaming(expanded(data)):
                dataset = _opened(expanded(data), classes, files)
        else:
            with blaming(_ARRAYS):
                dataset = Dataset(Path(_ARRAYS), classes, HeldArrays(data))
        yield dataset


def _opened(path: Path, labels: Path | Array | None, files: ExitStack) -> Dataset:
    if path.is_dir():
        samples, others = list_samples(path, skipping=labels if isinstance(labels, Path) else None)
        notices = []
        if others:
            message = f"Files of other kinds in {path} were left out: {len(others):,}, such as {others[0]}."
            notices.append(Notice(codes.FILES_LEFT_OUT, message))
        return Dataset(path, labels, files=samples, notices=tuple(notices))
    if path.suffix.lower() in (".npy", ".npz") or not path.exists():
        return Dataset(path, labels, arrays=ArrayFile(path, files))
    if path.suffix.lower() in SAMPLE_SUFFIXES:
        return Dataset(path.parent, labels, files=[path.name])
    raise InputError("data is an .npy or .npz file, or a folder of images, WAVs or arrays.")
