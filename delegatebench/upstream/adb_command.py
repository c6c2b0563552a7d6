"""A config as one `adb shell` command that runs benchmark_model, and such a command as a config."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from delegatebench.backends.backend import CPU, Attachment
from delegatebench.config.binding import Binding
from delegatebench.config.fields import is_bare_name
from delegatebench.config.schema import Config, InputSpec
from delegatebench.config.settings_conversion import to_settings
from delegatebench.config.tflite_settings import Settings, load_settings, parse_settings
from delegatebench.errors import UsageError
from delegatebench.model import Model
from delegatebench.model.entry import Entry
from delegatebench.upstream.apps import android_flags
from delegatebench.upstream.benchmark_flags import SETTINGS_FLAG, Value, parse_flags, spell
from delegatebench.upstream.claims import ANY_LIBRARY, name_if_shared, switch_of
from delegatebench.upstream.conversion import Exported, Imported, host_path_notes, losses_between
from delegatebench.upstream.device_log.names import NPU_SWITCH
from delegatebench.upstream.flag_conversion import import_flags, to_flags
from delegatebench.upstream.settings import missing_library

_SETTINGS_NAME = "delegatebench_settings.json"
_WRITE = ("printf", "%s")
_IS_FLAG = re.compile(r"--\w[\w-]*(=|$)")


def export_command(
    config: Config, model: Model | None, directory: str, saved_as: Path | None = None
) -> Exported:
    """Quoted twice: this shell reads the line first, and then the device's.

    A model completes the inputs and the signature. `saved_as` is the file that it is being written to.
    """
    notes, device, switch = [], PurePosixPath(directory), switch_of(config.delegate)
    if switch is None and config.backend != CPU:
        raise UsageError(f"benchmark_model has no flag for {config.backend}, so no command can run it.")
    if model and not saved_as and any(each.bundled_as for each in (model.source, *model.source.made_from)):
        raise UsageError(
            f"{model.source.label} is in a bundle or a C array, and benchmark_model reads only "
            ".tflite files. Add --save-model FILE.tflite, and push that file to the device."
        )
    if model and len(model.signatures) > 1 and not config.signature:
        config = _with_signature(config, model)
        keys = ", ".join(signature.key for signature in model.signatures)
        notes.append(f"The command runs {config.signature}. --signature chooses among {keys}.")
    if model and config.inputs:
        config = _with_every_input(Binding(model, config))
    elif config.inputs:
        notes.append("benchmark_model needs every input's shape, in the model's order. --model adds them.")
    name = Path(saved_as or model.source.label).name if model else "model.tflite"
    flags: dict[str, Value] = {"graph": str(device / name)}
    preamble = ""
    if switch and switch not in config.delegate.upstream.switches:  # The command first writes its settings.
        settings = to_settings(config)
        flags[SETTINGS_FLAG] = file = str(device / _SETTINGS_NAME)
        preamble = (
            f"{shlex.join([*_WRITE, json.dumps(settings, ensure_ascii=False)])} > {shlex.quote(file)} && "
        )
        notes += [f"The command writes {file} on the device.", *missing_library(settings)]
    if config.delegate.upstream.flags_note:
        notes.append(config.delegate.upstream.flags_note)
    if config.inputs and (config.delegate.attachment is Attachment.ACCELERATOR or switch == NPU_SWITCH):
        notes.append("That program takes no shapes or files of inputs, and no range whose ends are equal.")
    words = [str(device / "benchmark_model"), *(spell(*flag) for flag in (flags | to_flags(config)).items())]
    remote = preamble + shlex.join(words)
    text = f"adb shell {remote if remote == ' '.join(words) else shlex.quote(remote)}\n"
    read_back = import_command(
        split_command(text), backend=name_if_shared(config.delegate), reads_files=False
    )
    return Exported(text, losses_between(config, read_back.config), (*notes, *host_path_notes(config, text)))


def split_command(text: str) -> list[str]:
    """The words that benchmark_model's own shell sees, from a command or a script as a user keeps it."""
    lines = re.sub(r"[\\^`]\r?\n", " ", text).split("\n")
    words = _split("\n".join(line for line in lines if not line.lstrip().startswith("#")))
    if "shell" in words and words[0] != "shell":
        start = words.index("shell") + 1
        if not any(map(_IS_FLAG.match, words[:start])):
            return _split(" ".join(words[start:]))
    return words


def import_command(
    words: Sequence[str], *, backend: str | None = None, reads_files: bool = True, app: str | None = None
) -> Imported:
    """A settings file that the command names is read if the command writes it, or else if it is here."""
    if (passed := android_flags(words)) is not None:
        words, app = passed, "android"
    start = next((at for at, word in enumerate(words) if _IS_FLAG.match(word)), len(words))
    end = next((at for at in range(start, len(words)) if re.match(r"[|;&]|\d?>", words[at])), len(words))
    flags = parse_flags(words[start:end])
    if not flags.given:
        raise UsageError("found no flag of benchmark_model. They are written --name=value: --use_gpu=true.")
    file, settings = flags[SETTINGS_FLAG], _written_settings(words)
    if reads_files and settings is None and os.path.isfile(file):
        settings = load_settings(Path(file))
        if import_flags(flags, backend=backend, settings=settings).config.backend == ANY_LIBRARY:
            settings = None  # The config refers to the file, which keeps all of it.
    imported = import_flags(flags, backend=backend, settings=settings, app=app)
    library, options = flags["external_delegate_path"], imported.config.options
    if library and is_bare_name(library) and Path(options.get("library") or "").name == library:
        # The device's loader finds it, whatever this directory holds.
        values = imported.config.to_dict() | {"options": options | {"library": library}}
        return replace(imported, config=Config.model_validate(values))
    return imported


def _written_settings(words: Sequence[str]) -> Settings | None:
    if tuple(words[:2]) == _WRITE and len(words) > 2:
        return parse_settings(words[2], "the settings in the command")
    return None


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as cause:
        raise UsageError(f"cannot read the command line: {str(cause).lower()}. Check its quotes.") from cause


def _with_signature(config: Config, model: Model) -> Config:
    """Upstream refuses to choose among several, so name the one that our commands run."""
    if (signature := Entry.of(model).signature) is None:
        keys = ", ".join(each.key for each in model.signatures)
        raise UsageError(f"benchmark_model needs one of this model's signatures: {keys}. Pass --signature.")
    return Config(**dict(config) | {"signature": signature.key})


def _with_every_input(binding: Binding) -> Config:
    """Upstream goes by position, so a name that its syntax cannot hold gives way to one that it can."""
    inputs = {}
    for position, tensor in enumerate(binding.entry.subgraph.inputs):
        is_usable = re.fullmatch(r"[^:,]+", tensor.name) and tensor.name not in inputs
        spec = binding.input_specs.get(position, InputSpec())
        name = tensor.name if is_usable else str(position)
        inputs[name] = InputSpec(shape=binding.input_shapes[position], range=spec.range, file=spec.file)
    return Config(**dict(binding.config) | {"inputs": inputs})
