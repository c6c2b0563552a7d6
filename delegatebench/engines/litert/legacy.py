"""The `tflite-runtime` engine: the older package that many boards still ship."""

import importlib
from importlib.util import find_spec

import numpy as np

from delegatebench.backends.options import Where
from delegatebench.config.schema import Config
from delegatebench.engines.engine import Engine, EngineRequest
from delegatebench.engines.litert.interpreter import InterpreterEngine
from delegatebench.engines.litert.libraries import LIBRARY_BACKENDS, library_delegate, library_unavailable

_INSTALL = "In a checkout, run pip install '.[tflite-runtime]' under Python 3.11, on Linux."


def unavailable(config: Config, allow_library: bool) -> str | None:
    if find_spec("tflite_runtime") is None:
        return f"tflite-runtime is not installed. {_INSTALL}"
    if not np.__version__.startswith("1."):
        return f"tflite-runtime needs numpy 1, not {np.__version__}. {_INSTALL}"
    return library_unavailable(config, allow_library)


def create(request: EngineRequest) -> Engine:
    config = request.binding.config
    module = importlib.import_module("tflite_runtime.interpreter")
    engine = InterpreterEngine(request, Where.TFLITE_RUNTIME, module)
    delegates = [library_delegate(engine)] if config.backend in LIBRARY_BACKENDS else []
    # Its XNNPACK is reachable only as the default delegate, which takes no options.
    engine.init_ms = engine.load(delegates, default_xnnpack="xnnpack" in (config.backend, config.fallback))
    engine.note_if_idle()
    return engine
