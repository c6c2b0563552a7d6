"""A config as the flags that choose and set up its delegate, in either program."""

import json
from pathlib import Path

from delegatebench.backends.backend import CPU, DEFAULT_DELEGATE, Attachment
from delegatebench.backends.options import Effect
from delegatebench.config.binding import Binding
from delegatebench.config.fields import flattened
from delegatebench.config.schema import Config
from delegatebench.config.settings_conversion import to_settings
from delegatebench.engines.litert.libraries import library_unavailable, resolved_library, uses_library
from delegatebench.errors import EngineUnavailableError, OptionNotAppliedError
from delegatebench.targets.benchmark_binary.program import BenchmarkBinary
from delegatebench.targets.devices.workspace import Workspace, payload_of
from delegatebench.upstream.adb_command import export_command
from delegatebench.upstream.benchmark_flags import SETTINGS_FLAG, Value
from delegatebench.upstream.claims import switch_of
from delegatebench.upstream.device_log.names import ACCELERATOR, NPU_SWITCH, family
from delegatebench.upstream.flag_conversion import to_flags

_NPU_FOLDERS = ("dispatch_library_path", "compiler_plugin_library_path")
_OURS_TO_SET = ("benchmark", "inputs", "signature", "threads")


def why_unavailable(
    program: BenchmarkBinary, config: Config, allow_library: bool
) -> EngineUnavailableError | None:
    if problem := _why_not_in(program, config):
        return EngineUnavailableError(problem, fix="Name a benchmark_model that has it with --device-binary.")
    if reason := library_unavailable(config, allow_library):
        return reason
    if keys := unapplied(program, config):
        problem = f"{program.name} cannot apply {', '.join(keys)}, and would measure another config."
        return OptionNotAppliedError(problem, fix="Remove that.")
    return None


def unapplied(program: BenchmarkBinary, config: Config) -> list[str]:
    """The config's keys that no flag holds. An option without effects is ignored upstream too."""
    backend, plain = config.delegate, _without_run_settings(config)
    if program.is_litert:
        carried = {"backend", *backend.upstream.flags.values(), *backend.upstream.litert_flags.values()}
        lost = [key for key in flattened(plain.changed_values()) if key not in carried]
    else:
        lost = [loss.key for loss in export_command(plain, None, "/").losses]
    harmless = {
        f"options.{option.name}" for option in backend.options if not option.changes or option.is_library
    }
    return [key for key in lost if key not in harmless]


def delegate_flags(program: BenchmarkBinary, binding: Binding, workspace: Workspace) -> dict[str, Value]:
    """The files that they name are put on the device."""
    config = _without_run_settings(binding.config)
    config = config.model_copy(
        update={"options": config.options | _device_paths(program, binding, workspace)}
    )
    if program.is_litert:
        flags = _litert_flags(program, config)
    else:
        flags = to_flags(config)
        if SETTINGS_FLAG in flags or switch_of(config.delegate) == SETTINGS_FLAG:
            settings = payload_of("settings.json", json.dumps(to_settings(config)).encode())
            flags.pop(SETTINGS_FLAG, None)
            flags = {SETTINGS_FLAG: workspace.place(settings, keep=True)[0], **flags}
    return flags | {"num_threads": binding.config.threads}


def _why_not_in(program: BenchmarkBinary, config: Config) -> str | None:
    backend, switch = config.delegate, switch_of(config.delegate)
    if backend.name == DEFAULT_DELEGATE or (backend.name == CPU and not program.is_litert):
        return None
    if family(backend.name) == family(ACCELERATOR.backend) and program.is_litert != (
        backend.attachment is Attachment.ACCELERATOR
    ):
        other = "LiteRT's GPU accelerator" if program.is_litert else "TFLite's GPU delegate"
        return f"in this {program.name}, --{switch} runs {other}, and not {backend.name}."
    if switch not in program.flags:
        return f"this {program.name} has no {f'--{switch}' if switch else 'flag'} for {backend.name}."
    return None


def _without_run_settings(config: Config) -> Config:
    defaults = Config(backend=CPU)
    return config.model_copy(update={key: getattr(defaults, key) for key in _OURS_TO_SET})


def _device_paths(program: BenchmarkBinary, binding: Binding, workspace: Workspace) -> dict[str, str]:
    """Upstream would take any cache for this model's, so each model and config gets a place of its own."""
    config, paths = binding.config, {}
    for option in config.delegate.changed_options(config.options):
        value = config.options[option.name]
        if option.type is Path and Effect.START_UP in option.changes and value not in option.keywords:
            owner = [binding.model.source.sha256, program.sha256, binding.input_shapes, config.signature]
            folder = workspace.scratch(json.dumps([*owner, _without_run_settings(config).to_dict()]))
            is_file = value == config.delegate.cache_file(config.options)
            paths[option.name] = f"{folder}/weights" if is_file else folder
    if uses_library(config):
        paths["library"] = workspace.place_if_here(resolved_library(config)[0])
    return paths


def _litert_flags(program: BenchmarkBinary, config: Config) -> dict[str, Value]:
    """It always has XNNPACK, and no switch for that."""
    upstream, changed = config.delegate.upstream, flattened(config.changed_values())
    flags: dict[str, Value] = (
        {} if config.backend == DEFAULT_DELEGATE else dict.fromkeys(upstream.switches, True)
    )
    if NPU_SWITCH in flags:
        flags |= dict.fromkeys(_NPU_FOLDERS, program.folder)
    keys = {**upstream.flags, **upstream.litert_flags}
    return flags | {name: changed[key] for name, key in keys.items() if key in changed}
