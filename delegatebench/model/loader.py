"""From a path to a model, or to an error that says what the file is instead."""

import mmap
import os
from pathlib import Path

from delegatebench.errors import ModelError
from delegatebench.model.graph import Model, Source
from delegatebench.model.reader import read_model


def load_model(path: str | os.PathLike[str]) -> Model:
    """Read a .tflite file. Its weights stay in the file, mapped read-only."""
    return map_model(os.path.abspath(Path(path).expanduser()), os.fspath(path))


def map_model(file: str, label: str) -> Model:
    try:
        with open(file, "rb") as stream:
            if os.fstat(stream.fileno()).st_size == 0:
                raise ModelError(f"{label}: the file is empty.")
            content = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    except OSError as cause:
        raise ModelError(f"{label}: {cause.strerror}.") from cause
    return read_model(Source(label, content, file))
