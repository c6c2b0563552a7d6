"""The `tflite-runtime` engine: the older package that many boards still ship."""

import importlib
from functools import partial
from importlib.util import find_spec

import numpy as np

from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.backends.options import Where
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import Engine
from delegatebench.engines.litert.interpreter import InterpreterEngine
from delegatebench.engines.litert.libraries import library_delegate, library_unavailable, uses_library
from delegatebench.errors import EngineUnavailableError

_INSTALL = "In a checkout, run pip install '.[tflite-runtime]' under Python 3.11, on Linux."


def unavailable(config: Config, allow_library: bool) -> EngineUnavailableError | None:
    if find_spec("tflite_runtime") is None:
        return EngineUnavailableError("tflite-runtime is not installed.", fix=_INSTALL)
    if not np.__version__.startswith("1."):
        return EngineUnavailableError(f"tflite-runtime needs numpy 1, not {np.__version__}.", fix=_INSTALL)
    return library_unavailable(config, allow_library)


def create(binding: Binding, profile: bool) -> Engine:
    config = binding.config
    module = importlib.import_module("tflite_runtime.interpreter")
    engine = InterpreterEngine(binding, Where.TFLITE_RUNTIME, module)
    delegates = [library_delegate(engine)] if uses_library(config) else []
    # Its XNNPACK is reachable only as the default delegate, which takes no options.
    load = partial(
        engine.load, delegates, default_xnnpack=DEFAULT_DELEGATE in (config.backend, config.fallback)
    )
    engine.withhold(load)
    engine.init_ms = load()
    engine.note_if_idle()
    return engine
