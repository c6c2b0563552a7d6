"""Where a worker's memory went."""

from collections.abc import Sequence

from delegatebench.analysis.memory import peak_activation_bytes, variable_bytes
from delegatebench.config.binding import Binding
from delegatebench.results.memory import MemoryPart, MemorySplit
from delegatebench.runtime.usage import MB
from delegatebench.targets.driver import Status


def memory_split(
    engine: str, status: Status, bindings: Sequence[Binding], peak_mb: float | None
) -> MemorySplit | None:
    """`bindings` are the signatures that ran. None where the system does not say what is resident."""
    if not (status.resident and peak_mb):
        return None
    idle, loaded, now = (status.resident[when] for when in ("idle", "loaded", "now"))
    measured = {
        "overhead": idle.data + now.code + status.copied_bytes,
        "mapped_weights": now.model,
        "packed_weights": max(0, loaded.data - idle.data),
    }
    in_place = engine != "numpy" and bindings[0].config.delegate.runs_on_cpu
    computed = {"activations": _activation_bytes(bindings), "state": _state_bytes(bindings, in_place)}
    return MemorySplit(
        **{name: MemoryPart(mb=size / MB, source="measured") for name, size in measured.items()},
        **{name: MemoryPart(mb=size / MB, source="computed") for name, size in computed.items()},
        unexplained_mb=peak_mb - sum((measured | computed).values()) / MB,
    )


def _activation_bytes(bindings: Sequence[Binding]) -> int:
    """Each signature has memory of its own. A subgraph that is called has it only during the call."""
    peaks = {}
    for binding in bindings:
        model = binding.prepared.model
        for graph in model.reachable_from(binding.entry.subgraph.index):
            state = {tensor.index for tensor in graph.tensors if tensor.is_variable}
            for cache in binding.carried if graph.index == binding.entry.subgraph.index else ():
                ends = (graph.inputs, cache.input), (graph.outputs, cache.output)
                state |= {tensors[position].index for tensors, position in ends if position is not None}
            peaks[graph.index] = peak_activation_bytes(graph, without=state)
    entries = sum(peaks.pop(binding.entry.subgraph.index, 0) for binding in bindings)
    return entries + max(peaks.values(), default=0)


def _state_bytes(bindings: Sequence[Binding], in_place: bool) -> int:
    """A cache that is not updated in place is held twice."""
    caches: dict[str, int] = {}
    for cache in (cache for binding in bindings for cache in binding.carried):
        copies = 1 if in_place and cache.in_place else 2
        caches[cache.name] = max(caches.get(cache.name, 0), copies * cache.tensor.nbytes)
    graphs = {
        graph.index: graph
        for binding in bindings
        for graph in binding.prepared.model.reachable_from(binding.entry.subgraph.index)
    }
    return sum(caches.values()) + variable_bytes(graphs.values())
