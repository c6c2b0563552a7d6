"""What the runtime's Prepare step would find: types, shapes, folded tensors and dynamic ones."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from delegatebench import codes
from delegatebench.analysis.facts import with_shapes
from delegatebench.analysis.loading import file_notices
from delegatebench.analysis.types import with_prepared_types
from delegatebench.analysis.walk import DynamicCause, Pass, Passes, agreed, walk
from delegatebench.errors import ModelError
from delegatebench.model import Model, Shape, Subgraph, Tensor
from delegatebench.notices import Notice

__all__ = ["DynamicCause", "Prepared", "prepare"]


@dataclass(frozen=True)
class Prepared:
    """Mappings are by subgraph index, and leave out the subgraphs that have nothing to list."""

    model: Model  # With Prepare's types, and shapes where they can be known. Its `source` is still the file.
    persistent: Mapping[int, frozenset[int]] = field(default_factory=dict)  # kTfLitePersistentRo tensors.
    dynamic: Mapping[int, DynamicCause] = field(default_factory=dict)  # The first node of each that is.
    unknown: Mapping[int, frozenset[int]] = field(default_factory=dict)  # Tensors sized only at run time.
    notices: tuple[Notice, ...] = ()
    facts: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def shape_is_known(self, subgraph: int, tensor: Tensor) -> bool:
        """False when the shape depends on data, or differs between calls; the tensor keeps the file's.

        A tensor that is dynamic to the runtime is still known if its shape follows from shapes and constants.
        """
        return tensor.index not in self.unknown.get(subgraph, ())


def prepare(model: Model, entry: int = 0, input_shapes: Mapping[int, Shape] | None = None) -> Prepared:
    """`input_shapes` resizes inputs of subgraph `entry`, by position. A contradiction is a ModelError."""
    model = _with_subgraphs(model, tuple(map(with_prepared_types, model.subgraphs)))
    passes = _passes(model, entry, input_shapes or {})
    failures = _failures(model, passes)
    if failures and input_shapes:
        faults_of_the_file = _failures(model, _passes(model, entry, {}))
        for place, failure in failures.items():
            if place not in faults_of_the_file:
                raise ModelError(
                    f"the requested input shapes do not fit the model: {failure}. "
                    "Choose other shapes, or export the model again with the ones you need."
                )

    shapes = {index: agreed([one.shapes for one in made]) for index, made in passes.items()}
    subgraphs = tuple(with_shapes(subgraph, shapes[subgraph.index]) for subgraph in model.subgraphs)
    return Prepared(
        _with_subgraphs(model, subgraphs),
        {index: frozenset(made[0].persistent) for index, made in passes.items() if made[0].persistent},
        {index: one.dynamic for index, made in passes.items() for one in reversed(made) if one.dynamic},
        {
            index: frozenset(position for position, shape in enumerate(found) if shape is None)
            for index, found in shapes.items()
            if None in found
        },
        (*file_notices(model), *_notices(list(failures.values()))),
    )


def _with_subgraphs(model: Model, subgraphs: tuple[Subgraph, ...]) -> Model:
    return model if subgraphs == model.subgraphs else replace(model, subgraphs=subgraphs)


def _passes(model: Model, entry: int, input_shapes: Mapping[int, Shape]) -> dict[int, list[Pass]]:
    """Every subgraph's passes. One that the entry calls is seen only as the entry calls it."""
    finished: Passes = defaultdict(dict)
    inputs = model.subgraphs[entry].inputs
    walk(model, entry, tuple(tuple(input_shapes.get(n, t.shape)) for n, t in enumerate(inputs)), finished)
    from_entry = {index: list(made.values()) for index, made in finished.items()}

    called = {index for graph in model.subgraphs for node in graph.nodes for index in node.called_subgraphs}
    for subgraph in sorted(model.subgraphs, key=lambda subgraph: subgraph.index in called):
        if not finished[subgraph.index]:
            walk(model, subgraph.index, tuple(tensor.shape for tensor in subgraph.inputs), finished)
    return {index: from_entry.get(index) or list(made.values()) for index, made in finished.items()}


def _failures(model: Model, passes: Mapping[int, list[Pass]]) -> dict[tuple[int, int], str]:
    failures = {}
    for index in sorted(passes):
        where = f"in subgraph {index}, " if index else ""
        for one in passes[index]:
            for node, why in one.failures.items():
                failures[index, node] = f"{where}{model.subgraphs[index].nodes[node]} {why}"
    return failures


def _notices(failures: list[str]) -> tuple[Notice, ...]:
    if not failures:
        return ()
    others = f" (and {len(failures) - 1} more like it)" if len(failures) > 1 else ""
    message = f"{failures[0]}{others}. The file's shapes are used there; the runtime may refuse the model."
    return (Notice(codes.SHAPE_INFERENCE, message),)
