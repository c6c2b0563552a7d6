"""The lines that say which delegates ran and what they took. They count different things."""

import re
from dataclasses import dataclass, field
from itertools import chain
from pathlib import PureWindowsPath

from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.backends.registry import ranked_backends
from delegatebench.results.device_log import LoggedDelegate, LoggedRefusal, NodeCounts
from delegatebench.upstream.claims import ANY_LIBRARY
from delegatebench.upstream.device_log.failures import DEFAULT_IGNORED, NEEDS_STATIC_SHAPES
from delegatebench.upstream.device_log.names import (
    ACCELERATOR,
    ANY_NPU,
    CLASSIC_GPU,
    family,
    identify,
    title_of,
)
from delegatebench.upstream.device_log.refusals import Refusals

_N = r"\d{1,9}"
_NAME = r"(?P<name>[\w .-]{1,60}?)"
_APPLIED = re.compile(
    rf"(?:Explicitly applied|Applied|Though) {_NAME} delegate(?:\.|, and| is explicitly applied,)"
    r"(?: the model graph will (?:be )?(?P<extent>completely|partially|not))?"
    rf"(?: executed by the delegate w/ (?P<kernels>{_N}) delegate)?"
)
REPLACING = re.compile(
    rf"Replacing (?P<delegated_nodes>{_N})(?: out of (?P<total_nodes>{_N}))? node\(s\) with delegate "
    rf"\({_NAME}\) node"
    rf"(?:, yielding (?P<all_partitions>{_N}) partitions(?: for subgraph (?P<subgraph>{_N}))?)?"
)
_SELECTED = re.compile(
    rf" delegate: (?P<delegated_nodes>{_N}) nodes delegated out of (?P<total_nodes>{_N}) nodes,? "
    rf"with (?P<candidate_partitions>{_N}) partitions"
)
_GPU_SPLIT = re.compile(
    rf"\b(?:(?P<delegated>{_N})|No) operations will run on the GPU, "
    rf"and (?:the remaining|all) (?P<cpu>{_N}) operations"
)
GPU_KERNELS = re.compile(rf"Created (?P<partitions>{_N}) GPU delegate kernels")
# Only Android builds print "Replacing", so elsewhere these are all that shows an accelerator at work.
_GPU_STARTED = re.compile(r"Initializing \w{1,20}-based API from ")
_PLUGIN_SELECTED = re.compile(
    rf"Partitioned subgraph<(?P<subgraph>{_N})>, selected (?P<delegated_nodes>{_N}) ops, "
    rf"from a total of (?P<total_nodes>{_N}) ops\. resulted in (?P<partitions>{_N}) partitions"
)

_ANNOUNCING = [backend for backend in ranked_backends() if backend.upstream.announcement]
# Lines that tell which delegate is meant by GPU or EXTERNAL, but not that it was applied.
_HINTS = {
    "Created TensorFlow Lite delegate for GPU": "TfLiteGpuDelegateV2",
    "Created TfLite ArmNN delegate": "TfLiteArmnnDelegate",
    "Vx delegate:": "Vx Delegate",
}
_ACCELERATOR_LOADED = re.compile(r"RegisterAccelerator: .{0,80}name=(?:LiteRT )?GPU")
_REGISTERED = re.compile(r"\b([CGN]PU) accelerator(?:\(.{0,300}\))? registered")
_SOME_GPU = "GPU"  # All of the GPU delegates call themselves that, so which one is settled at the end.
_FLAG_NAMES = ("external", "stable_delegate")


@dataclass
class _Delegate:
    name: str | None = None
    counts: dict[int | None, dict[str, int]] = field(default_factory=dict)  # By subgraph, if a line names it.
    refusals: dict[LoggedRefusal, None] = field(default_factory=dict)
    is_announced: bool = False
    is_undone: bool = False
    is_partial: bool = False

    def count(self, counts: dict[str, int], subgraph: int | None = None) -> None:
        """Of two figures for one thing the first counts: later ones are another subgraph's."""
        self.counts[subgraph] = counts | self.counts.get(subgraph, {})


class Delegation:
    def __init__(self) -> None:
        self._delegates: dict[str, _Delegate] = {}  # By backend, in the order applied.
        self._created: set[str] = set()  # All are created before any is applied.
        self._hints: dict[str, str] = {}  # A name, by backend.
        self._has_accelerator = False
        self._registered: set[str] = set()  # The kinds of hardware that LiteRT has an accelerator for.
        self.leaves_gpu_nodes = False
        self._refusals = Refusals()
        self._awaits_gpu_kernels = False  # The GPU delegate has replaced nodes, and not yet built them.
        self._is_defaults_turn = False

    def has_failed_at(self, line: str) -> bool:
        """Whether the line, after those read, shows that the delegate that was chosen runs nothing."""
        if found := GPU_KERNELS.search(line):
            return self._awaits_gpu_kernels and not int(found["partitions"])
        is_refused = NEEDS_STATIC_SHAPES in line
        if not (DEFAULT_IGNORED.search(line) or (is_refused and self._is_defaults_turn)):
            return is_refused
        if not self._delegates.keys() - {DEFAULT_DELEGATE}:
            return True
        self._delegates.setdefault(DEFAULT_DELEGATE, _Delegate()).is_undone = True  # It had only the rest.
        return False

    def assume_applied(self) -> bool:
        """One that fails early has logged only its creation. Whether any delegate is known."""
        for backend in () if self._delegates else [*self._hints, *sorted(self._created)][:1]:
            self._delegates[backend] = _Delegate()
        return bool(self._delegates)

    def note_idle(self) -> None:
        """A delegate that takes no node logs only its creation, and the default one then sees every node."""
        chosen = [name for name in (*self._hints, *sorted(self._created)) if name != DEFAULT_DELEGATE]
        if chosen and self._delegates.keys() == {DEFAULT_DELEGATE}:
            idle = _Delegate()
            for subgraph, counts in self._delegates[DEFAULT_DELEGATE].counts.items():
                total = {key: count for key, count in counts.items() if key == "total_nodes"}
                idle.count({"delegated_nodes": 0, **total}, subgraph)
            self._delegates = {chosen[0]: idle} | self._delegates

    def read(self, line: str) -> bool:
        """Whether the line is one of these."""
        if refusal := self._refusals.read(line):
            self._named(refusal[0]).refusals[refusal[1]] = None
        elif found := REPLACING.search(line):
            self._replaced(found)
        elif found := _PLUGIN_SELECTED.search(line):
            counts = numbers(found)
            self._delegates.setdefault(ANY_NPU.backend, _Delegate()).count(counts, counts.pop("subgraph"))
        elif _GPU_STARTED.search(line):
            self._has_accelerator = True
            self._named(_SOME_GPU)
        elif found := _SELECTED.search(line):
            self._named(re.split(r"[:\]] ", line[: found.start()])[-1][-60:]).count(numbers(found))
        elif found := _GPU_SPLIT.search(line):
            taken, self.leaves_gpu_nodes = int(found["delegated"] or 0), True
            self._named(_SOME_GPU).count({"delegated_nodes": taken, "total_nodes": taken + int(found["cpu"])})
        elif found := GPU_KERNELS.search(line):
            self._named(_SOME_GPU).count(numbers(found))
            self._awaits_gpu_kernels = False
        elif created := [each.name for each in _ANNOUNCING if each.upstream.announcement in line]:
            self._created.add(created[0])
            self._is_defaults_turn = created[0] == DEFAULT_DELEGATE
        elif hinted := [name for text, name in _HINTS.items() if text in line]:
            self._hints[identify(hinted[0]).backend] = hinted[0]
            self._is_defaults_turn = False
        elif found := _APPLIED.search(line):
            self._applied(found)
        elif _ACCELERATOR_LOADED.search(line):
            self._has_accelerator = True
        elif found := _REGISTERED.search(line):
            self._registered.add(found[1])
        else:
            return False
        return True

    def gpu(self, *, is_litert_tool: bool) -> str:
        """The backend that this log means by GPU. For benchmark_model, that is never LiteRT's accelerator."""
        for backend in (*self._delegates, *sorted(self._created), *self._hints):
            if family(backend) == family(ACCELERATOR.backend):
                return backend
        return (ACCELERATOR if is_litert_tool or self._has_accelerator else CLASSIC_GPU).backend

    def delegates(self, gpu: str, library: str | None, *, announces_all: bool) -> tuple[LoggedDelegate, ...]:
        """A tool that may apply an accelerator in silence leaves open whether XNNPACK ran anything."""
        merged: dict[str, _Delegate] = {}
        for key, part in self._delegates.items():
            whole = merged.setdefault(gpu if key == _SOME_GPU else key, part)
            if whole is not part:
                whole.name = whole.name or part.name
                whole.refusals |= part.refusals
                whole.is_partial |= part.is_partial
                for subgraph, counts in part.counts.items():
                    whole.count(counts, subgraph)
        for backend in (
            sorted(self._created) if announces_all or merged or self._registered == {"CPU"} else ()
        ):
            merged.setdefault(backend, _Delegate())
        return tuple(self._logged(backend, delegate, library) for backend, delegate in merged.items())

    def _logged(self, backend: str, delegate: _Delegate, library: str | None) -> LoggedDelegate:
        name, title = delegate.name or self._hints.get(backend), title_of(backend)
        if backend == ANY_LIBRARY:
            file = PureWindowsPath(library or "").name  # It splits at either kind of slash.
            title = identify(name or "").title or identify(file).title
        counts = {subgraph: NodeCounts(**own) for subgraph, own in delegate.counts.items()}
        return LoggedDelegate(
            backend=backend,
            title=title,
            name=name or (title if backend in self._created else None),
            counts=counts.get(None, NodeCounts()),
            subgraphs={index: own for index, own in counts.items() if index is not None},
            refusals=tuple(delegate.refusals),
            is_undone=delegate.is_undone,
            is_partial=delegate.is_partial,
        )

    def _replaced(self, found: re.Match[str]) -> None:
        counts = numbers(found)
        subgraph = counts.pop("subgraph", None)
        self._awaits_gpu_kernels = gives_gpu_nodes(found)
        if identify(found["name"]) == ANY_NPU:  # The plugin has already folded each partition into one op.
            folded = {"partitions": counts["delegated_nodes"]}
            if "total_nodes" in counts:
                folded["cpu_nodes"] = max(0, counts["total_nodes"] - counts["delegated_nodes"])
            counts = folded
        self._named(found["name"]).count(counts, subgraph)

    def _applied(self, found: re.Match[str]) -> None:
        delegate = self._named(found["name"])
        delegate.is_announced = True
        if found["extent"] == "completely":
            delegate.count({"partitions": 1, "all_partitions": 1})
        elif found["extent"] == "not":
            delegate.count({"partitions": 0, "delegated_nodes": 0})
        elif found["extent"] == "partially":
            delegate.is_partial = True
        if found["kernels"]:
            delegate.count({"partitions": int(found["kernels"])})

    def _named(self, name: str) -> _Delegate:
        if "flex" in name.lower():  # It runs TensorFlow's ops on the CPU, and nobody chooses it.
            return _Delegate()
        if name == _SOME_GPU:
            return self._delegates.setdefault(name, _Delegate())
        if name.lower() in _FLAG_NAMES:  # The tool says so just after the runtime has given the real name.
            last = next(reversed(self._delegates.values()), None)
            if last and not last.is_announced:
                return last
            return self._delegates.setdefault(ANY_LIBRARY, _Delegate())
        delegate = self._delegates.setdefault(identify(name).backend, _Delegate())
        delegate.name = delegate.name or name
        return delegate


def created_family(line: str) -> str | None:
    """Of the delegate whose creation the line tells of."""
    announced = (each.name for each in _ANNOUNCING if each.upstream.announcement in line)
    hinted = (identify(name).backend for text, name in _HINTS.items() if text in line)
    return next(map(family, chain(announced, hinted)), None)


def gives_gpu_nodes(replacing: re.Match[str]) -> bool:
    is_gpu = family(identify(replacing["name"]).backend) == family(CLASSIC_GPU.backend)
    return is_gpu and int(replacing["delegated_nodes"]) > 0


def numbers(found: re.Match[str]) -> dict[str, int]:
    return {key: int(text) for key, text in found.groupdict().items() if text and key != "name"}
