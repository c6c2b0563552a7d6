"""Regexes that pick single nodes for ai-edge-quantizer, which searches the names of each node's outputs."""

import re
from collections.abc import Sequence
from itertools import pairwise

from delegatebench.model import Node, Subgraph


class Scopes:
    def __init__(self, graphs: Sequence[Subgraph]) -> None:
        self._all = {_scope(node) for graph in graphs for node in graph.nodes}

    def literal(self, nodes: Sequence[Node]) -> str:
        """As Python source."""
        pattern = "|".join(dict.fromkeys(self._regex(_scope(node)) for node in nodes))
        return f'r"{pattern}"' if '"' not in pattern and pattern.isprintable() else repr(pattern)

    def _regex(self, scope: str) -> str:
        """The name's end, and the words that set it apart. PyTorch's run to hundreds of characters."""
        starts = [0, *(match.end() for match in re.finditer(r"[/.]|;(?=\D)", scope))]
        rivals = list(self._all - {scope})
        for count in reversed(range(len(starts))):
            tail = scope[starts[count] :]
            rivals = [other for other in rivals if other.endswith(tail)]
            words = [scope[start:end] for start, end in pairwise(starts[: count + 1])]
            found = _telling(words, [other.removesuffix(tail) for other in rivals])
            if tail and found is not None:
                return ".*".join(map(re.escape, [*found, tail])) + "$"
        return f"^{re.escape(scope)}$"


def _telling(words: Sequence[str], rivals: Sequence[str]) -> list[str] | None:
    """A few of the words, in order, such that each rival lacks one. None if some rival has them all."""
    chosen: set[int] = set()
    if any(all(word in rival for word in words) for rival in rivals):
        return None
    while rivals:
        left = [[rival for rival in rivals if word in rival] for word in words]
        chosen.add(best := min(range(len(words)), key=lambda at: len(left[at])))
        rivals = left[best]
    return [words[at] for at in sorted(chosen)]


def _scope(node: Node) -> str:
    return "".join(f"{tensor.name};" for tensor in node.outputs if tensor.name)
