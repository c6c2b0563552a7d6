"""Which engines a command uses when the user has named none."""

from delegatebench.analysis.memory import peak_activation_bytes
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.numpy.memory import required_bytes
from delegatebench.engines.registry import why_unavailable
from delegatebench.errors import EngineUnavailableError, MemoryLimitError
from delegatebench.kernels.allocation import available_bytes
from delegatebench.targets.host import MB

REAL_ENGINE = "litert"


def headline_engine(config: Config, allow_library: bool) -> str:
    """The real engine where this host has the backend; otherwise numpy, where that can stand in."""
    reason = why_unavailable(REAL_ENGINE, config, allow_library)
    if reason and config.delegate.observed_only:
        raise EngineUnavailableError(reason)
    return "numpy" if reason else REAL_ENGINE


def check_room(engine: str, binding: Binding) -> None:
    """An engine that nobody asked for must leave half of the free memory alone."""
    if engine == "numpy":
        needed = required_bytes(binding)
    else:
        graph = binding.prepared.model.subgraphs[binding.entry.subgraph.index]
        needed = len(binding.model.source.content) + peak_activation_bytes(graph)
    if needed > (free := available_bytes()) / 2:
        raise MemoryLimitError(
            f"it would need about {needed / MB:,.0f} MB, over half of the {free / MB:,.0f} MB that are free. "
            f"--engine {engine} runs it regardless."
        )
