"""How much memory a subgraph's activations need."""

from collections.abc import Container, Iterable
from itertools import accumulate

from delegatebench.analysis.costs import constant_folding_nodes
from delegatebench.model import Model, Op, Subgraph


def peak_activation_bytes(
    subgraph: Subgraph, bytes_per_element: int | None = None, without: Container[int] = ()
) -> int:
    """The most bytes of non-constant tensors that are live at once, with nodes run in file order.

    A tensor lives from its producer to its last reader. As in the runtime's arena, inputs and variables
    live throughout, and outputs to the end. Unpacked weights and kernels' scratch space are left out.
    `bytes_per_element` replaces every tensor's own width. `without` are tensors that are counted elsewhere.
    """
    end = len(subgraph.nodes)
    folding = constant_folding_nodes(subgraph)
    first = {tensor: 0 for tensor in subgraph.tensors if tensor.is_variable}
    first |= dict.fromkeys(subgraph.inputs, 0)
    last = dict.fromkeys([*first, *subgraph.outputs], end)
    for position, node in enumerate(subgraph.nodes):
        if node.index in folding:
            continue
        for tensor in node.outputs:
            first.setdefault(tensor, position)
        for tensor in (*node.present_inputs, *node.outputs):
            last[tensor] = max(last.get(tensor, 0), position)

    change = [0] * (end + 2)
    for tensor, start in first.items():
        if tensor.index in without:
            continue
        size = tensor.nbytes if bytes_per_element is None else tensor.size * bytes_per_element
        change[start] += size
        change[last[tensor] + 1] -= size
    return max(accumulate(change))


def variable_bytes(subgraphs: Iterable[Subgraph]) -> int:
    """Of variable tensors, and of the resource variables that these subgraphs assign."""
    sizes: dict[object, int] = {}
    for graph in subgraphs:
        sizes |= {tensor: tensor.nbytes for tensor in graph.tensors if tensor.is_variable}
        for node in graph.nodes:
            if node.op is Op.ASSIGN_VARIABLE and (handle := graph.producer(node.input(0))):
                sizes[handle.options.fields.get("shared_name") or handle] = node.input(1).nbytes
    return sum(sizes.values())


def ample_arena_bytes(model: Model) -> int:
    """An arena in which no model fails for want of room. Pages that it leaves untouched cost nothing.

    No kernel's scratch is over 8 bytes for each element of its operands. TFLite Micro counts in an int.
    """
    tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors]
    return min(sum(16 * tensor.size + 1024 for tensor in tensors) + 2**20, 2**31 - 16)
