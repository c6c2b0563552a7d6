"""XNNPACK's packed weights, kept by the cache store so that a model never gets another's."""

import ctypes
import mmap
import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from delegatebench.backends.xnnpack.options import IN_MEMORY, Flag, cache_sources
from delegatebench.engines import cache_store
from delegatebench.engines.cache_store import CacheEntry, CacheUnusableError
from delegatebench.engines.engine import CacheReport
from delegatebench.engines.litert.cache_hazards import cache_hazard
from delegatebench.engines.litert.interpreter import InterpreterEngine
from delegatebench.errors import EngineError
from delegatebench.notices import Notice

# An open file, IN_MEMORY or no cache at all; the result is the init time in milliseconds.
Load: TypeAlias = Callable[[BinaryIO | str | None], float]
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


def load_with_cache(engine: InterpreterEngine, load: Load) -> None:
    """Loads the model through the cache that the options name, if any, and reports on `engine`."""
    options = engine.binding.config.options
    try:
        wanted = cache_sources(options) or options["weight_cache_provider"]
        if wanted and (hazard := cache_hazard(engine.binding.model, Flag(options["flags"]))):
            raise CacheUnusableError(hazard)
        with _sharing:
            if options["weights_cache"]:
                _load_shared(engine, load)
            elif (place := _place(engine)) is None:
                engine.init_ms = load(None)
            elif place == IN_MEMORY:
                _load_in_memory(engine, load)
            else:
                _load_stored(engine, load, place)
    except CacheUnusableError as problem:
        engine.notices.append(Notice(problem.code, f"XNNPACK ran without a weight cache: {problem}"))
        engine.init_ms = load(None)


def _place(engine: InterpreterEngine) -> Place | None:
    options = engine.binding.config.options
    place: Place | None = next((options[source] for source in cache_sources(options)), None)
    if not (name := options["weight_cache_provider"]):
        return place
    if (provider := _providers.get(name)) is None:
        if place is None:
            raise CacheUnusableError(
                f'the provider "{name}" has no file yet. Set weight_cache_file_path too.'
            )
        provider = _providers[name] = _Provider(place)
    if place not in (None, provider.place):
        message = f'The cache {place} is ignored: as upstream, the provider "{name}" keeps {provider.place}.'
        engine.notices.append(Notice("option_overridden", message))
    engine.held.append(provider)
    return provider.place


def _load_in_memory(engine: InterpreterEngine, load: Load) -> None:
    engine.init_ms = load(IN_MEMORY)
    _raise_if_refused(engine)
    engine.cache = CacheReport(status="miss", path=None, verify_ms=0.0, cold_init_ms=engine.init_ms)
    if engine.binding.config.options["weight_cache_lock_memory"]:
        engine.notices.append(_not_locked(f'"{IN_MEMORY}" is private to the runtime. Use a file'))


def _load_stored(engine: InterpreterEngine, load: Load, place: Place) -> None:
    key, key_ms = _key(engine)
    build = _builder(engine, load)
    if isinstance(place, int):
        entry = cache_store.open_descriptor_cache(place, key, build)
    else:
        entry = cache_store.open_cache(Path(place), key, build)
    with entry.file:
        _load_entry(engine, load, entry, key_ms)
        if engine.binding.config.options["weight_cache_lock_memory"]:
            _lock_pages(engine, entry.file)


def _load_shared(engine: InterpreterEngine, load: Load) -> None:
    options = engine.binding.config.options
    name, (key, key_ms) = options["weights_cache"], _key(engine)
    shared = _shared_caches.setdefault(name, _SharedCache(options["weights_cache_finalize"]))
    if shared.finalized and (shared.finalize == "hard" or key not in shared.entries):
        refused = "no new session" if shared.finalize == "hard" else "no new weights"
        raise EngineError(
            f'the weights cache "{name}" was {shared.finalize}-finalized by its first inference and takes '
            f"{refused}. Create every session before running one, or use another name."
        )
    if key in shared.entries:
        entry = replace(shared.entries[key], status="hit")
    else:
        entry = shared.entries[key] = cache_store.temporary_cache(_builder(engine, load))
    _load_entry(engine, load, entry, key_ms)
    engine.held.append(shared)
    engine.before_first_run = lambda: setattr(shared, "finalized", True)


def _key(engine: InterpreterEngine) -> tuple[str, float]:
    """With the milliseconds that it took. Shapes and withheld nodes decide which operators XNNPACK makes."""
    start, binding = time.perf_counter(), engine.binding
    shapes = [binding.entry.subgraph.index, binding.input_shapes] if binding.resized_inputs else None
    flags = binding.config.options["flags"]
    withheld = {"withheld": sorted(engine.withheld)} if engine.withheld else {}
    key = cache_store.cache_key(binding.model, runtime=engine.runtime, flags=flags, shapes=shapes, **withheld)
    return key, (time.perf_counter() - start) * 1e3


def _builder(engine: InterpreterEngine, load: Load) -> cache_store.Build:
    def build(file: BinaryIO) -> float:
        try:
            cold_init_ms = load(file)
        except EngineError:
            _raise_if_refused(engine)
            raise
        _raise_if_refused(engine)
        engine.unload()  # It could still append to the file, after the checksum.
        return cold_init_ms

    return build


def _load_entry(engine: InterpreterEngine, load: Load, entry: CacheEntry, key_ms: float) -> None:
    warm_init_ms = load(entry.file)
    _raise_if_refused(engine)
    engine.cache = entry.report(warm_init_ms, key_ms)
    engine.init_ms = warm_init_ms if entry.status == "hit" else entry.cold_init_ms


def _raise_if_refused(engine: InterpreterEngine) -> None:
    """XNNPACK only logs that it cannot use a cache, and goes on without."""
    if complaints := [line for line in engine.chatter.errors() if "weight cache" in line.lower()]:
        raise CacheUnusableError(complaints[0])


def _lock_pages(engine: InterpreterEngine, file: BinaryIO) -> None:
    """LiteRT cannot pass the option on. Mappings of one file share pages, so locking ours locks its."""
    if os.name != "posix":
        engine.notices.append(_not_locked("this system has no mlock"))
        return
    pages = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    if ctypes.CDLL(None, use_errno=True).mlock(
        ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(pages.size)
    ):
        engine.notices.append(_not_locked(f"{os.strerror(ctypes.get_errno())}. Raise `ulimit -l`"))
    else:
        engine.held.append(pages)


def _not_locked(why: str) -> Notice:
    return Notice("cache_not_locked", f"The weight cache is not locked in memory: {why}.")
