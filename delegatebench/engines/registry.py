"""Engines by name. Each module has `create` and `unavailable`, with the arguments that they get here."""

import importlib
from types import ModuleType

from delegatebench.backends.backend import CPU, Attachment
from delegatebench.backends.options import Effect, Where
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import Engine
from delegatebench.engines.link import DirectLink, Link
from delegatebench.errors import EngineUnavailableError, OptionNotAppliedError, UsageError, suggest

_MODULES = {
    "numpy": "numpy.engine",
    "litert": "litert.engine",
    "tflite-runtime": "litert.legacy",
    "tflite-micro": "litert.micro",
}


def refuse_unknown_engine(engine: str) -> None:
    if engine not in _MODULES:
        raise UsageError(f'unknown engine "{engine}". {suggest(engine, _MODULES)}')


def import_engine(engine: str) -> ModuleType:
    refuse_unknown_engine(engine)
    return importlib.import_module(f"{__package__}.{_MODULES[engine]}")


def why_unavailable(
    engine: str, config: Config, allow_library: bool = False, link: Link | None = None
) -> EngineUnavailableError | None:
    """Why the config cannot run on the engine, here or behind `link`. It loads no user library."""
    module, backend = import_engine(engine), config.delegate
    if engine not in backend.engines:
        others = " or ".join(backend.engines)
        return EngineUnavailableError(f"the {engine} engine cannot run {backend.name}; it runs on {others}.")
    reason: EngineUnavailableError | None = module.unavailable(config, allow_library, link or DirectLink())
    # numpy is also the reference for a real engine. Its time is never a delegate's, whatever the options.
    return reason or (None if engine == Where.NUMPY else why_not_applied(engine, config))


def unapplied(engine: str, config: Config) -> list[str]:
    """The config's keys that the engine has no way to apply."""
    backend, where = config.delegate, Where(engine)
    # An option without effects is ignored upstream too, and its backend says so.
    changed = [option for option in backend.changed_options(config.options) if option.changes]
    if where is Where.NUMPY:  # It emulates only the arithmetic.
        return [f"options.{o.name}" for o in changed if o.device_only and Effect.NUMERICS in o.changes]
    keys = [f"options.{o.name}" for o in changed if where not in o.acts_on and not backend.takes_every_option]
    # An accelerator is applied inside the runtime, and a delegate that is its own fallback takes all back.
    is_whole = backend.attachment is Attachment.ACCELERATOR or backend.own_engine
    if is_whole or config.backend == config.fallback != CPU:
        keys += (f"partitioning.{key}" for key in config.changed_values().get("partitioning", {}))
    return keys


def why_not_applied(engine: str, config: Config) -> OptionNotAppliedError | None:
    if not (keys := unapplied(engine, config)):
        return None
    subject = config.backend
    if config.backend == config.fallback:
        subject += f" with fallback {config.fallback}"
    return OptionNotAppliedError(
        f"the {engine} engine cannot apply {', '.join(keys)} to {subject}, and would measure another config.",
        fix="Remove that, or run it on the device yourself and use `import-log`.",
    )


def create_engine(
    engine: str, binding: Binding, *, allow_library: bool = False, profile: bool = False
) -> Engine:
    """In this process. Loading a library runs its code, so a config alone never does."""
    if reason := why_unavailable(engine, binding.config, allow_library):
        raise reason
    created: Engine = import_engine(engine).create(binding, profile, DirectLink())
    return created
