"""Variants of a model, for looking inside it."""

from collections.abc import Sequence
from dataclasses import replace

from delegatebench.model.graph import Model, Subgraph
from delegatebench.model.tensor import Tensor
from delegatebench.model.writer import rebuilt


def with_outputs(model: Model, subgraph: int, outputs: Sequence[Tensor]) -> Model:
    return with_subgraph(model, replace(model.subgraphs[subgraph], outputs=tuple(outputs)))


def with_subgraph(model: Model, edited: Subgraph) -> Model:
    """The subgraph's signatures follow its outputs."""
    outputs = {f"output_{position}": tensor.index for position, tensor in enumerate(edited.outputs)}
    return rebuilt(
        replace(
            model,
            subgraphs=tuple(edited if graph.index == edited.index else graph for graph in model.subgraphs),
            signatures=tuple(
                replace(signature, outputs=outputs) if signature.subgraph == edited.index else signature
                for signature in model.signatures
            ),
        )
    )
