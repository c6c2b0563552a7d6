"""The objectives of `optimize` among rewrites: the time where it can be measured, and else the work."""

from collections.abc import Sequence
from dataclasses import replace

from delegatebench.errors import EngineError
from delegatebench.model import Model
from delegatebench.partitioning.plan import Plan
from delegatebench.progress import announce
from delegatebench.rewrite.catalogue import all_rewrites
from delegatebench.rewrite.declaration import Trigger
from delegatebench.search.candidates import LEAST_GAIN, Goal, Search
from delegatebench.search.delegation import FullDelegation, Score
from delegatebench.search.stopwatch import Stopwatch

LEAST_SPEED_UP = 0.005  # For each kind of rewrite.
# As shares of the time. Once its layers are in int8, a model's other nodes count for several times as much.
_ALL_NODES, _EXTRA_PARTITION = 0.1, 0.015
_FAILS, _UNCURED = 100, 10  # Each costs more than any time.


class MeasuredTime:
    def __init__(
        self, stopwatch: Stopwatch, original: Model, plans: Sequence[Plan], *, favours_fewer_nodes: bool
    ) -> None:
        self._stopwatch, self._original, self._favours = stopwatch, original, favours_fewer_nodes
        self._before, self._timed = Score.of(original, plans[0]), list[tuple[Score, float]]()

    def cost(self, model: Model, plans: Sequence[Plan]) -> float:
        score = Score.of(model, plans[0])
        if score.fails_later and not self._before.fails_later:
            return _FAILS
        try:
            time = 1 if model is self._original else self._time(model, score)
        except EngineError:
            return _FAILS
        if self._favours:
            time += (
                _ALL_NODES * score.nodes / max(1, self._before.nodes) + _EXTRA_PARTITION * score.partitions
            )
        uncured = sum(bool(plan.later_failures()) for plan in plans) / len(plans)
        return time * LEAST_GAIN / LEAST_SPEED_UP + _UNCURED * uncured

    def _time(self, model: Model, score: Score) -> float:
        if self._favours and self._stopwatch.is_slow:
            # With more nodes and no less work than another, it could win only by the noise of a few runs.
            plainer = (
                time for other, time in self._timed if other.nodes < score.nodes and other.macs <= score.macs
            )
            if time := min(plainer, default=None):
                return time
        announce(f"Timing rewrites: candidate {len(self._timed) + 1}")
        self._timed.append((score, time := self._stopwatch.ratio(model)))
        return time


class LeastWork(FullDelegation):
    """What `fix` wants, and beside it fewer MACs and nodes."""

    def cost(self, model: Model, plans: Sequence[Plan]) -> float:
        now = [Score.of(model, plan) for plan in plans]
        work = sum(
            new.macs / max(1, old.macs) + new.nodes / max(1, old.nodes)
            for old, new in zip(self._before, now, strict=True)
        )
        return super().cost(model, plans) + _ALL_NODES * work


def with_fastest_rivals(goal: Goal) -> Goal:
    """Where several rewrites would take one node, the first gets it. The slower ones are barred."""
    speeding = {each.id: each.ops or () for each in all_rewrites() if each.trigger is Trigger.SPEED}

    def used(goal: Goal) -> set[str]:
        return {kind.id for kind in Search(replace(goal, objective=LeastWork)).everything.kinds}

    now, cost = used(goal), None
    pending = [name for name in speeding if name in now]
    while pending:
        name = pending.pop(0)
        rivals = {
            other for other, ops in speeding.items() if other not in now and set(ops) & set(speeding[name])
        }
        other = replace(goal, skipped={*goal.skipped, name})
        if rivals and (new := (then := used(other)) & rivals):
            cost = cost or Search(goal).everything.cost
            if (other_cost := Search(other).everything.cost) < cost - LEAST_GAIN:
                goal, now, cost = other, then, other_cost
                pending += sorted(new)
    return goal
