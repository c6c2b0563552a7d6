"""Engines by name. Each module has `create(request)` and `unavailable(config, allow_library)`."""

import importlib
from types import ModuleType

from delegatebench.config.schema import Config
from delegatebench.engines.engine import Engine, EngineRequest
from delegatebench.errors import EngineUnavailableError, UsageError, suggest

_MODULES = {"numpy": "numpy.engine", "litert": "litert.engine", "tflite-runtime": "litert.legacy"}


def _module(engine: str) -> ModuleType:
    if engine not in _MODULES:
        raise UsageError(f'unknown engine "{engine}". {suggest(engine, _MODULES)}')
    return importlib.import_module(f"{__package__}.{_MODULES[engine]}")


def why_unavailable(engine: str, config: Config, allow_library: bool = False) -> str | None:
    """Why this host cannot run the config on the engine, and what to do; it loads no user library."""
    module, backend = _module(engine), config.delegate
    if engine not in backend.engines:
        return f"the {engine} engine cannot run {backend.name}; it runs on {' or '.join(backend.engines)}."
    reason: str | None = module.unavailable(config, allow_library)
    return reason


def create_engine(engine: str, request: EngineRequest) -> Engine:
    if reason := why_unavailable(engine, request.binding.config, request.allow_library):
        raise EngineUnavailableError(reason)
    created: Engine = _module(engine).create(request)
    return created
