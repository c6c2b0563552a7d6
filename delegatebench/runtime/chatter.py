"""Keeping what native code prints off the terminal, and reading it."""

import os
import re
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STDERR = 2
_ERROR = re.compile(r"^ERROR: (?!Following operations)(.*)", re.MULTILINE)
_redirecting = threading.RLock()  # The descriptor belongs to the whole process.


class Chatter:
    def __init__(self) -> None:
        self.text = ""

    @contextmanager
    def captured(self) -> Iterator[None]:
        """Adds to `text` on leaving, also by an exception."""
        with _redirecting, _stderr_in_a_file(), open(_STDERR, "rb", buffering=0, closefd=False) as sink:
            start = sink.seek(0, os.SEEK_END)
            try:
                yield
            finally:
                sink.seek(start)
                self.text += sink.readall().decode(errors="replace")

    def errors(self) -> list[str]:
        return _ERROR.findall(self.text)


@contextmanager
def _stderr_in_a_file() -> Iterator[None]:
    status = os.fstat(_STDERR)
    if stat.S_ISREG(status.st_mode) and status.st_nlink == 0 and _is_readable(_STDERR):
        yield  # A worker's log. Left in place, it keeps the last words of a crash.
        return
    import tempfile  # Slow to import, and a worker never gets here.

    sys.stderr.flush()
    with tempfile.TemporaryFile() as sink:
        original = os.dup(_STDERR)
        os.dup2(sink.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(original, _STDERR)
            os.close(original)


def _is_readable(descriptor: int) -> bool:
    try:
        os.read(descriptor, 0)
    except OSError:
        return False
    return True
