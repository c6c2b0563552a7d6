"""Changing the nodes and tensors of one subgraph."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from delegatebench.errors import ModelError
from delegatebench.model import control_edges
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.editing import is_data, renumbered, used_tensors, with_graph
from delegatebench.model.graph import Model, Node, Signature
from delegatebench.model.ops import Op, OpKind
from delegatebench.model.tensor import Tensor

_MEMORY_PLAN = "OfflineMemoryAllocation"


class Editor(GraphBuilder):
    """A builder that starts from a model. Make any number of edits, then call `finish` once.

        editor = Editor(model)
        shape = editor.constant(node.output.shape)
        editor.replace(node).node(Op.RESHAPE, [node.input(0), shape], node.outputs)
        edited = editor.finish()

    Nodes and tensors keep their indices until `finish`, so the model's own stay valid as arguments. New nodes
    go where `before`, `after` or `replace` last pointed, and at first to the end. An edit costs only as much
    as the nodes that it touches.
    """

    def __init__(self, model: Model, subgraph: int = 0) -> None:
        if _MEMORY_PLAN in model.metadata:
            raise ModelError(
                f"{model.source.label} has a memory plan ({_MEMORY_PLAN}) that an edit would break. "
                "Use the model as it was before it was compiled."
            )
        self._model, self._graph = model, model.subgraphs[subgraph]
        super().__init__(self._graph.name)
        self.tensors, self.nodes = list(self._graph.tensors), list(self._graph.nodes)
        self.outputs = list(self._graph.outputs)
        # Nodes run in order of place: (3, -1, n, 0) is before (3, 0), and (3, 1, n, 0) is after it.
        self._places: dict[int, tuple[int, ...]] = {node.index: (node.index, 0) for node in self.nodes}
        self._cursor: tuple[int, ...] = (len(self.nodes), 0)
        self._removed: set[int] = set()
        self._writers: dict[int, int] = {}
        self._readers: dict[int, set[int]] = defaultdict(set)
        for node in self.nodes:
            self._link(node)

    def producer(self, tensor: Tensor) -> Node | None:
        index = self._writers.get(tensor.index)
        return None if index is None or index in self._removed else self.nodes[index]

    def consumers(self, tensor: Tensor) -> list[Node]:
        readers = self._readers[tensor.index] - self._removed
        return [self.nodes[index] for index in sorted(readers, key=self._places.__getitem__)]

    def before(self, node: Node) -> Self:
        self._cursor = (*self._places[node.index][:-1], -1)
        return self

    def after(self, node: Node) -> Self:
        self._cursor = (*self._places[node.index][:-1], 1)
        return self

    def replace(self, *nodes: Node) -> Self:
        """Removes the nodes. New ones take the place of the last to run, and may write their outputs."""
        self.remove(*nodes)
        return self.before(max(nodes, key=lambda node: self._places[node.index]))

    def move_first(self, *nodes: Node) -> None:
        """They keep their order."""
        self._places.update((node.index, (-1, *self._places[node.index])) for node in nodes)

    def remove(self, *nodes: Node) -> None:
        self._removed.update(node.index for node in nodes)

    def node(
        self, kind: OpKind, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor], **options: Any
    ) -> Node:
        node = super().node(kind, inputs, outputs, **options)
        self._places[node.index] = (*self._cursor, node.index, 0)
        self._link(node)
        return node

    def update_node(self, node: Node, **fields: Any) -> Node:
        """Changes fields of the `Node`, such as `inputs`, `options` or `version`, and keeps the others."""
        node = self.nodes[node.index]
        for tensor in node.present_inputs:
            self._readers[tensor.index].discard(node.index)
        for tensor in node.outputs:
            if self._writers.get(tensor.index) == node.index:
                del self._writers[tensor.index]
        self.nodes[node.index] = node = replace(node, **fields)
        self._link(node)
        return node

    def update_tensor(self, tensor: Tensor, **fields: Any) -> Tensor:
        """Changes fields of the `Tensor` for all its nodes. Giving it `data` makes it a constant."""
        self.tensors[tensor.index] = replace(self.tensors[tensor.index], **fields)
        return self.tensors[tensor.index]

    def rewire(self, old: Tensor, new: Tensor) -> None:
        """The nodes that run after `new` is written read it in place of `old`.

        If `old` is an output, `new` becomes that output and they swap names. An input, a constant or another
        output cannot do that, and `old` then stays the output.
        """
        writer = self.producer(new)
        for node in self.consumers(old):
            if writer is None or self._places[node.index] > self._places[writer.index]:
                inputs = tuple(new if t and t.index == old.index else t for t in node.inputs)
                self.update_node(node, inputs=inputs)
        outputs = [tensor.index for tensor in self.outputs]
        is_input = any(tensor.index == old.index for tensor in self._graph.inputs)
        if writer and old.index in outputs and new.index not in outputs and not is_input:
            self.outputs = [new if tensor.index == old.index else tensor for tensor in self.outputs]
            old_name, new_name = self.tensors[old.index].name, self.tensors[new.index].name
            self.update_tensor(old, name=new_name)
            self.update_tensor(new, name=old_name)

    def remove_dead_nodes(self) -> None:
        """Removes the nodes that reach no output, unless they may change state."""
        needed = {tensor.index for tensor in self.outputs}
        for node in reversed(self.schedule()):
            if may_change_state(node) or any(tensor.index in needed for tensor in node.outputs):
                needed.update(tensor.index for tensor in node.present_inputs)
            else:
                self.remove(node)

    def finish(self) -> Model:
        """The edited model, without the tensors that nothing uses. Signatures and control edges follow."""
        nodes = self.schedule()
        self._check_order(nodes)
        graph = replace(self._graph, tensors=tuple(self.tensors), nodes=nodes, outputs=tuple(self.outputs))
        moved = {old.index: new.index for old, new in zip(self._graph.outputs, self.outputs, strict=True)}
        signatures = [_following(signature, graph.index, {}, moved) for signature in self._model.signatures]
        graph = replace(graph, tensors=used_tensors(graph, signatures))
        positions = {tensor.index: position for position, tensor in enumerate(graph.tensors)}
        signatures = [_following(signature, graph.index, positions, positions) for signature in signatures]
        metadata = {**self._model.metadata, **self._control_edges(nodes)}
        return with_graph(
            replace(self._model, signatures=tuple(signatures), metadata=metadata), renumbered(graph)
        )

    def _link(self, node: Node) -> None:
        self._writers.update((tensor.index, node.index) for tensor in node.outputs)
        for tensor in node.present_inputs:
            self._readers[tensor.index].add(node.index)

    def schedule(self) -> tuple[Node, ...]:
        kept = (node for node in self.nodes if node.index not in self._removed)
        return tuple(sorted(kept, key=lambda node: self._places[node.index]))

    def _check_order(self, nodes: Sequence[Node]) -> None:
        """A failure is a fault in the caller's edits, so it is no ModelError."""
        ready = {tensor.index for tensor in self._graph.tensors if not self._graph.producer(tensor)}
        ready.update(t.index for t in self.tensors if t.is_constant or t.is_variable)
        for node in nodes:
            if missing := [tensor.name for tensor in node.present_inputs if tensor.index not in ready]:
                raise ValueError(f'{node} reads "{missing[0]}", which no earlier node writes')
            ready.update(tensor.index for tensor in node.outputs)
        if missing := [tensor.name for tensor in self.outputs if tensor.index not in ready]:
            raise ValueError(f'no node writes the output "{missing[0]}"')

    def _control_edges(self, nodes: Sequence[Node]) -> dict[str, memoryview]:
        """An edge passes to the nodes put in or beside its node's place, and through a place left empty."""
        edges = [list(stored or ()) for stored in control_edges.stored_control_edges(self._model)]
        if not edges[self._graph.index]:
            return {}
        heirs = defaultdict(set)
        for position, node in enumerate(nodes):
            heirs[self._places[node.index][0]].add(position)
        earlier: dict[int, set[int]] = defaultdict(set)
        for first, second in sorted(edges[self._graph.index]):
            earlier[second] |= heirs[first] or earlier[first]
        edges[self._graph.index] = sorted((a, b) for end in earlier for a in earlier[end] for b in heirs[end])
        return {control_edges.METADATA_KEY: control_edges.encode_control_edges(edges)}


def _following(
    signature: Signature, subgraph: int, inputs: Mapping[int, int], outputs: Mapping[int, int]
) -> Signature:
    """The signature after tensors of that subgraph moved to other indices."""
    if signature.subgraph != subgraph:
        return signature
    return replace(
        signature,
        inputs={name: inputs.get(index, index) for name, index in signature.inputs.items()},
        outputs={name: outputs.get(index, index) for name, index in signature.outputs.items()},
    )


def may_change_state(node: Node) -> bool:
    if node.op is Op.CUSTOM or node.called_subgraphs or not node.outputs:
        return True
    return any(tensor.is_variable or not is_data(tensor) for tensor in node.present_inputs)
