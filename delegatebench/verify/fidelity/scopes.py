"""Regexes that pick single nodes for ai-edge-quantizer, which searches the names of each node's outputs."""

import re
from collections.abc import Sequence

from delegatebench.model import Node, Subgraph

_LONGEST_TAIL = 48


class Scopes:
    def __init__(self, graphs: Sequence[Subgraph]) -> None:
        self._all = {_scope(node) for graph in graphs for node in graph.nodes}

    def literal(self, nodes: Sequence[Node]) -> str:
        """As Python source."""
        pattern = "|".join(dict.fromkeys(self._regex(_scope(node)) for node in nodes))
        return f'r"{pattern}"' if '"' not in pattern and pattern.isprintable() else repr(pattern)

    def _regex(self, scope: str) -> str:
        """The name's end, and the words that set it apart. PyTorch's run to hundreds of characters."""
        tail = re.split(r"[/.]", scope)[-1][-_LONGEST_TAIL:]
        words = dict(enumerate(re.findall(r"[^/.;]+[/.;]?", scope.removesuffix(tail))))
        rivals, chosen = (
            [other for other in self._all if other != scope and other.endswith(tail)],
            list[int](),
        )

        def pattern(places: Sequence[int]) -> str:
            return ".*".join(map(re.escape, [*(words[at] for at in sorted(places)), tail])) + "$"

        def left_by(at: int) -> list[str]:
            return list(filter(re.compile(pattern([*chosen, at])).search, rivals))

        while rivals:
            best = min(words.keys() - chosen, key=lambda at: len(left_by(at)), default=None)
            if best is None or len(left := left_by(best)) == len(rivals):
                return f"^{re.escape(scope)}$"
            rivals = left
            chosen.append(best)
        return pattern(chosen)


def _scope(node: Node) -> str:
    return "".join(f"{tensor.name};" for tensor in node.outputs if tensor.name)
