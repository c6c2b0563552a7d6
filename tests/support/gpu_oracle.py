"""Asking the real GPU accelerator what it claims, in a process that it is free to crash."""

import multiprocessing
import os
import re
import tempfile
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from delegatebench.runtime.c_api import Accelerators, Handles, StatusError

INVALID = "the runtime refuses the model"
_BOTH = Accelerators.GPU | Accelerators.CPU
# Upstream's debugging switch. The accelerator logs each listed node that it claims, and then leaves it.
_LEAVE_OUT = "LITERT_GPU_DEBUG_EXCLUDE_NODES"
_CLAIM = re.compile(r"Excluding node (\d+) \((\d+) in ops_to_replace\)")


class Accelerator(ExitStack):
    def __init__(self, driver):
        super().__init__()
        self._driver, self._process = driver, None
        self._log = Path(self.enter_context(tempfile.TemporaryDirectory()), "log")

    def claims(self, model):
        """Its nodes, for each subgraph in which it claims any; nothing is compiled. Or else INVALID."""
        self._log.write_text("")
        every_node = ",".join(map(str, range(max(len(graph.nodes) for graph in model.subgraphs))))
        if not self._succeeds(model, every_node):
            return INVALID
        claims = []
        for node, position in _CLAIM.findall(self._log.read_text(errors="replace")):
            if position == "0":
                claims.append([])
            claims[-1].append(int(node))
        return list(map(sorted, claims))

    def compiles(self, model):
        return self._succeeds(model, None)

    def _succeeds(self, model, left_out):
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._process = self.enter_context(
                ProcessPoolExecutor(1, context, _start, (self._driver, self._log))
            )
        try:
            return self._process.submit(_compile, model.source.as_bytes(), left_out).result()
        except BrokenExecutor:
            self._process = None
            return False


def _start(driver, log):
    os.environ["VK_ICD_FILENAMES"] = driver
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)


@cache
def _environment():
    handles = Handles()
    return handles, handles.environment(_BOTH, verbose=True)


def _compile(content, left_out):
    os.environ.pop(_LEAVE_OUT, None)
    if left_out is not None:
        os.environ[_LEAVE_OUT] = left_out
    _, environment = _environment()
    with Handles() as handles:
        try:
            options = handles.options(_BOTH, {"cpu_options": {"kernel_mode": "builtin"}})
            handles.create("CompiledModel", environment, handles.model(environment, content), options)
        except StatusError:
            return False
    return True
