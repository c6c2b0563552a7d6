"""Counting the samples that each of two sides classifies rightly."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.errors import InputError
from delegatebench.inputs.data.labels import Labels
from delegatebench.inputs.feeds import Feed
from delegatebench.inputs.real_values import is_real
from delegatebench.model import Array, Op
from delegatebench.notices import Notice
from delegatebench.results.scores import Accuracy
from delegatebench.verify.kinds import output_kind, sample_shape, source_node

_Z_95 = 1.96
_NO_CLASS = -1
_LEAST_SKILL = 0.1  # Among many classes, a few hits say nothing.


class LabelsError(InputError):
    """The labels are not those of these samples, as the models see them."""


@dataclass(frozen=True)
class ClassOutput:
    """A vector of scores, one score that a threshold splits, or the class itself."""

    position: int
    name: str
    classes: int | None  # None where it gives the class itself.
    threshold: float | None = None

    @classmethod
    def of(cls, binding: Binding) -> "ClassOutput | None":
        """The first output with several scores, or else with one value, for each sample."""
        graph = binding.prepared.model.subgraphs[binding.entry.subgraph.index]
        found = []
        for position, (name, tensor) in enumerate(
            zip(binding.entry.output_names, graph.outputs, strict=True)
        ):
            shape = sample_shape(binding, tensor)
            source = node.op if (node := source_node(graph, tensor)) else None
            if len(shape) > 1 or source in (Op.CUSTOM, Op.TOPK_V2) or tensor.dtype.numpy.kind not in "fiub":
                continue
            if shape and is_real(tensor):
                found.append(cls(position, name, shape[0]))
            elif not shape and len(graph.outputs) == 1 and is_real(tensor):
                found.append(cls(position, name, 2, 0.5 if source is Op.LOGISTIC else 0))
            elif not shape and not is_real(tensor):
                found.append(cls(position, name, None))
        return min(found, key=lambda output: output.classes is None, default=None)

    def choice(self, outputs: Sequence[Array]) -> int:
        """Of tied scores, the first wins."""
        scores = outputs[self.position].ravel()
        if not scores.size or np.isnan(scores).any():
            return _NO_CLASS
        if self.classes is None:
            return int(scores[0])
        return int(scores[: self.classes].argmax() if self.threshold is None else scores[0] > self.threshold)

    def is_in_top5(self, outputs: Sequence[Array], label: int) -> bool:
        scores = outputs[self.position].ravel()[: self.classes]
        ahead = np.count_nonzero(scores > scores[label]) + np.count_nonzero(scores[:label] == scores[label])
        return bool(ahead < 5 and not np.isnan(scores).any())


class ClassTally:
    """Outputs are real values, in the order of the binding's."""

    def __init__(self, binding: Binding, samples: Feed) -> None:
        self.output, self._notices = ClassOutput.of(binding), list[Notice]()
        self._count = self._agreed = 0
        self._top1, self._top5 = Counter[tuple[bool, bool]](), Counter[tuple[bool, bool]]()
        self._offsets = Counter[int]()  # Of the reference's choice from the label.
        self.labels = self._usable(samples)
        outputs = binding.entry.subgraph.outputs
        if (
            self.output
            and not self.labels
            and output_kind(binding, outputs[self.output.position]) in ("embedding", "map")
        ):
            self.output = None

    def add(self, index: int, model: Sequence[Array], reference: Sequence[Array]) -> tuple[int | None, ...]:
        """Returns the label, the model's class and the reference's."""
        if not (output := self.output):
            return None, None, None
        ours, theirs = output.choice(model), output.choice(reference)
        self._count += 1
        self._agreed += ours == theirs != _NO_CLASS
        if not self.labels:
            return None, ours, theirs
        label = int(self.labels.classes[index])
        self._top1[ours == label, theirs == label] += 1
        if abs(theirs - label) <= 1:
            self._offsets[theirs - label] += 1
        if (output.classes or 0) > 5:
            self._top5[output.is_in_top5(model, label), output.is_in_top5(reference, label)] += 1
        return label, ours, theirs

    @property
    def agreement(self) -> float | None:
        return self._agreed / self._count if self._count else None

    @property
    def top1(self) -> Accuracy | None:
        return paired_accuracy(self._top1, self.output.name) if self.output and self._top1 else None

    @property
    def top5(self) -> Accuracy | None:
        return paired_accuracy(self._top5, self.output.name) if self.output and self._top5 else None

    @property
    def notices(self) -> Sequence[Notice]:
        return self._notices

    def check_labels(self) -> None:
        """Refuses labels that fit neither model, by which any two would be equally accurate."""
        if not (self.labels and self.output and (top1 := self.top1)):
            return
        best, offset = max(top1.model, top1.reference), max((-1, 1), key=self._offsets.__getitem__)
        classes = self.output.classes or len(np.unique(self.labels.classes))
        if (shifted := self._offsets[offset] / self._count) > max(0.5, 2 * best):
            raise LabelsError(
                f"the labels seem to be off by one: with {offset:+} on each, the reference would get "
                f"{shifted:.0%} right, and not {top1.reference:.0%}. "
                "A model with a background class counts from that."
            )
        if best < max(_LEAST_SKILL, min(0.6, 2 / classes)):
            raise LabelsError(
                f"the reference itself gets only {top1.reference:.1%} right by {self.labels.origin}, "
                "which is near chance. Check the labels' order and how the samples are normalised."
            )

    def drop_labels(self, why: object) -> None:
        self._notices.append(Notice(codes.NO_LABELS, f"The subfolders were not taken as classes: {why}"))
        self.labels = None
        self._top1.clear()
        self._top5.clear()

    def _usable(self, samples: Feed) -> Labels | None:
        """Labels that the user gave must fit. Subfolders may be something other than classes."""
        labels, output = samples.labels, self.output
        if labels is None:
            return None
        if output is None:
            problem = "no output of the model is a class or a vector of scores."
        elif output.classes and labels.names not in (None, output.classes):
            problem = (
                f'there are {labels.names:,} names, and output "{output.name}" has {output.classes:,} '
                "classes. Give --labels with the classes' numbers, or with all their names in order."
            )
        elif output.classes and (largest := int(labels.classes.max())) >= output.classes:
            sample = samples.name(int(labels.classes.argmax()))
            problem = (
                f'{sample} has class {largest}, and output "{output.name}" has 0 to {output.classes - 1}.'
            )
        else:
            return labels
        if samples.dataset and (given := samples.dataset.labels) is not None:
            raise InputError(f"{given if isinstance(given, Path) else 'labels'}: {problem}")
        self.drop_labels(problem)
        return None


def paired_accuracy(outcomes: Counter[tuple[bool, bool]], output: str) -> Accuracy:
    """Keyed by whether the model, then the reference, was right.

    The interval is Agresti and Min's: Wald's for paired shares, with half a sample added to each outcome.
    """
    count, both = outcomes.total(), outcomes[True, True]
    gained, lost = outcomes[True, False], outcomes[False, True]
    centre, padded = (gained - lost) / (count + 2), count + 2
    reach = _Z_95 * math.sqrt(gained + lost + 1 - (gained - lost) ** 2 / padded) / padded
    return Accuracy(
        model=(both + gained) / count,
        reference=(both + lost) / count,
        difference=(gained - lost) / count,
        interval=(max(-1, centre - reach), min(1, centre + reach)),
        lost=lost,
        gained=gained,
        output=output,
    )
