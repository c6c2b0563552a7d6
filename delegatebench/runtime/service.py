"""The requests that a worker answers. It holds one prepared model and its inputs."""

import os
import platform
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

import numpy as np

from delegatebench.errors import DelegateBenchError, EngineError, MemoryLimitError
from delegatebench.runtime import packages
from delegatebench.runtime.interpreter import InterpreterRunner
from delegatebench.runtime.jobs import Array, Call, GpuJob, InterpreterJob
from delegatebench.runtime.model_file import ModelFile
from delegatebench.runtime.protocol import Message
from delegatebench.runtime.runner import RealRunner, Runner, RuntimeFailure
from delegatebench.runtime.step_timer import Slot, StepTimer
from delegatebench.runtime.timing import Budget, time_invokes
from delegatebench.runtime.usage import CpuClock, peak_rss_mb

Held = TypeVar("Held", bound=Runner)


class Service(Generic[Held]):
    """The request NAME is answered by `on_NAME`, which gets its arrays and then its fields."""

    runner: Held
    inputs: Sequence[Array] = ()
    idle_rss_mb = 0.0

    def answer(self, request: Message) -> Message:
        fields = dict(request.fields)
        try:
            return getattr(self, f"on_{fields.pop('request')}")(request.arrays, **fields) or Message({})
        except RuntimeFailure as error:
            return Message({"failure": error.facts})
        except DelegateBenchError as error:
            failure = error
        except MemoryError:
            failure = MemoryLimitError("the engine ran out of memory.")
        except Exception as error:
            failure = EngineError(f"the engine failed unexpectedly: {type(error).__name__}: {error}")
        try:
            return Message({"error": {"code": failure.code, "problem": failure.problem, "fix": failure.fix}})
        finally:
            del failure  # Its traceback would keep this frame, and so the model, until a garbage collection.

    def on_close(self, arrays: Sequence[Array] = ()) -> None:
        if hasattr(self, "runner"):
            self.runner.close()
            del self.runner

    def on_pin(self, arrays: Sequence[Array], turn: int) -> None:
        """To one of the cores that it may use. Workers that get the same turn get the same core."""
        if sys.platform == "linux":
            cores = sorted(os.sched_getaffinity(0))
            with suppress(OSError):  # A sandbox may forbid it.
                os.sched_setaffinity(0, [cores[turn % len(cores)]])

    def on_invoke(self, arrays: Sequence[Array]) -> Message:
        (nanoseconds,) = time_invokes(self.runner, self.inputs, Budget(runs=1))
        return Message({"ms": nanoseconds / 1e6}, self.runner.outputs())

    def on_sample(self, arrays: Sequence[Array], budget: dict[str, Any], in_one_thread: bool) -> Message:
        # Windows counts CPU time in ticks of 15 ms.
        on_cpu: list[int] | None = [] if in_one_thread and sys.platform != "win32" else None
        start = CpuClock.read()
        nanoseconds = time_invokes(self.runner, self.inputs, Budget(**budget), on_cpu)
        other_cores = CpuClock.read().other_cores_since(start)
        self.runner.outputs()  # Raises if the inference failed: its time would mean nothing.
        own = np.minimum(nanoseconds, on_cpu) if on_cpu else nanoseconds
        return Message({"other_cores": other_cores, "peak_rss_mb": peak_rss_mb()}, [nanoseconds, own])

    def on_memory(self, arrays: Sequence[Array]) -> Message:
        return Message({"idle_rss_mb": self.idle_rss_mb, "rss_mb": peak_rss_mb()})


class RuntimeService(Service[RealRunner]):
    def on_check(self, arrays: Sequence[Array], package: str) -> None:
        packages.check_installed(package)

    def on_import(self, arrays: Sequence[Array], package: str) -> Message:
        packages.interpreter_module(package)
        versions = {"python": platform.python_version(), "numpy": np.__version__}
        return Message({"runtime": packages.runtime_name(package), **versions})

    def on_is_linked(self, arrays: Sequence[Array], backend: str) -> Message:
        from delegatebench.runtime import linked

        return Message({"is_linked": linked.is_linked(backend)})

    def on_model(self, content: Sequence[Array], **place: Any) -> None:
        """The loads that follow are of `content` if that was sent, and otherwise of a file."""
        self.on_close()
        data = b""
        if content:  # Within one process, the caller's own bytes serve.
            data = content[0].base if isinstance(content[0].base, bytes) else content[0].tobytes()
        self._model = ModelFile(content=data, **place)
        self.idle_rss_mb = self.idle_rss_mb or peak_rss_mb()

    def on_load(self, arrays: Sequence[Array], job: InterpreterJob) -> Message:
        self.on_close()
        self.runner = runner = InterpreterRunner(self._model, job)
        if job["cache"]:
            from delegatebench.runtime.weight_cache import load_with_cache

            load_with_cache(runner, job["cache"])
        else:
            runner.init_ms = runner.load()
        return self.on_state()

    def on_load_gpu(self, arrays: Sequence[Array], job: GpuJob) -> Message:
        from delegatebench.runtime.gpu import GpuRunner

        self.on_close()
        self.runner = runner = GpuRunner(job)
        runner.init_ms = runner.load(self._model.as_bytes())
        return self.on_state()

    def on_state(self, arrays: Sequence[Array] = ()) -> Message:
        return Message(self.runner.state())

    def on_feed(self, inputs: Sequence[Array], call: Call) -> None:
        self.runner.enter(call)
        self.inputs = inputs

    def on_profile(self, arrays: Sequence[Array], steps: list[tuple[int, int]], runs: int) -> Message:
        """Times these steps, each a subgraph and a number. Per run: each slot's time, then all the rest."""
        runner = self.runner
        live = {
            (step.subgraph, step.number): step for plan in runner.observer.plans().values() for step in plan
        }
        timer = StepTimer([live[subgraph, number] for subgraph, number in steps], runner.operator_log)
        measured = []
        with timer.attached():
            for _ in range(runs):
                runner.set_inputs(self.inputs)
                measured.append(timer.measure(runner.invoke))
        slots: list[Slot] = list(dict.fromkeys(slot for times, _ in measured for slot in times))
        table = [[*(times.get(slot, 0) for slot in slots), rest] for times, rest in measured]
        return Message({"slots": slots}, [np.array(table, np.int64)])
