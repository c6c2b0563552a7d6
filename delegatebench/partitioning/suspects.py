"""The node to blame when a delegate crashes or fails without naming one."""

from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.config.binding import Binding
from delegatebench.partitioning.planner import predict


def suspect(binding: Binding) -> str | None:
    """The node, what is wrong with it and the next step. Any subgraph counts: the runtime prepares all."""
    backend = binding.config.delegate
    if backend.observed_only:
        return None
    placed = [
        (graph.index, node) for graph in predict(binding, advise=False).subgraphs for node in graph.nodes
    ]
    for subgraph, placement in sorted(placed, key=lambda pair: not pair[1].later_failures):
        node = binding.model.subgraphs[subgraph].nodes[placement.index]
        where = "" if subgraph == binding.entry.subgraph.index else f" of subgraph {subgraph}"
        for reason in placement.later_failures:
            if reason.backend == DEFAULT_DELEGATE != backend.name:
                where += f", which {backend.name} leaves to XNNPACK"
            return f"The likely cause is {node}{where}. {reason.message} {reason.fix}"
        if placement.status == "delegated" and (fault := backend.host_fault(node)):
            return f"The likely cause is {node}{where}. {fault}"
    return None
