"""Latency, start-up and memory against the baseline. One race of the two sides answers all three."""

from collections.abc import Callable
from typing import NamedTuple

from delegatebench.config.margins import DEFAULT_THRESHOLD, Margins
from delegatebench.errors import DelegateBenchError
from delegatebench.evaluate.race import Race, race
from delegatebench.evaluate.sides import Side
from delegatebench.gating.limits import limits_of
from delegatebench.gating.trial import IDENTICAL, Trial, origin
from delegatebench.measure.ratio import FIRST_LOOK, verdict
from delegatebench.results.gate import Check, Status
from delegatebench.results.report import Failure
from delegatebench.targets.choice import timing_engine

SLOWDOWN, STARTUP, MEMORY = limits_of("raced")


class Allowance(NamedTuple):
    """Growth counts only if it passes both."""

    share: float
    amount: float


STARTUP_MS = Allowance(0.5, 10)
SAVED_STARTUP_MS = Allowance(1.0, 50)  # One start-up is all that a saved result knows.
MEMORY_MB = Allowance(0.1, 5)


def timing_checks(trial: Trial, alpha: float) -> list[Check]:
    """What cannot be measured fairly is skipped, or is an error if the user set its limit."""
    names, former, side = trial.limits.raced, trial.former, trial.side
    if not names or not former:
        return []

    def judged(outcome: Race) -> list[Check]:
        return [_CHECKS[name](trial, outcome) for name in names]

    def is_settled(so_far: Race) -> bool:
        """Noise only adds to start-up and memory, so more processes may clear them."""
        assert so_far.ratio
        statuses = {check.name: check.status for check in judged(so_far)}
        if not so_far.ratio.pairs:
            return "fail" not in statuses.values()
        is_open = SLOWDOWN in names and _resolved(so_far, _slowdown_limit(trial)) is None
        if statuses.get(SLOWDOWN) == "fail" and not is_open:
            return True
        return not is_open and ("fail" not in statuses.values() or so_far.ratio.pairs > FIRST_LOOK)

    try:
        for each in (side, former):
            if each.binding and side.binding:
                timing_engine(trial.target, each.binding.config)
        if trial.is_unchanged:
            return [Check(name=name, status="pass", message=f"timing skipped: {IDENTICAL}") for name in names]
        if trial.failure:
            raise trial.failure.to_error()
        margins = Margins.model_construct(threshold=_slowdown_limit(trial), run_noise=trial.limits.run_noise)
        outcome = race(former, side, trial.target, margins, alpha, is_settled)
    except DelegateBenchError as error:
        return [trial.not_run(name, Failure.of(error), is_asked=_is_asked(trial, name)) for name in names]
    if not side.measurement(trial.target):  # A budget's own run stays the one on record.
        trial.side = outcome.b
    trial.notices.extend(outcome.notices)
    return judged(outcome) if outcome.ratio else [_unraced(trial, name, outcome) for name in names]


def _is_asked(trial: Trial, name: str) -> bool:
    return getattr(trial.limits, name) is not None


def _unraced(trial: Trial, name: str, outcome: Race) -> Check:
    """A crash fails any gate, but the baseline's must not block the change that mends it."""
    is_asked = _is_asked(trial, name)
    if error := _error_of(outcome.b, trial):
        return trial.not_run(name, error, is_asked=is_asked)
    if is_asked and (error := _error_of(outcome.a, trial)):
        return Check.failed_to_run(name, error)
    return Check.unmade(name, outcome.why_not, is_asked=is_asked)


def _error_of(side: Side, trial: Trial) -> Failure | None:
    measurement = side.measurement(trial.target)
    return measurement.error if measurement else None


def _slowdown_limit(trial: Trial) -> float:
    """By default, a model that is timed now against a time saved earlier also gets the noise allowance."""
    if isinstance(asked := trial.limits.max_slowdown, float):
        return asked
    if trial.former and bool(trial.former.binding) != bool(trial.side.binding):
        return round((1 + DEFAULT_THRESHOLD) * (1 + trial.limits.run_noise) - 1, 12)
    return DEFAULT_THRESHOLD


def _resolved(outcome: Race, limit: float) -> Status | None:
    """A gate asks one way only, so an interval that ends below the limit passes however low it starts."""
    if verdict(ratio := outcome.ratio, limit) == "slower":
        return "fail"
    return "pass" if ratio and ratio.high is not None and ratio.high <= 1 + limit else None


def _slowdown(trial: Trial, outcome: Race) -> Check:
    ratio, limit = outcome.ratio, _slowdown_limit(trial)
    assert ratio
    resolved = _resolved(outcome, limit)
    status: Status = resolved or ("fail" if ratio.estimate > 1 + limit else "inconclusive")
    interval = f" ({ratio.low:.3f} to {ratio.high:.3f})" if ratio.low and ratio.high else ""
    message = f"{ratio.estimate:.3f}x{interval}{_where(trial, outcome)}"
    old, new = (
        each.tokens_per_s if (each := side.measurement(trial.target)) else None
        for side in (outcome.a, outcome.b)
    )
    if old and new:
        message += f": {new:,.1f} tokens/s, was {old:,.1f}"
    if not ratio.pairs:
        message += ", not interleaved"
    if status != "pass":
        pairs = f" of {ratio.pairs} process pairs" if ratio.pairs else ""
        message += (
            f", by the {ratio.compared_runs}{pairs}; the maximum is {1 + limit:g}x ({limit * 100:g}% slower)"
        )
    causes = _causes(trial) if status == "fail" else ()
    if status == "fail" and not resolved:
        causes += ("Noise could explain this, but an estimate over the limit never passes.",)
    return Check(
        name=SLOWDOWN,
        status=status,
        message=message,
        details=causes,
        value=ratio.estimate - 1,
        limit=limit,
        ratio=ratio,
    )


def _startup(trial: Trial, outcome: Race) -> Check:
    old, new = (costs.startup_ms for costs in outcome.costs)
    if not old or not new:
        return Check.unmade(
            STARTUP, "a side has no time for init and the first inference", is_asked=_is_asked(trial, STARTUP)
        )
    allowance = STARTUP_MS if outcome.a.binding and outcome.b.binding else SAVED_STARTUP_MS
    message = f"{new:.1f} ms, was {old:.1f}{_where(trial, outcome)}"
    return _growth(trial, STARTUP, message, old, new - old, allowance, "ms", "Init and the first inference")


def _memory(trial: Trial, outcome: Race) -> Check:
    old, new = outcome.costs
    if not old.peak_rss_mb or not new.peak_rss_mb:
        return Check.unmade(MEMORY, "a side has no peak memory", is_asked=_is_asked(trial, MEMORY))
    # Our own share of a worker changes with releases, and is not the model's doing.
    ours = new.idle_rss_mb - old.idle_rss_mb if new.idle_rss_mb and old.idle_rss_mb else 0
    message = f"{new.peak_rss_mb:.0f} MB at peak, was {old.peak_rss_mb:.0f}{_where(trial, outcome)}"
    added = new.peak_rss_mb - old.peak_rss_mb - ours
    return _growth(trial, MEMORY, message, old.peak_rss_mb, added, MEMORY_MB, "MB", "Peak RSS")


def _growth(
    trial: Trial, name: str, message: str, old: float, added: float, default: Allowance, unit: str, what: str
) -> Check:
    limit = asked if isinstance(asked := getattr(trial.limits, name), float) else default.share
    if added <= max(limit * old, default.amount):
        return Check(name=name, status="pass", message=message, value=added / old, limit=limit)
    rule = f"{what} may grow by {limit * 100:g}%, or by {default.amount:g} {unit}"
    return Check(
        name=name,
        status="fail",
        message=f"{message}. {rule}",
        details=_causes(trial),
        value=added / old,
        limit=limit,
    )


def _where(trial: Trial, outcome: Race) -> str:
    measurement = outcome.b.measurement(trial.target)
    return f" {origin(measurement)}" if measurement else ""


def _causes(trial: Trial) -> tuple[str, ...]:
    changes = trial.changes
    return (*changes.config, *changes.work, *map(str, changes.lost[:1])) if changes else ()


_CHECKS: dict[str, Callable[[Trial, Race], Check]] = {SLOWDOWN: _slowdown, STARTUP: _startup, MEMORY: _memory}
