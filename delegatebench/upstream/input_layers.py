"""benchmark_model's four input flags, to and from a config's inputs."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from delegatebench.config.input_flags import IMAGE_SUFFIXES
from delegatebench.config.schema import InputSpec
from delegatebench.errors import UsageError, suggest
from delegatebench.upstream.benchmark_flags import CommandLine

INPUT_FLAGS = ("input_layer", "input_layer_shape", "input_layer_value_range", "input_layer_value_files")

_NOT_RAW = (".npy", ".npz", ".wav", *IMAGE_SUFFIXES)
_INTEGER = r"\s*([+-]?[0-9]{1,10})\s*"
_NAME_AND_FILE = re.compile(r"((?:[^:]|::)*+):(.+)")  # A colon within a name is written twice.


def read_layers(flags: CommandLine) -> dict[str, dict[str, Any]]:
    """Each input's keys for a config, by the name that the flags give it, in the model's order."""
    names, shapes = _split(flags["input_layer"], ","), _split(flags["input_layer_shape"], ":")
    if len(names) != len(shapes):
        raise UsageError(
            f"--input_layer names {len(names)} and --input_layer_shape {len(shapes)} inputs. "
            "Give one shape for each: --input_layer=a,b --input_layer_shape=1,224,224,3:1,20."
        )
    layers: dict[str, dict[str, Any]] = {
        name: {"shape": _shape(shape)} for name, shape in zip(names, shapes, strict=True)
    }
    if len(layers) != len(names):
        raise UsageError("--input_layer has a name twice. Give each input its own.")

    def layer(name: str, flag: str) -> dict[str, Any]:
        if name not in layers:
            raise UsageError(
                f'--{flag} names "{name}", which --input_layer does not. {suggest(name, layers)}'
            )
        return layers[name]

    for item in _items(flags["input_layer_value_range"], ":"):
        found = re.fullmatch(f"([^,]*),{_INTEGER},{_INTEGER}", item)
        if not found or int(found[2]) > int(found[3]):
            step = "Use NAME,LOW,HIGH, in whole numbers."
            if _cut_at_a_colon(item, layers):
                step = (
                    "That flag has no way to write a colon in a name. Inputs go by position, so call this "
                    "one something else, here and in --input_layer."
                )
            raise UsageError(f'--input_layer_value_range has "{item}". {step}')
        layer(found[1], "input_layer_value_range")["range"] = [int(found[2]), int(found[3])]
    for item in _items(flags["input_layer_value_files"], ","):
        if not (found := _NAME_AND_FILE.fullmatch(item)):
            raise UsageError(f'--input_layer_value_files has "{item}". Use NAME:FILE.')
        name, file = (part.replace("::", ":") for part in found.groups())
        if name not in layers and (whole := _cut_at_a_colon(name, layers)):
            step = f"Write a colon in a name twice: {whole.replace(':', '::')}:FILE."
            raise UsageError(f'--input_layer_value_files has "{item}". {step}')
        layer(name, "input_layer_value_files").pop("range", None)
        layers[name]["file"] = file
    return layers


def layer_flags(inputs: Mapping[str, InputSpec]) -> dict[str, str]:
    """As much of the inputs as upstream's syntax can hold: nothing, unless each has a shape."""
    if any(spec.shape is None or "," in name for name, spec in inputs.items()):
        return {}
    ranges = [
        f"{name},{spec.range[0]:.0f},{spec.range[1]:.0f}"
        for name, spec in inputs.items()
        if spec.range and not spec.file and ":" not in name and all(end % 1 == 0 for end in spec.range)
    ]
    files = [
        ":".join(part.replace(":", "::") for part in (name, spec.file))
        for name, spec in inputs.items()
        if spec.file and "," not in spec.file and not spec.file.lower().endswith(_NOT_RAW)
    ]
    shapes = [",".join(map(str, spec.shape or ())) for spec in inputs.values()]
    if shapes == [""]:  # A lone scalar's shape would be an empty flag, which upstream reads as no input.
        return {}
    values = ",".join(inputs), ":".join(shapes), ":".join(ranges), ",".join(files)
    return {name: value for name, value in zip(INPUT_FLAGS, values, strict=True) if value}


def _cut_at_a_colon(start: str, names: Iterable[str]) -> str | None:
    return next((name for name in names if name.startswith(f"{start}:")), None)


def _split(text: str, delimiter: str) -> list[str]:
    """As upstream, an empty last item counts: in --input_layer_shape=1,4: it is a scalar's shape."""
    return text.split(delimiter) if text else []


def _items(text: str, delimiter: str) -> list[str]:
    return _split(text.removesuffix(delimiter), delimiter)


def _shape(text: str) -> list[int]:
    sizes = _items(text, ",")
    if not all(re.fullmatch(_INTEGER, size) and int(size) >= 0 for size in sizes):
        raise UsageError(f'--input_layer_shape has "{text}". Use sizes such as 1,224,224,3, and no -1.')
    return [int(size) for size in sizes]
