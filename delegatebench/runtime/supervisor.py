"""A worker on a board, under a parent that outlives it.

The parent passes on the last words of a crash, and ends a worker that hangs after its command has gone.
"""

import os
import select
import signal
import sys
import tempfile

GREETING = b"delegatebench worker\n"  # What the login shell prints comes before it.
THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_GRACE_SECS = 2.0
_LAST_BYTES = 2048


def supervise(folder: str, threads: str, *cores: str) -> int:
    """Returns the worker's exit status, as a shell gives it."""
    assert sys.platform == "linux"
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, threads), TMPDIR=folder)
    os.write(1, b"\n" + GREETING)
    if cores:
        os.sched_setaffinity(0, map(int, cores))
    with tempfile.TemporaryFile(buffering=0) as log:
        ended, alive = os.pipe()
        if not (worker := os.fork()):
            os.dup2(log.fileno(), 2)
            from delegatebench.runtime.__main__ import main

            main()
        os.close(alive)
        events = select.poll()
        events.register(0, select.POLLRDHUP)
        events.register(ended, select.POLLHUP)
        events.poll()
        if not select.select([ended], [], [], _GRACE_SECS)[0]:
            os.kill(worker, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LAST_BYTES))
        os.write(2, log.read())
    return 128 - status if status < 0 else status
