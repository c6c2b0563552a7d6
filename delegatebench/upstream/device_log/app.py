"""An app's log, which has no timings, as the lines of each model that the app loaded."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.upstream.device_log.delegation import (
    GPU_KERNELS,
    REPLACING,
    created_family,
    gives_gpu_nodes,
    numbers,
)
from delegatebench.upstream.device_log.failures import (
    DEFAULT_IGNORED,
    OPENGL_FALLBACK,
    is_crash,
    is_failure,
    is_refusal,
)
from delegatebench.upstream.device_log.names import family, identify


def model_loads(messages: Iterable[tuple[str | None, str]]) -> Iterator[list[str]]:
    by_process = defaultdict(list)
    for process, line in messages:
        by_process[process].append(line)
    for lines in by_process.values():
        yield from _without_early_creations(list(_loads(lines)))


def _without_early_creations(loads: list[list[str]]) -> list[list[str]]:
    """An app may create a delegate, and load other models before the one that it is for."""
    unused: dict[str, tuple[list[str], str]] = {}  # The load and the line that created each.
    for load in loads:
        used = {family(identify(found["name"]).backend) for found in map(REPLACING.search, load) if found}
        created = {kind: (load, line) for line in load if (kind := created_family(line))}
        for kind in used.intersection(unused).difference(created, [DEFAULT_DELEGATE]):
            earlier, line = unused[kind]
            if not any(map(_ends_a_load, earlier)):
                earlier.remove(line)
        unused = {kind: place for kind, place in (unused | created).items() if kind not in used}
    return loads


def _loads(lines: Iterable[str]) -> Iterator[list[str]]:
    """A log does not name models. A delegate gives its reasons first, and then what it replaced."""
    load: list[str] = []
    pending: list[str] = []
    replaced: dict[int | None, tuple[str, dict[str, int]]] = {}  # The latest in each subgraph.
    has_failed = False  # What is replaced after that is the app's next try.
    awaits_kernels = has_kernels = False
    for line in lines:
        pending.append(line)
        if found := REPLACING.search(line):
            counts = numbers(found)
            earlier = replaced.get(counts.get("subgraph"))
            if has_failed or (
                earlier and (earlier[0] == found["name"] or not _is_the_rest(counts, earlier[1]))
            ):
                yield load
                load, replaced, has_failed, has_kernels = [], {}, False, False
            replaced[counts.get("subgraph")] = found["name"], counts
            awaits_kernels = gives_gpu_nodes(found)
        if kernels := GPU_KERNELS.search(line):
            is_none = not int(kernels["partitions"])
            if is_none and has_kernels and not awaits_kernels:  # One model's count of them only grows.
                yield load
                load, replaced, has_failed = [], {}, False
            has_failed |= is_none and awaits_kernels
            awaits_kernels, has_kernels = False, not is_none
        has_failed |= (is_failing := _ends_a_load(line))
        if found or kernels or is_failing or OPENGL_FALLBACK in line:
            load += pending
            pending = []
    yield from [load + pending] if has_failed else [load, pending]


def _ends_a_load(line: str) -> bool:
    return is_failure(line) or is_refusal(line) or is_crash(line) or bool(DEFAULT_IGNORED.search(line))


def _is_the_rest(counts: dict[str, int], earlier: dict[str, int]) -> bool:
    """The next delegate sees the nodes that were left, and one node for each partition that was taken."""
    if "total_nodes" not in counts or "total_nodes" not in earlier:
        return earlier.get("all_partitions") != 1
    left = earlier["total_nodes"] - earlier["delegated_nodes"]
    most_partitions = earlier.get("all_partitions", earlier["delegated_nodes"])
    return left > 0 and left < counts["total_nodes"] <= left + most_partitions
