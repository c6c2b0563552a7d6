"""What an app relies on in a model: its signatures, and their inputs and outputs."""

from collections.abc import Sequence
from typing import Self

from delegatebench.model import Model, Tensor
from delegatebench.model.entry import Entry
from delegatebench.records import Record


class Port(Record):
    name: str  # In the signature, if there is one.
    tensor: str
    dtype: str
    shape: tuple[int, ...]
    open_axes: tuple[int, ...]  # Those that an app may resize.
    scale: float | None
    zero_point: int | None

    @classmethod
    def of(cls, name: str, tensor: Tensor) -> Self:
        return cls(
            name=name,
            tensor=tensor.name,
            dtype=str(tensor.dtype),
            shape=tensor.shape,
            open_axes=tuple(axis for axis, size in enumerate(tensor.shape_signature or ()) if size < 0),
            scale=tensor.scale or None,
            zero_point=tensor.zero_point if tensor.scale else None,
        )

    @property
    def type_text(self) -> str:
        sizes = (f"{size}?" if axis in self.open_axes else str(size) for axis, size in enumerate(self.shape))
        return f"{self.dtype}[{','.join(sizes)}]"


class SignatureInfo(Record):
    key: str | None  # None: subgraph 0, where no signature names it.
    is_first: bool  # It is subgraph 0, which an app can also call by positions.
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]


def interface_of(model: Model) -> tuple[SignatureInfo, ...]:
    keys: Sequence[str | None] = [Entry.of(model).key, *(signature.key for signature in model.signatures)]
    return tuple(
        SignatureInfo(
            key=entry.key,
            is_first=entry.subgraph.index == 0,
            inputs=tuple(map(Port.of, entry.input_names, entry.subgraph.inputs)),
            outputs=tuple(map(Port.of, entry.output_names, entry.subgraph.outputs)),
        )
        for entry in (Entry.of(model, key) for key in dict.fromkeys(keys))
    )
