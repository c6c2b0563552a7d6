"""A compiler's log and output know a node only by its tensors' names, which a file may repeat or leave empty.

So it gets a copy in which each name is a tag that holds the tensor's place.
"""

import re
from dataclasses import replace

from delegatebench.model import Model, Node, Subgraph, Tensor
from delegatebench.model.names import readable

_TAG = re.compile(r"@(\d{1,9})\.(\d{1,9})@")


def tagged(model: Model) -> Model:
    graphs = (
        replace(graph, tensors=tuple(replace(tensor, name=tag_of(graph, tensor)) for tensor in graph.tensors))
        for graph in model.subgraphs
    )
    return replace(model, subgraphs=tuple(graphs))


def untagged(text: str, model: Model) -> str:
    def name(tag: re.Match[str]) -> str:
        if not (place := place_named(tag[0], model)):
            return tag[0]
        _, tensor = place
        return " ".join(readable(tensor.name).split()) or f"tensor {tensor.index}"

    return _TAG.sub(name, text)


def tensor_named(name: str, graph: Subgraph) -> Tensor | None:
    """The tensor that the compiler means by a name. None for one that it made."""
    tag = _TAG.fullmatch(name)
    if tag and int(tag[1]) == graph.index and int(tag[2]) < len(graph.tensors):
        return graph.tensors[int(tag[2])]
    return None


def place_named(name: str, model: Model) -> tuple[Subgraph, Tensor] | None:
    """For a compiler that moves tensors between subgraphs."""
    if not (tag := _TAG.fullmatch(name)) or int(tag[1]) >= len(model.subgraphs):
        return None
    graph = model.subgraphs[int(tag[1])]
    tensor = tensor_named(name, graph)
    return (graph, tensor) if tensor else None


def producer_named(name: str, graph: Subgraph) -> Node | None:
    tensor = tensor_named(name, graph)
    return graph.producer(tensor) if tensor else None


def tag_of(graph: Subgraph, tensor: Tensor) -> str:
    return f"@{graph.index}.{tensor.index}@"
