"""Keeping what native code prints off the terminal, and reading it."""

import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_STDERR = 2
_ERROR = re.compile(r"^ERROR: (?!Following operations|Restored original)(.*)", re.MULTILINE)
_redirecting = threading.RLock()  # The descriptor belongs to the whole process.


class Chatter:
    def __init__(self) -> None:
        self.text = ""

    @contextmanager
    def captured(self) -> Iterator[None]:
        """Adds to `text` on leaving, also by an exception."""
        with _redirecting, tempfile.TemporaryFile() as sink:
            sys.stderr.flush()
            original = os.dup(_STDERR)
            os.dup2(sink.fileno(), _STDERR)
            try:
                yield
            finally:
                os.dup2(original, _STDERR)
                os.close(original)
                sink.seek(0)
                self.text += sink.read().decode(errors="replace")

    def errors(self) -> list[str]:
        return _ERROR.findall(self.text)
