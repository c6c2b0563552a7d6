"""State that a signature takes as an input and gives back, for its caller to hand to the next call."""

from dataclasses import dataclass

from delegatebench.model import Tensor


@dataclass(frozen=True)
class CarriedTensor:
    """`input` and `output` are positions in the signature. Signatures share those of the same name."""

    name: str
    tensor: Tensor
    input: int | None
    output: int | None
    in_place: bool  # Whether the output may be written over the input.
