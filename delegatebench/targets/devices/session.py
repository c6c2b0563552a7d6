"""One running `ssh` or `adb`. What it prints comes from a device, so only so much of it is kept."""

import contextlib
import queue
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from typing import IO, Self

from delegatebench.errors import DeviceError

MAX_OUTPUT_BYTES = 32 << 20
_TAIL_BYTES = 8192
_EXIT_SECS = 5.0


class Tail:
    """The end of a stream, which a thread of its own reads."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._kept = b""
        self._reader = threading.Thread(target=self._read, args=(stream,), daemon=True)
        self._reader.start()

    def text(self) -> str:
        """Once its writer has ended."""
        self._reader.join(_EXIT_SECS)
        return self._kept.decode(errors="replace").strip()

    def _read(self, stream: IO[bytes]) -> None:
        with stream:
            while piece := stream.read1(_TAIL_BYTES):  # type: ignore[attr-defined]
                self._kept = (self._kept + piece)[-_TAIL_BYTES:]


class RemoteScript:
    """Its input stays open until `close`. That is how a script on the device knows that we are still here."""

    def __init__(
        self, command: Sequence[str], max_bytes: int = MAX_OUTPUT_BYTES, may_ask: bool = False
    ) -> None:
        """With `may_ask` it keeps the terminal, for a password or a new host key. Ctrl-C then reaches it."""
        pipe = subprocess.PIPE
        try:
            self.process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=not may_ask
            )
        except OSError as cause:
            raise DeviceError(f"cannot run {command[0]}: {cause.strerror}.") from cause
        assert self.process.stdin and self.process.stdout and self.process.stderr
        self._input, self.errors = self.process.stdin, Tail(self.process.stderr)
        self._lines: queue.SimpleQueue[str | DeviceError | None] = queue.SimpleQueue()
        threading.Thread(target=self._read, args=(self.process.stdout, max_bytes), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def lines(self, timeout: float) -> Iterator[str]:
        """Until its output ends. Raises TimeoutError."""
        deadline = time.monotonic() + timeout
        while True:
            try:
                line = self._lines.get(timeout=max(0.0, deadline - time.monotonic()))
            except queue.Empty:
                raise TimeoutError from None
            if isinstance(line, DeviceError):
                self.process.kill()
                raise line
            if line is None:
                self._lines.put(None)
                return
            yield line

    def write(self, data: bytes | memoryview) -> bool:
        """Whether it is still reading."""
        try:
            self._input.write(data)
            self._input.flush()
        except OSError:
            return False
        return True

    def end_input(self) -> None:
        with contextlib.suppress(OSError):
            self._input.close()

    def close(self) -> None:
        self.end_input()
        try:
            self.process.wait(_EXIT_SECS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.process.kill()
            self.process.wait()

    def _read(self, stream: IO[bytes], max_bytes: int) -> None:
        left = max_bytes
        with stream:
            while line := stream.readline(left + 1):
                if (left := left - len(line)) < 0:
                    self._lines.put(
                        DeviceError(
                            f"the device printed over {max_bytes:,} bytes in answer to one command. "
                            "Check what --device-binary and --device-python name, and its login scripts."
                        )
                    )
                    break
                self._lines.put(line.decode(errors="replace").rstrip("\r\n"))
        self._lines.put(None)
