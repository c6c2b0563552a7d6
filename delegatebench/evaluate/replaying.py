"""Chosen nodes on our kernels, each fed the values that it is given in place of its own operands."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from delegatebench.config.binding import Binding
from delegatebench.inputs.calls import calls_are_independent
from delegatebench.kernels.dynamic_range import Scheme
from delegatebench.model import Array, Tensor
from delegatebench.model.editing import with_suppliers
from delegatebench.targets.worker import Worker


@dataclass
class Replayer:
    """One call, for a worker that has the binding open on numpy. Tensors go by their index."""

    worker: Worker
    binding: Binding
    inputs: (
        Sequence[Array] | None
    )  # None if it has been fed these shapes, and every input that is read is given.
    given: Collection[int]
    value_of: Callable[[int], Array]  # Asked only for those that are read.
    scheme: Scheme | None = None
    _all: dict[int, Array] = field(default_factory=dict)

    def values(self, wanted: Iterable[Tensor]) -> dict[int, Array]:
        """Of these at least, unless they are folded. A model with state runs whole, and only once."""
        if not calls_are_independent(self.binding):
            self._all = self._all or self._replay(self.given, None)
            return self._all
        graph = self.binding.entry.subgraph
        producers = (graph.producer(graph.tensors[tensor.index]) for tensor in wanted)
        nodes = with_suppliers(graph, filter(None, producers), self.given)
        read = {tensor.index for node in nodes for tensor in node.present_inputs}
        return self._replay(read.intersection(self.given), [node.index for node in nodes])

    def _replay(self, given: Iterable[int], nodes: list[int] | None) -> dict[int, Array]:
        if self.inputs is not None:
            self.worker.feed(self.inputs, self.binding.config.signature)
        return self.worker.replay({index: self.value_of(index) for index in given}, self.scheme, nodes).values
