"""Turning what a kernel raises into an error that names the node."""

from collections.abc import Mapping, Sequence

from delegatebench.errors import DelegateBenchError, EngineError, MemoryLimitError, UnsupportedOpError
from delegatebench.model import Node


def place_of(subgraph: int, node: Node) -> str:
    return f"{node} of subgraph {subgraph}" if subgraph else str(node)


def node_failure(
    subgraph: int, node: Node, cause: Exception, *, preparing: bool = False
) -> DelegateBenchError:
    place = place_of(subgraph, node)
    if isinstance(cause, DelegateBenchError):
        is_named = node.called_subgraphs or str(node) in str(cause)  # A callee names its own node.
        return type(cause)(str(cause) if is_named else f"{place}: {cause}")
    found = str(cause).strip().rstrip(".") or type(cause).__name__
    if isinstance(cause, MemoryError):
        return MemoryLimitError(
            f"{place} would exhaust memory: {found}. Check the inputs and shapes that decide its size."
        )
    if preparing:
        return EngineError(f"the numpy engine cannot prepare {place}: {found}. Check the node's operands.")
    return EngineError(
        f"{place} failed in the numpy engine: {found}. Check the values and shapes of the model's inputs."
    )


def lacking_ops(places: Mapping[str, Sequence[str]]) -> UnsupportedOpError:
    """`places` maps each thing that is lacking to the nodes that need it."""
    listed = [
        f"{what}, at {first}" + (f" and {len(others)} more" if others else "")
        for what, (first, *others) in places.items()
    ]
    return UnsupportedOpError(f"the numpy engine lacks {'; '.join(listed)}. `coverage` needs no kernels.")
