"""Steering clear of a fault in LiteRT's memory planner (tflite/arena_planner.cc: IdentifyInPlaceTensors).

It lets a view share its input's memory, and some ops write over their input. Before such a write it counts
the readers of that input and of the memory's first owner, but not of the tensors between them. So a tensor
that is read twice, once through a view, can be overwritten too early.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import Node, Op, Subgraph, Tensor
from delegatebench.model.editor import Editor
from delegatebench.rewrite.versions import needed_version

_SHARING = (*VIEWS, Op.BITCAST)
# With how many of their first operands they may write over.
_OVERWRITING = {Op.ADD: 2, Op.SUB: 2, Op.MUL: 2, Op.DIV: 2, Op.SOFTMAX: 1, Op.DYNAMIC_UPDATE_SLICE: 1}


class Hazard(NamedTuple):
    node: int
    position: int  # Of the operand that it would overwrite.
    is_certain: bool  # Without a delegate. Or else only where one takes the first owner's other readers.


def hazards(graph: Subgraph, nodes: Sequence[Node]) -> set[Hazard]:
    """For these nodes in place of the subgraph's own, in whatever order a delegate makes them run."""
    readers = Counter(tensor.index for node in nodes for tensor in node.present_inputs)
    readers.update(tensor.index for tensor in graph.outputs)
    inputs, outputs = ({tensor.index for tensor in tensors} for tensors in (graph.inputs, graph.outputs))
    owners: dict[int, int] = {}  # Of each tensor that may share memory.
    exposed, found = set[int](), set[Hazard]()  # Views of a sharing tensor that has other readers.
    for node in nodes:
        if not node.outputs or node.output.index in outputs:
            continue
        for position, source in _shareable(node):
            if source.index in inputs or (node.op not in _SHARING and readers[source.index] > 1):
                continue
            owner = owners.get(source.index, source.index)
            if node.op not in _SHARING and source.index in exposed:
                found.add(Hazard(node.index, position, readers[owner] == 1))
            elif source.index in exposed or (source.index in owners and readers[source.index] > 1):
                exposed.add(node.output.index)
            is_shared = node.op in _SHARING or readers[owner] == 1
            owners.setdefault(node.output.index, owner if is_shared else node.output.index)
    return found


def _shareable(node: Node) -> Iterator[tuple[int, Tensor]]:
    count = 1 if node.op in _SHARING else _OVERWRITING.get(node.op, 0)
    for position, tensor in enumerate(node.inputs[:count]):
        if tensor and not tensor.is_constant and tensor.size == node.output.size:
            yield position, tensor


def add_copies(editor: Editor, graph: Subgraph, takes: Callable[[Node], bool]) -> dict[Node, Node]:
    """Copies each operand that the edits put at risk. Returns each copy, and the node that reads it."""
    known = hazards(graph, graph.nodes)
    known |= {hazard._replace(is_certain=False) for hazard in known}
    copies = {}
    for hazard in sorted(hazards(graph, editor.schedule()) - known):
        reader = editor.nodes[hazard.node]
        if (source := reader.input(hazard.position)).rank:
            copy = _copy(editor.before(reader), source, takes)
            inputs = (copy.output if tensor is source else tensor for tensor in reader.inputs)
            copies[copy] = editor.update_node(reader, inputs=tuple(inputs))
    return copies


def _copy(editor: Editor, source: Tensor, takes: Callable[[Node], bool]) -> Node:
    """A slice of everything, or else a transpose that moves nothing."""
    name, rank = f"{source.name.partition(';')[0]}/fix_copy_{len(editor.tensors)}", source.rank

    def made(op: Op, *operands: Sequence[int], **options: int) -> Node:
        constants = [editor.constant(each, name=f"{name}_{n}") for n, each in enumerate(operands)]
        output = editor.tensor(
            source.shape, source.dtype, source.quantization, name=name, shape_signature=source.shape_signature
        )
        node = editor.node(op, [source, *constants], [output], **options)
        return editor.update_node(node, version=needed_version(node) or 1)

    if rank <= 5:
        sliced = made(Op.STRIDED_SLICE, [0] * rank, source.shape, [1] * rank, end_mask=(1 << rank) - 1)
        if takes(sliced):
            return sliced
        editor.remove(sliced)
    return made(Op.TRANSPOSE, list(range(rank)))
