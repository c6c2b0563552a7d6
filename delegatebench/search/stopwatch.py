"""Quick timings that steer a search. What a report claims comes from a race."""

import math
from contextlib import ExitStack
from dataclasses import replace
from statistics import median

from delegatebench import codes
from delegatebench.engines.engine import ProfileRow
from delegatebench.errors import EngineUnavailableError
from delegatebench.evaluate.bindings import with_model, without_caches
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.values import input_values
from delegatebench.model import Model
from delegatebench.runtime.timing import Budget
from delegatebench.search.racing import SOFTWARE_GPU
from delegatebench.targets.choice import timing_engine
from delegatebench.targets.worker import Worker

_SECS = 0.3  # For each side of a timing, and for a profile.
_SLOW_SECS = 0.05
_LEAST_PAIRS, _MOST_PAIRS = 2, 12
_LEAST_RUNS, _MOST_RUNS = 3, 50


class Stopwatch(ExitStack):
    """It keeps the original open, and times each model in turns with it."""

    def __init__(self, original: Subject) -> None:
        """Raises EngineUnavailableError where the delegate cannot be timed."""
        super().__init__()
        config = without_caches(original.config)
        self._binding, self._engine = (
            replace(original.binding, config=config),
            timing_engine(original.target, config),
        )
        if self._engine == "numpy":
            raise EngineUnavailableError("numpy's time says nothing of a delegate's.")
        self._in_one_thread = config.threads == 1 and config.delegate.runs_on_cpu
        with ExitStack() as stack:
            self._old, self._new = (
                stack.enter_context(original.target.start(self._engine, config)) for _ in "ab"
            )
            self.seconds, self._is_resting = 0.0, False
            self._open(self._old, original.binding.model)
            if any(notice.code == codes.SOFTWARE_ADAPTER for notice in self._old.status().notices):
                raise EngineUnavailableError(SOFTWARE_GPU)
            self.seconds = self._turn(self._old, 0)
            self.push(stack.pop_all())

    @property
    def is_slow(self) -> bool:
        """So that few runs can be afforded, and a first one on the CPU is much like the others."""
        return self.seconds > _SLOW_SECS

    def ratio(self, model: Model) -> float:
        """Its time over the original's."""
        if self._is_resting:
            self._open(self._old, self._binding.model)
            self._is_resting = False
        self._open(self._new, model)
        pairs = min(_MOST_PAIRS, max(_LEAST_PAIRS, math.ceil(_SECS / self.seconds)))
        order, times = [self._new, self._old], {self._old: list[float](), self._new: list[float]()}
        for _ in range(pairs if self._old.driver.can.stay_resident else 1):
            for worker in order:
                times[worker].append(self._turn(worker, _SECS / pairs))
            order.reverse()
        old, new = times.values()
        # The fastest runs are spared by what else the machine does, and neighbours in time by its drift.
        return median([min(new) / min(old), *(b / a for a, b in zip(old, new, strict=True))])

    def profile(self, model: Model) -> list[ProfileRow]:
        self._open(self._new, model, profile=True)
        runs = min(_MOST_RUNS, max(_LEAST_RUNS, math.ceil(_SECS / self.seconds)))
        return self._new.profile(runs, runs * self.seconds)

    def rest(self) -> None:
        """Frees the memory of both models, until the next timing."""
        self._new.driver.unload()
        self._old.driver.unload()
        self._is_resting = True

    def _open(self, worker: Worker, model: Model, *, profile: bool = False) -> None:
        binding = with_model(self._binding, model)
        worker.open(self._engine, binding, input_values(binding), profile=profile)
        if worker.driver.can.stay_resident and not (
            self.is_slow and self._binding.config.delegate.runs_on_cpu
        ):
            worker.invoke()

    def _turn(self, worker: Worker, secs: float) -> float:
        found = worker.sample(Budget(1, secs), in_one_thread=self._in_one_thread)
        if found.summary:
            return (found.summary.latency_ms.min or found.summary.latency_ms.mean or 0) / 1e3 or 1e-9
        return max(1, int(found.own_nanoseconds.min())) / 1e9
