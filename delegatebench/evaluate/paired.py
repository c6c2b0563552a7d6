"""Running two models over the same samples, at the same time, with only a few samples in memory."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from delegatebench.config.binding import Binding
from delegatebench.errors import DelegateBenchError
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.checking import extents
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.feeds import Feed
from delegatebench.inputs.generators import Calibrated
from delegatebench.inputs.real_values import to_real, to_stored
from delegatebench.inputs.samples import DataFeed
from delegatebench.model import Array
from delegatebench.progress import advance
from delegatebench.targets.worker import Worker
from delegatebench.verify.fidelity.interface import Interface

_IN_FLIGHT = 4
_ANNOUNCEMENTS = 200


class Caller:
    """A worker that takes and gives real values. Its calls run in turn, on a thread of its own."""

    def __init__(self, worker: Worker, engine: str, thread: ThreadPoolExecutor) -> None:
        self.worker, self.engine, self._thread = worker, engine, thread
        self._opened: Binding | None = None

    def submit(self, binding: Binding, real: Sequence[Array], sample: str) -> Future[list[Array]]:
        return self._thread.submit(self._call, binding, real, sample)

    def _call(self, binding: Binding, real: Sequence[Array], sample: str) -> list[Array]:
        try:
            inputs = stored_inputs(binding, real)
            if self._opened is not binding:
                self.worker.open(self.engine, binding, inputs)
                self._opened = binding
            outputs = self.worker.call(inputs, binding.config.signature)
        except DelegateBenchError as error:
            where = f", on {sample}" if self._opened is binding else ""
            raise type(error)(f"{binding.model.source.label}{where}: {error}") from error
        return list(map(to_real, outputs, binding.entry.subgraph.outputs))


class Callers(NamedTuple):
    model: Caller
    reference: Caller


@dataclass(frozen=True)
class Answers:
    """To one sample, in real values. Outputs are in the model's order, and inputs in the reference's."""

    index: int
    inputs: Sequence[Array]
    model: Sequence[Array]
    reference: Sequence[Array]


def shared_feed(interface: Interface, dataset: Dataset | None, generated: int) -> Feed:
    """The reference's input says how a file is read, so that both models get the same real values."""
    if dataset:
        return DataFeed(dataset, interface.reference)
    return Calibrated(interface.reference, interface.model_input_forms, generated)


def stored_inputs(binding: Binding, real: Sequence[Array]) -> list[Array]:
    """The two models may differ in axes of one, and a sample may resize an input."""
    return [
        to_stored(
            value.reshape(tensor.shape) if extents(value.shape) == extents(tensor.shape) else value, tensor
        )
        for value, tensor in zip(real, binding.input_tensors, strict=True)
    ]


@contextmanager
def start_callers(model: Subject, reference: Subject) -> Iterator[Callers]:
    with ExitStack() as stack:

        def started(subject: Subject) -> Caller:
            worker, thread = stack.enter_context(subject.start()), ThreadPoolExecutor(1)
            stack.callback(thread.shutdown, wait=False, cancel_futures=True)
            return Caller(worker, subject.engine, thread)

        yield Callers(started(model), started(reference))


def answers(
    callers: Callers, interface: Interface, samples: Feed, indices: Sequence[int], activity: str
) -> Iterator[Answers]:
    pending: deque[tuple[int, list[Array], Future[list[Array]], Future[list[Array]]]] = deque()

    def oldest() -> Answers:
        index, real, model, reference = pending.popleft()
        ours, theirs = model.result(), reference.result()
        return Answers(index, real, ours, [theirs[position] for position in interface.outputs])

    for done, index in enumerate(indices):
        if activity and not done % -(-len(indices) // _ANNOUNCEMENTS):
            advance(activity, done, len(indices))
        real, name = samples.real(index), samples.name(index)
        model = callers.model.submit(interface.model, [real[n] for n in interface.inputs], name)
        pending.append((index, real, model, callers.reference.submit(interface.reference, real, name)))
        if len(pending) >= _IN_FLIGHT:
            yield oldest()
    while pending:
        yield oldest()
