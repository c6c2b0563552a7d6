"""Finding the embedders that go with a language model."""

from dataclasses import dataclass, replace

from delegatebench.analysis.llm.convention import LanguageModel, Role
from delegatebench.errors import ModelError
from delegatebench.model import Model
from delegatebench.model.entry import Entry
from delegatebench.model.loader import MEMBER_MARK, map_model, member_kind, member_names

_EMBEDDERS = {Role.EMBEDDINGS: "embedder", Role.LAYER_EMBEDDINGS: "per_layer_embedder"}


@dataclass(frozen=True)
class Embedder:
    """A signature that turns one token into one of the language model's inputs."""

    role: Role
    model: Model
    entry: Entry


def with_settings_of(other: Model, model: Model) -> Model:
    """A bare .tflite runs as the bundle that it is compared with, or the two would get different masks."""
    return model if model.source.bundled_as else replace(model, llm_settings=other.llm_settings)


def find_embedders(llm: LanguageModel, given: Model | None = None) -> list[Embedder]:
    """One for each input that takes embeddings: from `given`, the model's own signatures, or its bundle."""
    found = []
    for role, kind in _EMBEDDERS.items():
        if not (wanted := llm.decode.inputs(role)):
            continue
        candidates = [*filter(None, [given]), llm.model, *_siblings(llm.model.as_stored, kind)]
        fitting = (
            Embedder(role, model, entry)
            for model in candidates
            for entry in Entry.every(model)
            if _embeds_one_token(entry, wanted[0].size)
        )
        if not (embedder := next(fitting, None)):
            raise ModelError(
                f'{llm.model.source.label} takes "{role.value[0]}", and nothing turns one token '
                f'into {wanted[0].size:,} values: no signature, and no "tf_lite_{kind}" in its bundle.',
                fix="Give `llm` the whole bundle, or that model with --embedder.",
            )
        found.append(embedder)
    return found


def _siblings(model: Model, kind: str) -> list[Model]:
    if not model.source.bundled_as:
        return []
    file, own = model.source.bundled_as
    bundle = model.source.label.removesuffix(f"{MEMBER_MARK}{own}")
    names = (name for name in member_names(file) if member_kind(name) == kind)
    return [map_model(file, f"{bundle}{MEMBER_MARK}{name}", name) for name in names]


def _embeds_one_token(entry: Entry, width: int) -> bool:
    inputs, outputs = entry.subgraph.inputs, entry.subgraph.outputs
    takes_a_token = len(inputs) == 1 and inputs[0].size == 1 and inputs[0].dtype.numpy.kind == "i"
    return takes_a_token and [tensor.size for tensor in outputs[:1]] == [width]
