"""Finding the earliest cut that fails. A later node can mask an error, so bisection alone is not enough."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

SCAN_SECS = 20.0


@dataclass(frozen=True)
class Found:
    cut: int
    earlier: int
    earlier_passed: int


def earliest_failure(
    cuts: Sequence[int],
    fails: Callable[[int], bool | None],
    suspect: int | None,
    scan_secs: float = SCAN_SECS,
) -> Found | None:
    """Bisect to a failing cut, then try the cuts before it in order, for `scan_secs` at most.

    `fails` gives None for a cut that cannot run. `suspect` is tried first.
    """
    outcomes: dict[int, bool | None] = {}

    def outcome(cut: int) -> bool | None:
        if cut not in outcomes:
            outcomes[cut] = fails(cut)
        return outcomes[cut]

    best = next(
        (cut for cut in (suspect, *cuts[-1:]) if cut in cuts and cut is not None and outcome(cut)), None
    )
    undecided = [cut for cut in cuts if best is not None and cut < best]
    while undecided:
        middle = len(undecided) // 2
        match outcome(undecided[middle]):
            case True:
                best, undecided = undecided[middle], undecided[:middle]
            case False:
                undecided = undecided[middle + 1 :]
            case None:
                del undecided[middle]
    deadline = time.monotonic() + scan_secs
    for cut in cuts:
        if cut == best or time.monotonic() >= deadline:
            break
        if outcome(cut):
            best = cut
            break
    if best is None:
        return None
    earlier = [outcomes.get(cut) for cut in cuts if cut < best]
    return Found(best, len(earlier), earlier.count(False))
