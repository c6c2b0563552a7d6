"""Where a worker finds the model."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from delegatebench.errors import EngineError

_PIECE_BYTES = 1 << 22


@dataclass(frozen=True)
class ModelFile:
    """The bytes themselves, a whole file, or the part of a file at `span`, which is an offset and a size."""

    label: str
    content: bytes = b""
    path: str | None = None
    span: tuple[int, int] | None = None

    def as_bytes(self) -> bytes:
        return self.content or b"".join(self._pieces())

    @contextmanager
    def as_argument(self) -> Iterator[dict[str, Any]]:
        """The runtime maps only a whole file. As bytes, a bundle's model would count towards the RSS."""
        if self.path and not self.span and self.path.isprintable():  # The wrapper takes only UTF-8 paths.
            yield {"model_path": self.path}
        elif self.path and sys.platform != "win32":
            import tempfile

            with tempfile.TemporaryFile(buffering=0) as file:  # It has no name, so a crash leaves nothing.
                try:
                    with open(file.fileno(), "wb", closefd=False) as stream:
                        stream.writelines(self._pieces())
                except OSError as cause:
                    problem = f"cannot unpack {self.label} into {tempfile.gettempdir()}: {cause.strerror}."
                    raise EngineError(problem, fix="Set TMPDIR to a folder with more room.") from cause
                file.seek(0)
                yield {"model_path": f"/dev/fd/{file.fileno()}"}
        else:
            yield {"model_content": self.as_bytes()}

    def _pieces(self) -> Iterator[bytes]:
        assert self.path
        offset, left = self.span or (0, sys.maxsize)
        with open(self.path, "rb") as file:
            file.seek(offset)
            while piece := file.read(min(left, _PIECE_BYTES)):
                left -= len(piece)
                yield piece
