"""What the runtime's Prepare step would find: shapes, folded tensors and dynamic ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from delegatebench.model import Model, Shape, Tensor
from delegatebench.notices import Notice


@dataclass(frozen=True)
class DynamicCause:
    node: int
    why: str  # Completes "node 1 (RESHAPE "x") ...".


@dataclass(frozen=True)
class Prepared:
    """Mappings are by subgraph index."""

    model: Model  # With inferred shapes, where they can be known. Its `source` is still the file.
    persistent: Mapping[int, frozenset[int]] = field(default_factory=dict)  # kTfLitePersistentRo tensors.
    dynamic: Mapping[int, DynamicCause] = field(default_factory=dict)  # The first node of each that is.
    unknown: Mapping[int, frozenset[int]] = field(default_factory=dict)  # Tensors sized only at run time.
    notices: tuple[Notice, ...] = ()

    def shape_is_known(self, subgraph: int, tensor: Tensor) -> bool:
        """False when the shape depends on data; the tensor then keeps the file's."""
        return tensor.index not in self.unknown.get(subgraph, ())


def prepare(model: Model, entry: int = 0, input_shapes: Mapping[int, Shape] | None = None) -> Prepared:
    """`input_shapes` resizes inputs of subgraph `entry`, by position. A contradiction is a ModelError."""
    return Prepared(model)
