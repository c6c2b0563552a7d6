"""The shapes that a model runs at, and which of them a rewrite may rely on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from delegatebench.analysis.facts import with_shapes, with_tensor_table
from delegatebench.analysis.prepare import prepare
from delegatebench.errors import ModelError
from delegatebench.model import Model, Shape, Subgraph, Tensor
from delegatebench.model.editing import with_graph
from delegatebench.model.entry import Entry
from delegatebench.rewrite.declaration import Description

FREEZE = Description("shapes.freeze", "Open dimensions, under --freeze or --shape", "Fixed ones", "exact")
TRIAL_BATCH, TRIAL_EXTENT = 2, 64


def trial_shape(tensor: Tensor) -> Shape:
    """Another size on every open axis."""
    declared = tensor.shape_signature or tensor.shape
    return tuple(
        extent if stated >= 0 else 2 * extent if extent > 1 else TRIAL_EXTENT if axis else TRIAL_BATCH
        for axis, (stated, extent) in enumerate(zip(declared, tensor.shape, strict=False))
    )


def open_inputs(graph: Subgraph) -> dict[int, Shape]:
    """By position, each input that can be resized, with a shape to try."""
    return {
        n: shape for n, tensor in enumerate(graph.inputs) if (shape := trial_shape(tensor)) != tensor.shape
    }


def with_running_shapes(model: Model, frozen: Mapping[int, Mapping[int, Shape]]) -> Model:
    """A converter stores 1 for what it cannot infer. `frozen` has the entries to close, and their shapes."""
    for entry in Entry.every(model):
        index = entry.subgraph.index
        prepared = prepare(model, index, frozen.get(index))
        for graph in model.reachable_from(index):
            graph = with_shapes(
                graph, [tensor.shape for tensor in prepared.model.subgraphs[graph.index].tensors]
            )
            if index in frozen or not open_inputs(entry.subgraph):
                tensors = (
                    replace(t, shape_signature=None)
                    if t.shape_signature and prepared.shape_is_known(graph.index, t)
                    else t
                    for t in graph.tensors
                )
                graph = with_tensor_table(graph, tuple(tensors))
            if graph is not model.subgraphs[graph.index]:
                model = with_graph(model, graph)
    return model


def open_tensors(model: Model) -> dict[int, set[int]]:
    """By subgraph, those whose shape depends on the size of an open input, or on data."""
    found: dict[int, set[int]] = {graph.index: set() for graph in model.subgraphs}
    for entry in Entry.every(model):
        index, resized = entry.subgraph.index, open_inputs(entry.subgraph)
        try:
            prepared = prepare(model, index, resized)
        except ModelError:
            prepared = None
        for graph in model.reachable_from(index):
            found[graph.index].update(
                tensor.index
                for tensor in graph.tensors
                if not tensor.is_constant
                and (
                    prepared is None
                    or -1 in (tensor.shape_signature or ())
                    or not prepared.shape_is_known(graph.index, tensor)
                    or prepared.model.subgraphs[graph.index].tensors[tensor.index].shape != tensor.shape
                )
            )
    return found


def with_declared_outputs(model: Model, originals: Sequence[Subgraph]) -> Model:
    """These entries' outputs declare the shapes that they did, which is what an app has read."""
    for original in originals:
        graph = model.subgraphs[original.index]
        tensors = list(graph.tensors)
        for old, new in zip(original.outputs, graph.outputs, strict=True):
            tensors[new.index] = replace(new, shape=old.shape, shape_signature=old.shape_signature)
        model = with_graph(model, with_tensor_table(graph, tuple(tensors)))
    return model
