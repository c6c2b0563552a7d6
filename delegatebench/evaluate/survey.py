"""One pass of two models over the samples, and all that it tells about their outputs."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from delegatebench.evaluate.layers import exposed_interface
from delegatebench.evaluate.paired import Answers, Callers, answers
from delegatebench.inputs.feeds import Feed, evenly
from delegatebench.inputs.values import generates_inputs
from delegatebench.notices import Notice
from delegatebench.results.accuracy import WorstSample
from delegatebench.results.scores import DataInfo
from delegatebench.verify.fidelity.classes import ClassTally, LabelsError
from delegatebench.verify.fidelity.input_ranges import InputRanges
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.likeness import Likeness
from delegatebench.verify.fidelity.outputs import OutputTally

WORST_SAMPLES = 10


class Survey:
    def __init__(self, interface: Interface, samples: Feed, *, is_one_model: bool = False) -> None:
        """Of two models, the worst samples are those whose class was lost, and a similarity is found too."""
        self.interface, self.samples, self._is_one_model = interface, samples, is_one_model
        self.likeness = Likeness(
            interface, is_generated=not samples.dataset and generates_inputs(samples.binding)
        )
        self.classes, self.outputs = ClassTally(interface.model, samples), OutputTally(interface.model)
        self.inputs = InputRanges(interface.reference.entry.input_names, interface.model_input_forms)
        self._worst: list[tuple[bool, float, int, tuple[int | None, ...]]] = []
        self._count = 0

    def run(self, callers: Callers, count: int | None = None, *, needs_labels: bool = False) -> None:
        """Runs every sample through both models, or `count` of them, evenly spread."""
        self.run_on(callers, evenly(len(self.samples), count or len(self.samples)), needs_labels=needs_labels)

    def run_on(self, callers: Callers, indices: Sequence[int], *, needs_labels: bool = False) -> None:
        outputs = len(self.interface.outputs)
        exposed = exposed_interface(self.interface, {} if self._is_one_model else self.likeness.behind)
        tensors = [tensor.index for tensor in exposed.model.entry.subgraph.outputs]
        for each in answers(callers, exposed, self.samples, indices, "Running both models"):
            self._add(replace(each, model=each.model[:outputs], reference=each.reference[:outputs]))
            if not self._is_one_model:
                self.likeness.add(
                    dict(zip(tensors, zip(each.model, each.reference, strict=True), strict=True))
                )
        try:
            self.classes.check_labels()
        except LabelsError as error:
            if needs_labels or (self.samples.dataset and self.samples.dataset.labels is not None):
                raise
            self.classes.drop_labels(error)

    def _add(self, each: Answers) -> None:
        self._count += 1
        self.inputs.add(each.inputs)
        error = self.outputs.add(each.model, each.reference)
        label, ours, theirs = classes = self.classes.add(each.index, each.model, each.reference)
        is_lost = not self._is_one_model and ours != theirs and label in (None, theirs)
        push = heapq.heappush if len(self._worst) < WORST_SAMPLES else heapq.heappushpop
        if error:
            push(self._worst, (is_lost, error, -each.index, classes))

    @property
    def worst_indices(self) -> list[int]:
        return [-index for _, _, index, _ in sorted(self._worst, reverse=True)]

    def worst_samples(self) -> Iterator[WorstSample]:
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
        samples, labels = self.samples, self.classes.labels
        return DataInfo(
            path=str(samples.dataset.path) if samples.dataset else None,
            samples=self._count,
            generated=not samples.dataset and generates_inputs(samples.binding),
            labels=labels.origin if labels else None,
            readings=tuple(samples.readings),
        )

    @property
    def notices(self) -> Iterator[Notice]:
        yield from self.samples.notices
        yield from self.classes.notices
