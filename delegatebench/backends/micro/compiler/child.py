"""The program that tries models on TFLite Micro. Each try is a fork, since many failures abort.

Usage: child.py run|measure NAME...   It reads NAME.tflite and NAME.npz, and prints one line of JSON for each.
"""

import json
import os
import re
import resource
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from delegatebench.runtime.jobs import TFLITE_MICRO
from delegatebench.runtime.micro import interpreter_for
from delegatebench.runtime.packages import interpreter_module

ALIGNMENT = 16
# CPU seconds, after which a try ends by SIGPROF. A kernel that still runs by then has passed its checks.
LOAD_SECS, MODEL_SECS, NODE_SECS = 120, 10, 1
ARENA_KEY = "arena_bytes"  # In NAME.npz, beside the inputs by their positions: an arena with room to spare.


class Candidate:
    def __init__(self, name: str) -> None:
        self._model = Path(f"{name}.tflite").read_bytes()
        with np.load(f"{name}.npz") as stored:
            self._inputs = dict(stored)
        self.ample = int(self._inputs.pop(ARENA_KEY))

    def load(self, arena: int) -> dict[str, Any]:
        return _forked(lambda: interpreter_for(self._model, arena).print_allocations(), LOAD_SECS)

    def run(self, arena: int, secs: int) -> dict[str, Any]:
        def once() -> None:
            interpreter = interpreter_for(self._model, arena)
            for position, value in self._inputs.items():
                with suppress(ValueError):  # Of a type that only the Python wrapper lacks.
                    interpreter.set_input(value, int(position))
            interpreter.invoke()

        return _forked(once, secs)

    def measure(self) -> dict[str, Any]:
        """The total that it reports is not always enough, so that is only where the search starts."""
        if (loaded := self.load(self.ample))["status"]:
            return loaded
        used = {kind: int(size) for kind, size in re.findall(r"Arena allocation (\w+) (\d+)", loaded["log"])}
        arena = _smallest(lambda size: not self.load(size)["status"], used["total"], self.ample)
        ran = self.run(arena, MODEL_SECS)
        has_failed = ran["status"] not in (0, -signal.SIGPROF)
        if has_failed and not (ran := self.run(self.ample, MODEL_SECS))["status"]:  # A kernel needs more.
            arena = _smallest(lambda size: not self.run(size, MODEL_SECS)["status"], arena, self.ample)
        return ran | {"arena_bytes": arena, "head_bytes": used["head"]}


def _smallest(suffices: Callable[[int], bool], guess: int, enough: int) -> int:
    """A multiple of the alignment that suffices, where the one before does not."""
    low, high = 0, -(-enough // ALIGNMENT)
    trial, stride = -(-guess // ALIGNMENT), 1
    while high - low > 1:
        if not low < trial < high:
            trial = (low + high) // 2
        if suffices(trial * ALIGNMENT):
            high, trial = trial, trial - stride
        else:
            low, trial = trial, trial + stride
        stride *= 4
    return high * ALIGNMENT


def _forked(work: Callable[[], None], secs: int) -> dict[str, Any]:
    """Its exit status, which is negative for a signal, and what it printed."""
    with tempfile.TemporaryFile() as log:
        if not (child := os.fork()):
            try:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                signal.setitimer(signal.ITIMER_PROF, secs)
                work()
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        log.seek(0)
        return {"status": status, "log": log.read().decode(errors="replace")}


def main(job: str, *names: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    interpreter_module(TFLITE_MICRO)
    for candidate in map(Candidate, names):
        answer = candidate.measure() if job == "measure" else candidate.run(candidate.ample, NODE_SECS)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
