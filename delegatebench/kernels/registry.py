"""How a kernel is declared and found."""

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias, TypeVar

from delegatebench import kernels
from delegatebench.errors import UnsupportedOpError
from delegatebench.kernels.context import Context
from delegatebench.model import Array, DType, Node, OpKind

# Takes one array per input slot (None where omitted), and returns an array, or a tuple of them when the
# node has not exactly one output. It writes neither to its arguments nor to what it returned earlier.
Invoke: TypeAlias = Callable[..., Any]
Results: TypeAlias = Array | tuple[Array, ...]
Prepare: TypeAlias = Callable[[Node, Context], Invoke]
Declared = TypeVar("Declared", bound=Prepare)

FLOATS = frozenset({DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16, DType.FLOAT64})
BYTES = frozenset({DType.INT8, DType.UINT8})
QUANTIZED = BYTES | {DType.INT16}


def as_results(arrays: Sequence[Array]) -> Results:
    """What an `Invoke` returns for these outputs."""
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


@dataclass(frozen=True)
class Kernel:
    prepare: Prepare
    dtypes: Collection[DType] | None
    on: int
    when: Callable[[Node], bool] | None
    foldable: bool

    def accepts(self, node: Node) -> bool:
        if self.dtypes is not None and node.input(self.on).dtype not in self.dtypes:
            return False
        return self.when is None or self.when(node)


_KERNELS: defaultdict[OpKind, list[Kernel]] = defaultdict(list)


def kernel(
    *kinds: OpKind,
    dtypes: Collection[DType] | None = None,
    on: int = 0,
    when: Callable[[Node], bool] | None = None,
    foldable: bool = True,
) -> Callable[[Declared], Declared]:
    """Declare the kernel for nodes whose input `on` has one of `dtypes`, and that pass `when`.

    The first declaration that accepts a node wins. `foldable` is false for state, chance and subgraph calls.
    """

    def declare(prepare: Declared) -> Declared:
        for kind in kinds:
            _KERNELS[kind].append(Kernel(prepare, dtypes, on, when, foldable))
        return prepare

    return declare


@cache
def declared_kernels() -> dict[OpKind, list[Kernel]]:
    for module in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}."):
        importlib.import_module(module.name)
    return dict(_KERNELS)


def find_kernel(node: Node) -> Kernel:
    """The error's text names only what is lacking, so that an engine can list several."""
    candidates = declared_kernels().get(node.kind)
    if not candidates:
        raise UnsupportedOpError(node.op_name)
    for candidate in candidates:
        if candidate.accepts(node):
            return candidate
    raise UnsupportedOpError(f"{node.op_name} on {', '.join(str(t.dtype) for t in node.present_inputs)}")


def is_foldable(node: Node) -> bool:
    accepting = (candidate for candidate in declared_kernels().get(node.kind, ()) if candidate.accepts(node))
    return next((candidate.foldable for candidate in accepting), False)
