"""Letting `finally` blocks run when the process is told to end."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def cleaning_up_if_terminated() -> Iterator[None]:
    """SIGTERM and SIGHUP unwind the block, and then end the process as they would have.

    A signal that the program already handles or ignores is left to it.
    """
    is_main = threading.current_thread() is threading.main_thread()
    ours = [each for each in _SIGNALS if is_main and signal.getsignal(each) == signal.SIG_DFL]
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # A second one must not cut the clean-up short.
            raise SystemExit(128 + number)

    try:
        for each in ours:
            signal.signal(each, unwind)
        yield
    finally:
        for each in ours:
            signal.signal(each, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
