"""Trying models on TFLite Micro, in a process of its own."""

import json
import os
import re
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from delegatebench.analysis.input_domains import input_domain
from delegatebench.analysis.memory import ample_arena_bytes
from delegatebench.backends.compiler_process import MODEL_FILE, folder_with, package_revision, run_compiler
from delegatebench.errors import EngineError
from delegatebench.model import Array, Model, Tensor
from delegatebench.model.writer import save_model
from delegatebench.runtime.supervisor import THREAD_VARIABLES

TITLE = "TFLite Micro"
_SOURCE_PLACE = re.compile(r"^\S+\.(cc|h)(:\d+)?:? ")
_SAYS_NOTHING_NEW = re.compile(r"Node \w+ \(number \w+\) failed|Failed (starting|to get registration)")


@dataclass(frozen=True)
class Trial:
    status: int
    log: str
    arena_bytes: int | None = None  # The smallest that loads, where that was asked for.
    head_bytes: int | None = None

    @property
    def was_cut_short(self) -> bool:
        return self.status == -signal.SIGPROF

    @property
    def has_failed(self) -> bool:
        return bool(self.status) and not self.was_cut_short

    @property
    def has_crashed(self) -> bool:
        return self.has_failed and self.status < 0

    def said(self, *, of_one_node: bool = False) -> str:
        """Its log on one line, without the paths of its build."""
        lines = (_SOURCE_PLACE.sub("", line).strip(" .!") for line in self.log.splitlines())
        return "; ".join(
            dict.fromkeys(
                line for line in lines if line and not (of_one_node and _SAYS_NOTHING_NEW.match(line))
            )
        )


def installed_revision() -> str:
    return package_revision("tflite-micro", TITLE, "micro")


def try_models(job: Literal["run", "measure"], models: Sequence[Model]) -> list[Trial]:
    """Each is loaded and run once. "measure" also finds its arena."""
    if not models:
        return []
    names = [Path(MODEL_FILE).stem, *map(str, range(1, len(models)))]
    with folder_with(models[0]) as folder:
        for name, model in zip(names[1:], models[1:], strict=True):
            save_model(model, folder / f"{name}.tflite")
        for name, model in zip(names, models, strict=True):
            np.savez(folder / f"{name}.npz", arena_bytes=ample_arena_bytes(model), **_inputs(model))
        variables = dict.fromkeys(THREAD_VARIABLES, "1") | {  # A process with threads cannot fork safely.
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
        }
        command = [sys.executable, "-P", str(Path(__file__).with_name("child.py")), job, *names]
        done = run_compiler(TITLE, command, folder, environment=os.environ | variables)
    if done.status:
        raise EngineError(f"{TITLE} could not be asked. {done.last_line}".strip())
    return [Trial(**json.loads(line)) for line in done.stdout.splitlines()]


def _inputs(model: Model) -> dict[str, Any]:
    graph = model.subgraphs[0]
    return {
        str(position): _harmless_value(model, tensor)
        for position, tensor in enumerate(graph.inputs)
        if tensor.dtype.numpy.kind in "biuf"
    }


def _harmless_value(model: Model, tensor: Tensor) -> Array:
    """Kernels check some values as they run, such as an index, a divisor or RSQRT's input."""
    domain = input_domain(model, model.subgraphs[0], tensor)
    if domain.exact is not None:
        return np.asarray(domain.exact, tensor.dtype.numpy)
    value: float = min(tensor.zero_point + 1, 127)
    if domain.low is not None and domain.high is not None:
        value = min(max(value, domain.low), domain.high)
    return np.full(tensor.shape, value, tensor.dtype.numpy)
