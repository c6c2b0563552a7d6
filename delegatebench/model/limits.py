"""The largest model that we read. Past these, a file is refused before any work is done on it."""

from collections import Counter
from collections.abc import Sequence

from delegatebench.errors import ModelError
from delegatebench.model.graph import Subgraph

MAX_FILE_BYTES = 256 * 10**9
MAX_UNPACKED_BYTES = 4 * 10**9  # Of a compressed model in a bundle; stored ones are mapped.
MAX_C_SOURCE_BYTES = 256 * 2**20
MAX_SUBGRAPHS = 100_000
MAX_NODES = 500_000
MAX_TENSORS = 2_000_000
MAX_RANK = 32
MAX_ELEMENTS = 2**48
MAX_CALL_DEPTH = 64


def check_limit(found: int, limit: int, what: str) -> None:
    if found > limit:
        raise ModelError(f"it has {found:,} {what}, over the limit of {limit:,}.")


def check_call_depth(subgraphs: Sequence[Subgraph]) -> None:
    """Peels off one level of callers at a time. Recursion is left for the engines to refuse."""
    calls = [{called for node in graph.nodes for called in node.called_subgraphs} for graph in subgraphs]
    callers = Counter(called for targets in calls for called in targets)
    level = [index for index in range(len(subgraphs)) if not callers[index]]
    for _ in range(MAX_CALL_DEPTH + 1):
        reached = [called for index in level for called in calls[index]]
        callers.subtract(reached)
        level = [called for called in set(reached) if not callers[called]]
    if level:
        raise ModelError(f"its subgraphs call each other past the limit of {MAX_CALL_DEPTH} levels.")
