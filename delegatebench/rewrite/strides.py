"""A STRIDED_SLICE's operands and masks, read as Python would index."""

from collections.abc import Callable
from typing import Final

from delegatebench.model import Array, Node, Tensor
from delegatebench.rewrite.preconditions import require

NEW_AXIS: Final = None


def strided_items(node: Node, value: Callable[[Tensor], Array]) -> list[slice | int | None]:
    """A slice or a position for each axis of the input, and NEW_AXIS where one is added."""
    begin, end, steps = (value(tensor).tolist() for tensor in node.present_inputs[1:])
    options, items, remaining = node.options, list[slice | int | None](), node.input(0).rank
    require(not options.offset, "its ends are offsets from its beginnings")
    for position, (start, stop, step) in enumerate(zip(begin, end, steps, strict=True)):
        bit = 1 << position
        if options.ellipsis_mask & bit:
            later = sum(not options.new_axis_mask >> n & 1 for n in range(position + 1, len(begin)))
            items += [slice(None, None, 1)] * (remaining - later)
            remaining = min(remaining, later)
        elif options.new_axis_mask & bit:
            items.append(NEW_AXIS)
        elif options.shrink_axis_mask & bit:
            require(step > 0, "it drops an axis that it steps through backwards")
            items.append(0 if options.begin_mask & bit else start)
            remaining -= 1
        else:
            start, stop = (
                None if options.begin_mask & bit else start,
                None if options.end_mask & bit else stop,
            )
            items.append(slice(start, stop, step))
            remaining -= 1
    return [*items, *[slice(None, None, 1)] * remaining]
