"""Finding backends. A delegate's subpackage exports one, as BACKEND, and spells a hyphen as _."""

import importlib
import json
import pkgutil
from functools import cache
from types import ModuleType

from delegatebench import backends
from delegatebench.backends.backend import Backend
from delegatebench.errors import ConfigError, suggest

_SHARED_PACKAGES = ("fp16", "tflite_gpu")


@cache
def backend_names() -> tuple[str, ...]:
    packages = (module.name for module in pkgutil.iter_modules(backends.__path__) if module.ispkg)
    return tuple(name.replace("_", "-") for name in packages if name not in _SHARED_PACKAGES)


def get_backend(name: str) -> Backend:
    if name not in backend_names():
        raise ConfigError(f'unknown backend "{name}". {suggest(name, backend_names())}')
    backend: Backend = _package(name).BACKEND
    return backend


@cache
def _package(name: str) -> ModuleType:
    return importlib.import_module(f"{backends.__name__}.{name.replace('-', '_')}")


def ranked_backends() -> list[Backend]:
    return sorted(map(get_backend, backend_names()), key=lambda backend: backend.upstream.rank)


def predicted_backends() -> list[Backend]:
    return [backend for backend in ranked_backends() if backend.rules]


def default_backends() -> list[Backend]:
    """Those that `coverage` puts side by side when it is given no config. It then asks no compiler."""
    return [backend for backend in predicted_backends() if not backend.only_when_named]


def setting_text(backend: str, key: str, value: object) -> str:
    """A config's value as people read it and --set takes it. `key` is dotted."""
    options = get_backend(backend).options if backend in backend_names() else ()
    flags = next((each for each in options if each.is_flags and key == f"options.{each.name}"), None)
    return flags.spelled(value) if flags else json.dumps(value, ensure_ascii=False)
