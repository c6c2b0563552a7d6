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
from typing import Any

from delegatebench.engines.link import Link
from delegatebench.errors import EngineCrashError, EngineTimeoutError
from delegatebench.runtime.protocol import Message, ProtocolError, receive, send

DEFAULT_TIMEOUT_SECS = 120.0
EXIT_GRACE_SECS = 2.0
CLEAN_UP_GRACE_SECS = 8.0  # Within the ten seconds that Docker and CI runners allow after SIGTERM.

_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def thread_variables(threads: int) -> dict[str, str]:
    return dict.fromkeys(_THREAD_VARIABLES, str(threads))


def local_process(engine: str, threads: int, timeout: float | None, descriptors: Sequence[int]) -> Link:
    module = "targets.numpy_service" if engine == "numpy" else "runtime"
    variables = {**thread_variables(threads), "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-m", f"delegatebench.{module}"]
    return WorkerProcess(engine, command, timeout, env=os.environ | variables, pass_fds=descriptors)


class WorkerProcess(Link):
    """`timeout` bounds each request."""

    def __init__(self, engine: str, command: Sequence[str], timeout: float | None, **settings: Any) -> None:
        self.name, self._timeout = f"the {engine} engine", timeout
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._replies: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._is_busy = False
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C reaches only us, and we end the worker.
            **settings,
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
            with contextlib.suppress(EOFError, ValueError, ProtocolError):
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
