"""Whether a changed model is further from the truth than its original, in some engine's arithmetic."""

from collections.abc import Sequence

import numpy as np

from delegatebench.model import Array, Subgraph
from delegatebench.verify.agreement import by_index, defined_values
from delegatebench.verify.infinities import HUGE
from delegatebench.verify.tolerance import Difference, Tolerance, difference

_OWN_ERRORS = 2
_STILL_RIGHT = 0.1  # Of the largest true value. Where the original is further off, nothing can be lost.


def how_worse(
    graph: Subgraph,
    truth: Sequence[Array],
    before: Sequence[Array],
    after: Sequence[Array],
    allowed: Tolerance | None,
) -> str | None:
    """How one call's outputs got worse, or None. Without a tolerance, only a new NaN or Inf counts."""
    known = by_index(graph.outputs, truth)
    for tensor, *sides in zip(graph.outputs, before, after, strict=True):
        (old, true), (new, _) = (defined_values(graph, tensor, side, known) for side in sides)
        if old.shape != true.shape or true.dtype.kind in "OSUc":
            continue
        if new.shape != true.shape:
            return f"of shape {list(new.shape)}, not {list(true.shape)}"
        if true.dtype.kind == "f":
            with np.errstate(all="ignore"):
                is_ordinary = np.abs(true) < HUGE
                was_right = is_ordinary & (
                    np.abs(old - true) <= _STILL_RIGHT * np.abs(true[is_ordinary]).max(initial=0)
                )
            if broken := np.count_nonzero(was_right & ~np.isfinite(new)):
                return f"NaN or Inf in {broken:,} places where the original's were right"
            is_compared = is_ordinary & np.isfinite(old) & np.isfinite(new)
            old, new, true = old[is_compared], new[is_compared], true[is_compared]
        own, found = (difference(side, true, graph, tensor) for side in (old, new))
        if (
            allowed
            and not found.must_be_exact
            and own.relative_l2 < _STILL_RIGHT
            and not allowed.allows(_beyond(found, own))
        ):
            return f"{found} from the reference's, and the original's were {own}"
    return None


def _beyond(found: Difference, own: Difference) -> Difference:
    def rest(name: str) -> float:
        return float(max(0, getattr(found, name) - _OWN_ERRORS * getattr(own, name)))

    steps = None if found.steps is None else rest("steps")
    return Difference(rest("max_abs"), rest("relative"), rest("relative_l2"), steps)
