"""Keeping packed weights on disk: plain .npy records, in the order in which kernels ask for them."""

import hashlib
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import BinaryIO, TypeAlias

import numpy as np
from numpy.lib.format import read_array, write_array

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import CacheReport
from delegatebench.kernels import host
from delegatebench.kernels.context import Keep
from delegatebench.model import Array
from delegatebench.notices import Notice

# Prepares the model, and returns the init time in milliseconds.
Load: TypeAlias = Callable[[Keep], float]

_SUFFIX = ".delegatebench.numpy"  # The name that was asked for belongs to the real delegate.
_NOT_STORED = np.empty(0, "S1")


def cache_path(config: Config) -> Path | None:
    requested = config.delegate.cache_file(config.options)
    return Path(requested + _SUFFIX) if requested else None


def load_through_cache(binding: Binding, path: Path, load: Load) -> CacheReport | Notice:
    """After a build it loads again, so that a miss runs on the very arrays that a hit will.

    A notice says why the place cannot hold a cache; the caller then loads without one.
    """
    from delegatebench.runtime.cache_store import CacheUnusableError, cache_key, open_cache

    started = time.perf_counter()
    key = cache_key(
        binding.model.source.sha256,
        config=binding.config.model_dump(mode="json", exclude={"threads", "benchmark", "inputs"}),
        shapes=binding.input_shapes,
        numpy=np.__version__,
        small_products=host.prefers_small_products(),  # It decides how some weights are laid out.
        code=_source_digest(),
    )
    key_ms = (time.perf_counter() - started) * 1e3
    try:
        entry = open_cache(path, key, lambda file: _record(file, load))
    except CacheUnusableError as problem:
        return Notice(problem.code, f"The numpy engine ran without a weight cache: {problem}")
    with entry.file as file:
        return CacheReport(**entry.report(load(lambda build: _next_record(file, build)), key_ms))


@cache
def _source_digest() -> str:
    """Any change to our code may change a layout, or the order of requests, without a new version."""
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parents[2].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _is_storable(packed: object) -> bool:
    """A read-only array is a view of the constant, which costs nothing to make again."""
    return (
        type(packed) is np.ndarray
        and packed.dtype.isbuiltin == 1
        and packed.dtype.kind in "biufc"
        and packed.flags.forc
        and packed.flags.writeable
    )


def _record(file: BinaryIO, load: Load) -> float:
    failures: list[OSError] = []

    def keep(build: Callable[[], Array]) -> Array:
        packed = build()
        try:
            write_array(file, packed if _is_storable(packed) else _NOT_STORED, allow_pickle=False)
        except OSError as failure:  # A full disk is the cache's trouble, not the node's.
            failures.append(failure)
        return packed

    cold_init_ms = load(keep)
    if failures:
        raise failures[0]
    return cold_init_ms


def _next_record(file: BinaryIO, build: Callable[[], Array]) -> Array:
    stored: Array = read_array(file, allow_pickle=False)
    return build() if stored.dtype == _NOT_STORED.dtype else stored
