"""Where a worker finds the model."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO, Any

from delegatebench.errors import EngineError
from delegatebench.runtime import mapped_bytes

_PIECE_BYTES = 1 << 22


@dataclass(frozen=True)
class ModelFile:
    """The bytes, a spool of them, a whole file, or the part of one at `span`: an offset and a size."""

    label: str
    content: bytes = b""
    path: str | None = None
    span: tuple[int, int] | None = None
    spool: IO[bytes] | None = None
    inodes: set[int] = field(default_factory=set)  # Of the files that the runtime has mapped it from.

    def release(self) -> None:
        """Once the runtime has let go of the model."""
        if self.span:
            mapped_bytes.release()

    def as_bytes(self) -> bytes:
        if self.spool:
            self.spool.seek(0)
            return self.spool.read()
        return self.content or b"".join(self._pieces())

    @contextmanager
    def as_argument(self) -> Iterator[dict[str, Any]]:
        """Mapped wherever that can be done, so that weights which nothing reads take no memory."""
        if self.path and not self.span and _can_name(self.path):
            self.inodes.add(os.stat(self.path).st_ino)
            yield {"model_path": self.path}
        elif self.path and self.span and mapped_bytes.can_map(self.span[0]):
            self.inodes.add(os.stat(self.path).st_ino)
            yield {"model_content": mapped_bytes.mapped_bytes(self.path, *self.span)}
        elif self.content or sys.platform == "win32":
            yield {"model_content": self.as_bytes()}
        elif self.spool:
            yield self._by_descriptor(self.spool)
        else:
            with spooled(self._pieces()) as file:
                yield self._by_descriptor(file)

    def _by_descriptor(self, file: IO[bytes]) -> dict[str, Any]:
        file.seek(0)
        self.inodes.add(os.fstat(file.fileno()).st_ino)
        return {"model_path": f"/dev/fd/{file.fileno()}"}

    def _pieces(self) -> Iterator[bytes]:
        assert self.path
        offset, left = self.span or (0, sys.maxsize)
        with open(self.path, "rb") as file:
            file.seek(offset)
            while piece := file.read(min(left, _PIECE_BYTES)):
                left -= len(piece)
                yield piece


def _can_name(path: str) -> bool:
    """The wrapper takes only UTF-8 paths, which LiteRT on Windows then opens in the ANSI code page."""
    return path.isascii() if sys.platform == "win32" else path.isprintable()


def spooled(pieces: Iterable[bytes | memoryview], file: IO[bytes] | None = None) -> IO[bytes]:
    """Adds them to a temporary file. It has no name, so a crash leaves nothing."""
    import tempfile

    try:
        file = file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        with open(file.fileno(), "wb", closefd=False) as stream:
            stream.writelines(pieces)
    except OSError as cause:
        problem = f"cannot write the model into {tempfile.gettempdir()}: {cause.strerror}."
        raise EngineError(problem, fix="Set TMPDIR to a folder with more room.") from cause
    return file
