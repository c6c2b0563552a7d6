"""A compiler's log and output know a node only by its tensors' names, which a file may repeat or leave empty.

So it gets a copy in which each name is a tag that holds the tensor's place.
"""

import re
from dataclasses import replace

from delegatebench.model import Model, Node, Subgraph, Tensor
from delegatebench.model.names import readable

_TAG = re.compile(r"@(\d+)\.(\d+)@")


def tagged(model: Model) -> Model:
    graphs = (
        replace(graph, tensors=tuple(replace(tensor, name=tag_of(graph, tensor)) for tensor in graph.tensors))
        for graph in model.subgraphs
    )
    return replace(model, subgraphs=tuple(graphs))


def untagged(text: str, model: Model) -> str:
    def name(tag: re.Match[str]) -> str:
        tensor = model.subgraphs[int(tag[1])].tensors[int(tag[2])]
        return " ".join(readable(tensor.name).split()) or f"tensor {tensor.index}"

    return _TAG.sub(name, text)


def tensor_named(name: str, graph: Subgraph) -> Tensor | None:
    """The tensor that the compiler means by a name. None for one that it made."""
    tag = _TAG.fullmatch(name)
    return graph.tensors[int(tag[2])] if tag and int(tag[1]) == graph.index else None


def place_named(name: str, model: Model) -> tuple[Subgraph, Tensor] | None:
    """For a compiler that moves tensors between subgraphs."""
    if not (tag := _TAG.fullmatch(name)):
        return None
    graph = model.subgraphs[int(tag[1])]
    return graph, graph.tensors[int(tag[2])]


def producer_named(name: str, graph: Subgraph) -> Node | None:
    tensor = tensor_named(name, graph)
    return graph.producer(tensor) if tensor else None


def tag_of(graph: Subgraph, tensor: Tensor) -> str:
    return f"@{graph.index}.{tensor.index}@"
