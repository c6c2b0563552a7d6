"""Starts a worker process. A crash or a hang there is a typed error here."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import IO, Any

from delegatebench.engines.link import Link
from delegatebench.errors import EngineCrashError, EngineTimeoutError
from delegatebench.runtime.protocol import Message, ProtocolError, receive, send
from delegatebench.runtime.supervisor import THREAD_VARIABLES

DEFAULT_TIMEOUT_SECS = 120.0
EXIT_GRACE_SECS = 2.0
CLEAN_UP_GRACE_SECS = 8.0  # Within the ten seconds that Docker and CI runners allow after SIGTERM.


_spares: list["WorkerProcess"] = []


@contextlib.contextmanager
def numpy_head_start() -> Iterator[None]:
    """Starts numpy's worker before it is known to be needed, so that it imports while this process does."""
    _spares.append(_start("numpy", 1, ()))
    try:
        yield
    finally:
        _end_spares()


def local_process(engine: str, threads: int, timeout: float | None, descriptors: Sequence[int]) -> Link:
    fits_spare = _spares and engine == "numpy" and threads == 1 and not descriptors
    process = _spares.pop() if fits_spare else _start(engine, threads, descriptors)
    _end_spares()  # Or one might still be importing while this is timed.
    process.timeout = timeout
    return process


def _end_spares() -> None:
    while _spares:
        _spares.pop().abandon()


def _start(engine: str, threads: int, descriptors: Sequence[int]) -> "WorkerProcess":
    module = "targets" if engine == "numpy" else "runtime"
    variables = {
        **dict.fromkeys(THREAD_VARIABLES, str(threads)),
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    command = [sys.executable, "-P", "-m", f"delegatebench.{module}"]
    return WorkerProcess(engine, command, None, env=os.environ | variables, pass_fds=descriptors)


class WorkerProcess(Link):
    """`timeout` bounds each request."""

    def __init__(self, engine: str, command: Sequence[str], timeout: float | None, **settings: Any) -> None:
        self.name, self.timeout = f"the {engine} engine", timeout
        self._log = None if "stderr" in settings else tempfile.TemporaryFile()  # noqa: SIM115
        settings.setdefault("stderr", self._log)
        self._is_expected = threading.Semaphore(0)  # Nothing is read that was not asked for.
        self._replies: queue.SimpleQueue[Message | Exception] = queue.SimpleQueue()
        self._is_busy = False
        self._process: subprocess.Popen[bytes] = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C reaches only us, and we end the worker.
            **settings,
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def pid(self) -> int | None:
        return self._process.pid

    def abandon(self) -> None:
        self._interrupt()
        self.close()

    def close(self) -> None:
        assert self._process.stdin and self._process.stdout
        if self._is_busy:
            self._interrupt()
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(CLEAN_UP_GRACE_SECS if self._is_busy else EXIT_GRACE_SECS)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self._process.kill()
            self._process.wait()
            self._is_expected.release()
            self._listener.join(EXIT_GRACE_SECS)
            if not self._listener.is_alive():
                self._process.stdout.close()
            if self._log:
                self._log.close()

    def request(self, message: Message, expected_secs: float) -> Message:
        """The default timeout starts after the time that the request is meant to take."""
        assert self._process.stdin
        limit = self.timeout or DEFAULT_TIMEOUT_SECS + expected_secs
        self._is_busy = True
        self._is_expected.release()
        with contextlib.suppress(OSError):  # A dead worker is reported below.
            send(self._process.stdin, message)
        try:
            reply = self._replies.get(timeout=limit)
        except queue.Empty:
            self._interrupt()
            raise EngineTimeoutError(
                f"{self.name} gave no answer in {limit:g} s and was stopped. If the model loops on its "
                "inputs, pass real ones with --input; otherwise raise --timeout."
            ) from None
        if isinstance(reply, Exception):
            self._replies.put(reply)
            if isinstance(reply, ProtocolError):
                self._process.kill()
                raise EngineCrashError(f"{self.name} answered with {reply}, and was stopped.")
            raise self._death()
        self._is_busy = False
        return reply

    def _interrupt(self) -> None:
        self._process.terminate()  # It ends at once, unless it has a half-written cache to remove.

    def _receive(self, stream: IO[bytes]) -> Message:
        return receive(stream)

    def _listen(self) -> None:
        assert self._process.stdout
        try:
            while self._is_expected.acquire():
                self._replies.put(self._receive(self._process.stdout))
        except Exception as error:
            self._replies.put(error)

    def _death(self) -> Exception:
        assert self._log
        status = self._process.wait()
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - 4096))
        return EngineCrashError(crash_text(self.name, status, self._log.read().decode(errors="replace")))


def crash_text(name: str, status: int, log: str) -> str:
    """A status below zero is a signal."""
    is_signal = -status in signal.valid_signals()
    cause = signal.strsignal(-status) if is_signal else f"exit status {status}"
    lines = log.strip().splitlines()
    return f"{name} crashed ({cause})" + (f". Its last message: {lines[-1][:300]}" if lines else ".")
