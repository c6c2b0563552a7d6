"""Cache files that are tied to what built them, verified on every use, and replaced atomically.

The payload stays in its owner's format. A manifest beside it holds its key and checksum, and is the proof
that the file is ours to replace.
"""

import hashlib
import json
import os
import platform
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeAlias, cast

from delegatebench import codes
from delegatebench.errors import ConfigError, UsageError
from delegatebench.files import expanded, removed_afterwards, write_text

# Writes the payload into an empty file, and returns the cold init time in milliseconds.
Build: TypeAlias = Callable[[BinaryIO], float]
Status: TypeAlias = Literal["hit", "miss", "rebuilt"]

_HEAD_BYTES = 64
_MAX_MANIFEST_BYTES = 4096
_EMBEDDED_MAGIC = b"delegatebench cache 1\n"


class CacheUnusableError(ConfigError):
    """The place cannot hold a cache. Nothing there was changed; run without one and pass this on."""

    code = codes.CACHE_UNUSABLE


@dataclass(frozen=True)
class CacheEntry:
    """`file` is the verified payload, whatever happens to its path later. The caller closes it."""

    file: BinaryIO
    status: Status
    path: str | None
    cold_init_ms: float
    verify_ms: float = 0.0

    def report(self, warm_init_ms: float | None, key_ms: float = 0.0) -> dict[str, Any]:
        return {
            "status": self.status,
            "path": self.path,
            "verify_ms": self.verify_ms + key_ms,
            "cold_init_ms": self.cold_init_ms,
            "warm_init_ms": warm_init_ms,
        }


@dataclass(frozen=True)
class _Payload:
    key: str
    sha256: str
    size: int
    head: str
    cold_init_ms: float

    @classmethod
    def of(cls, file: BinaryIO, key: str, cold_init_ms: float) -> "_Payload":
        file.flush()
        head = _head(file)
        return cls(key=key, sha256=_sha256(file), size=_size(file), head=head, cold_init_ms=cold_init_ms)

    def is_in(self, file: BinaryIO, key: str) -> bool:
        return self.key == key and self.size == _size(file) and self.sha256 == _sha256(file)

    def resembles(self, file: BinaryIO) -> bool:
        """Whether the file is this payload, perhaps damaged in place, cut short or added to."""
        return self.size == _size(file) or self.head.startswith(_head(file))


def cache_key(model_sha256: str, **facts: object) -> str:
    """`facts` is all else that the payload depends on, as JSON values: options, a runtime's version."""
    return hashlib.sha256(
        json.dumps([model_sha256, _processor(), facts], sort_keys=True).encode()
    ).hexdigest()


def open_cache(path: Path, key: str, build: Build) -> CacheEntry:
    """The payload for `key`, built now unless the file at `path` already is that one."""
    with _unusable_on_os_error(str(path)):
        stopwatch, target = _Stopwatch(build), expanded(path).resolve()
        if target.exists() and not target.is_file():
            raise CacheUnusableError(f"the cache {path} is not a regular file. Name a file.")
        if (entry := _hit(target, key)) is None:  # A hit needs no lock, so a read-only cache works.
            target.parent.mkdir(parents=True, exist_ok=True)
            with _locked(_beside(target, "lock")):
                entry = _hit(target, key) or _replace(target, key, stopwatch.build)
        return replace(entry, path=str(path), verify_ms=stopwatch.other_ms())


def open_descriptor_cache(descriptor: int, key: str, build: Build) -> CacheEntry:
    """The same for an open file, which stays open.

    It has no place for a manifest and cannot be replaced atomically, so the manifest goes inside it and the
    caller gets a private, verified copy of the payload.
    """
    subject, stopwatch = f"in file descriptor {descriptor}", _Stopwatch(build)
    with _unusable_on_os_error(subject):
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise CacheUnusableError(f"the cache {subject} is not a regular file. Open a file for it.")
        with open(descriptor, "r+b", closefd=False) as store:
            store.seek(0)
            if not _EMBEDDED_MAGIC.startswith(magic := store.read(len(_EMBEDDED_MAGIC))):
                raise _not_ours(subject)
            manifest, copy = _parse(store.readline(_MAX_MANIFEST_BYTES)), _temporary_file()
            shutil.copyfileobj(store, copy)
            copy.flush()
            if found := next((payload for payload in manifest if payload.is_in(copy, key)), None):
                return CacheEntry(copy, "hit", None, found.cold_init_ms, stopwatch.other_ms())
            copy.close()
            entry = temporary_cache(stopwatch.build)
            text = _manifest_text(_Payload.of(entry.file, key, entry.cold_init_ms))
            store.seek(0)
            store.write(_EMBEDDED_MAGIC + text.encode() + b"\n")
            shutil.copyfileobj(entry.file, store)
            store.truncate()
    return replace(entry, status="rebuilt" if magic else "miss", verify_ms=stopwatch.other_ms())


def temporary_cache(build: Build) -> CacheEntry:
    """A payload that only this process can reach, and that goes when it is closed."""
    file = _temporary_file()
    try:
        return CacheEntry(file, "miss", None, build(file))
    except BaseException:
        file.close()
        raise


class _Stopwatch:
    """Separates our hashing and locking from the build between them."""

    def __init__(self, build: Build) -> None:
        self._build = build
        self._start = time.perf_counter()

    def build(self, file: BinaryIO) -> float:
        before = time.perf_counter()
        cold_init_ms = self._build(file)
        self._start += time.perf_counter() - before
        return cold_init_ms

    def other_ms(self) -> float:
        return (time.perf_counter() - self._start) * 1e3


def _hit(target: Path, key: str) -> CacheEntry | None:
    if not target.exists():
        return None
    file = target.open("rb")
    for payload in _manifest(target):
        if payload.is_in(file, key):
            return CacheEntry(file, "hit", None, payload.cold_init_ms)
    file.close()
    return None


def _replace(target: Path, key: str, build: Build) -> CacheEntry:
    """Under the lock."""
    previous: list[_Payload] = []
    if target.exists() and target.stat().st_size:
        with target.open("rb") as file:
            previous = [payload for payload in _manifest(target) if payload.resembles(file)][:1]
        if not previous:
            raise _not_ours(str(target))
    partial = _beside(target, "partial")
    partial.unlink(missing_ok=True)  # Left by a build that was killed.
    with removed_afterwards(partial):
        with partial.open("x+b") as file:
            payload = _Payload.of(file, key, build(file))
        _write_manifest(target, payload, *previous)
        partial.replace(target)
    _write_manifest(target, payload)
    return CacheEntry(target.open("rb"), "rebuilt" if previous else "miss", None, payload.cold_init_ms)


def _beside(target: Path, suffix: str) -> Path:
    return target.with_name(f"{target.name}.delegatebench.{suffix}")


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    if sys.platform == "win32":  # No device runs it, so there the worker has all of our dependencies.
        from filelock import FileLock

        with FileLock(path):
            yield
    else:
        import fcntl

        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def _manifest(target: Path) -> list[_Payload]:
    """It lists two while one replaces the other, so that a kill leaves no orphan."""
    with suppress(FileNotFoundError), _beside(target, "json").open("rb") as file:
        return _parse(file.read(_MAX_MANIFEST_BYTES))
    return []


def _parse(text: bytes) -> list[_Payload]:
    try:
        return [
            _Payload(
                str(each["key"]),
                str(each["sha256"]),
                int(each["size"]),
                str(each["head"]),
                float(each["cold_init_ms"]),
            )
            for each in json.loads(text)["payloads"]
        ]
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return []


def _manifest_text(*payloads: _Payload) -> str:
    return json.dumps({"payloads": list(map(asdict, payloads))})


def _write_manifest(target: Path, *payloads: _Payload) -> None:
    write_text(_beside(target, "json"), _manifest_text(*payloads))


def _not_ours(subject: str) -> CacheUnusableError:
    return CacheUnusableError(
        f"the cache {subject} holds data that delegatebench did not write, or no longer recognizes, "
        "so it was left alone. Delete it or name another file."
    )


@contextmanager
def _unusable_on_os_error(subject: str) -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise CacheUnusableError(f"cannot use the cache {subject}: {cause.strerror or cause}.") from cause
    except UsageError as cause:
        raise CacheUnusableError(str(cause)) from cause


def _temporary_file() -> BinaryIO:
    return cast(BinaryIO, tempfile.TemporaryFile())


def _size(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def _head(file: BinaryIO) -> str:
    file.seek(0)
    return file.read(_HEAD_BYTES).hex()


def _sha256(file: BinaryIO) -> str:
    """Leaves the file at its start."""
    file.seek(0)
    digest = hashlib.sha256()
    while block := file.read(1 << 20):
        digest.update(block)
    file.seek(0)
    return digest.hexdigest()


def _processor() -> list[str]:
    """Weights are packed for the instructions that the processor has."""
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        if features := next((line for line in lines if line.startswith(("flags", "Features"))), None):
            return [platform.machine(), features]
    return [platform.machine(), platform.processor(), platform.node()]
