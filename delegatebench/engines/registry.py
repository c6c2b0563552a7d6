"""Engines by name. Each module has `create` and `unavailable`, with the arguments that they get here."""

import importlib
from types import ModuleType

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import Engine
from delegatebench.errors import EngineUnavailableError, UsageError, suggest

_MODULES = {"numpy": "numpy.engine", "litert": "litert.engine", "tflite-runtime": "litert.legacy"}


def import_engine(engine: str) -> ModuleType:
    if engine not in _MODULES:
        raise UsageError(f'unknown engine "{engine}". {suggest(engine, _MODULES)}')
    return importlib.import_module(f"{__package__}.{_MODULES[engine]}")


def why_unavailable(
    engine: str, config: Config, allow_library: bool = False
) -> EngineUnavailableError | None:
    """Why this host cannot run the config on the engine. It loads no user library."""
    module, backend = import_engine(engine), config.delegate
    if engine not in backend.engines:
        others = " or ".join(backend.engines)
        return EngineUnavailableError(f"the {engine} engine cannot run {backend.name}; it runs on {others}.")
    reason: EngineUnavailableError | None = module.unavailable(config, allow_library)
    return reason


def create_engine(
    engine: str, binding: Binding, *, allow_library: bool = False, profile: bool = False
) -> Engine:
    """Loading a library runs its code, so a config alone never does. Profiling slows an engine down."""
    if reason := why_unavailable(engine, binding.config, allow_library):
        raise reason
    created: Engine = import_engine(engine).create(binding, profile)
    return created
