"""The worker process's side: answer requests until the parent goes away."""

import contextlib
import os
import pickle
import queue
import threading
from typing import Any, BinaryIO

from delegatebench.errors import DelegateBenchError, EngineError, MemoryLimitError

CLEAN_UP_SECS = 1.0


def serve() -> None:
    # Native code prints to descriptor 1, so the pipes move out of its way.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    pending: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(requests, pending), daemon=True).start()
    held: Any = None
    while (request := pending.get()) is not None:
        reply: tuple[bool, object]
        try:
            kind, function, args, kwargs = pickle.loads(request)
            value = function(held, *args, **kwargs) if kind == "call" else function(*args, **kwargs)
            if kind == "create":
                held, value = value, None
            reply = True, value
        except DelegateBenchError as error:
            reply = False, error
        except MemoryError:
            reply = False, MemoryLimitError("the engine ran out of memory.")
        except Exception as error:
            reply = False, EngineError(f"the engine failed unexpectedly: {type(error).__name__}: {error}")
        pickle.dump(reply, replies)
        replies.flush()
    if hasattr(held, "close"):
        held.close()
    os._exit(0)


def _receive(requests: BinaryIO, pending: queue.SimpleQueue[bytes | None]) -> None:
    """On its own thread, so that the parent's end is noticed even while a model hangs."""
    with contextlib.suppress(EOFError, pickle.UnpicklingError, OSError):
        while True:
            pending.put(pickle.load(requests))
    pending.put(None)
    threading.Event().wait(CLEAN_UP_SECS)
    os._exit(1)


if __name__ == "__main__":
    serve()
