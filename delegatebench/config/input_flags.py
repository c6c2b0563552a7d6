"""--input, --shape and --range, applied to a config for one model."""

import os
from collections.abc import Sequence
from typing import Any

from delegatebench.config.loader import with_values
from delegatebench.config.schema import Config
from delegatebench.errors import InputError, UsageError
from delegatebench.model import Model
from delegatebench.model.entry import Entry

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm")


def with_input_flags(
    config: Config, model: Model, *, files: Sequence[str], shapes: Sequence[str], ranges: Sequence[str]
) -> Config:
    """Each is NAME=VALUE. NAME may be left out for the only input, or for an .npz that holds them all."""
    entry = Entry.of(model, config.signature)
    names = {entry.input_position(name): name for name in config.inputs}
    for flag, key, assignments in (
        ("--shape", "shape", shapes),
        ("--input", "file", files),
        ("--range", "range", ranges),
    ):
        for assignment in assignments:
            for position, name, value in assigned_inputs(entry, flag, assignment):
                if key == "file" and not value:
                    raise UsageError(f'--input "{assignment}" names no file. Write it as NAME=FILE.')
                name = names.setdefault(position, name)
                changes: dict[tuple[str, ...], Any] = {
                    ("inputs", name, key): value.strip("[]") if key != "file" else value
                }
                current = config.inputs.get(name)
                if key == "file" and not value.lower().endswith(IMAGE_SUFFIXES):
                    changes["inputs", name, "range"] = None
                if (
                    key == "range"
                    and current
                    and not files
                    and not str(current.file).lower().endswith(IMAGE_SUFFIXES)
                ):
                    changes["inputs", name, "file"] = None
                config = with_values(config, changes, flag)
    return config


def assigned_inputs(entry: Entry, flag: str, assignment: str) -> list[tuple[int, str, str]]:
    """Names and paths may both hold "=", so the first split that names an input wins."""
    unknown = None
    for cut in (index for index, letter in enumerate(assignment) if letter == "="):
        try:
            return [(entry.input_position(assignment[:cut]), assignment[:cut], assignment[cut + 1 :])]
        except InputError as error:
            unknown = unknown or InputError(f"{flag}: {error}")
    if unknown and not (flag == "--input" and os.path.exists(os.path.expanduser(assignment))):
        raise unknown
    inputs = range(len(entry.subgraph.inputs))
    if len(inputs) != 1 and not assignment.lower().endswith(".npz"):
        raise UsageError(
            f"{flag} needs NAME= before {assignment}. The inputs are: {', '.join(entry.input_names)}."
        )
    return [(position, str(position), assignment) for position in inputs]
