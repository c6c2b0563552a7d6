"""One pass of two models over the samples, and all that it tells about their outputs."""

import heapq
import math
from collections.abc import Iterator

from delegatebench.inputs.data.samples import Samples
from delegatebench.inputs.values import generates_inputs
from delegatebench.notices import Notice
from delegatebench.results.accuracy import WorstSample
from delegatebench.results.scores import DataInfo
from delegatebench.verify.fidelity.classes import ClassTally
from delegatebench.verify.fidelity.input_ranges import InputRanges
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.outputs import OutputTally
from delegatebench.verify.fidelity.runs import Answers, Runners, SampleSource, answers

WORST_SAMPLES = 10


class Survey:
    def __init__(self, interface: Interface, samples: SampleSource) -> None:
        self.interface, self.samples = interface, samples
        self.classes, self.outputs = ClassTally(interface.model, samples), OutputTally(interface.model)
        self.inputs = InputRanges(interface.reference.entry.input_names, interface.model_input_forms)
        self._worst: list[tuple[bool, float, int, tuple[int | None, ...]]] = []
        self._count = 0

    def run(self, runners: Runners, count: int | None = None) -> None:
        """With a count, that many samples, evenly spread."""
        indices = spread(len(self.samples), count or len(self.samples))
        for each in answers(runners, self.interface, self.samples, indices, "Running both models"):
            self.add(each)

    def add(self, each: Answers) -> None:
        self._count += 1
        self.inputs.add(each.inputs)
        error = self.outputs.add(each.model, each.reference)
        label, ours, theirs = classes = self.classes.add(each.index, each.model, each.reference)
        is_lost = ours != theirs and label in (None, theirs)
        push = heapq.heappush if len(self._worst) < WORST_SAMPLES else heapq.heappushpop
        if error:
            push(self._worst, (is_lost, error, -each.index, classes))

    def worst_samples(self) -> Iterator[WorstSample]:
        """Those whose class the model lost come first."""
        for _, error, index, (label, ours, theirs) in sorted(self._worst, reverse=True):
            yield WorstSample(
                name=self.samples.name(-index),
                error=error if math.isfinite(error) else None,
                label=label,
                model=ours,
                reference=theirs,
            )

    @property
    def data(self) -> DataInfo:
        return data_info(self.samples, self._count, self.classes)

    @property
    def notices(self) -> Iterator[Notice]:
        yield from self.samples.notices
        yield from self.classes.notices


def data_info(samples: SampleSource, count: int, classes: ClassTally) -> DataInfo:
    is_data = isinstance(samples, Samples)
    return DataInfo(
        path=str(samples.dataset.path) if isinstance(samples, Samples) else None,
        samples=count,
        generated=not is_data and generates_inputs(samples.binding),
        labels=classes.labels.origin if classes.labels else None,
        readings=tuple(samples.readings),
    )


def spread(total: int, count: int) -> range | list[int]:
    """Data is often sorted by class, so its start is no sample of it."""
    return range(total) if count >= total else [index * total // count for index in range(count)]
