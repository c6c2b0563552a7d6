"""What a shape rule sees of its node, and the ways in which it can fail."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from delegatebench.analysis.facts import KnownValues, NotKnownError
from delegatebench.model import Array, Node, OpKind, Shape


class ContradictionError(Exception):
    """The operands do not fit the op. The text completes 'node 1 (RESHAPE "x") ...'."""


class ShapeSite:
    """A node's operands. Asking for what only a run can tell raises NotKnownError."""

    __slots__ = ("facts", "node", "options")

    def __init__(self, node: Node, facts: KnownValues) -> None:
        self.node, self.options, self.facts = node, node.options, facts

    def shape(self, position: int) -> Shape:
        shape = self.facts.shapes[self.node.input(position).index]
        if shape is None:
            raise NotKnownError
        return shape

    def shapes(self) -> list[Shape]:
        return [self.shape(position) for position in range(len(self.node.inputs))]

    def value(self, position: int) -> Array:
        return self.facts.value(self.node.input(position))

    def integers(self, position: int) -> Shape:
        return tuple(map(int, self.value(position).flat))

    def integer(self, position: int) -> int:
        return self.integers(position)[0]


# One shape for all outputs, or a list by output. None is unknown; outputs past its end keep the file's.
Rule: TypeAlias = Callable[[ShapeSite], Shape | list[Shape | None]]


def each(kinds: Iterable[OpKind], rule: Rule) -> dict[OpKind, Rule]:
    return dict.fromkeys(kinds, rule)


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ContradictionError(f"uses axis {axis} of {rank} dimensions")
    return axis % rank


def spliced(shape: Shape, axis: int, *extents: int) -> Shape:
    """The shape with one dimension replaced by any number of others."""
    axis = axis_of(axis, len(shape))
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def inserted(shape: Shape, axis: int, extent: int) -> Shape:
    axis = axis_of(axis, len(shape) + 1)
    return (*shape[:axis], extent, *shape[axis:])


def divided(extent: int, parts: int) -> int:
    if parts <= 0 or extent % parts:
        raise ContradictionError(f"cannot divide a dimension of {extent} by {parts}")
    return extent // parts


def broadcast(*shapes: Shape) -> Shape:
    if all(shape == shapes[0] for shape in shapes):
        return shapes[0]
    rank = max(map(len, shapes))
    result = []
    for extents in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        stretched = set(extents) - {1}
        if len(stretched) > 1:
            raise ContradictionError(f"cannot broadcast {listed(shapes)}")
        result.append(max(stretched, default=1))
    return tuple(result)


def listed(shapes: Iterable[Shape]) -> str:
    return " and ".join(str(list(shape)) for shape in shapes)
