"""The `litert` engine: ai-edge-litert's builtin kernels, its own delegates, and delegate libraries."""

from functools import partial
from typing import BinaryIO

from ai_edge_litert import interpreter

from delegatebench.backends.backend import DEFAULT_DELEGATE, Attachment
from delegatebench.backends.options import Where
from delegatebench.backends.xnnpack.options import DEFAULT_FLAGS
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import Engine
from delegatebench.engines.litert import linked, xnnpack
from delegatebench.engines.litert.gpu import GpuEngine
from delegatebench.engines.litert.interpreter import DelegateSource, InterpreterEngine, NativeDelegate
from delegatebench.engines.litert.libraries import library_delegate, library_unavailable, uses_library
from delegatebench.engines.litert.operator_log import OperatorLog
from delegatebench.engines.litert.weight_cache import load_with_cache
from delegatebench.errors import EngineUnavailableError


def unavailable(config: Config, allow_library: bool) -> EngineUnavailableError | None:
    if _is_optional_part(config) and not linked.is_linked(config.backend):
        return EngineUnavailableError(
            f"this ai-edge-litert does not link {config.delegate.title}, and no published wheel does.",
            fix=f"Build LiteRT with --define litert_enable_{config.backend}=true.",
        )
    return library_unavailable(config, allow_library)


def create(binding: Binding, profile: bool) -> Engine:
    config = binding.config
    if config.delegate.attachment is Attachment.ACCELERATOR:
        return GpuEngine(binding)
    engine = InterpreterEngine(binding, Where.LITERT, interpreter)
    with engine.chatter.captured():
        xnnpack.warm_up()
    if profile:
        engine.operator_log = OperatorLog(binding.model)

    def load(cache: BinaryIO | str | None) -> float:
        delegates = [library_delegate(engine)] if uses_library(config) else []
        if _is_optional_part(config):
            delegates.append(DelegateSource(config.backend, partial(_optional_part, config)))
        if DEFAULT_DELEGATE in (config.backend, config.fallback):
            delegates.append(DelegateSource(DEFAULT_DELEGATE, partial(_xnnpack, config, cache)))
        return engine.load(delegates)

    engine.withhold(partial(load, None))
    # A profile does not measure start-up, and must not count as one more session of a shared cache.
    if config.backend == DEFAULT_DELEGATE and not profile:
        load_with_cache(engine, load)
    else:
        engine.init_ms = load(None)
    engine.note_if_idle()
    return engine


def _xnnpack(config: Config, cache: BinaryIO | str | None) -> NativeDelegate:
    flags = config.options["flags"] if config.backend == DEFAULT_DELEGATE else int(DEFAULT_FLAGS)
    return xnnpack.delegate(flags, config.threads, cache)


def _is_optional_part(config: Config) -> bool:
    """Of libLiteRt: a build may leave it out, and its options carry its name."""
    return config.delegate.attachment is Attachment.LINKED and config.backend != DEFAULT_DELEGATE


def _optional_part(config: Config) -> NativeDelegate:
    name = config.backend
    options = {f"{name}_{option}": value for option, value in config.options.items()}
    return linked.linked_delegate(name, {f"enable_{name}": True, "num_threads": config.threads, **options})
