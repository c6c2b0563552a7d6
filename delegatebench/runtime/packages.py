"""The runtimes that this Python has."""

import importlib
from importlib.util import find_spec
from types import ModuleType

import numpy as np

from delegatebench.errors import EngineUnavailableError
from delegatebench.runtime.jobs import TFLITE_MICRO, TFLITE_RUNTIME

_INSTALL_LEGACY = "In a checkout, run pip install '.[tflite-runtime]' under Python 3.11, on Linux."
_INSTALLS = {
    TFLITE_RUNTIME: _INSTALL_LEGACY,
    TFLITE_MICRO: "Install it with: pip install 'delegatebench[micro]'",
}
_INTERPRETERS = {TFLITE_MICRO: "python.tflite_micro.runtime"}


def check_installed(package: str) -> None:
    """Without importing it."""
    name, is_legacy = _name(package), package == TFLITE_RUNTIME
    if find_spec(package) is None:
        fix = _INSTALLS.get(package, f"Run pip install {name}.")
        raise EngineUnavailableError(f"{name} is not installed.", fix=fix)
    if is_legacy and not np.__version__.startswith("1."):
        raise EngineUnavailableError(f"{name} needs numpy 1, not {np.__version__}.", fix=_INSTALL_LEGACY)


def interpreter_module(package: str) -> ModuleType:
    check_installed(package)
    try:
        return importlib.import_module(f"{package}.{_INTERPRETERS.get(package, 'interpreter')}")
    except (ImportError, OSError) as cause:
        raise EngineUnavailableError(
            f"{_name(package)} does not load ({cause}).",
            fix="Reinstall it. On Linux, its wheels may need a newer glibc than their names say.",
        ) from cause


def runtime_name(package: str) -> str:
    """With its version."""
    return f"{_name(package)} {importlib.import_module(package).__version__}"


def _name(package: str) -> str:
    return package.replace("_", "-")
