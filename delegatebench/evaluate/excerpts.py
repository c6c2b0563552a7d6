"""Parts of a model that run on their own, as they did within the whole."""

from collections.abc import Container, Sequence
from typing import Any

from delegatebench.analysis.costs import weight_tensors
from delegatebench.backends.rules import Scope
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config, Partitioning
from delegatebench.inputs.calls import calls_are_independent
from delegatebench.model import Node, Subgraph, Tensor
from delegatebench.model.editing import Excerpt, is_data
from delegatebench.partitioning.planner import predict

MOST_AT_ONCE = 1024 * 10**6  # Bytes of tensors and float weights. A check holds several copies of them.
QUICK_AT_ONCE = 96 * 10**6  # Above this, stretches are quicker too.
_LEAST_ROOM, _USUAL_COUNT = 16 * 10**6, 32
_FLOAT_BYTES = 4


def stretches(binding: Binding, most_at_once: int | None = None) -> list[list[Node]]:
    """Consecutive nodes that are small enough to check together. Empty if the whole model is, or must be.

    Nodes that read only constants are left out: an excerpt brings along those that it needs.
    """
    graph = binding.prepared.model.subgraphs[binding.entry.subgraph.index]
    live, sizes = set(graph.inputs), {}
    for node in graph.nodes:
        if not live.isdisjoint(node.present_inputs):
            live.update(node.outputs)
            sizes[node] = _FLOAT_BYTES * sum(t.size for t in (*node.outputs, *weight_tensors(graph, node)))
    can_be_cut = (
        live.issuperset(graph.outputs) and all(map(is_data, graph.tensors)) and calls_are_independent(binding)
    )
    total, limit = sum(sizes.values()), min(most_at_once or MOST_AT_ONCE, MOST_AT_ONCE)
    if total <= limit or not can_be_cut:
        return []
    whole_room = min(max(_LEAST_ROOM, total // _USUAL_COUNT), MOST_AT_ONCE // 8)
    found: list[list[Node]] = []
    room = 0
    for node, size in sizes.items():
        if not found or size > room:
            found.append([])
            room = whole_room
        found[-1].append(node)
        room -= size
    return found


def is_needed_after(graph: Subgraph, tensor: Tensor, last: Node) -> bool:
    return tensor in graph.outputs or any(node.index > last.index for node in graph.consumers(tensor))


def held_back(engine: str, binding: Binding) -> set[int]:
    """Nodes that the rules accept, and that the delegate does not run. A real one obeys only the config."""
    if engine != "numpy" and binding.config.partitioning == Partitioning():
        return set()
    plan, index = predict(binding, advise=False), binding.entry.subgraph.index
    nodes = next(graph.nodes for graph in plan.subgraphs if graph.index == index)
    return {node.index for node in nodes if node.status in ("dropped", "blocked", "excluded")}


def unobservable(engine: str, binding: Binding) -> set[int]:
    """The tensors that the real delegate never writes, by index. Each is checked with its reader."""
    model, config = binding.model, binding.config
    scope = Scope(model, binding.entry.subgraph, config.options)
    tensors = () if engine == "numpy" else scope.subgraph.tensors
    return {tensor.index for tensor in tensors if config.delegate.cannot_show(tensor, scope)}


def cut_hides_result(engine: str, graph: Subgraph, results: Sequence[Tensor], part: Binding) -> bool:
    """Whether a tensor that the part hands on is merged away there, since its other readers were cut off."""
    hidden = unobservable(engine, part)
    pairs = zip(results, part.entry.subgraph.outputs, strict=True)
    return any(own.index in hidden and result not in graph.outputs for result, own in pairs)


def excerpt_binding(piece: Excerpt, config: Config, withheld: Container[int]) -> Binding:
    """Each node stays where it ran in the whole model, whatever the limits would make of the part."""
    values: dict[str, Any] = config.to_dict() | {"signature": None, "inputs": {}}
    ops = {node.op_name for graph in piece.model.subgraphs for node in graph.nodes}
    limits = values["partitioning"]
    limits["exclude_ops"] = [name for name in limits["exclude_ops"] if name in ops]
    limits["exclude_nodes"] = [n for n, node in enumerate(piece.nodes) if node.index in withheld]
    if limits["min_nodes_per_partition"]:
        limits["min_nodes_per_partition"] = 1
    return Binding(piece.model, Config.model_validate(values))
