"""The C API of the libLiteRt that ai-edge-litert ships."""

import ctypes
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from ctypes import CFUNCTYPE, POINTER, Structure, Union, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from enum import IntFlag
from functools import cache
from pathlib import Path
from typing import Any

import ai_edge_litert

from delegatebench.errors import EngineError, EngineUnavailableError
from delegatebench.runtime.jobs import Settings
from delegatebench.runtime.symbols import REQUIRED_SYMBOLS

PACKAGE_DIRECTORY = Path(ai_edge_litert.__file__).parent

# Runtime context, environment, accelerator, options, and where the wrapped delegate goes.
CreateDelegate = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p, POINTER(c_void_p))
KEEP = CFUNCTYPE(None, c_void_p)(lambda pointer: None)  # The deleter of memory that Python owns.

_LIBRARY_DIRECTORY, _AUTO_REGISTER, _LOG_SEVERITY = 22, 24, 25
_INT, _STRING = 2, 8
_INFO, _ERRORS_ONLY = 1, 3
_NAME = ctypes.create_string_buffer(b"delegatebench")


class Accelerators(IntFlag):
    NONE = 0
    CPU = 1
    GPU = 2


class StatusError(EngineError):
    """A call returned a failing LiteRtStatus."""


class _Value(Union):
    _fields_ = (("integer", c_int64), ("string", c_char_p))


class _Any(Structure):
    _fields_ = (("type", c_int), ("value", _Value))


class _EnvironmentOption(Structure):
    _fields_ = (("tag", c_int), ("value", _Any))


@cache
def library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(next(PACKAGE_DIRECTORY.glob("libLiteRt.*"))))
    except (StopIteration, OSError) as cause:
        problem = f"cannot load libLiteRt from {PACKAGE_DIRECTORY} ({cause or 'it is not there'})"
        raise EngineUnavailableError(f"{problem}. Reinstall ai-edge-litert.") from cause


def function(name: str) -> Any:
    symbol = f"LiteRt{name}"
    assert symbol in REQUIRED_SYMBOLS, f"list {name} in symbols.py, so that every platform is checked for it"
    return getattr(library(), symbol)


def call(name: str, *arguments: object) -> None:
    if status := function(name)(*arguments):
        raise StatusError(f"LiteRt{name} returned status {status}")


def get(name: str, *arguments: object) -> c_void_p:
    """The handle that the function leaves in its last argument."""
    handle = c_void_p()
    call(name, *arguments, byref(handle))
    return handle


class Handles(ExitStack):
    """Creates runtime objects, and on `close` destroys them, last first."""

    def __init__(self) -> None:
        super().__init__()
        self._borrowed: list[object] = []

    def lend(self, value: Any) -> Any:
        """Keeps alive what the runtime holds a pointer to."""
        self._borrowed.append(value)
        return value

    def create(self, kind: str, *arguments: object, constructor: str | None = None) -> c_void_p:
        handle = get(constructor or f"Create{kind}", *arguments)
        self.callback(function(f"Destroy{kind}"), handle)
        return handle

    def environment(self, accelerators: Accelerators, *, verbose: bool = False) -> c_void_p:
        values = {
            _LOG_SEVERITY: _Any(_INT, _Value(integer=_INFO if verbose else _ERRORS_ONLY)),
            _AUTO_REGISTER: _Any(_INT, _Value(integer=accelerators)),
            _LIBRARY_DIRECTORY: _Any(_STRING, _Value(string=self.lend(_directory_of(accelerators)))),
        }
        options = (_EnvironmentOption * len(values))(*(_EnvironmentOption(*item) for item in values.items()))
        return self.create("Environment", len(options), options)

    def model(self, environment: c_void_p, content: bytes) -> c_void_p:
        arguments = (environment, self.lend(content), c_size_t(len(content)))
        return self.create("Model", *arguments, constructor="CreateModelFromBuffer")

    def options(self, hardware: Accelerators, sections: Mapping[str, Settings]) -> c_void_p:
        """The runtime ignores a section or a key that it does not know, so each needs a test."""
        options = self.create("Options")
        call("SetOptionsHardwareAccelerators", options, int(hardware))
        for identifier, settings in sections.items():
            toml = "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items())
            section = get("CreateOpaqueOptions", identifier.encode(), self.lend(toml.encode()), KEEP)
            call("AddOpaqueOptions", options, section)
        return options

    def accelerator(self, environment: c_void_p, create_delegate: Callable[..., int]) -> c_void_p:
        """Registers one whose delegate is applied after those of the accelerators before it."""
        accelerator = get("CreateAccelerator")
        call("SetAcceleratorGetName", accelerator, _get_name)
        call("SetAcceleratorGetVersion", accelerator, _get_version)
        call("SetAcceleratorGetHardwareSupport", accelerator, _get_hardware)
        call("SetDelegateFunction", accelerator, self.lend(CreateDelegate(create_delegate)))
        call("RegisterAccelerator", environment, accelerator, None, None)
        return accelerator


def _directory_of(accelerators: Accelerators) -> bytes:
    """On Windows LiteRT would read it in the ANSI code page. A loaded library is found by its name alone."""
    if sys.platform != "win32" or str(PACKAGE_DIRECTORY).isascii():
        return bytes(PACKAGE_DIRECTORY)
    for file in (
        PACKAGE_DIRECTORY.glob("libLiteRt*Accelerator.dll") if Accelerators.GPU in accelerators else ()
    ):
        with suppress(OSError):  # LiteRT then says that it has no accelerator.
            ctypes.CDLL(str(file))
    return b""


def _toml(value: bool | int | str) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value).lower()


def _getter(result_type: Any, result: object) -> Any:
    def write(accelerator: int, target: Any) -> int:
        target[0] = result
        return 0

    return CFUNCTYPE(c_int, c_void_p, POINTER(result_type))(write)


_get_name = _getter(c_void_p, ctypes.addressof(_NAME))
_get_version = _getter(c_int * 3, (1, 0, 0))
_get_hardware = _getter(
    c_int, int(Accelerators.CPU | Accelerators.GPU)
)  # It is applied if either is asked for.
