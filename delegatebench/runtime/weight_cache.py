"""XNNPACK's packed weights, kept by the cache store so that a model never gets another's."""

import ctypes
import mmap
import os
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from delegatebench import codes
from delegatebench.errors import EngineError
from delegatebench.notices import Notice
from delegatebench.runtime import cache_store
from delegatebench.runtime.cache_store import CacheEntry, CacheUnusableError
from delegatebench.runtime.interpreter import InterpreterRunner
from delegatebench.runtime.jobs import IN_MEMORY, CacheRequest

Place: TypeAlias = int | str  # A descriptor, a path or IN_MEMORY.


@dataclass
class _SharedCache:
    """Stands in for TfLiteXNNPackDelegateWeightsCache, whose functions the wheel does not export."""

    finalize: str
    finalized: bool = False
    entries: dict[str, CacheEntry] = field(default_factory=dict)

    def __del__(self) -> None:
        for entry in self.entries.values():
            entry.file.close()


@dataclass
class _Provider:
    place: Place


# Each lives as long as a session that uses it.
_shared_caches: WeakValueDictionary[str, _SharedCache] = WeakValueDictionary()
_providers: WeakValueDictionary[str, _Provider] = WeakValueDictionary()
_sharing = threading.RLock()


def load_with_cache(runner: InterpreterRunner, request: CacheRequest) -> None:
    """Loads the model through the cache, and reports on `runner`."""
    try:
        with _sharing:
            if request["shared"]:
                _load_shared(runner, request, request["shared"])
            elif (place := _place(runner, request)) == IN_MEMORY:
                _load_in_memory(runner, request)
            else:
                _load_stored(runner, request, place)
    except CacheUnusableError as problem:
        runner.notices.append(unusable(str(problem)))
        runner.init_ms = runner.load()


def unusable(why: str) -> Notice:
    return Notice(CacheUnusableError.code, f"XNNPACK ran without a weight cache: {why}")


def _place(runner: InterpreterRunner, request: CacheRequest) -> Place:
    place = request["place"]
    if not (name := request["provider"]):
        assert place is not None
        return place
    if (provider := _providers.get(name)) is None:
        if place is None:
            raise CacheUnusableError(
                f'the provider "{name}" has no file yet. Set weight_cache_file_path too.'
            )
        provider = _providers[name] = _Provider(place)
    if place not in (None, provider.place):
        message = f'The cache {place} is ignored: as upstream, the provider "{name}" keeps {provider.place}.'
        runner.notices.append(Notice(codes.OPTION_OVERRIDDEN, message))
    runner.held.append(provider)
    return provider.place


def _load_in_memory(runner: InterpreterRunner, request: CacheRequest) -> None:
    runner.init_ms = runner.load(IN_MEMORY)
    _raise_if_refused(runner)
    runner.cache = {"status": "miss", "path": None, "verify_ms": 0.0, "cold_init_ms": runner.init_ms}
    if request["lock_memory"]:
        runner.notices.append(_not_locked(f'"{IN_MEMORY}" is private to the runtime. Use a file'))


def _load_stored(runner: InterpreterRunner, request: CacheRequest, place: Place) -> None:
    key, build = _key(request), _builder(runner)
    if isinstance(place, int):
        entry = cache_store.open_descriptor_cache(place, key, build)
    else:
        entry = cache_store.open_cache(Path(place), key, build)
    with entry.file:
        _load_entry(runner, request, entry)
        if request["lock_memory"]:
            _lock_pages(runner, entry.file)


def _load_shared(runner: InterpreterRunner, request: CacheRequest, name: str) -> None:
    key = _key(request)
    shared = _shared_caches.setdefault(name, _SharedCache(request["finalize"]))
    if shared.finalized and (shared.finalize == "hard" or key not in shared.entries):
        refused = "no new session" if shared.finalize == "hard" else "no new weights"
        raise EngineError(
            f'the weights cache "{name}" was {shared.finalize}-finalized by its first inference and takes '
            f"{refused}. Create every session before running one, or use another name."
        )
    if key in shared.entries:
        entry = replace(shared.entries[key], status="hit")
    else:
        entry = shared.entries[key] = cache_store.temporary_cache(_builder(runner))
    _load_entry(runner, request, entry)
    runner.held.append(shared)
    runner.before_first_run = lambda: setattr(shared, "finalized", True)


def _key(request: CacheRequest) -> str:
    return cache_store.cache_key(request["model_sha256"], **request["facts"])


def _builder(runner: InterpreterRunner) -> cache_store.Build:
    def build(file: BinaryIO) -> float:
        try:
            cold_init_ms = runner.load(file)
        except EngineError:
            _raise_if_refused(runner)
            raise
        _raise_if_refused(runner)
        runner.unload()  # It could still append to the file, after the checksum.
        return cold_init_ms

    return build


def _load_entry(runner: InterpreterRunner, request: CacheRequest, entry: CacheEntry) -> None:
    warm_init_ms = runner.load(entry.file)
    _raise_if_refused(runner)
    runner.cache = entry.report(warm_init_ms, request["hashing_ms"])
    runner.init_ms = warm_init_ms if entry.status == "hit" else entry.cold_init_ms


def _raise_if_refused(runner: InterpreterRunner) -> None:
    """XNNPACK only logs that it cannot use a cache, and goes on without."""
    if complaints := [line for line in runner.chatter.errors() if "weight cache" in line.lower()]:
        raise CacheUnusableError(complaints[0])


def _lock_pages(runner: InterpreterRunner, file: BinaryIO) -> None:
    """LiteRT cannot pass the option on. Mappings of one file share pages, so locking ours locks its."""
    if os.name != "posix":
        runner.notices.append(_not_locked("this system has no mlock"))
        return
    pages = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    if ctypes.CDLL(None, use_errno=True).mlock(
        ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(pages.size)
    ):
        runner.notices.append(_not_locked(f"{os.strerror(ctypes.get_errno())}. Raise `ulimit -l`"))
    else:
        runner.held.append(pages)


def _not_locked(why: str) -> Notice:
    return Notice(codes.CACHE_NOT_LOCKED, f"The weight cache is not locked in memory: {why}.")
