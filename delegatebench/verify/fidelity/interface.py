"""Which inputs and outputs of two models are the same ones. Converters rename and reorder them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from delegatebench.config.binding import Binding
from delegatebench.errors import UsageError
from delegatebench.inputs.checking import extents
from delegatebench.inputs.real_values import quantized_form
from delegatebench.model import Tensor


@dataclass(frozen=True)
class Interface:
    """For each input and output of the model, its position in the reference."""

    model: Binding
    reference: Binding
    inputs: Sequence[int]
    outputs: Sequence[int]

    @classmethod
    def of(cls, model: Binding, reference: Binding) -> Self:
        ours, theirs = model.entry, reference.entry
        inputs = _matched(
            dict(enumerate(zip(ours.input_names, model.input_tensors, strict=True))),
            dict(enumerate(zip(theirs.input_names, reference.input_tensors, strict=True))),
            "inputs",
        )
        outputs = _matched(
            dict(enumerate(zip(ours.output_names, _outputs(model), strict=True))),
            dict(enumerate(zip(theirs.output_names, _outputs(reference), strict=True))),
            "outputs",
        )
        return cls(model, reference, inputs, outputs)

    @property
    def model_input_forms(self) -> list[Tensor | None]:
        """The model's quantized form of each of the reference's inputs."""
        graph = self.model.entry.subgraph
        return [quantized_form(graph, graph.inputs[self.inputs.index(n)]) for n in range(len(self.inputs))]


def _outputs(binding: Binding) -> Sequence[Tensor]:
    return binding.prepared.model.subgraphs[binding.entry.subgraph.index].outputs


def _matched(
    ours: dict[int, tuple[str, Tensor]], theirs: dict[int, tuple[str, Tensor]], what: str
) -> list[int]:
    """By name, then the rest in order. Shapes must be equal, apart from axes of one."""
    found: dict[int, int] = {}
    for by_name in (True, False):
        for position, (name, tensor) in ours.items():
            candidates = (
                other
                for other, (other_name, other_tensor) in theirs.items()
                if other not in found.values()
                and extents(tensor.shape) == extents(other_tensor.shape)
                and (name == other_name or not by_name)
            )
            if position not in found and (other := next(candidates, None)) is not None:
                found[position] = other
    if not len(found) == len(ours) == len(theirs):
        first, second = (", ".join(t.type_text for _, t in [*side.values()][:8]) for side in (ours, theirs))
        raise UsageError(f"the two models have different {what}: {first} against {second}.")
    return [found[position] for position in ours]
