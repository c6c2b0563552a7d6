"""How far the outputs of two versions of a model are apart, for `compare` and `gate`.

A softmax, a sigmoid or a pick turns a small change near a tie into a large one, and hides any change far from
a tie. So where one decides an output, the scores that it reads are measured as well.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np

from delegatebench.analysis.op_groups import PICKING_OPS
from delegatebench.evaluate.layers import exposed_interface
from delegatebench.evaluate.paired import answers, shared_feed, start_callers
from delegatebench.evaluate.subject import Subject
from delegatebench.evaluate.survey import Survey
from delegatebench.inputs.checking import extents
from delegatebench.inputs.feeds import evenly
from delegatebench.inputs.real_values import is_real, quantized_form
from delegatebench.model import Array, Op, Subgraph, Tensor
from delegatebench.notices import Notice
from delegatebench.results.scores import Closeness
from delegatebench.verify.fidelity.classes import source_node
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.tolerance import relative, squared_error

GENERATED_SAMPLES = 8
MEASURED_SAMPLES = 64
_DECIDING = (Op.SOFTMAX, Op.LOGISTIC, *PICKING_OPS)
_LEAST_STEPS = 4  # Smaller values are mostly rounding.
_SAME_SCORES = 1e-4


@dataclass
class _Distance:
    """Of one tensor: the median sample's error, as a share of the tensor's usual size."""

    least_size: float
    is_centred: bool = False  # A softmax is blind to what all its scores share.
    errors: list[float] = field(default_factory=list)
    sizes: list[float] = field(default_factory=list)

    def add(self, ours: Array, theirs: Array) -> None:
        if not (ours.size or theirs.size):
            return
        if ours.size != theirs.size:
            error, size = math.inf, 1.0
        elif theirs.dtype.kind != "f":
            error, size = float(np.mean(ours.ravel() != theirs.ravel())) ** 2, 1.0
        else:
            if self.is_centred and np.isfinite(ours).all() and np.isfinite(theirs).all():
                ours, theirs = (values - values.mean(-1, keepdims=True) for values in (ours, theirs))
            error, size = (total / theirs.size for total in squared_error(ours, theirs))
        self.errors.append(error)
        self.sizes.append(size)

    @property
    def value(self) -> float:
        if not self.errors:
            return 0
        return relative(median(self.errors), max(float(np.mean(self.sizes)), self.least_size**2))


def measure_closeness(
    subject: Subject, former: Subject, *, count_labels: bool = True
) -> tuple[Closeness, list[Notice]]:
    """Raises UsageError if the two have different inputs or outputs. Labelled data is run in full."""
    model, baseline, dataset = subject.binding, former.binding, subject.dataset
    interface, sides = Interface.of(model, baseline), (subject, former)
    for side in sides:
        side.check_room()
    samples = shared_feed(interface, dataset, GENERATED_SAMPLES)
    survey, count = Survey(interface, samples), len(interface.outputs)
    is_labelled = count_labels and bool(survey.classes.labels)
    ours, theirs = model.entry.subgraph, baseline.entry.subgraph
    ends = [(ours.outputs[n], theirs.outputs[other]) for n, other in enumerate(interface.outputs)]
    # Exposing a tensor may undo a fusion, so accuracy is counted on the models as they are.
    scores = [{} if is_labelled else dict(_scores(ours, a, theirs, b)) for a, b in ends]
    pairs = {a: b for each in scores for a, b in each.items()}
    exposed = exposed_interface(interface, pairs)
    tensors = [ours.tensors[tensor.index] for tensor in exposed.model.entry.subgraph.outputs]
    counterparts = dict(ends) | pairs
    distances = [_distance(theirs, counterparts[tensor], tensor in pairs) for tensor in tensors]
    measured = evenly(len(samples), MEASURED_SAMPLES)
    indices = range(len(samples)) if is_labelled else measured
    with start_callers(*sides) as callers:
        for each in answers(callers, exposed, samples, indices, "Comparing the outputs"):
            survey.add(replace(each, model=each.model[:count], reference=each.reference[:count]))
            if each.index in measured:
                for distance, a, b in zip(distances, each.model, each.reference, strict=True):
                    distance.add(a, b)
    found = {tensor: distance.value for tensor, distance in zip(tensors, distances, strict=True)}
    direct = [found[tensor] for tensor in ours.outputs]
    before = [max(map(found.__getitem__, each), default=0) for each in scores]
    # With the same scores, any difference is the deciding op's own.
    judged = [b if b > _SAME_SCORES else d for b, d in zip(before, direct, strict=True)]
    worst = max(range(count), key=judged.__getitem__, default=None)
    closeness = Closeness(
        data=survey.data,
        engines=(subject.engine, former.engine),
        emulated=any(side.observation().is_emulated for side in sides),
        output=None if worst is None else model.entry.output_names[worst],
        distance=_finite(max(judged, default=0)),
        of_scores=worst is not None and before[worst] > _SAME_SCORES,
        output_distance=_finite(max(direct, default=0)),
        differs=bool(survey.worst_indices),
        agreement=survey.classes.agreement,
        accuracy=survey.classes.top1,
        is_mended=survey.outputs.is_mended,
        collapsed=tuple(_newly_collapsed(survey, [b for _, b in ends])),
    )
    return closeness, [*survey.notices, *(survey.inputs.notices if dataset else ())]


def _finite(distance: float) -> float | None:
    return distance if math.isfinite(distance) else None


def _distance(graph: Subgraph, tensor: Tensor, is_scores: bool) -> _Distance:
    """Before a softmax or a sigmoid, values below 1 are small whatever their usual size."""
    form = quantized_form(graph, tensor)
    readers = {node.op for node in graph.consumers(tensor)} if is_scores else set()
    least = max(_LEAST_STEPS * form.scale if form else 0, 1 if readers & {Op.SOFTMAX, Op.LOGISTIC} else 0)
    return _Distance(least, Op.SOFTMAX in readers)


def _scores(ours: Subgraph, a: Tensor, theirs: Subgraph, b: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """What the op that decides an output reads, in both models."""
    first, second = source_node(ours, a), source_node(theirs, b)
    if not (first and second and first.kind == second.kind and first.kind in _DECIDING):
        return
    for x, y in zip(first.present_inputs, second.present_inputs, strict=False):
        is_computed = ours.producer(x) and theirs.producer(y)
        if is_computed and is_real(x) and is_real(y) and extents(x.shape) == extents(y.shape):
            yield from list(_scores(ours, x, theirs, y)) or [(x, y)]


def _newly_collapsed(survey: Survey, counterparts: Sequence[Tensor]) -> Iterator[str]:
    """Parts of outputs that a much coarser scale than the baseline's has flattened."""
    graph = survey.interface.reference.entry.subgraph
    for output, tensor in zip(survey.outputs.figures(), counterparts, strict=True):
        form, step = quantized_form(graph, tensor), output.collapse and output.collapse.step
        is_coarser = step and (not form or step > _LEAST_STEPS * form.scale)
        if is_coarser and output.collapse and output.collapse.axis is not None:
            yield output.name
