"""Where a run enters the model: the chosen subgraph, and the names of its inputs and outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from delegatebench.errors import InputError, UsageError, suggest
from delegatebench.model.graph import Model, Signature, Subgraph
from delegatebench.model.tensor import Tensor


@dataclass(frozen=True)
class Entry:
    subgraph: Subgraph
    signature: Signature | None

    @classmethod
    def of(cls, model: Model, key: str | None = None) -> "Entry":
        """Without a key, subgraph 0."""
        if key is None:
            return cls(model.subgraphs[0], next((s for s in model.signatures if s.subgraph == 0), None))
        for signature in model.signatures:
            if signature.key == key:
                return cls(model.subgraphs[signature.subgraph], signature)
        hint = suggest(key, (signature.key for signature in model.signatures))
        raise UsageError(f'{model.source.label} has no signature "{key}". {hint}')

    @classmethod
    def every(cls, model: Model) -> list["Entry"]:
        """Subgraph 0 first, then each other subgraph that a signature names."""
        entries = {0: cls.of(model)}
        for signature in model.signatures:
            entries.setdefault(signature.subgraph, cls(model.subgraphs[signature.subgraph], signature))
        return list(entries.values())

    @property
    def key(self) -> str | None:
        return self.signature.key if self.signature else None

    @property
    def input_names(self) -> list[str]:
        return _names(self.subgraph.inputs, self.signature.inputs if self.signature else {})

    @property
    def output_names(self) -> list[str]:
        return _names(self.subgraph.outputs, self.signature.outputs if self.signature else {})

    def input_position(self, name: str) -> int:
        """A signature's input, a tensor's name or a position, tried in that order."""
        inputs = self.subgraph.inputs
        signature_index = self.signature.inputs.get(name) if self.signature else None
        for matches in (
            [tensor.index == signature_index for tensor in inputs],
            [tensor.name == name for tensor in inputs],
            [str(position) == name for position in range(len(inputs))],
        ):
            if any(matches):
                return matches.index(True)
        raise InputError(f'the model has no input "{name}". {suggest(name, self.input_names)}')


def _names(tensors: Sequence[Tensor], signature_tensors: Mapping[str, int]) -> list[str]:
    by_index = {index: name for name, index in signature_tensors.items()}
    return [by_index.get(tensor.index) or tensor.name or str(n) for n, tensor in enumerate(tensors)]
