"""The lengths of every tensor of a subgraph, at all the sizes that it runs at."""

from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property
from typing import TypeAlias

from delegatebench.analysis.facts import MALFORMED
from delegatebench.analysis.op_groups import LOOPS, SHAPE_READERS, VIEWS
from delegatebench.analysis.prepare import prepare
from delegatebench.model import Model, Node, Op, Subgraph, Tensor
from delegatebench.model.entry import Entry
from delegatebench.rewrite.preconditions import NotApplicableError
from delegatebench.rewrite.sizes.extents import Extent, Extents, Open, count_open, stored_shape
from delegatebench.rewrite.sizes.pins import Pins
from delegatebench.rewrite.sizes.rules import RULES, Operands, lengths_in

Axis: TypeAlias = tuple[int, int]  # A tensor's index, and one of its axes.


def can_be_held(tensor: Tensor) -> bool:
    """Whether a RESHAPE can hold it to its size. One of strings would make the subgraph dynamic."""
    return tensor.dtype.numpy.kind in "biuf" and tensor.size > 0


class Sizes:
    def __init__(
        self,
        nodes: Iterable[Node],
        inputs: Mapping[int, Extents],
        unknown: Set[int] = frozenset(),
        free: Set[Axis] = frozenset(),
    ) -> None:
        """Tensors are given by index. `unknown` ones are sized by data, and `free` axes are never pinned."""
        self.pins, self.unknown, self._free = Pins(), set(unknown), free
        self._shapes: dict[int, Extents] = {}
        self._measured: dict[int, Extents] = {}  # The lengths that a tensor's values follow from.
        self._lengths: dict[int, Extents] = {}  # A tensor's values, where each is a length or a constant.
        for index, shape in inputs.items():
            self._assign(index, shape)
        for node in nodes:
            self._infer(node)

    def of(self, tensor: Tensor) -> Extents:
        return tuple(map(self.pins.resolved, self._shape(tensor)))

    def is_fixed(self, tensor: Tensor) -> bool:
        return tensor.index not in self.unknown and not count_open(self.of(tensor))

    def pin(self, tensor: Tensor) -> None:
        self.pins.pin(self._shape(tensor))

    def _shape(self, tensor: Tensor) -> Extents:
        return self._shapes.get(tensor.index, tensor.shape)

    def _assign(self, index: int, shape: Extents) -> None:
        self._shapes[index] = shape
        if self._free:
            self.pins.leave_free(extent for axis, extent in enumerate(shape) if (index, axis) in self._free)

    def _infer(self, node: Node) -> None:
        operands = node.present_inputs
        lengths = [
            extent for tensor in operands for extent in self._shape(tensor) if isinstance(extent, Open)
        ]
        measured = [extent for tensor in operands for extent in self._measured.get(tensor.index, ())]
        sources = tuple(dict.fromkeys([*lengths, *measured]))
        is_known = all(tensor.is_constant or tensor.index in self._measured for tensor in operands)
        if is_known or node.op in SHAPE_READERS or node.called_subgraphs:
            self._measured.update((tensor.index, sources) for tensor in node.outputs)
        shapes = self._by_rule(node) if sources else [tensor.shape for tensor in node.outputs]
        for tensor, shape in zip(node.outputs, shapes or self._by_any_rule(node, sources), strict=True):
            if tensor.index in self.unknown or stored_shape(shape) != tensor.shape:
                self.unknown.add(tensor.index)
                shape = tuple(map(Open.new, tensor.shape))
                self.pins.leave_free(shape)
            self._assign(tensor.index, shape)
        if is_known or node.op is Op.SHAPE:
            with suppress(NotApplicableError, *MALFORMED):
                if values := lengths_in(self._operands(node)):
                    self._lengths[node.output.index] = values

    def _operands(self, node: Node) -> Operands:
        return Operands(node, self._shape, self.pins, self._lengths)

    def _by_rule(self, node: Node) -> list[Extents] | None:
        try:
            found = RULES[node.kind](self._operands(node))
        except (NotApplicableError, *MALFORMED):
            return None
        shapes = found if isinstance(found, list) else [found] * len(node.outputs)
        return shapes if len(shapes) == len(node.outputs) else None

    def _by_any_rule(self, node: Node, sources: Sequence[Extent]) -> list[Extents]:
        shapes = [tuple(self.pins.derived(n, sources) for n in tensor.shape) for tensor in node.outputs]
        if node.op in VIEWS and node.optional_input(0) and shapes and count_open(shapes[0]):
            self.pins.imply(shapes[0], self._shape(node.input(0)))  # A view keeps the number of values.
        return shapes


class ModelSizes:
    """Of a model whose tensors have the shapes that they run at. `frozen` has the entries of one size."""

    def __init__(self, model: Model, frozen: Set[int] = frozenset()) -> None:
        self.model, self.frozen = model, frozen
        self._entries = {entry.subgraph.index for entry in Entry.every(model)}
        self._found: dict[tuple[int, frozenset[Axis]], Sizes] = {}
        self._resolving: set[int] = set()

    def before(self, index: int, doubted: frozenset[Axis] = frozenset()) -> Sizes:
        """What rewrites may rely on. The `doubted` axes count as open even where the model pins them."""
        if (index, doubted) not in self._found:
            graph = self.model.subgraphs[index]
            self._found[index, doubted] = self._sizes(graph, graph.nodes, index in self.frozen, doubted)
        return self._found[index, doubted]

    def after(self, index: int, nodes: Sequence[Node]) -> Sizes:
        """What these nodes, in place of the subgraph's own, make sure of."""
        return self._sizes(self.model.subgraphs[index], nodes, False, frozenset())

    def _sizes(self, graph: Subgraph, nodes: Sequence[Node], is_frozen: bool, doubted: Set[Axis]) -> Sizes:
        inputs, free = dict[int, Extents](), set(doubted)
        for position, tensor in enumerate(graph.inputs):
            is_held = is_frozen and can_be_held(tensor)
            is_fixed = is_held or self._gets_one_size(graph, position)
            inputs[tensor.index] = tensor.shape if is_fixed else tuple(map(Open.new, tensor.shape))
            free.update((tensor.index, n) for n, each in enumerate(tensor.shape_signature or ()) if each < 0)
        unknown = self._unknown.get(graph.index, set())
        free.update((t.index, axis) for t in graph.inputs if t.index in unknown for axis in range(t.rank))
        return Sizes(nodes, inputs, unknown, free)

    def _gets_one_size(self, graph: Subgraph, position: int) -> bool:
        is_unknown = graph.inputs[position].index in self._unknown.get(graph.index, ())
        if graph.index in self._entries or graph.index in self._resolving or is_unknown:
            return False
        self._resolving.add(graph.index)
        calls = [(self.before(caller), node) for caller, node in self._calls.get(graph.index, ())]
        self._resolving.remove(graph.index)
        # What a loop carries may come to follow the size of any other operand.
        return bool(calls) and all(
            all(map(sizes.is_fixed, node.present_inputs))
            if node.op in LOOPS or len(node.present_inputs) != len(graph.inputs)
            else sizes.is_fixed(node.present_inputs[position])
            for sizes, node in calls
        )

    @cached_property
    def _calls(self) -> dict[int, list[tuple[int, Node]]]:
        calls: dict[int, list[tuple[int, Node]]] = {}
        for graph in self.model.subgraphs:
            for node in graph.nodes:
                for callee in node.called_subgraphs:
                    calls.setdefault(callee, []).append((graph.index, node))
        return calls

    @cached_property
    def _unknown(self) -> dict[int, set[int]]:
        found: dict[int, set[int]] = {}
        for entry in self._entries:
            prepared = prepare(self.model, entry)
            for graph in self.model.reachable_from(entry):
                shapes = prepared.model.subgraphs[graph.index].tensors
                # A callee that entries share may run at another shape for each.
                others = (
                    tensor.index for tensor in graph.tensors if shapes[tensor.index].shape != tensor.shape
                )
                found.setdefault(graph.index, set()).update(prepared.unknown.get(graph.index, ()), others)
        return found
