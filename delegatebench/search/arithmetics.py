"""A file is run in float32 and in fp16, whichever config it was fixed for. It must be no worse in any."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

from delegatebench.errors import DelegateBenchError
from delegatebench.evaluate.bindings import on_default_delegate, without_caches
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.calls import Calls, calls_are_independent
from delegatebench.model import Array, DType, Model
from delegatebench.progress import announce
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import may_drift, uses_fp16
from delegatebench.verify.criteria import REWRITE_IN_FP16, REWRITE_ON_ENGINE
from delegatebench.verify.worsening import how_worse


class KnownCall(NamedTuple):
    name: str
    inputs: Sequence[Array]
    truth: Sequence[Array]  # The original's outputs on the reference.
    is_stress: bool = False


@dataclass(eq=False)
class EngineTrial:
    """One engine under one config, with the original as its subject."""

    subject: Subject
    samples: Sequence[Sequence[KnownCall]]  # Each run of them starts on a fresh model.
    is_lossy: bool
    has_run: bool = False  # The last candidate.
    _before: dict[int, Sequence[Array]] = field(default_factory=dict)  # The original's outputs, by call.
    _original_fails: bool = False  # Then it has nothing to lose.

    @property
    def title(self) -> str:
        who = "numpy's emulation of " if self.subject.engine == "numpy" else ""
        precision = "fp16" if uses_fp16(self.subject.binding) else "float32"
        return f"{who}{self.subject.config.backend} in {precision}"

    def fault(self, model: Model, ahead: Future[Calls] | None = None) -> str | None:
        """The original is asked only where the model is off the truth, to learn whether it was too."""
        calls, self.has_run = list(chain(*self.samples)), False
        if self._original_fails:
            return None
        announce(f"Checking the rewritten model on {self.title}")
        try:
            after = ahead.result() if ahead else self.outputs(self.subject.start(), model, self.samples)
        except DelegateBenchError as error:
            return f"on {self.title}: {error}" if self._original_runs(range(len(calls))) else None
        doubted = [n for n, call in enumerate(calls) if self._how_worse(call, call.truth, after[n])]
        self.has_run = self._original_runs(doubted)
        for n in doubted if self.has_run else ():
            if how := self._how_worse(calls[n], self._before[n], after[n]):
                return f"on {self.title}, with {calls[n].name}, the outputs were {how}"
        return None

    def outputs(self, worker: Worker, model: Model, runs: Sequence[Sequence[KnownCall]]) -> Calls:
        """It ends the worker."""
        binding, engine = replace(self.subject.binding, model=model), self.subject.engine
        with worker:
            return [each for run in runs for each in worker.outputs(engine, binding, [c.inputs for c in run])]

    def _how_worse(self, call: KnownCall, old: Sequence[Array], new: Sequence[Array]) -> str | None:
        binding = self.subject.binding
        allowed = REWRITE_IN_FP16 if call.is_stress or uses_fp16(binding) else REWRITE_ON_ENGINE
        # Correct engines round integers differently, and that grows. The check of each node judges those.
        drifts = self.is_lossy or may_drift(binding)
        return how_worse(binding.entry.subgraph, call.truth, old, new, None if drifts else allowed)

    def _original_runs(self, wanted: Iterable[int]) -> bool:
        binding, calls = self.subject.binding, list(chain(*self.samples))
        if numbers := [n for n in wanted if n not in self._before]:
            runs: Sequence[Sequence[KnownCall]] = [[calls[n] for n in numbers]]
            if not calls_are_independent(binding):
                numbers, runs = list(range(len(calls))), self.samples
            try:
                outputs = self.outputs(self.subject.start(), binding.model, runs)
                self._before.update(zip(numbers, outputs, strict=True))
            except DelegateBenchError:
                self._original_fails = True
        return not self._original_fails


@contextmanager
def running_ahead(trials: Sequence[EngineTrial], model: Model) -> Iterator[dict[EngineTrial, Future[Calls]]]:
    """The trials run the model, one after another, while the caller does other work."""
    with ExitStack() as stack:
        thread = ThreadPoolExecutor(1)
        stack.callback(thread.shutdown)  # After the workers have been ended, so that it need not wait.
        workers = {each: stack.enter_context(each.subject.start()) for each in trials}
        stack.callback(thread.shutdown, wait=False, cancel_futures=True)
        yield {each: thread.submit(each.outputs, workers[each], model, each.samples) for each in trials}


def arithmetics(
    subjects: Sequence[Subject], samples: Sequence[Sequence[KnownCall]], *, is_lossy: bool
) -> list[EngineTrial]:
    """This host's XNNPACK in both precisions, and each subject's own engine where that adds something."""
    binding, here = subjects[0].binding, Target(timeout=subjects[0].target.timeout)
    usual = [on_default_delegate(binding.config, in_fp16=each) for each in (False, True)]
    has_floats = any(
        tensor.dtype is DType.FLOAT32 for node in binding.reachable_nodes for tensor in node.outputs
    )
    found = [Subject(here, replace(binding, config=config)) for config in usual[: 1 + has_floats]]
    for subject in subjects:
        config = without_caches(subject.config)
        is_usual = not subject.target.is_device and any(
            (config.backend, config.options) == (each.backend, each.options) for each in usual
        )
        if not is_usual and (subject.engine != "numpy" or uses_fp16(subject.binding)):
            found.append(Subject(subject.target, replace(subject.binding, config=config)))
    return [EngineTrial(each, samples, is_lossy) for each in found]
