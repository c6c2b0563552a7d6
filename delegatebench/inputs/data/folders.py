"""The samples in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from delegatebench.config.input_flags import IMAGE_SUFFIXES
from delegatebench.errors import InputError

SAMPLE_SUFFIXES = (*IMAGE_SUFFIXES, ".wav", ".npy", ".npz")
_NOT_SAMPLES = (".txt", ".csv", ".tsv", ".json", ".md", ".yaml", ".yml", ".xml", ".ini", ".db", "")


def list_samples(folder: Path, *, skipping: Path | None) -> tuple[list[str], list[str]]:
    """The samples' paths within the folder, in order, and those of files of unknown kinds."""
    samples, others = [], []
    for name in _walk(folder, "", frozenset()):
        suffix = os.path.splitext(name)[1].lower()
        if skipping and os.path.basename(name) == skipping.name and (folder / name).samefile(skipping):
            continue
        if suffix in SAMPLE_SUFFIXES:
            samples.append(name)
        elif suffix not in _NOT_SAMPLES:
            others.append(name)
    if not samples:
        found = f" It has files such as {others[0]}." if others else ""
        raise InputError(f"it has no image, .wav, .npy or .npz file.{found}")
    return samples, others


def by_number(name: str) -> list[tuple[int, str]]:
    """Sorts 2.png before 10.png."""
    return [(int(part), part) if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name)]


def _walk(folder: Path, prefix: str, parents: frozenset[Path]) -> Iterator[str]:
    """Links are followed, since data sets are often assembled from them, but never in a circle."""
    if (place := folder.resolve()) in parents:
        return
    for name in sorted(os.listdir(folder)):
        if name.startswith((".", "__MACOSX")):
            continue
        if (folder / name).is_dir():
            yield from _walk(folder / name, f"{prefix}{name}/", parents | {place})
        else:
            yield prefix + name
