"""What a setting that cures a fault costs in coverage and time."""

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.measure.interleave import interleave
from delegatebench.measure.observation import Observation
from delegatebench.partitioning.plan import Plan
from delegatebench.partitioning.planner import predict
from delegatebench.results.diff import SettingCost
from delegatebench.targets.target import Target


def setting_cost(target: Target, engine: str, before: Binding, after: Binding) -> SettingCost:
    """Both are timed in turns, unless the time would not be the delegate's."""
    if engine == "numpy":
        return _cost(predict(before, advise=False), predict(after, advise=False), None)
    old, new = Observation(engine, before), Observation(engine, after)
    notices = interleave(target, [old, new], lambda: True, most_rounds=1)
    if not (old.placement and new.placement):  # A log need not say what its delegate took.
        return _cost(
            predict(before, advise=False), predict(after, advise=False), new.typical_ms / old.typical_ms
        )
    is_emulated = any(notice.code == codes.SOFTWARE_ADAPTER for notice in notices)
    ratio = new.typical_ms / old.typical_ms
    return _cost(old.placement, new.placement, None if is_emulated else ratio)


def _cost(before: Plan, after: Plan, time_ratio: float | None) -> SettingCost:
    return SettingCost(
        source=after.source,
        upper_bound=after.upper_bound,
        before=before.coverage,
        after=after.coverage,
        time_ratio=time_ratio,
    )
