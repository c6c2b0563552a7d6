"""The requests that a worker answers. It holds one prepared model and its inputs."""

import os
import platform
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any, Generic, TypeVar

import numpy as np

from delegatebench.errors import DelegateBenchError, EngineError, MemoryLimitError
from delegatebench.runtime import packages
from delegatebench.runtime.interpreter import InterpreterRunner
from delegatebench.runtime.jobs import Array, Call, Carried, GpuJob, InterpreterJob, dtype_named
from delegatebench.runtime.model_file import ModelFile, spooled
from delegatebench.runtime.protocol import Message
from delegatebench.runtime.residency import resident_bytes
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

    def __init__(self) -> None:
        self.resident: dict[str, dict[str, int] | None] = {}  # When it was "idle", and once it had "loaded".
        self.model_inodes: set[int] = set()
        self._carried: dict[str, Array] = {}
        self._copied_bytes = 0
        self._spool: IO[bytes] | None = None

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
        self._carried = {}
        if runner := vars(self).pop("runner", None):
            runner.close()

    def on_pin(self, arrays: Sequence[Array], turn: int) -> None:
        """To one of the cores that it may use. Workers that get the same turn get the same core."""
        if sys.platform == "linux":
            cores = sorted(os.sched_getaffinity(0))
            with suppress(OSError):  # A sandbox may forbid it.
                os.sched_setaffinity(0, [cores[turn % len(cores)]])

    def on_invoke(self, arrays: Sequence[Array]) -> Message:
        (nanoseconds,) = time_invokes(self.runner, self.inputs, Budget(runs=1))
        outputs = self.runner.outputs()
        self._copied_bytes = sum(value.nbytes for value in (*self.inputs, *outputs))
        return Message({"ms": nanoseconds / 1e6}, outputs)

    def on_sample(self, arrays: Sequence[Array], budget: dict[str, Any], in_one_thread: bool) -> Message:
        # Windows counts CPU time in ticks of 15 ms.
        on_cpu: list[int] | None = [] if in_one_thread and sys.platform != "win32" else None
        start = CpuClock.read()
        nanoseconds = time_invokes(self.runner, self.inputs, Budget(**budget), on_cpu)
        other_cores = CpuClock.read().other_cores_since(start)
        self.runner.outputs()  # Raises if the inference failed: its time would mean nothing.
        own = np.minimum(nanoseconds, on_cpu) if on_cpu else nanoseconds
        return Message({"other_cores": other_cores, "peak_rss_mb": peak_rss_mb()}, [nanoseconds, own])

    def on_play(
        self, arrays: Sequence[Array], calls: int, carried: list[Carried], read: list[int], is_first: bool
    ) -> Message:
        """Runs the chosen signature several times, each on what the call before left, which starts as zeros.

        `arrays` are each call's other inputs in turn. Returns the times, then each call's outputs at `read`.
        """
        if is_first:
            self._carried = {}
        taken = {each["input"]: each for each in carried if each["input"] is not None}
        fed, nanoseconds, outputs, start = iter(arrays), [], list[Array](), CpuClock.read()
        for _ in range(calls):
            positions = range(len(taken) + len(arrays) // calls)
            self.inputs = [self._carry(taken[n]) if n in taken else next(fed) for n in positions]
            nanoseconds.append(time_invokes(self.runner, self.inputs, Budget(runs=1)))
            for each in carried:
                if each["output"] is not None:
                    self._carried[each["name"]] = self.runner.lend_output(each["output"])
            outputs += (self.runner.lend_output(position).copy() for position in read)
        fields = {"other_cores": CpuClock.read().other_cores_since(start), "peak_rss_mb": peak_rss_mb()}
        return Message(fields, [np.concatenate(nanoseconds), *outputs])

    def _carry(self, carried: Carried) -> Array:
        if (value := self._carried.get(carried["name"])) is None:
            return np.zeros(carried["shape"], dtype_named(carried["dtype"]))
        return value

    def on_append(self, pieces: Sequence[Array], is_first: bool) -> None:
        """A large model comes in pieces, so that neither side holds it all."""
        self._spool = spooled((piece.data for piece in pieces), None if is_first else self._spool)

    def take_spool(self) -> IO[bytes] | None:
        spool, self._spool = self._spool, None
        return spool

    def on_memory(self, arrays: Sequence[Array]) -> Message:
        resident = self.resident | {"now": resident_bytes(self.model_inodes)}
        fields = {
            "idle_rss_mb": self.idle_rss_mb,
            "rss_mb": peak_rss_mb(),
            "copied_bytes": self._copied_bytes,
        }
        return Message(fields | {"resident": resident if all(resident.values()) else None})


class RuntimeService(Service[RealRunner]):
    def on_check(self, arrays: Sequence[Array], package: str) -> None:
        packages.check_installed(package)

    def on_import(self, arrays: Sequence[Array], package: str) -> Message:
        packages.interpreter_module(package)
        facts = {"python": platform.python_version(), "numpy": np.__version__, "machine": platform.machine()}
        return Message({"runtime": packages.runtime_name(package), **facts})

    def on_is_linked(self, arrays: Sequence[Array], backend: str) -> Message:
        from delegatebench.runtime import linked

        return Message({"is_linked": linked.is_linked(backend)})

    def on_model(self, content: Sequence[Array], **place: Any) -> None:
        """The loads that follow are of `content` or of the pieces, if any were sent; otherwise of a file."""
        self.on_close()
        data = b""
        if content:  # Within one process, the caller's own bytes serve.
            data = content[0].base if isinstance(content[0].base, bytes) else content[0].tobytes()
        self._model = ModelFile(content=data, spool=self.take_spool(), **place)
        self.model_inodes, self.resident = self._model.inodes, {"idle": resident_bytes()}
        self.idle_rss_mb = self.idle_rss_mb or peak_rss_mb()

    def on_load(self, arrays: Sequence[Array], job: InterpreterJob) -> Message:
        self.on_close()
        self.runner = runner = InterpreterRunner(self._model, job)
        if job["cache"]:
            from delegatebench.runtime.weight_cache import load_with_cache

            load_with_cache(runner, job["cache"])
        else:
            runner.init_ms = runner.load()
        self.resident["loaded"] = resident_bytes(self.model_inodes)
        return self.on_state()

    def on_load_gpu(self, arrays: Sequence[Array], job: GpuJob) -> Message:
        from delegatebench.runtime.gpu import GpuRunner

        self.on_close()
        self.runner = runner = GpuRunner(job)
        runner.init_ms = runner.load(self._model.as_bytes())
        self.resident["loaded"] = resident_bytes()
        return self.on_state()

    def on_load_micro(self, arrays: Sequence[Array], arena_bytes: int) -> None:
        from delegatebench.runtime.micro import MicroRunner

        self.on_close()
        self.runner = MicroRunner(self._model.as_bytes(), arena_bytes)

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
