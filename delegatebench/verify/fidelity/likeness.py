"""The similarity of each output of two models.

A softmax, a sigmoid or a pick turns a small change near a tie into a large one, and hides any change far from
a tie. So where one decides an output, the values that it reads are judged as well.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from delegatebench.analysis.op_groups import PICKING_OPS
from delegatebench.inputs.checking import extents
from delegatebench.inputs.real_values import is_real, quantized_form, to_real
from delegatebench.model import Array, Node, Op, Subgraph, Tensor
from delegatebench.results.scores import OutputKind, OutputSimilarity, least_alike
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.similarity import Reading, SimilarityTally, forgives_gain
from delegatebench.verify.kinds import SQUASHING, output_kind, source_node

_DECIDING = (*SQUASHING, *PICKING_OPS)
_SAME = 1 - 1e-8
_ROUNDING = 0.01


class Likeness:
    """`behind` are the tensors that must be exposed: the model's, each with the reference's."""

    def __init__(self, interface: Interface, *, is_generated: bool, kind: OutputKind | None = None) -> None:
        self._interface, self._is_generated, self._kind = interface, is_generated, kind
        ours, theirs = interface.model.entry.subgraph, interface.reference.entry.subgraph
        self._ends = [(ours.outputs[n], theirs.outputs[other]) for n, other in enumerate(interface.outputs)]
        self._read = [list(_read_by_decider(ours, a, theirs, b)) for a, b in self._ends]
        self.behind = {each.ours: each.theirs for found in self._read for each in found}
        self._direct = [self._tally(a, b) for a, b in self._ends]
        self._behind = {
            each: self._tally(each.ours, each.theirs, each.reader) for found in self._read for each in found
        }

    def add(self, values: Mapping[int, tuple[Array, Array]]) -> None:
        """Both sides' real values, by the index of the model's tensor."""
        for (tensor, _), tally in zip(self._ends, self._direct, strict=True):
            tally.add(*values[tensor.index])
        for read, tally in self._behind.items():
            ours, theirs = values[read.ours.index]
            tally.add(ours * read.betas[0], theirs * read.betas[1])

    @property
    def error(self) -> float | None:
        """The largest `SimilarityTally.error`. A pick's near ties do not count, where its values are seen."""
        direct = zip(self._direct, self._read, strict=True)
        tallies = [tally for tally, read in direct if not read or tally.reading.kind != "choices"]
        errors = [tally.error for tally in (*tallies, *self._behind.values())]
        return None if None in errors else max(filter(None, errors), default=0)

    def figures(self) -> Iterator[OutputSimilarity]:
        for name, tally, read in zip(
            self._interface.model.entry.output_names, self._direct, self._read, strict=True
        ):
            direct, behind = (
                tally.figures(name),
                least_alike(self._behind[each].figures(name) for each in read),
            )
            # Other picks from the same values are the pick's own doing. Otherwise they may be near ties.
            may_be_ties = behind and direct.kind == "choices" and (behind.similarity or 0) <= _SAME
            if not behind or (least_alike([direct, behind]) is direct and not may_be_ties):
                yield direct
            else:
                found = {"similarity": behind.similarity, "interval": behind.interval}
                yield direct.model_copy(update=found | {"is_part": False, "is_behind": True})

    def _tally(self, ours: Tensor, theirs: Tensor, reader: Op | None = None) -> SimilarityTally:
        reference, graph = self._interface.reference, self._interface.reference.entry.subgraph
        kind = self._kind or output_kind(reference, theirs)
        if reader:
            kind = "probabilities" if kind == "probabilities" else "map"
        # Without data, the model's own range is all that says how large the values usually are.
        own = quantized_form(self._interface.model.entry.subgraph, ours) if self._is_generated else None
        form = quantized_form(graph, theirs) or own
        reading = Reading(
            graph,
            theirs,
            kind,
            form.scale if form else 0,
            self._is_generated,
            not reader and forgives_gain(reference, theirs, kind),
            reader if reader in SQUASHING else None,
        )
        return SimilarityTally(reading)


def has_another_end(interface: Interface, position: int) -> bool:
    """Whether a softmax or a sigmoid came, went or changed, which moves every score and no top-1."""
    ours, theirs = interface.model.entry.subgraph, interface.reference.entry.subgraph
    ends = (
        source_node(ours, ours.outputs[position]),
        source_node(theirs, theirs.outputs[interface.outputs[position]]),
    )
    first, second = (
        (node.op, _beta(node)) if node and node.op in (*SQUASHING, Op.LOG_SOFTMAX) else None for node in ends
    )
    return first != second


class _Read(NamedTuple):
    ours: Tensor
    theirs: Tensor
    reader: Op
    betas: tuple[float, float]


def _beta(node: Node) -> float:
    return float(node.options.beta) if node.op is Op.SOFTMAX else 1.0


def _pick_alike(first: Node, second: Node) -> bool:
    """Whether their settings and constants, such as anchors, are the same but for rounding."""
    ours, theirs = (
        [to_real(each.value(), each) for each in node.present_inputs if each.is_constant]
        for node in (first, second)
    )
    return first.attributes() == second.attributes() and all(
        a.shape == b.shape and np.abs(a - b).max(initial=0) <= _ROUNDING * np.abs(b).max(initial=0)
        for a, b in zip(ours, theirs, strict=False)
    )


def _read_by_decider(ours: Subgraph, a: Tensor, theirs: Subgraph, b: Tensor) -> Iterator[_Read]:
    first, second = source_node(ours, a), source_node(theirs, b)
    if not (first and second and first.kind == second.kind and first.kind in _DECIDING):
        return
    if first.kind in PICKING_OPS and not _pick_alike(first, second):
        return
    for x, y in zip(first.present_inputs, second.present_inputs, strict=False):
        is_computed = ours.producer(x) and theirs.producer(y)
        if is_computed and is_real(x) and is_real(y) and extents(x.shape) == extents(y.shape):
            yield _Read(x, y, first.op, (_beta(first), _beta(second)))
            yield from _read_by_decider(ours, x, theirs, y)
