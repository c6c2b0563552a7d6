"""Delegates from the user's shared libraries, through the external ABI or the stable one."""

import ctypes
import os
from collections.abc import Mapping
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from delegatebench.backends.backend import Attachment
from delegatebench.backends.options import OptionValues
from delegatebench.config.fields import is_bare_name, library_path
from delegatebench.config.schema import Config
from delegatebench.config.settings_conversion import to_settings
from delegatebench.config.tflite_settings import Settings, encode_settings, load_settings
from delegatebench.engines.litert.interpreter import DelegateSource, InterpreterEngine, NativeDelegate
from delegatebench.errors import ConfigError, EngineUnavailableError
from delegatebench.files import expanded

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


@dataclass(frozen=True)
class _Request:
    path: Path
    options: Mapping[str, str]
    settings: Settings | None


def uses_library(config: Config) -> bool:
    return config.delegate.attachment is Attachment.LIBRARY


def library_unavailable(config: Config, allow_library: bool) -> EngineUnavailableError | None:
    if not uses_library(config):
        return None
    named = config.options["library"] or config.options.get("settings_file")
    if not named:
        return EngineUnavailableError(
            f"{config.backend} runs through a delegate library.", fix="Set options.library to its path."
        )
    if not allow_library:
        return EngineUnavailableError(
            f"loading the delegate of {named} runs its code.", fix="Pass --allow-library if you trust it."
        )
    return None


def library_delegate(engine: InterpreterEngine) -> DelegateSource:
    """Loads the library that the engine's config names, and says which in `engine.device`."""
    config = engine.binding.config
    if "settings_file" not in config.options:  # The backend's own options are the settings.
        request = _Request(_located(config.options["library"]), {}, to_settings(config))
    else:
        request = _request(config.options)
    with engine.chatter.captured():
        library = _load(request.path)
    is_external = all(hasattr(library, symbol) for symbol in _EXTERNAL_SYMBOLS)
    if request.settings is None and is_external:
        engine.device = f"{request.path.name} (external ABI)"
        return DelegateSource(config.backend, partial(_create_external, library, request))
    if request.options or not hasattr(library, _STABLE_SYMBOL):
        raise _wrong_abi(request, is_external, hasattr(library, _STABLE_SYMBOL))
    stable = _StableDelegate.in_dll(library, _STABLE_SYMBOL)
    if not (stable.abi or b"").startswith(_STABLE_ABI_MAJOR) or not stable.plugin:
        raise EngineUnavailableError(f"{request.path} has stable ABI {_text(stable.abi)}; 1.x is needed.")
    engine.device = f"{_text(stable.name)} {_text(stable.version)} ({request.path.name}, stable ABI)"
    return DelegateSource(config.backend, partial(_create_stable, stable.plugin.contents, request))


def _request(options: OptionValues) -> _Request:
    library, settings = options["library"], None
    if file := options["settings_file"]:
        if options["library_options"]:
            raise ConfigError(
                "library_options is for the external ABI and settings_file for the stable. Drop one."
            )
        settings = load_settings(Path(file))
        named = settings.get("stable_delegate_loader_settings", {}).get("delegate_path")
        if not (library or named):
            raise ConfigError(
                f"{file} has no stable_delegate_loader_settings.delegate_path. Set options.library."
            )
        library = library or library_path(named, expanded(file).parent)
    texts = {key: _option_text(key, value) for key, value in options["library_options"].items()}
    return _Request(_located(library), texts, settings)


def _located(library: str) -> Path:
    """Absolute, but for a bare name."""
    return Path(library) if is_bare_name(library) else expanded(library).absolute()


def _option_text(key: str, value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if "\0" in key + text:
        raise ConfigError("options.library_options holds a NUL character, which a library cannot take.")
    return text


def _load(path: Path) -> ctypes.CDLL:
    advice = "It, and the libraries that it needs, must be built for this host."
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


def _wrong_abi(request: _Request, is_external: bool, is_stable: bool) -> Exception:
    if is_stable:
        return ConfigError(f"{request.path} has the stable ABI: use settings_file, not library_options.")
    if is_external:
        return ConfigError(f"{request.path} has the external ABI: use backend external with library_options.")
    return EngineUnavailableError(
        f"{request.path} is not a delegate: it exports neither {_EXTERNAL_SYMBOLS[0]} nor {_STABLE_SYMBOL}."
    )


def _create_external(library: ctypes.CDLL, request: _Request) -> NativeDelegate:
    create, destroy = (
        _CreateExternal((_EXTERNAL_SYMBOLS[0], library)),
        _Destroy((_EXTERNAL_SYMBOLS[1], library)),
    )
    messages: list[str] = []
    report = _ReportError(lambda message: messages.append(_text(message)))
    keys, values = (
        (c_char_p * len(texts))(*(os.fsencode(text) for text in texts))
        for texts in (list(request.options), list(request.options.values()))
    )
    delegate = create(keys, values, len(keys), report)
    return _created(request, delegate, destroy, (keys, values, report), " ".join(messages))


def _create_stable(plugin: _Plugin, request: _Request) -> NativeDelegate:
    encoded = encode_settings(request.settings or {})
    aligned = ctypes.create_string_buffer(encoded, len(encoded) + 16)
    delegate = plugin.create(ctypes.addressof(aligned) + c_int.from_buffer(aligned).value)  # The root table.
    return _created(request, delegate, plugin.destroy, aligned, "")


def _created(request: _Request, delegate: int | None, destroy: Any, lent: object, why: str) -> NativeDelegate:
    """The delegate may keep pointers into `lent`, so its destructor holds on to that."""
    if not delegate:
        said = " ".join(why.split()).rstrip(".") or "it gave no reason"
        raise EngineUnavailableError(
            f"{request.path} did not create a delegate: {said}. "
            "Check its options, and that its device is there."
        )
    return delegate, lambda: (destroy(delegate), lent)


def _text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")
