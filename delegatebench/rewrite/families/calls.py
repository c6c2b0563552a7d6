"""The nodes of a subgraph, in place of the node that calls it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from delegatebench.analysis.facts import KnownValues, NotKnownError, with_tensor_table
from delegatebench.analysis.loops import trip_count
from delegatebench.analysis.op_groups import FILLS
from delegatebench.analysis.walk import Pass, Passes, walk
from delegatebench.model import Node, Op, Subgraph, Tensor
from delegatebench.model.editor import may_change_state
from delegatebench.rewrite.declaration import MOST_UNROLLED_NODES, rewrite
from delegatebench.rewrite.draft import Draft
from delegatebench.rewrite.preconditions import OpenSizeError, PreconditionError, require
from delegatebench.rewrite.sizes.extents import count_open, with_extent
from delegatebench.rewrite.sizes.inference import Sizes

_RANDOM = {*FILLS, Op.MULTINOMIAL} - {Op.FILL}  # Each node has a generator of its own.


def _require_copyable(body: Subgraph) -> None:
    require(not any(tensor.is_variable for tensor in body.tensors), "its subgraph has a variable")
    require(not any(tensor.sparsity for tensor in body.tensors), "its subgraph has sparse weights")
    require(
        not any(tensor.block_quantization for tensor in body.tensors), "its subgraph has blockwise weights"
    )
    require(
        not any(node.intermediates for node in body.nodes), "its subgraph has a quantized recurrent layer"
    )


def _inferred(body: Subgraph, arguments: Sequence[Tensor], draft: Draft) -> Pass:
    model, shapes = draft.workspace.model, tuple(tensor.shape for tensor in arguments)
    passes: Passes = defaultdict(dict)
    walk(replace(model, subgraphs=with_extent(model.subgraphs, body.index, body)), body.index, shapes, passes)
    return passes[body.index][shapes]


@rewrite(
    "composite.inline",
    ops=[Op.STABLEHLO_COMPOSITE],
    pattern="A composite",
    replacement="The nodes of its decomposition",
    any_size=True,
)
def inline(node: Node, draft: Draft) -> list[Tensor]:
    body = draft.workspace.model.subgraphs[node.options.decomposition_subgraph_index]
    shapes = [[tensor.shape for tensor in tensors] for tensors in (body.inputs, node.present_inputs)]
    require(shapes[0] == shapes[1], "its decomposition is also called with other shapes")
    _require_copyable(body)
    copies = dict(zip((tensor.index for tensor in body.inputs), node.present_inputs, strict=True))
    arguments = {index: draft.shape(tensor) for index, tensor in copies.items()}
    free = {(index, axis) for index, shape in arguments.items() for axis in range(len(shape))}
    inferred = _inferred(body, node.present_inputs, draft).shapes
    sizes = Sizes(
        body.nodes, arguments, {t.index for t in body.tensors if inferred[t.index] != t.shape}, free
    )
    for tensor in body.outputs:
        if count_open(sizes.of(tensor)) and (writer := body.producer(tensor)) and writer.op is Op.SLICE:
            raise OpenSizeError  # It would write the node's own output, which it resizes only under a -1.

    def copy(tensor: Tensor) -> Tensor:
        if tensor.index not in copies:
            copies[tensor.index] = (
                draft.constant(tensor.value(), tensor)
                if tensor.is_constant
                else draft.tensor(tensor, sizes.of(tensor), shape_signature=tensor.shape_signature)
            )
        return copies[tensor.index]

    for inner in body.nodes:
        inputs = [tensor and copy(tensor) for tensor in inner.inputs]
        draft.add(inner.kind, inputs, list(map(copy, inner.outputs)), like=inner)
    return list(map(copy, body.outputs))


@rewrite(
    "loop.unroll",
    ops=[Op.WHILE],
    pattern="A WHILE with a constant number of trips, as a Keras LSTM or GRU becomes",
    replacement="The nodes of its body, once for each trip, with the counters worked out",
    any_size=True,
    most_nodes=MOST_UNROLLED_NODES,
)
def unroll(node: Node, draft: Draft) -> list[Tensor]:
    model = draft.workspace.model
    condition = model.subgraphs[node.options.cond_subgraph_index]
    body = model.subgraphs[node.options.body_subgraph_index]
    if (trips := trip_count(model, draft.workspace.graph, node)) is None:
        raise PreconditionError("its number of trips is not a constant")
    require(trips <= MOST_UNROLLED_NODES, f"it makes over {MOST_UNROLLED_NODES:,} trips")
    inner = (*condition.nodes, *body.nodes)
    require(not any(map(may_change_state, inner)), "it calls another subgraph, or may change state")
    require(not any(each.op in _RANDOM for each in inner), "it draws random numbers")
    _require_copyable(body)
    draft.require_one_size(*node.present_inputs)
    carried, unroller = list(node.present_inputs), _Unroller(body, draft)
    for _ in range(trips):
        carried = unroller.trip(carried)
    return [
        _written_out(new, draft) if new.is_constant and old.index in draft.workspace.outputs else new
        for old, new in zip(node.outputs, carried, strict=True)
    ]


def _written_out(counter: Tensor, draft: Draft) -> Tensor:
    """A graph's output needs a node that writes it."""
    return draft.op(Op.RESHAPE, [counter, draft.integers(counter.shape)], draft.tensor(counter))


class _Unroller:
    """Shapes are inferred anew for each trip, since they may follow from its counter."""

    def __init__(self, body: Subgraph, draft: Draft) -> None:
        self.body, self.draft = body, draft
        self.constants: dict[int, Tensor] = {}
        self.made: dict[object, list[Tensor]] = {}  # So that what every trip computes alike is made once.

    def trip(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        facts = self._facts(arguments)
        copies = dict(zip((tensor.index for tensor in self.body.inputs), arguments, strict=True))
        for node in self.body.nodes:
            if all(0 in (facts.shapes[tensor.index] or ()) for tensor in node.outputs):
                continue
            results = self._counted(node, facts) or self._copied(node, facts, copies)
            copies.update(zip((tensor.index for tensor in node.outputs), results, strict=True))
        return [self._copy_of(tensor, copies) for tensor in self.body.outputs]

    def _facts(self, arguments: Sequence[Tensor]) -> KnownValues:
        tensors = list(self.body.tensors)
        for tensor, argument in zip(self.body.inputs, arguments, strict=True):
            tensors[tensor.index] = replace(tensor, shape=argument.shape, data=argument.data)
        inference = _inferred(with_tensor_table(self.body, tuple(tensors)), arguments, self.draft)
        require(not inference.failures, "the shapes in its body do not fit each other")
        require(None not in inference.shapes, "a size in its body depends on the data")
        return inference.facts

    def _counted(self, node: Node, facts: KnownValues) -> list[Tensor] | None:
        """Integers that follow from the counters and the shapes, as constants."""
        if all(tensor.dtype.numpy.kind in "bi" and not tensor.quantization for tensor in node.outputs):
            with suppress(NotKnownError):
                return [self.draft.constant(facts.value(tensor), tensor) for tensor in node.outputs]
        return None

    def _copied(self, node: Node, facts: KnownValues, copies: dict[int, Tensor]) -> list[Tensor]:
        operands = node.inputs
        if node.op is Op.CONCATENATION:  # The first and the last trip join an empty slice to the results.
            operands = tuple(t for t in node.present_inputs if 0 not in (facts.shapes[t.index] or ()))
        inputs = [tensor and self._copy_of(tensor, copies) for tensor in operands]
        key = node.index, tuple(tensor and tensor.index for tensor in inputs)
        if key not in self.made:
            self.made[key] = [self.draft.tensor(t, facts.shapes[t.index] or ()) for t in node.outputs]
            self.draft.add(node.kind, inputs, self.made[key], like=node)
        return self.made[key]

    def _copy_of(self, tensor: Tensor, copies: dict[int, Tensor]) -> Tensor:
        if not tensor.is_constant:
            require(tensor.index in copies, "its body computes with an empty tensor")
            return copies[tensor.index]
        if tensor.index not in self.constants:
            self.constants[tensor.index] = self.draft.constant(tensor.value(), tensor)
        return self.constants[tensor.index]
