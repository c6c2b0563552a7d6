"""The worker process: it answers requests until the command goes away."""

import contextlib
import os
import queue
import threading
from typing import BinaryIO

from delegatebench.targets.protocol import Message, receive, send
from delegatebench.targets.service import Service

CLEAN_UP_SECS = 1.0


def serve() -> None:
    # Native code prints to descriptor 1, so the pipes move out of its way.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    pending: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, pending), daemon=True).start()
    service = Service()
    while (request := pending.get()) is not None:
        send(replies, service.answer(request))
    service.close()
    os._exit(0)


def _listen(requests: BinaryIO, pending: queue.SimpleQueue[Message | None]) -> None:
    """On its own thread, so that the command's end is noticed even while a model hangs."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            pending.put(receive(requests))
    pending.put(None)
    threading.Event().wait(CLEAN_UP_SECS)
    os._exit(1)


if __name__ == "__main__":
    serve()
