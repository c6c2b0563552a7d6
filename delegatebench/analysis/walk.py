"""One pass over a subgraph for given input shapes, and the calls between such passes."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from delegatebench.analysis import op_groups as groups
from delegatebench.analysis.dynamic import HEAP_TYPES, is_folded, why_dynamic
from delegatebench.analysis.facts import KnownValues, NotKnownError
from delegatebench.analysis.shapes import RULES, output_shapes
from delegatebench.analysis.shapes.site import ContradictionError, ShapeSite
from delegatebench.model import DType, Model, Node, Shape, Subgraph, Tensor
from delegatebench.model.names import readable

MAX_PASSES_PER_SUBGRAPH = 32  # Nested calls could otherwise ask for exponentially many input shapes.

Shapes: TypeAlias = tuple[Shape | None, ...]  # None is unknown.
# A pass yields each call that it needs, and is sent the finished pass, or None if there can be none.
Calls: TypeAlias = Generator[tuple[int, Shapes], "Pass | None", None]


@dataclass(frozen=True)
class DynamicCause:
    node: int
    why: str  # Completes "node 1 (RESHAPE "x") ...".


class Pass:
    """Like the runtime, it looks for persistent tensors only up to the first dynamic node. Shapes go on."""

    def __init__(self, model: Model, subgraph: Subgraph, inputs: Shapes) -> None:
        self.model, self.subgraph = model, subgraph
        self.facts = KnownValues(model, subgraph)
        self.shapes = self.facts.shapes
        self.persistent: set[int] = set()
        self.dynamic: DynamicCause | None = None
        self.failures: dict[int, str] = {}  # By node.
        self._assign(subgraph.inputs, inputs)

    @property
    def outputs(self) -> Shapes:
        return self._shapes_of(self.subgraph.outputs)

    def run(self, is_called: bool) -> Calls:
        for node in self.subgraph.nodes:
            if node.op in groups.CALLS:
                yield from self._call(node)
            else:
                self._infer(node)
            if self.dynamic is None:
                self._allocate(node)
        # A caller lends its own memory to the strings that it passes in.
        heap_types = HEAP_TYPES - {DType.STRING} if is_called else HEAP_TYPES
        for tensor in self.subgraph.outputs:
            if tensor.dtype in heap_types and not tensor.is_constant and self.subgraph.nodes:
                node = self.subgraph.producer(tensor) or self.subgraph.nodes[0]
                self._blame(
                    node, f'is in a subgraph that returns the {tensor.dtype} tensor "{readable(tensor.name)}"'
                )

    def _infer(self, node: Node) -> None:
        if node.kind not in RULES:
            # The file's shapes hold only as long as the operands are as the file has them.
            if any(self.shapes[tensor.index] != tensor.shape for tensor in node.present_inputs):
                self._forget(node)
            return
        try:
            self._assign(node.outputs, output_shapes(ShapeSite(node, self.facts)))
            self.facts.note(node)
        except NotKnownError:
            self._forget(node)
        except ContradictionError as contradiction:
            self.failures[node.index] = str(contradiction)

    def _allocate(self, node: Node) -> None:
        if not node.outputs or (node.index in self.failures and not node.optional_input(0)):
            return
        if why := why_dynamic(node, self._is_fixed, self.shapes):
            self._blame(node, why)
        elif is_folded(node, self._is_fixed, self.shapes):
            self.persistent.add(node.output.index)

    def _call(self, node: Node) -> Calls:
        arguments = self._shapes_of(node.present_inputs[node.op in groups.BRANCHES :])
        callees = [self.model.subgraphs[index] for index in node.called_subgraphs]
        results = callees[-1:] if node.op in groups.LOOPS else callees
        if (
            not callees
            or any(len(callee.inputs) != len(arguments) for callee in callees)
            or any(len(callee.outputs) != len(node.outputs) for callee in results)
            or (node.op in groups.LOOPS and len(arguments) != len(node.outputs))
        ):
            self.failures[node.index] = "does not have as many inputs and outputs as the subgraphs it calls"
        elif node.op in groups.LOOPS:
            yield from self._loop(node, arguments)
        else:
            outcomes = []
            for callee in callees:
                outcomes.append(self._outcome(node, (yield callee.index, arguments)))
            if len(set(outcomes)) > 1:
                self._blame(node, "has branches whose results differ in shape")
            self._assign(node.outputs, agreed(outcomes))

    def _loop(self, node: Node, carried: Shapes) -> Calls:
        """Shapes that change from trip to trip become unknown, until the rest are stable."""
        while True:
            yield node.options.cond_subgraph_index, carried
            results = self._outcome(node, (yield node.options.body_subgraph_index, carried))
            stable = tuple(
                # The runtime lets a scalar and a one-element vector stand for each other.
                before if before == after or {before, after} == {(), (1,)} else None
                for before, after in zip(carried, results, strict=True)
            )
            if stable == carried:
                break
            self._blame(node, "carries a tensor whose shape changes from one trip to the next")
            carried = stable
        self._assign(
            node.outputs,
            [None if before is None else after for before, after in zip(carried, results, strict=True)],
        )

    def _outcome(self, node: Node, callee: "Pass | None") -> Shapes:
        if callee is None:
            self._blame(node, "calls a subgraph recursively, or with too many shapes to follow")
            return (None,) * len(node.outputs)
        if callee.dynamic:
            culprit = callee.subgraph.nodes[callee.dynamic.node]
            self._blame(
                node, f"calls subgraph {callee.subgraph.index}, where {culprit} makes a tensor dynamic"
            )
        return callee.outputs

    def _blame(self, node: Node, why: str) -> None:
        if self.dynamic is None and node.outputs:
            self.dynamic = DynamicCause(node.index, why)

    def _is_fixed(self, tensor: Tensor) -> bool:
        return tensor.is_constant or tensor.index in self.persistent

    def _shapes_of(self, tensors: Sequence[Tensor]) -> Shapes:
        return tuple(self.shapes[tensor.index] for tensor in tensors)

    def _assign(self, tensors: Sequence[Tensor], shapes: Sequence[Shape | None]) -> None:
        for tensor, shape in zip(tensors, shapes, strict=False):
            if not tensor.is_constant:
                self.shapes[tensor.index] = shape

    def _forget(self, node: Node) -> None:
        self._assign(node.outputs, [None] * len(node.outputs))


def agreed(candidates: Sequence[Sequence[Shape | None]]) -> Shapes:
    """Position by position, the shape that all candidates have, or else None."""
    if len(candidates) == 1:
        return tuple(candidates[0])
    return tuple(shapes[0] if len(set(shapes)) == 1 else None for shapes in zip(*candidates, strict=True))


def walk(model: Model, root: int, inputs: Shapes, finished: "Passes") -> None:
    """Add the passes over `root` and all that it calls. Calls may nest to any depth."""
    stack: list[tuple[Pass, Shapes, Calls]] = []
    active: set[int] = set()

    def enter(index: int, shapes: Shapes) -> None:
        entered = Pass(model, model.subgraphs[index], shapes)
        stack.append((entered, shapes, entered.run(is_called=bool(stack))))
        active.add(index)

    enter(root, inputs)
    reply: Pass | None = None
    while stack:
        current, shapes, calls = stack[-1]
        try:
            callee, arguments = calls.send(reply)
        except StopIteration:
            stack.pop()
            active.remove(current.subgraph.index)
            reply = finished[current.subgraph.index][shapes] = current
            continue
        reply = finished[callee].get(arguments)
        if reply is None and callee not in active and len(finished[callee]) < MAX_PASSES_PER_SUBGRAPH:
            enter(callee, arguments)


Passes: TypeAlias = defaultdict[int, dict[Shapes, Pass]]  # By subgraph, then by input shapes.
