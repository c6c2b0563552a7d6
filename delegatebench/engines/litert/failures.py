"""From the runtime's messages to one typed line that names the node."""

import re
from collections.abc import Sequence

from delegatebench.backends.backend import Attachment
from delegatebench.backends.registry import get_backend
from delegatebench.backends.rules import Scope
from delegatebench.config.binding import Binding
from delegatebench.engines.litert.steps import ObservedStep, Plans
from delegatebench.errors import EngineError, MemoryLimitError, UnsupportedOpError
from delegatebench.model import DType, Node, Op, Subgraph
from delegatebench.model.compiled import compiled_for

_FAILED_NODE = re.compile(r"Node number (\d+) \(([^)]*)\) failed to (\w+)\.?")
_MISSING_BUILTIN = re.compile(r"Didn't find op for builtin opcode '(\w*)' version '(\d+)'")
_UNRESOLVED = re.compile(r"unresolved custom op|Select TensorFlow op|Stub operation invoked")
_XNNPACK_NODE = re.compile(r"(\w+) node #(\d+)")
_NOISE = re.compile(r"\[?[\w./+-]+\.(?:cc|h):\d+\]?|Restored original [^.]*\.|LiteRt\w+ returned status \d+")
_NO_REASON = "it gave no reason."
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
    if _UNRESOLVED.search(message) and (accelerator := compiled_for(binding.model)):
        return UnsupportedOpError(
            f"the model is already compiled for {accelerator}, and {runtime} has no kernel for that code. "
            "Run it with the vendor's delegate, or use the model as it was before compiling."
        )
    if _UNRESOLVED.search(message) and (unresolved := _unresolved_ops(binding, plans)):
        return UnsupportedOpError(
            f"{runtime} has no kernel for {', '.join(unresolved)}. Custom and Flex ops need their own "
            "library: convert the model with builtin ops only, or use a delegate that takes them."
        )
    if "bad_alloc" in message:
        return MemoryLimitError(f"{runtime} ran out of memory. Use smaller input shapes.")
    # Shapes that contradict the model are the user's to fix, and this raises that error.
    dynamic = binding.prepared.dynamic.get(binding.entry.subgraph.index)
    detail, failed = _detail(message, binding.entry.subgraph), _failed_step(binding, message, plans)
    if failed is None:
        # The runtime logs that refusal only once in a process.
        if dynamic and not detail and doing.startswith("apply"):
            detail = (
                f"the delegate needs fixed shapes, and {binding.entry.subgraph.nodes[dynamic.node]} "
                f"{dynamic.why}. Convert with fixed input shapes and a fixed batch size."
            )
        return EngineError(f"{runtime} cannot {doing} the model: {detail or _NO_REASON}")
    detail = detail or _NO_REASON
    subgraph = binding.model.subgraphs[failed.subgraph]
    if failed.backend == "cpu":
        return EngineError(f"{runtime} cannot {doing} {_place(subgraph, failed.nodes, binding)}: {detail}")
    taken = f"{failed.backend} took {_place(subgraph, failed.nodes, binding)}"
    cause = _caution(binding, failed) or detail
    return EngineError(f"{taken}, then failed to {doing}: {cause}")


def refuse_misread_state(binding: Binding, runtime: str) -> None:
    """The builtin kernel does not check the type, and writes past the state's end. A library may take it."""
    if binding.config.delegate.attachment is Attachment.LIBRARY or binding.config.delegate.own_engine:
        return
    for node in binding.reachable_nodes:
        if node.op is Op.SVDF and node.input(0).dtype is node.input(4).dtype is DType.INT8:
            raise UnsupportedOpError(
                f"{runtime} would read the int8 state of {node} as int16. That form is TFLite Micro's, and "
                "the numpy engine runs it."
            )


def _detail(message: str, subgraph: Subgraph) -> str:
    """The runtime's words on one line, without what says nothing to a user; empty if that is all."""

    def named(match: re.Match[str]) -> str:
        nodes = subgraph.nodes[int(match[2]) :]
        return str(nodes[0]) if nodes and nodes[0].op_name == match[1] else match[0]

    text = " ".join(_NOISE.sub(" ", _FAILED_NODE.sub(" ", message)).split())[:_LONGEST_DETAIL].rstrip(". ")
    return text and f"{_XNNPACK_NODE.sub(named, text)}."


def _place(subgraph: Subgraph, indices: Sequence[int], binding: Binding) -> str:
    named = [str(node) for node in _nodes(subgraph, indices)]
    more = f" and {len(named) - _MOST_NODES_NAMED} more" if len(named) > _MOST_NODES_NAMED else ""
    where = "" if subgraph is binding.entry.subgraph else f" of subgraph {subgraph.index}"
    return f"{', '.join(named[:_MOST_NODES_NAMED])}{more}{where}"


def _unresolved_ops(binding: Binding, plans: Plans) -> list[str]:
    """Each op once, with its first node."""
    first: dict[str, Node] = {}
    for subgraph in binding.model.reachable_from(binding.entry.subgraph.index):
        for step in _plan(plans, subgraph.index):
            if step.is_unresolved:
                first.setdefault(subgraph.nodes[step.number].op_name, subgraph.nodes[step.number])
    return [str(node) for node in first.values()]


def _failed_step(binding: Binding, message: str, plans: Plans) -> ObservedStep | None:
    """The runtime reports the innermost node first, then each control-flow node around it."""
    failed = None
    candidates: Sequence[int] = [binding.entry.subgraph.index]
    for number, op, _ in reversed(_FAILED_NODE.findall(message)):
        steps = (step for index in candidates for step in _plan(plans, index) if step.number == int(number))
        matching = [step for step in steps if step.backend != "cpu" or _node(binding, step).op_name == op]
        if len(matching) != 1:
            break
        failed = matching[0]
        candidates = _node(binding, failed).called_subgraphs if failed.backend == "cpu" else ()
    return failed


def _plan(plans: Plans, subgraph: int) -> Sequence[ObservedStep]:
    return plans[subgraph] if subgraph < len(plans) else ()


def _node(binding: Binding, step: ObservedStep) -> Node:
    return binding.model.subgraphs[step.subgraph].nodes[step.number]


def _caution(binding: Binding, step: ObservedStep) -> str | None:
    """What the rules know about a node that the delegate accepts and cannot run."""
    backend, config = get_backend(step.backend), binding.config
    if backend.rules is None:
        return None
    model = binding.prepared.model
    subgraph = model.subgraphs[step.subgraph]
    scope = Scope(
        model, subgraph, config.options if backend is config.delegate else backend.default_options()
    )
    for node in _nodes(subgraph, step.nodes):
        for reason in backend.rules.judge(node, scope).cautions:
            return f"{f'{node}: ' if len(step.nodes) > 1 else ''}{reason.message} {reason.fix}"
    return None


def _nodes(subgraph: Subgraph, indices: Sequence[int]) -> list[Node]:
    return [subgraph.nodes[index] for index in indices if index < len(subgraph.nodes)]
