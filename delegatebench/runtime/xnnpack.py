"""XNNPACK with options, which the Interpreter's default delegate does not take.

libLiteRt exports it as an accelerator on Linux and macOS, and through XNNPACK's own C interface on Windows.
"""

import os
from ctypes import CDLL, Structure, byref, c_bool, c_char_p, c_int, c_int32, c_uint32, c_void_p
from typing import BinaryIO

from delegatebench.errors import EngineError
from delegatebench.runtime import c_api, linked
from delegatebench.runtime.abi import NativeDelegate
from delegatebench.runtime.jobs import Settings


class _Options(Structure):
    """TfLiteXNNPackDelegateOptions."""

    _fields_ = (
        ("num_threads", c_int32),
        ("runtime_flags", c_uint32),
        ("flags", c_uint32),
        ("weights_cache", c_void_p),
        ("handle_variable_ops", c_bool),
        ("weight_cache_file_path", c_char_p),
        ("weight_cache_file_descriptor", c_int),
        ("weight_cache_provider", c_void_p),
        ("weight_cache_lock_memory", c_bool),
        ("later_fields", c_void_p * 16),  # Room for what a newer library's defaults hold.
    )


def delegate(flags: int, threads: int = 1, cache: BinaryIO | str | None = None) -> NativeDelegate:
    settings: Settings = {"num_threads": threads, "flags": flags}
    if isinstance(cache, str):
        settings["weight_cache_file_path"] = cache
    elif cache is not None:
        settings["weight_cache_file_descriptor"] = os.dup(cache.fileno())  # The delegate closes it.
    if linked.is_linked("xnnpack"):
        return linked.linked_delegate("xnnpack", settings)
    return from_c_interface(c_api.library(), settings)


def warm_up() -> None:
    """Pays the once-per-process costs, which are ours and no part of a model's init time."""
    if linked.is_linked("xnnpack"):
        linked.warm_up()


def from_c_interface(library: CDLL, settings: Settings) -> NativeDelegate:
    defaults, create = library.TfLiteXNNPackDelegateOptionsDefault, library.TfLiteXNNPackDelegateCreate
    defaults.restype, create.restype = _Options, c_void_p
    options = defaults()
    for name, value in settings.items():
        setattr(options, name, value.encode() if isinstance(value, str) else value)
    if not (pointer := create(byref(options))):
        raise EngineError("XNNPACK did not start. It may not support this processor.")
    # The delegate may point into `options`, so its destructor holds on to them.
    return pointer, lambda: (library.TfLiteXNNPackDelegateDelete(c_void_p(pointer)), options)
