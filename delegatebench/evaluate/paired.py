"""Running two models over the same samples, at the same time, with only a few samples in memory."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from delegatebench.config.binding import Binding
from delegatebench.errors import DelegateBenchError
from delegatebench.inputs.checking import extents
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.inputs.data.generated import GeneratedSamples
from delegatebench.inputs.data.samples import Samples
from delegatebench.inputs.real_values import to_real, to_stored
from delegatebench.model import Array
from delegatebench.progress import advance
from delegatebench.targets.target import Target
from delegatebench.targets.worker import Worker
from delegatebench.verify.fidelity.interface import Interface

SampleSource: TypeAlias = Samples | GeneratedSamples

_IN_FLIGHT = 4
_ANNOUNCEMENTS = 200


class Runner:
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


class Runners(NamedTuple):
    model: Runner
    reference: Runner


@dataclass(frozen=True)
class Answers:
    """To one sample, in real values. Outputs are in the model's order, and inputs in the reference's."""

    index: int
    inputs: Sequence[Array]
    model: Sequence[Array]
    reference: Sequence[Array]


def sample_source(interface: Interface, dataset: Dataset | None, generated: int) -> SampleSource:
    """The reference's input says how a file is read, so that both models get the same real values."""
    if dataset:
        return Samples(dataset, interface.reference)
    return GeneratedSamples(interface.reference, interface.model_input_forms, generated)


def stored_inputs(binding: Binding, real: Sequence[Array]) -> list[Array]:
    """The two models may differ in axes of one, and a sample may resize an input."""
    return [
        to_stored(
            value.reshape(tensor.shape) if extents(value.shape) == extents(tensor.shape) else value, tensor
        )
        for value, tensor in zip(real, binding.input_tensors, strict=True)
    ]


@contextmanager
def start_runners(target: Target, interface: Interface, engines: tuple[str, str]) -> Iterator[Runners]:
    with ExitStack() as stack:

        def started(engine: str, binding: Binding) -> Runner:
            worker, thread = stack.enter_context(target.start(engine, binding.config)), ThreadPoolExecutor(1)
            stack.callback(thread.shutdown, wait=False, cancel_futures=True)
            return Runner(worker, engine, thread)

        yield Runners(*map(started, engines, (interface.model, interface.reference)))


def answers(
    runners: Runners, interface: Interface, samples: SampleSource, indices: Sequence[int], activity: str
) -> Iterator[Answers]:
    pending: deque[tuple[int, list[Array], Future[list[Array]], Future[list[Array]]]] = deque()

    def oldest() -> Answers:
        index, real, model, reference = pending.popleft()
        ours, theirs = model.result(), reference.result()
        return Answers(index, real, ours, [theirs[position] for position in interface.outputs])

    for done, index in enumerate(indices):
        if not done % -(-len(indices) // _ANNOUNCEMENTS):
            advance(activity, done, len(indices))
        real, name = samples.real(index), samples.name(index)
        model = runners.model.submit(interface.model, [real[n] for n in interface.inputs], name)
        pending.append((index, real, model, runners.reference.submit(interface.reference, real, name)))
        if len(pending) >= _IN_FLIGHT:
            yield oldest()
    while pending:
        yield oldest()
