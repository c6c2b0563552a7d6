"""From the runtime's messages to one typed line that names the node."""

import re
from collections.abc import Iterator, Mapping, Sequence

from delegatebench.backends.registry import get_backend
from delegatebench.backends.rules import Scope
from delegatebench.config.binding import Binding
from delegatebench.engines.litert.observer import LiveStep
from delegatebench.errors import EngineError, MemoryLimitError, UnsupportedOpError
from delegatebench.model import Node, Op, Subgraph

Plans = Mapping[int, Sequence[LiveStep]]

_FAILED_NODE = re.compile(r"Node number (\d+) \(([^)]*)\) failed to (\w+)\.?")
_MISSING_BUILTIN = re.compile(r"Didn't find op for builtin opcode '(\w*)' version '(\d+)'")
_UNRESOLVED = re.compile(r"unresolved custom op|Select TensorFlow op|Stub operation invoked")
_SOURCE_PLACE = re.compile(r"\[?[\w./+-]+\.(?:cc|h):\d+\]? ?")
_LONGEST_DETAIL = 300
_MOST_NODES_NAMED = 3


def explain(binding: Binding, runtime: str, doing: str, message: str, plans: Plans) -> EngineError:
    """`doing` completes "cannot ... the model"; `plans` is empty if the interpreter was never built."""
    if missing := _MISSING_BUILTIN.search(message):
        op, version = missing[1], int(missing[2])
        nodes = (node for subgraph in binding.model.subgraphs for node in subgraph.nodes)
        user = next((node for node in nodes if (node.op_name, node.version) == (op, version)), "the model")
        return UnsupportedOpError(
            f"{runtime} has no kernel for {op or 'an op'} version {version}, which {user} needs. "
            "Use a runtime at least as new as the converter."
        )
    if _UNRESOLVED.search(message) and (unresolved := _unresolved_ops(binding, plans)):
        return UnsupportedOpError(
            f"{runtime} has no kernel for {', '.join(unresolved)}. Custom and Flex ops need their own "
            "library: convert the model with builtin ops only, or use a delegate that takes them."
        )
    if "bad_alloc" in message:
        return MemoryLimitError(f"{runtime} ran out of memory. Use smaller input shapes.")
    detail = _detail(message)
    failed = _failed_step(binding, message, plans)
    if failed is None:
        caution = _caution(binding, binding.config.backend, None) if "delegate" in message.lower() else None
        return EngineError(f"{runtime} cannot {doing} the model: {caution or detail}")
    subgraph = binding.model.subgraphs[failed.subgraph]
    if failed.backend == "cpu":
        return EngineError(f"{runtime} cannot {doing} {_place(subgraph, failed.nodes, binding)}: {detail}")
    taken = f"{failed.backend} took {_place(subgraph, failed.nodes, binding)}"
    cause = _caution(binding, failed.backend, failed) or detail
    return EngineError(f"{taken}, then failed to {doing}: {cause}")


def _detail(message: str) -> str:
    text = _SOURCE_PLACE.sub("", _FAILED_NODE.sub(" ", message))
    text = " ".join(text.split())[:_LONGEST_DETAIL].rstrip(". ")
    return f"{text or 'the runtime gave no reason'}."


def _place(subgraph: Subgraph, indices: Sequence[int], binding: Binding) -> str:
    named = [str(subgraph.nodes[index]) for index in indices if index < len(subgraph.nodes)]
    more = f" and {len(named) - _MOST_NODES_NAMED} more" if len(named) > _MOST_NODES_NAMED else ""
    where = "" if subgraph is binding.entry.subgraph else f" of subgraph {subgraph.index}"
    return f"{', '.join(named[:_MOST_NODES_NAMED])}{more}{where}"


def _unresolved_ops(binding: Binding, plans: Plans) -> list[str]:
    """Each op once, with its first node. The runtime's placeholder kernel has no Prepare."""
    first: dict[str, Node] = {}
    for subgraph in binding.model.reachable_from(binding.entry.subgraph.index):
        for step in plans.get(subgraph.index, ()):
            if step.registration.builtin_code == Op.CUSTOM and not step.registration.prepare:
                first.setdefault(subgraph.nodes[step.number].op_name, subgraph.nodes[step.number])
    return [str(node) for node in first.values()]


def _failed_step(binding: Binding, message: str, plans: Plans) -> LiveStep | None:
    """The runtime reports the innermost node first, then each control-flow node around it."""
    failed = None
    candidates: Sequence[int] = [binding.entry.subgraph.index]
    for number, op, _ in reversed(_FAILED_NODE.findall(message)):
        steps = (step for index in candidates for step in plans.get(index, ()) if step.number == int(number))
        matching = [step for step in steps if step.backend != "cpu" or _node(binding, step).op_name == op]
        if len(matching) != 1:
            break
        failed = matching[0]
        candidates = _node(binding, failed).called_subgraphs if failed.backend == "cpu" else ()
    return failed


def _node(binding: Binding, step: LiveStep) -> Node:
    return binding.model.subgraphs[step.subgraph].nodes[step.number]


def _caution(binding: Binding, backend: str, step: LiveStep | None) -> str | None:
    """What the rules know about nodes that the delegate accepts and cannot run."""
    return next(_cautions(binding, backend, step), None)


def _cautions(binding: Binding, name: str, step: LiveStep | None) -> Iterator[str]:
    backend = get_backend(name)
    if backend.rules is None:
        return
    options = binding.config.options if name == binding.config.backend else backend.default_options()
    subgraph = binding.entry.subgraph if step is None else binding.model.subgraphs[step.subgraph]
    scope = Scope(binding.model, subgraph, options)
    for node in subgraph.nodes:
        if step is None or node.index in step.nodes:
            for reason in backend.rules.judge(node, scope).cautions:
                subject = "" if step and len(step.nodes) == 1 else f"{node}: "
                yield f"{subject}{reason.message} {reason.fix}"
