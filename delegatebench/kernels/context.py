"""What a kernel may ask for while it prepares."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from delegatebench.errors import UnsupportedOpError
from delegatebench.model import Array, Model, Subgraph, Tensor

RunSubgraph: TypeAlias = Callable[[Sequence[Array]], list[Array]]
Pack: TypeAlias = Callable[[Array], Array]
# A weight cache: returns what the function would, perhaps without calling it. Requests come in a fixed order.
Keep: TypeAlias = Callable[[Callable[[], Array]], Array]


def keep_nothing(build: Callable[[], Array]) -> Array:
    return build()


def _no_calls(index: int) -> RunSubgraph:
    raise UnsupportedOpError("a subgraph call outside an engine")


@dataclass
class Context:
    """One per subgraph. `call` and `resources` are shared by the whole session."""

    model: Model
    subgraph: Subgraph
    call: Callable[[int], RunSubgraph] = _no_calls
    resources: dict[Hashable, Any] = field(default_factory=dict)  # Resource variables and tables.
    folded: dict[int, Array] = field(default_factory=dict)  # By tensor index.
    variables: dict[int, Array] = field(default_factory=dict)  # By tensor index.
    keep: Keep = keep_nothing
    is_single_use: bool = False  # The kernel will run once, so rearranging its weights would not pay.

    def is_constant(self, tensor: Tensor) -> bool:
        return tensor.index in self.folded or (tensor.is_constant and not tensor.is_variable)

    def constant(self, tensor: Tensor | None) -> Array | None:
        """The value, if it is stored in the file or folded from values that are."""
        return self._value(tensor) if tensor is not None and self.is_constant(tensor) else None

    def _value(self, tensor: Tensor) -> Array:
        return self.folded[tensor.index] if tensor.index in self.folded else tensor.value()

    def packed(self, tensor: Tensor, pack: Pack) -> Pack:
        """`pack` as a function of the operand: done once, now, for a constant, and otherwise per call."""
        if not self.is_constant(tensor):
            return pack
        ready = self.keep(lambda: pack(self._value(tensor)))
        return lambda _: ready

    def variable(self, tensor: Tensor) -> Array:
        """The state behind a variable tensor, which its kernel updates in place."""
        if tensor.index not in self.variables:
            # The runtime resets int8 state to the zero point, and every other type to zero.
            fill = tensor.zero_point if tensor.dtype.numpy == np.int8 else 0
            self.variables[tensor.index] = np.full(tensor.shape, fill, tensor.dtype.numpy)
        return self.variables[tensor.index]
