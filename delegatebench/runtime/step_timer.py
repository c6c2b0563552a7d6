"""Timing each step of a live execution plan, by standing between the runtime and the step's kernel."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_void_p, cast
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any, TypeAlias

from delegatebench.runtime import abi
from delegatebench.runtime.jobs import XNNPACK
from delegatebench.runtime.observer import LiveStep

if TYPE_CHECKING:  # tflite-runtime has none.
    from delegatebench.runtime.operator_log import OperatorLog

# A step's position among those timed, then an operator's position and name within it, or OWN.
Slot: TypeAlias = tuple[int, int, str]
OWN = -1


class StepTimer:
    def __init__(self, steps: Sequence[LiveStep], operators: "OperatorLog | None") -> None:
        self._steps = steps
        self._operators = operators
        self._times: dict[Slot, int] = defaultdict(int)
        self._inside = [0]  # Per open step, the time of those that it called, our own overhead included.

    @contextmanager
    def attached(self) -> Iterator[None]:
        originals = [step.registration.invoke for step in self._steps]
        wrappers = [self._wrapper(position, kernel) for position, kernel in enumerate(originals)]
        if self._operators:
            self._operators.start()
        try:
            for step, wrapper in zip(self._steps, wrappers, strict=True):
                step.registration.invoke = cast(wrapper, c_void_p)
            yield
        finally:
            for step, kernel in zip(self._steps, originals, strict=True):
                step.registration.invoke = kernel
            if self._operators:
                self._operators.stop()

    def measure(self, invoke: Callable[[], object]) -> tuple[dict[Slot, int], int]:
        """Disjoint nanoseconds of one inference, in the order first seen; and those in no timed step."""
        self._times, self._inside = defaultdict(int), [0]
        start = perf_counter_ns()
        invoke()
        return self._times, perf_counter_ns() - start - self._inside[0]

    def _wrapper(self, position: int, address: int) -> Any:
        kernel = abi.Callback(address)
        log = self._operators if self._steps[position].backend == XNNPACK else None

        def timed(context: int, node: int) -> int:
            self._inside.append(0)
            start = perf_counter_ns()
            status: int = kernel(context, node)
            own = perf_counter_ns() - start - self._inside.pop()
            for number, (name, nanoseconds) in enumerate(log.drain() if log else ()):
                self._times[position, number, name] += nanoseconds
                own -= nanoseconds
            self._times[position, OWN, ""] += max(own, 0)
            self._inside[-1] += perf_counter_ns() - start
            return status

        return abi.Callback(timed)
