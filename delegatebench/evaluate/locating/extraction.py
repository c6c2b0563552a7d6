"""Writing a failing part of a model, with its inputs and the command that shows the failure."""

import os
import shlex
import zipfile
from contextlib import suppress
from pathlib import Path

from delegatebench.config.loader import config_words
from delegatebench.errors import UsageError
from delegatebench.evaluate.locating.shrinking import Failing
from delegatebench.files import atomic_writer
from delegatebench.inputs.files import save_arrays
from delegatebench.results.diff import Extracted

_MARK = b"inputs from delegatebench diff --extract"


def inputs_path(path: Path) -> Path:
    return path.with_suffix(".npz")


def refuse_to_lose_inputs(path: Path) -> None:
    """Nobody named the file beside the model, so it is replaced only if an earlier extract wrote it."""
    if not os.path.lexists(beside := inputs_path(path)):
        return
    with (
        suppress(zipfile.BadZipFile, NotImplementedError, ValueError, OSError),
        zipfile.ZipFile(beside) as archive,
    ):
        if archive.comment == _MARK:
            return
    raise UsageError(
        f"--extract {path} also writes {beside}, which exists. Choose another name, or delete it."
    )


def write_extract(path: Path, failing: Failing, engine: str) -> Extracted:
    checker = failing.part.checker
    binding = checker.binding
    arrays = dict(zip(binding.entry.input_names, checker.calls[0], strict=True))
    if arrays:
        save_arrays(inputs_path(path), arrays, _MARK)
    with atomic_writer(path) as file:
        file.write(binding.model.source.content)
    words = [
        "delegatebench",
        "diff",
        _argument(path),
        *checker.worker.target.flags(engine),
        *config_words(binding.config),
    ]
    for name in arrays:
        words += ["--input", f"{name}={inputs_path(path)}"]
    return Extracted(
        model=str(path),
        inputs=str(inputs_path(path)) if arrays else None,
        nodes=failing.part.nodes,
        agreement=failing.agreement,
        command=shlex.join(words),
    )


def _argument(path: Path) -> str:
    return os.path.join(os.curdir, path) if str(path).startswith("-") else str(path)
