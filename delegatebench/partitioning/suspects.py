"""The node to blame when a delegate crashes or fails without naming one."""

from delegatebench.backends.backend import DEFAULT_DELEGATE, Attachment
from delegatebench.backends.rules import WRONG_RESULT
from delegatebench.config.binding import Binding
from delegatebench.errors import EngineCrashError, EngineError
from delegatebench.partitioning.caveats import host_faults
from delegatebench.partitioning.placer import NodeId
from delegatebench.partitioning.planner import predict


def suspect(binding: Binding, error: EngineError) -> str | None:
    """The node, what is wrong with it and the next step. Any subgraph counts: the runtime prepares all."""
    backend = binding.config.delegate
    if backend.observed_only or not _names_no_node(binding, error):
        return None
    plan = predict(binding, advise=False)
    failures = [
        ((graph.index, node.index), reason)
        for graph in plan.subgraphs
        for node in graph.nodes
        for reason in node.later_failures
    ]
    # A node that is computed wrongly seldom stops the model, so it comes last.
    certain = [(node, reason) for node, reason in failures if reason.family != WRONG_RESULT]
    if not certain:
        for fault, nodes in host_faults(plan, binding).items():
            return f"The likely cause is {_named(binding, nodes[0])}. {fault}"
    for node, reason in certain or failures:
        is_left = reason.backend == DEFAULT_DELEGATE != backend.name
        whose = f", which {backend.name} leaves to XNNPACK" if is_left else ""
        return f"The likely cause is {_named(binding, node)}{whose}. {reason.message} {reason.fix}"
    return None


def _names_no_node(binding: Binding, error: EngineError) -> bool:
    """An accelerator's failures name only a node whose shapes are dynamic."""
    is_accelerator = binding.config.delegate.attachment is Attachment.ACCELERATOR
    failed = type(error) is EngineError and is_accelerator and not binding.prepared.dynamic
    return failed or isinstance(error, EngineCrashError)


def _named(binding: Binding, node: NodeId) -> str:
    subgraph, index = node
    where = "" if subgraph == binding.entry.subgraph.index else f" of subgraph {subgraph}"
    return f"{binding.model.subgraphs[subgraph].nodes[index]}{where}"
