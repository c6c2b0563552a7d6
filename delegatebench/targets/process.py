"""Starts a worker process. A crash or a hang there is a typed error here."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence

from delegatebench.errors import EngineCrashError, EngineTimeoutError
from delegatebench.targets.protocol import Message, receive, send

DEFAULT_TIMEOUT_SECS = 120.0
EXIT_GRACE_SECS = 2.0
CLEAN_UP_GRACE_SECS = 8.0  # Within the ten seconds that Docker and CI runners allow after SIGTERM.

_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class WorkerProcess:
    """`timeout` bounds each request; `name` is for errors."""

    def __init__(
        self, name: str, *, threads: int = 1, timeout: float | None = None, descriptors: Sequence[int] = ()
    ) -> None:
        self.name, self._timeout = name, timeout
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._replies: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._is_busy = False
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "delegatebench.targets.server"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={
                **os.environ,
                **dict.fromkeys(_THREAD_VARIABLES, str(threads)),
                "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            },
            pass_fds=descriptors,
            start_new_session=True,  # Ctrl-C reaches only us, and we end the worker.
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def close(self) -> None:
        assert self._process.stdin and self._process.stdout
        if self._is_busy:
            self._process.terminate()  # It ends at once, unless it has a half-written cache to remove.
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(CLEAN_UP_GRACE_SECS if self._is_busy else EXIT_GRACE_SECS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self._process.kill()
            self._process.wait()
            self._listener.join(EXIT_GRACE_SECS)
            self._process.stdout.close()
            self._log.close()

    def request(self, message: Message, expected_secs: float) -> Message:
        """The default timeout starts after the time that the request is meant to take."""
        assert self._process.stdin
        limit = self._timeout or DEFAULT_TIMEOUT_SECS + expected_secs
        self._is_busy = True
        with contextlib.suppress(OSError):  # A dead worker is reported below.
            send(self._process.stdin, message)
        try:
            reply = self._replies.get(timeout=limit)
        except queue.Empty:
            self._process.terminate()
            raise EngineTimeoutError(
                f"{self.name} gave no answer in {limit:g} s and was stopped. If the model loops on its "
                "inputs, pass real ones with --input; otherwise raise --timeout."
            ) from None
        if reply is None:
            self._replies.put(None)
            raise EngineCrashError(f"{self.name} crashed ({self._cause_of_death()}){self._last_words()}")
        self._is_busy = False
        return reply

    def _listen(self) -> None:
        assert self._process.stdout
        try:
            with contextlib.suppress(EOFError, ValueError, MemoryError, OverflowError):
                while True:
                    self._replies.put(receive(self._process.stdout))
        finally:
            self._replies.put(None)

    def _cause_of_death(self) -> str:
        status = self._process.wait()
        return signal.strsignal(-status) or f"signal {-status}" if status < 0 else f"exit status {status}"

    def _last_words(self) -> str:
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 4096))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return f". Its last message: {lines[-1][:300]}" if lines else "."
