"""The worker process: it answers requests until the command goes away."""

import contextlib
import os
import queue
import threading
from typing import Any, BinaryIO

from delegatebench.runtime.protocol import Message, receive, send
from delegatebench.runtime.service import Service

CLEAN_UP_SECS = 1.0


def serve(service: Service[Any]) -> None:
    # Native code prints to descriptor 1, so the pipes move out of its way.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    pending: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, pending), daemon=True).start()
    while (request := pending.get()) is not None:
        send(replies, service.answer(request))
    service.on_close()
    os._exit(0)


def _listen(requests: BinaryIO, pending: queue.SimpleQueue[Message | None]) -> None:
    """On its own thread, so that the command's end is noticed even while a model hangs."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            pending.put(receive(requests))
    pending.put(None)
    threading.Event().wait(CLEAN_UP_SECS)
    os._exit(1)
