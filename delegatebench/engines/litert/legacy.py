"""The `tflite-runtime` engine: the older package that many boards still ship."""

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.link import Link
from delegatebench.engines.litert.base import RuntimeEngine, why_missing
from delegatebench.engines.litert.interpreter import InterpreterEngine
from delegatebench.engines.litert.libraries import library_requests, library_unavailable
from delegatebench.errors import EngineUnavailableError
from delegatebench.runtime.jobs import TFLITE_RUNTIME

PACKAGE = TFLITE_RUNTIME


def unavailable(config: Config, allow_library: bool, link: Link) -> EngineUnavailableError | None:
    return why_missing(PACKAGE, link) or library_unavailable(config, allow_library)


def create(binding: Binding, profile: bool, link: Link) -> RuntimeEngine:
    return InterpreterEngine(binding, PACKAGE, link, library_requests(binding.config, link), profile)
