"""How alike a candidate's outputs are to the original's, by the measure of `gate`."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

from delegatebench.config.binding import Binding
from delegatebench.errors import DelegateBenchError
from delegatebench.evaluate.closeness import surveyed
from delegatebench.evaluate.layers import exposed_interface
from delegatebench.evaluate.paired import Caller, Callers, answers
from delegatebench.evaluate.subject import Subject
from delegatebench.evaluate.survey import Survey
from delegatebench.inputs.feeds import Blank, Feed
from delegatebench.inputs.real_values import is_real
from delegatebench.model import Array, Model
from delegatebench.notices import Notice
from delegatebench.results.scores import Closeness
from delegatebench.verify.criteria import ERROR_ELSEWHERE, MIN_SIMILARITY
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.likeness import Likeness

BROKEN = 2.0  # The error beside a new NaN or Inf.
ANY_NUMBERS = math.nextafter(BROKEN, 0)


class HeldOut(NamedTuple):
    closeness: Closeness
    notices: list[Notice]

    @property
    def error(self) -> float:
        return BROKEN if self.closeness.similarity is None else 1 - self.closeness.similarity

    @property
    def accuracy_drop(self) -> float:
        return round(-self.closeness.accuracy.difference, 12) if self.closeness.accuracy else 0


class WeightedBlank(NamedTuple):
    feed: Blank
    weight: float  # The error that the samples may have, over that which it may.


class _Remembering(Caller):
    """The original answers a sample once, however many candidates are held against it."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._answers: dict[tuple[tuple[int, ...], str], Future[list[Array]]] = {}

    def submit(self, binding: Binding, real: Sequence[Array], sample: str) -> Future[list[Array]]:
        key = tuple(tensor.index for tensor in binding.entry.subgraph.outputs), sample
        if key not in self._answers:
            self._answers[key] = self._caller.submit(binding, real, sample)
        return self._answers[key]


class Grader:
    def __init__(
        self,
        subject: Subject,
        original: Subject,
        feed: Feed,
        callers: Callers,
        blank: WeightedBlank | None = None,
    ) -> None:
        """A candidate takes the place of `subject`'s model."""
        self._subject, self._original, self._feed, self._callers = subject, original, feed, callers
        self._remembered, self._blank = _Remembering(callers.reference), blank

    def error(self, model: Model, indices: Sequence[int], activity: str = "") -> float:
        """1 less the similarity."""
        return self._error(self._callers.model, model, self._feed, indices, activity)

    def blank_error(self, model: Model) -> float:
        """On the scale of the samples' error."""
        return self._blank_error(self._callers.model, model)

    def errors(self, models: Iterable[Model], indices: Sequence[int]) -> Iterator[float]:
        """On the samples or the blank, whichever is worse.

        Two at a time, since the original's worker is idle once it has answered these samples.
        """
        own, spare = self._callers
        callers = [own, spare] if own.engine == spare.engine else [own]
        pending, threads = deque[Future[float]](), ThreadPoolExecutor(len(callers))
        try:
            for caller, model in zip(cycle(callers), models):
                if len(pending) == len(callers):
                    yield pending.popleft().result()
                pending.append(threads.submit(self._worse_error, caller, model, indices))
            yield from (each.result() for each in pending)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _worse_error(self, caller: Caller, model: Model, indices: Sequence[int]) -> float:
        return max(self._error(caller, model, self._feed, indices), self._blank_error(caller, model))

    def _blank_error(self, caller: Caller, model: Model) -> float:
        return self._blank.weight * self._error(caller, model, self._blank.feed, [0, 1]) if self._blank else 0

    def _error(
        self, caller: Caller, model: Model, feed: Feed, indices: Sequence[int], activity: str = ""
    ) -> float:
        interface = self._interface(model)
        likeness = Likeness(interface, is_generated=False)
        exposed = exposed_interface(interface, likeness.behind)
        tensors = [tensor.index for tensor in exposed.model.entry.subgraph.outputs]
        callers = Callers(caller, self._remembered)
        for each in answers(callers, exposed, feed, indices, activity):
            likeness.add(dict(zip(tensors, zip(each.model, each.reference, strict=True), strict=True)))
        return BROKEN if (error := likeness.error) is None else error

    def held_out(self, model: Model, indices: Sequence[int], *, needs_labels: bool) -> HeldOut:
        interface = self._interface(model)
        survey = Survey(interface, self._feed)
        survey.run_on(self._callers, indices, needs_labels=needs_labels)
        subject = replace(self._subject, binding=interface.model)
        return HeldOut(surveyed(subject, self._original, survey), list(survey.notices))

    def _interface(self, model: Model) -> Interface:
        ends = self._original.binding.entry.subgraph
        binding = replace(self._subject.binding, model=model)
        return Interface(binding, self._original.binding, range(len(ends.inputs)), range(len(ends.outputs)))


def allowed_elsewhere(budget: float) -> float:
    """A few samples show only a large loss."""
    return min(ANY_NUMBERS, max(1 - MIN_SIMILARITY, ERROR_ELSEWHERE * budget))


def allowed_on_blank(budget: float) -> float:
    """The real sample beside it halves the error."""
    return allowed_elsewhere(budget) / 2


def usable_blank(original: Subject, feed: Feed) -> Blank | None:
    """None if no input has real values, or if the original does not run on zeros."""
    if not any(map(is_real, original.binding.input_tensors)):
        return None
    try:
        with original.start() as worker:
            worker.outputs(original.engine, original.binding, list(blank := Blank(feed)))
    except DelegateBenchError:
        return None
    return blank
