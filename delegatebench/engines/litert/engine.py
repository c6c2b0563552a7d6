"""The `litert` engine: ai-edge-litert's builtin kernels, its delegates, and delegate libraries."""

from functools import partial

from ai_edge_litert import interpreter

from delegatebench.backends.options import Where
from delegatebench.config.schema import Config
from delegatebench.engines.engine import Engine, EngineRequest
from delegatebench.engines.litert import linked
from delegatebench.engines.litert.interpreter import DelegateSource, InterpreterEngine


def unavailable(config: Config, allow_library: bool) -> str | None:
    if config.backend == "ynnpack" and not linked.is_linked("ynnpack"):
        return (
            "this ai-edge-litert does not link YNNPACK, and no published wheel does. "
            "Build LiteRT with --define litert_enable_ynnpack=true."
        )
    return None


def create(request: EngineRequest) -> Engine:
    config = request.binding.config
    engine = InterpreterEngine(request, Where.LITERT, interpreter)
    with engine.chatter.captured():
        linked.warm_up()
    delegates = []
    if "xnnpack" in (config.backend, config.fallback):
        settings = {"num_threads": config.threads, "flags": config.options.get("flags", 3)}
        delegates.append(DelegateSource("xnnpack", partial(linked.linked_delegate, "xnnpack", settings)))
    engine.init_ms = engine.load(delegates)
    engine.note_if_idle()
    return engine
