"""What another flag of `fix`, or an option of the delegate's, is predicted to win."""

import math
from collections.abc import Iterator
from dataclasses import replace

from delegatebench.backends.options import Effect
from delegatebench.config.binding import Binding
from delegatebench.config.loader import parse_setting, with_values
from delegatebench.config.schema import Config
from delegatebench.evaluate.locating.remedies import other_settings
from delegatebench.model import Model, Shape
from delegatebench.model.entry import Entry
from delegatebench.partitioning.plan import Plan
from delegatebench.partitioning.planner import predict
from delegatebench.results.fix import Prospect
from delegatebench.search.candidates import LEAST_GAIN, Goal, Search
from delegatebench.search.delegation import NEARLY_ALL
from delegatebench.verify.agreement import uses_fp16

_UNLIMITED = "--max-growth off"


def prospects(search: Search) -> Iterator[Prospect]:
    goal, best = search.goal, search.best()
    plans = best.plans if best else search.before
    if all(plan.coverage.nodes == 1 and not plan.later_failures() for plan in plans):
        return
    others = {
        "--shape" if has_placeholder(goal.model) else "--freeze": with_frozen_shapes(goal),
        "--lossy": replace(goal, is_lossy=True),
    }
    if search.is_held_by_size:
        others[_UNLIMITED] = replace(goal, most_growth=math.inf)
    for flag, other in others.items():
        wider = Search(other, search.before, search.answers)
        wider.peaks = search.peaks
        if (
            other == goal
            or not (found := wider.any_gain())
            or (best and found.cost >= best.cost - LEAST_GAIN)
        ):
            continue
        yield _prospect(flag, found.plans[0], wider.size_of(found) if flag == _UNLIMITED else None)
        if flag == _UNLIMITED:
            yield from _option_as_good(
                best.applied.model if best else goal.model, goal.configs[0], found.plans[0]
            )


def has_placeholder(model: Model) -> bool:
    return any(tensor.has_open_axis for entry in Entry.every(model) for tensor in entry.subgraph.inputs)


def with_frozen_shapes(goal: Goal) -> Goal:
    closed = {entry.subgraph.index: dict[int, Shape]() for entry in Entry.every(goal.model)}
    return replace(goal, frozen=closed | dict(goal.frozen))


def _prospect(flag: str, plan: Plan, size: int | None = None) -> Prospect:
    return Prospect(
        flag=flag, macs=plan.coverage.known_macs, partitions=plan.coverage.partitions, size_bytes=size
    )


def _option_as_good(model: Model, config: Config, wanted: Plan) -> Iterator[Prospect]:
    for setting in other_settings(config, Effect.SUPPORT):
        changed = Binding(model, with_values(config, dict([parse_setting(setting)]), "--set"))
        plan = predict(changed, advise=False)
        is_as_good = (plan.coverage.known_macs or 0) >= NEARLY_ALL * (wanted.coverage.known_macs or 1)
        if (
            is_as_good
            and not plan.later_failures()
            and uses_fp16(changed) == uses_fp16(Binding(model, config))
        ):
            yield _prospect(f"--set {setting}", plan)
            return
