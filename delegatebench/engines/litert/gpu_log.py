"""What the GPU accelerator says only in its log: the adapter, and why it refuses nodes."""

import re
from collections import defaultdict
from dataclasses import dataclass

from delegatebench.backends.rules import Reason
from delegatebench.model import Model, Node

_ACCELERATOR = re.compile(r"RegisterAccelerator: .*name=(GPU.*|.*Metal.*)")
_ADAPTER = re.compile(r"Selected adapter: (.*?), arch=(.*)")
_BACKEND = re.compile(r"backend=(\w+)")
_SOFTWARE = re.compile(r"software|adapterType=CPU|llvmpipe|swiftshader", re.IGNORECASE)
_REFUSED = re.compile(r"not supported by GPU delegate:\n(.*?)\n(?:\d+|No) operations will run", re.DOTALL)
_REFUSAL = re.compile(r"^(?:CUSTOM )?(\S+): (.*)$", re.MULTILINE)
_FIX = "Replace it with ops that the accelerator takes, or use a delegate that has it."


@dataclass(frozen=True)
class Adapter:
    name: str
    is_software: bool


def adapter(log: str) -> Adapter | None:
    """None if no GPU accelerator was loaded."""
    if selected := _ADAPTER.search(log):
        api = _BACKEND.search(selected[2])
        return Adapter(
            f"{selected[1]}, {api[1]}" if api else selected[1], bool(_SOFTWARE.search(selected[0]))
        )
    if accelerator := _ACCELERATOR.search(log):
        return Adapter(f"{accelerator[1]}, which does not name its adapter", False)
    return None


def refusals(log: str, model: Model) -> dict[tuple[int, int], list[Reason]]:
    """The log names ops, and sometimes a tensor, but never a node."""
    by_op: dict[str, dict[str, None]] = defaultdict(dict)
    for listing in _REFUSED.findall(log):
        for op, message in _REFUSAL.findall(listing):
            by_op[op][message] = None
    nodes = {(graph.index, node.index): node for graph in model.subgraphs for node in graph.nodes}
    specific = {
        place: [message for message in by_op.get(node.op_name, ()) if _names_a_tensor_of(node, message)]
        for place, node in nodes.items()
    }
    claimed = {message for messages in specific.values() for message in messages}
    return {
        place: [
            _reason(node, message)
            for message in specific[place] or [text for text in by_op[node.op_name] if text not in claimed]
        ]
        for place, node in nodes.items()
        if node.op_name in by_op
    }


def _names_a_tensor_of(node: Node, message: str) -> bool:
    names = (tensor.name for tensor in (*node.present_inputs, *node.outputs) if tensor.name)
    return any(f'"{name}"' in message or message.endswith(f". {name}") for name in names)


def _reason(node: Node, message: str) -> Reason:
    said = "it has no such op" if message == node.op_name else message.rstrip(". ")
    return Reason("gpu.refused", f"The accelerator logged, for {node.op_name}: {said}.", _FIX)
