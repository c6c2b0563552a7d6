"""A rewrite is one declaration. It knows no backend: a backend's rules decide where it is tried."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, TypeAlias

from delegatebench.model import Node, OpKind, Tensor
from delegatebench.rewrite.draft import Draft

Exactness: TypeAlias = Literal["exact", "rounding", "step", "lossy"]
EXACTNESS: tuple[Exactness, ...] = ("exact", "rounding", "step", "lossy")  # From the safest.

MOST_UNROLLED_NODES = 5000

# The tensors that take the place of the node's outputs, or None if it is not of the pattern.
Replace: TypeAlias = Callable[[Node, Draft], Tensor | Sequence[Tensor] | None]


class Trigger(Enum):
    """When a rewrite is tried. Each kind gets one pass over the graph, in this order."""

    ALWAYS = auto()
    OVERFLOW = auto()  # The backend computes in fp16, and a value is too large for that.
    PATTERN = auto()  # The node ends a pattern, of which the backend refuses some node.
    SPEED = auto()  # It may be faster. Only `optimize` tries it, and keeps it by measurement.
    REFUSAL = auto()


@dataclass(frozen=True, eq=False)
class Description:
    id: str
    pattern: str
    replacement: str
    exactness: Exactness


@dataclass(frozen=True, eq=False)
class Rewrite(Description):
    ops: frozenset[OpKind] | None  # None: any.
    replace: Replace
    trigger: Trigger
    any_size: bool  # It takes lengths from `Draft.shape`. Others are tried only where every length is fixed.
    most_nodes: int  # In place of one.
    spreads: bool  # It is also tried on the nodes that read its result, though the backend takes them.
    keeps_state: bool  # Only such a one is tried on a node that has a variable.
    follows: bool  # It is also tried on the nodes that the other rewrites of its trigger made.


DECLARED: list[Rewrite] = []


def rewrite(
    id: str,
    *,
    ops: Iterable[OpKind] | None,
    pattern: str,
    replacement: str,
    exactness: Exactness = "exact",
    trigger: Trigger = Trigger.REFUSAL,
    any_size: bool = False,
    most_nodes: int = 400,
    spreads: bool = False,
    keeps_state: bool = False,
    follows: bool = False,
) -> Callable[[Replace], Replace]:
    def declare(replace: Replace) -> Replace:
        kinds = None if ops is None else frozenset(ops)
        description = id, pattern, replacement, exactness
        DECLARED.append(
            Rewrite(
                *description, kinds, replace, trigger, any_size, most_nodes, spreads, keeps_state, follows
            )
        )
        return replace

    return declare
