"""The lines that say which delegates ran and what they took. They count different things."""

import re

from delegatebench.backends.registry import ranked_backends
from delegatebench.results.device_log import LoggedDelegate, NodeCounts
from delegatebench.upstream.claims import ANY_LIBRARY, backend_of, switch_of

_N = r"\d{1,9}"
_NAME = r"(?P<name>[\w .-]{1,60}?)"
_APPLIED = re.compile(
    rf"(?:Explicitly applied|Applied|Though) {_NAME} delegate(?:\.|, and| is explicitly applied,)"
    r"(?: the model graph will (?:be )?(?P<extent>completely|partially|not))?"
    rf"(?: executed by the delegate w/ (?P<kernels>{_N}) delegate)?"
)
_REPLACING = re.compile(
    rf"Replacing (?P<delegated_nodes>{_N})(?: out of (?P<total_nodes>{_N}))? node\(s\) with delegate "
    rf"\({_NAME}\) node, yielding (?P<all_partitions>{_N}) partitions(?: for subgraph (?P<subgraph>{_N}))?"
)
_SELECTED = re.compile(
    rf" delegate: (?P<delegated_nodes>{_N}) nodes delegated out of (?P<total_nodes>{_N}) nodes,? "
    rf"with (?P<candidate_partitions>{_N}) partitions"
)
_GPU_SPLIT = re.compile(
    rf"\b(?:(?P<delegated>{_N})|No) operations will run on the GPU, "
    rf"and (?:the remaining|all) (?P<cpu>{_N}) operations"
)
_GPU_KERNELS = re.compile(rf"Created (?P<partitions>{_N}) GPU delegate kernels")
_UNDONE = "Restored original execution plan after delegate application failure"

_ANNOUNCING = [backend for backend in ranked_backends() if backend.upstream.announcement]
# By a part of the name that the runtime or the tool gives a delegate. Any other is a library's.
_OWN_NAMES = [(part, backend.name) for backend in ranked_backends() for part in backend.upstream.log_names]
_LOG_NAMES = [
    *sorted(_OWN_NAMES, key=lambda pair: len(pair[0]), reverse=True),
    *{"nnapi": "nnapi", "coreml": "coreml", "dispatch": "npu"}.items(),
    ("flex", None),  # It runs TensorFlow's ops on the CPU, and nobody chooses it.
]
# A log may name a delegate only by the flag that loaded it.
ALSO_LOGGED_AS = {each.name: backend_of(switch) for each in ranked_backends() if (switch := switch_of(each))}


class Delegation:
    """Of two figures for one thing the first counts: later ones are another subgraph's."""

    def __init__(self) -> None:
        self._counts: dict[str, dict[int | None, dict[str, int]]] = {}
        self._created: set[str] = set()  # All are created before any is applied.
        self._announced: set[str] = set()
        self._undone: set[str] = set()

    def read(self, line: str) -> None:
        if found := _REPLACING.search(line):
            counts = _counts(found)
            self._add(_backend(found["name"]), counts, counts.pop("subgraph", None))
        elif found := _SELECTED.search(line):
            self._add(_backend(line[: found.start()].rpartition(": ")[2]), _counts(found))
        elif found := _GPU_SPLIT.search(line):
            delegated = int(found["delegated"] or 0)
            counts = {"delegated_nodes": delegated, "total_nodes": delegated + int(found["cpu"])}
            self._add(self._specific(_backend("GPU")), counts)
        elif found := _GPU_KERNELS.search(line):
            self._add(_backend("GPU"), _counts(found))
        elif created := [each.name for each in _ANNOUNCING if each.upstream.announcement in line]:
            self._created.add(created[0])
        elif found := _APPLIED.search(line):
            self._applied(found)
        elif _UNDONE in line:
            self._undone.update(self._counts)

    def delegates(self, *, announces_all: bool) -> tuple[LoggedDelegate, ...]:
        """A tool that may apply an accelerator in silence leaves open whether XNNPACK ran anything."""
        for backend in sorted(self._created) if announces_all or self._counts else ():
            self._add(backend, {})
        return tuple(
            LoggedDelegate(
                backend=backend,
                counts=NodeCounts(**counts.get(None, {})),
                subgraphs={index: NodeCounts(**own) for index, own in counts.items() if index is not None},
                is_undone=backend in self._undone,
            )
            for backend, counts in self._counts.items()
        )

    def _applied(self, found: re.Match[str]) -> None:
        counts: dict[str, int] = {}
        if found["extent"] == "completely":
            counts = {"partitions": 1, "all_partitions": 1}
        elif found["extent"] == "not":
            counts = {"partitions": 0, "delegated_nodes": 0}
        elif found["kernels"]:
            counts = {"partitions": int(found["kernels"])}
        if backend := self._specific(_backend(found["name"])):
            self._add(backend, counts)
            self._announced.add(backend)

    def _specific(self, backend: str | None) -> str | None:
        """The tool says GPU or EXTERNAL just after the runtime has given the delegate's own name."""
        last = next(reversed(self._counts), None)
        if backend == ANY_LIBRARY:
            return last if last and last not in self._announced else backend
        named = (own for own in (last, *sorted(self._created)) if own and own != backend)
        return next((own for own in named if ALSO_LOGGED_AS.get(own, own) == backend), backend)

    def _add(self, backend: str | None, counts: dict[str, int], subgraph: int | None = None) -> None:
        if backend:
            known = self._counts.setdefault(backend, {})
            known[subgraph] = counts | known.get(subgraph, {})


def _backend(name: str) -> str | None:
    return next((backend for part, backend in _LOG_NAMES if part in name.lower()), ANY_LIBRARY)


def _counts(found: re.Match[str]) -> dict[str, int]:
    return {key: int(text) for key, text in found.groupdict().items() if text and key != "name"}
