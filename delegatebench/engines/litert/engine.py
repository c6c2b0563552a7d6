"""The `litert` engine: ai-edge-litert's builtin kernels, its own delegates, and delegate libraries."""

from delegatebench.backends.backend import DEFAULT_DELEGATE, Attachment
from delegatebench.backends.xnnpack.options import DEFAULT_FLAGS
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.link import Link
from delegatebench.engines.litert.base import RuntimeEngine, why_missing
from delegatebench.engines.litert.gpu import GpuEngine
from delegatebench.engines.litert.interpreter import InterpreterEngine
from delegatebench.engines.litert.libraries import library_requests, library_unavailable
from delegatebench.errors import EngineUnavailableError
from delegatebench.runtime.jobs import LITERT, DelegateRequest

PACKAGE = LITERT


def unavailable(config: Config, allow_library: bool, link: Link) -> EngineUnavailableError | None:
    if reason := why_missing(PACKAGE, link):
        return reason
    if _is_optional_part(config) and not link.ask("is_linked", backend=config.backend).fields["is_linked"]:
        return EngineUnavailableError(
            f"this ai-edge-litert does not link {config.delegate.title}, and no published wheel does.",
            fix=f"Build LiteRT with --define litert_enable_{config.backend}=true.",
        )
    return library_unavailable(config, allow_library)


def create(binding: Binding, profile: bool, link: Link) -> RuntimeEngine:
    config = binding.config
    if config.delegate.attachment is Attachment.ACCELERATOR:
        return GpuEngine(binding, link)
    delegates = library_requests(config, link)
    if _is_optional_part(config):
        delegates.append(_optional_part(config))
    if DEFAULT_DELEGATE in (config.backend, config.fallback):
        flags = config.options["flags"] if config.backend == DEFAULT_DELEGATE else int(DEFAULT_FLAGS)
        delegates.append(DelegateRequest(backend=DEFAULT_DELEGATE, settings={"flags": flags}))
    return InterpreterEngine(binding, PACKAGE, link, delegates, profile)


def _is_optional_part(config: Config) -> bool:
    """Of libLiteRt: a build may leave it out, and its options carry its name."""
    return config.delegate.attachment is Attachment.LINKED and config.backend != DEFAULT_DELEGATE


def _optional_part(config: Config) -> DelegateRequest:
    name = config.backend
    options = {f"{name}_{option}": value for option, value in config.options.items()}
    settings = {f"enable_{name}": True, "num_threads": config.threads, **options}
    return DelegateRequest(backend=name, settings=settings)
