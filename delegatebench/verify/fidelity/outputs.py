"""The figures of each output of a model against another's, gathered one sample at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.inputs.checking import extents
from delegatebench.inputs.real_values import is_quantized, is_real, quantized_form
from delegatebench.model import Array
from delegatebench.results.accuracy import AccuracyOutput
from delegatebench.results.diff import OutputFigures
from delegatebench.verify.fidelity.collapse import CollapseWatch
from delegatebench.verify.figures import Compared, compare_outputs, output_figures
from delegatebench.verify.tolerance import relative, squared_error


class OutputTally:
    """Both sides' outputs are real values, in the order of the binding's."""

    def __init__(self, binding: Binding) -> None:
        self._binding, graph = binding, binding.entry.subgraph
        forms = [quantized_form(graph, tensor) for tensor in graph.outputs]
        self._watches = [CollapseWatch(form.scale if form else None) for form in forms]
        self._worst: list[Compared] = []
        self._squares = np.zeros((len(forms), 2))  # Of the error, and of the reference.
        self._tops = np.zeros((len(forms), 2))
        self._count = 0

    def add(self, model: Sequence[Array], reference: Sequence[Array]) -> float:
        """Returns the relative L2 error of the output that is furthest off."""
        pairs = zip(model, reference, strict=True)
        reference = [b.reshape(a.shape) if extents(a.shape) == extents(b.shape) else b for a, b in pairs]
        compared = list(compare_outputs(self._binding, self._in_steps(model), self._in_steps(reference)))
        self._worst = list(map(worse, self._worst, compared)) if self._worst else compared
        self._count += 1
        for position, (tensor, found) in enumerate(
            zip(self._binding.entry.subgraph.outputs, compared, strict=True)
        ):
            self._tops[position] += (found.top1 or 0, found.top5 or 0)
            if not is_real(tensor):
                continue
            if found.difference.mismatch:
                self._squares[position, 0] = math.inf
                continue
            ours, theirs = model[position], reference[position]
            self._squares[position] += squared_error(ours, theirs)
            self._watches[position].add(ours, theirs)
        return max((found.difference.relative_l2 for found in compared), default=0)

    @property
    def mended(self) -> list[str]:
        """The outputs at which the reference has NaN, Inf or one value, and the model does not."""
        return [
            name
            for name, watch, worst in zip(
                self._binding.entry.output_names, self._watches, self._worst, strict=True
            )
            if watch.is_only_reference_flat or (any(worst.not_finite[2:]) and not any(worst.not_finite[:2]))
        ]

    def worst_figures(self) -> tuple[OutputFigures, ...]:
        return tuple(output_figures(self._binding, [self._worst]))

    def figures(self) -> Iterator[AccuracyOutput]:
        for position, worst in enumerate(self.worst_figures()):
            top1, top5 = (self._tops[position] / self._count).tolist()
            error = relative(*self._squares[position])
            is_measure = is_real(self._binding.entry.subgraph.outputs[position]) and math.isfinite(error)
            yield AccuracyOutput(
                **worst.model_dump(exclude={"top1", "top5"}),
                top1=None if worst.top1 is None else top1,
                top5=None if worst.top5 is None else top5,
                error=error if is_measure else None,
                collapse=self._watches[position].collapse(),
            )

    def _in_steps(self, real: Sequence[Array]) -> list[Array]:
        """As the model would store them, unrounded, which is how `diff` measures."""
        return [
            value.astype(np.float64) / tensor.scale + tensor.zero_point if is_quantized(tensor) else value
            for value, tensor in zip(real, self._binding.entry.subgraph.outputs, strict=True)
        ]


def worse(first: Compared, second: Compared) -> Compared:
    """The worst of each figure, so that samples need not be kept."""

    def least(a: float | None, b: float | None) -> float | None:
        return min((figure for figure in (a, b) if figure is not None), default=None)

    a, b = first.difference, second.difference
    difference = replace(
        a,
        max_abs=max(a.max_abs, b.max_abs),
        relative=max(a.relative, b.relative),
        relative_l2=max(a.relative_l2, b.relative_l2),
        steps=None if a.steps is None or b.steps is None else max(a.steps, b.steps),
        mismatch=a.mismatch or b.mismatch,
    )
    nan, inf, reference_nan, reference_inf = map(max, first.not_finite, second.not_finite)
    return Compared(
        difference,
        least(first.cosine, second.cosine),
        least(first.top1, second.top1),
        least(first.top5, second.top5),
        (nan, inf, reference_nan, reference_inf),
    )
