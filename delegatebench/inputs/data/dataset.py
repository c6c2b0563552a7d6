"""What --data and --labels name. It knows no model, and holds no sample in memory."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from delegatebench import codes
from delegatebench.errors import InputError, UsageError
from delegatebench.files import expanded
from delegatebench.inputs.data.arrays import ArrayFile
from delegatebench.inputs.data.folders import SAMPLE_SUFFIXES, list_samples
from delegatebench.inputs.files import blaming
from delegatebench.notices import Notice


@dataclass(frozen=True)
class Dataset:
    """Either the rows of `arrays`, or the `files` in a folder."""

    path: Path
    labels_path: Path | None
    arrays: ArrayFile | None = None
    files: Sequence[str] | None = None
    notices: tuple[Notice, ...] = ()


@contextmanager
def open_data(data: str | None, labels: str | None = None) -> Iterator[Dataset | None]:
    if data is None:
        if labels is not None:
            raise UsageError("labels need the samples that they belong to. Add --data.")
        yield None
        return
    path, labels_path = expanded(data), None if labels is None else expanded(labels)
    if labels_path and not labels_path.exists():
        raise InputError(f"{labels_path}: No such file or directory.")
    with ExitStack() as files:
        with blaming(path):
            dataset = _opened(path, labels_path, files)
        yield dataset


def _opened(path: Path, labels: Path | None, files: ExitStack) -> Dataset:
    if path.is_dir():
        samples, others = list_samples(path, skipping=labels)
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
