"""The shapes that a model runs at, and which of them a rewrite may rely on."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

from delegatebench.analysis.facts import with_shapes, with_tensor_table
from delegatebench.analysis.prepare import prepare
from delegatebench.model import Model, Shape, Subgraph, Tensor
from delegatebench.model.editing import with_graph
from delegatebench.model.entry import Entry
from delegatebench.rewrite.declaration import Description
from delegatebench.rewrite.sizes.inference import ModelSizes

FREEZE = Description(
    "shapes.freeze",
    "Inputs that can be resized, under --freeze or --shape",
    "Inputs of one size. Another fails at a RESHAPE",
    "exact",
)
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
            shapes = [tensor.shape for tensor in prepared.model.subgraphs[graph.index].tensors]
            if (shaped := with_shapes(graph, shapes)) is not graph:
                model = with_graph(model, shaped)
    return _without_needless_signatures(model, frozen.keys())


def _without_needless_signatures(model: Model, frozen: Set[int]) -> Model:
    """A -1 on an axis that cannot change still makes a SLICE dynamic."""
    sizes, entries = ModelSizes(model, frozen), {entry.subgraph.index for entry in Entry.every(model)}
    for graph in model.subgraphs:
        if graph.index not in frozen and graph.index in entries and open_inputs(graph):
            continue
        tensors = tuple(
            replace(tensor, shape_signature=None)
            if tensor.shape_signature and sizes.before(graph.index).is_fixed(tensor)
            else tensor
            for tensor in graph.tensors
        )
        if (closed := with_tensor_table(graph, tensors)) is not graph:
            model = with_graph(model, closed)
    return model


def with_declared_outputs(model: Model, originals: Sequence[Subgraph]) -> Model:
    """These entries' outputs declare the shapes that they did, which is what an app has read."""
    for original in originals:
        graph = model.subgraphs[original.index]
        tensors = list(graph.tensors)
        for old, new in zip(original.outputs, graph.outputs, strict=True):
            tensors[new.index] = replace(new, shape=old.shape, shape_signature=old.shape_signature)
        model = with_graph(model, with_tensor_table(graph, tuple(tensors)))
    return model
