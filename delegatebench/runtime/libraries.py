"""Delegates from the user's shared libraries, through the external ABI or the stable one."""

import ctypes
import os
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

from delegatebench.errors import ConfigError, EngineUnavailableError
from delegatebench.runtime.abi import NativeDelegate
from delegatebench.runtime.jobs import Library

_EXTERNAL_SYMBOLS = ("tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate")
_STABLE_SYMBOL = "TFL_TheStableDelegate"
_STABLE_ABI_MAJOR = b"1."
_ReportError = CFUNCTYPE(None, c_char_p)
_Destroy = CFUNCTYPE(None, c_void_p)
_CreateExternal = CFUNCTYPE(c_void_p, POINTER(c_char_p), POINTER(c_char_p), ctypes.c_size_t, _ReportError)


class _Plugin(Structure):
    _fields_ = (("create", CFUNCTYPE(c_void_p, c_void_p)), ("destroy", _Destroy))


class _StableDelegate(Structure):
    _fields_ = (("abi", c_char_p), ("name", c_char_p), ("version", c_char_p), ("plugin", POINTER(_Plugin)))


def open_library(request: Library) -> tuple[str, Callable[[], NativeDelegate]]:
    """Loads it. Returns what it turned out to be, and what creates its delegate."""
    path = Path(request["path"])
    library = _load(path)
    is_external = all(hasattr(library, symbol) for symbol in _EXTERNAL_SYMBOLS)
    if is_external and not request["has_settings"]:
        return f"{path.name} (external ABI)", partial(_create_external, library, request)
    if request["options"] or not hasattr(library, _STABLE_SYMBOL):
        raise _wrong_abi(path, is_external, hasattr(library, _STABLE_SYMBOL))
    stable = _StableDelegate.in_dll(library, _STABLE_SYMBOL)
    if not (stable.abi or b"").startswith(_STABLE_ABI_MAJOR) or not stable.plugin:
        raise EngineUnavailableError(f"{path} has stable ABI {_text(stable.abi)}; 1.x is needed.")
    name = f"{_text(stable.name)} {_text(stable.version)} ({path.name}, stable ABI)"
    return name, partial(_create_stable, stable.plugin.contents, request)


def _load(path: Path) -> ctypes.CDLL:
    advice = "It, and the libraries that it needs, must be built for the machine that runs them."
    if not path.is_absolute():
        advice = "A bare name is looked up by the system's loader. Give the library's path, or install it."
    elif not path.is_file():
        raise EngineUnavailableError(f"the delegate library {path} is not a file. Give its whole path.")
    else:  # Upstream's loader sets this, and stable delegates look for their other files there.
        os.environ["TFLITE_STABLE_DELEGATE_LIBRARY_PATH"] = str(path.parent)
    try:
        return ctypes.CDLL(str(path))
    except OSError as cause:
        why = str(cause).removeprefix(f"{path}: ")
        raise EngineUnavailableError(f"cannot load the delegate library {path}: {why}. {advice}") from cause


def _wrong_abi(path: Path, is_external: bool, is_stable: bool) -> Exception:
    if is_stable:
        return ConfigError(f"{path} has the stable ABI: use settings_file, not library_options.")
    if is_external:
        return ConfigError(f"{path} has the external ABI: use backend external with library_options.")
    return EngineUnavailableError(
        f"{path} is not a delegate: it exports neither {_EXTERNAL_SYMBOLS[0]} nor {_STABLE_SYMBOL}."
    )


def _create_external(library: ctypes.CDLL, request: Library) -> NativeDelegate:
    create, destroy = (
        _CreateExternal((_EXTERNAL_SYMBOLS[0], library)),
        _Destroy((_EXTERNAL_SYMBOLS[1], library)),
    )
    messages: list[str] = []
    report = _ReportError(lambda message: messages.append(_text(message)))
    keys, values = (
        (c_char_p * len(texts))(*(os.fsencode(text) for text in texts))
        for texts in (list(request["options"]), list(request["options"].values()))
    )
    delegate = create(keys, values, len(keys), report)
    return _created(request, delegate, destroy, (keys, values, report), " ".join(messages))


def _create_stable(plugin: _Plugin, request: Library) -> NativeDelegate:
    encoded = bytes.fromhex(request["settings"])
    aligned = ctypes.create_string_buffer(encoded, len(encoded) + 16)
    delegate = plugin.create(ctypes.addressof(aligned) + c_int.from_buffer(aligned).value)  # The root table.
    return _created(request, delegate, plugin.destroy, aligned, "")


def _created(request: Library, delegate: int | None, destroy: Any, lent: object, why: str) -> NativeDelegate:
    """The delegate may keep pointers into `lent`, so its destructor holds on to that."""
    if not delegate:
        said = " ".join(why.split()).rstrip(".") or "it gave no reason"
        raise EngineUnavailableError(
            f"{request['path']} did not create a delegate: {said}. "
            "Check its options, and that its device is there."
        )
    return delegate, lambda: (destroy(delegate), lent)


def _text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")
