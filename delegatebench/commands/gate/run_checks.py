"""Checks that run the model: slowdown, budgets and agreement. A saved result answers from its figures."""

from dataclasses import dataclass, field
from importlib.metadata import version

from delegatebench.commands.comparison.race import Race, measured, race
from delegatebench.commands.comparison.sides import Side
from delegatebench.config.gate_file import DEFAULT_THRESHOLD, GateLimits
from delegatebench.errors import (
    DelegateBenchError,
    EngineUnavailableError,
    MemoryLimitError,
    UnsupportedOpError,
)
from delegatebench.inputs.calls import call_inputs
from delegatebench.measure.observation import Observation
from delegatebench.measure.ratio import verdict
from delegatebench.notices import Notice
from delegatebench.results.changes import Changes
from delegatebench.results.compare import Ratio
from delegatebench.results.gate import Check, Status
from delegatebench.results.report import Agreement, Failure, Measurement
from delegatebench.results.saved import DEVICE_ENGINE
from delegatebench.targets.choice import (
    REAL_ENGINE,
    checking_engine,
    named_engine,
    timing_engine,
)
from delegatebench.targets.host import MB
from delegatebench.targets.target import Target
from delegatebench.verify.checker import check_outputs

_BUDGETS = ("max_latency_ms", "max_init_ms", "max_memory_mb")
_CANNOT_MEASURE = EngineUnavailableError | MemoryLimitError
_SLOWDOWN, _AGREE = "max_slowdown", "outputs_agree"


@dataclass
class Trial:
    """One case's checks. `side` gathers the measurements that they take."""

    side: Side
    limits: GateLimits
    target: Target
    notices: list[Notice] = field(default_factory=list)
    changes: Changes | None = None  # Since the baseline.

    def absolute_checks(self) -> list[Check]:
        checks = [self._budget(name) for name in _BUDGETS if name in self.limits.in_force]
        if (limit := self.limits.max_size_mb) is not None:
            size = self.side.result.model.size_bytes
            checks.insert(0, _within("max_size_mb", "the file's size", size and size / MB, limit, "MB"))
        return [*checks, self._agreement()] if self.limits.outputs_agree else checks

    def slowdown(self, former: Side, changes: Changes, alpha: float) -> Check:
        """Where the user set no limit, what cannot be timed fairly is skipped; where they did, it is not."""
        asked = self.limits.max_slowdown
        limit = asked if isinstance(asked, float) else DEFAULT_THRESHOLD
        try:
            for side in (self.side, former):
                if side.binding and self.side.binding:
                    timing_engine(self.target, side.binding.config)
            if self._is_unchanged(former, changes):
                message = "timing skipped: the model, config and runtime are identical on both sides"
                return Check(name=_SLOWDOWN, status="pass", message=message, limit=limit)
            if asked is None and bool(former.binding) != bool(self.side.binding):
                message = "not timed: a saved result cannot be interleaved. --max-slowdown uses it anyway"
                return Check(name=_SLOWDOWN, status="skipped", message=message)
            outcome = race(
                former,
                self.side,
                self.target,
                is_clear=lambda ratio: _slowdown_status(ratio, limit) != "inconclusive",
                alpha=alpha,
                run_noise=self.limits.run_noise,
            )
        except DelegateBenchError as error:
            if asked is None and not self.target.engines and isinstance(error, _CANNOT_MEASURE):
                return Check(name=_SLOWDOWN, status="skipped", message=str(error))
            return Check.failed_to_run(_SLOWDOWN, Failure.of(error))
        if not self.side.measurement(self.target):  # A budget's own run stays the one on record.
            self.side = outcome.b
        self.notices.extend(outcome.notices)
        return self._slowdown_found(outcome, changes, limit) if outcome.ratio else self._untimed(outcome)

    def _is_unchanged(self, former: Side, changes: Changes) -> bool:
        """A device's firmware can change under the same model, so a new result from it always counts."""
        sides = former, self.side
        old, new = (side.measurement(self.target) for side in sides)
        if old and not old.error and old == new and former.host == self.side.host:
            return True
        digests = {side.result.model.sha256 for side in sides}
        if changes.config or len(digests) > 1 or None in digests:
            return False
        if former.binding and self.side.binding:
            return True
        runtimes = {self._runtime(side) for side in sides}
        return len(runtimes) == 1 and None not in runtimes

    def _runtime(self, side: Side) -> str | None:
        if measurement := side.measurement(self.target):
            return None if measurement.engine == DEVICE_ENGINE else measurement.runtime
        is_default = side.binding and (named_engine(self.target) or REAL_ENGINE) == REAL_ENGINE
        return f"ai-edge-litert {version('ai-edge-litert')}" if is_default else None

    def _slowdown_found(self, outcome: Race, changes: Changes, limit: float) -> Check:
        ratio, measurement = outcome.ratio, outcome.b.measurement(self.target)
        assert ratio and measurement
        status = _slowdown_status(ratio, limit)
        interval = f" ({ratio.low:.3f} to {ratio.high:.3f})" if ratio.low and ratio.high else ""
        method = f"{ratio.pairs} process pairs" if ratio.pairs else "not interleaved"
        message = (
            f"{ratio.estimate:.3f} times the baseline's latency{interval} {_origin(measurement)}, {method}; "
            f"the maximum is {1 + limit:g} ({limit * 100:g}% slower)"
        )
        causes = (*changes.config, *changes.work, *map(str, changes.lost[:1])) if status == "fail" else ()
        return Check(
            name=_SLOWDOWN,
            status=status,
            message=message,
            details=causes,
            value=ratio.estimate - 1,
            limit=limit,
            ratio=ratio,
        )

    def _untimed(self, outcome: Race) -> Check:
        """A crash fails any gate, but the baseline's must not block the change that mends it."""
        is_asked = self.limits.max_slowdown is not None
        for side in (outcome.b, outcome.a):
            measurement = side.measurement(self.target)
            if not (error := measurement.error if measurement else None):
                continue
            if is_asked or (side is outcome.b and error.code != UnsupportedOpError.code):
                return Check.failed_to_run(_SLOWDOWN, error)
        status: Status = "inconclusive" if is_asked else "skipped"
        return Check(name=_SLOWDOWN, status=status, message=f"compared in structure only: {outcome.why_not}")

    def _budget(self, name: str) -> Check:
        try:
            self.side = measured(self.side, self.target)
        except DelegateBenchError as error:
            return Check.failed_to_run(name, Failure.of(error))
        if not (measurement := self.side.measurement(self.target)):
            message = "the result has no measurement from a real engine or a device"
            return Check(name=name, status="inconclusive", message=message)
        if measurement.error:
            return Check.failed_to_run(name, measurement.error)
        median, mean = (getattr(measurement.latency_ms, statistic, None) for statistic in ("median", "mean"))
        what, value, unit = {
            "max_latency_ms": ("the median latency" if median else "the mean latency", median or mean, "ms"),
            "max_init_ms": ("init", measurement.init_ms, "ms"),
            "max_memory_mb": ("peak memory", measurement.peak_rss_mb, "MB"),
        }[name]
        return _within(name, f"{what} {_origin(measurement)}", value, getattr(self.limits, name), unit)

    def _agreement(self) -> Check:
        if not (binding := self.side.binding):
            measurement = self.side.measurement(self.target) or self.side.result.headline
            if not measurement or not measurement.agreement:
                return Check(
                    name=_AGREE, status="inconclusive", message="the result has no check of its outputs"
                )
            return _agrees(measurement.agreement, measurement.engine)
        try:
            observation = Observation(checking_engine(self.target, binding.config), binding)
            notices = check_outputs(self.target, [observation], call_inputs(binding))
        except DelegateBenchError as error:
            return Check.failed_to_run(_AGREE, Failure.of(error))
        if observation.agreement is None:
            return Check(name=_AGREE, status="inconclusive", message=notices[0].message)
        self.notices.extend(notices)
        return _agrees(observation.agreement, observation.engine)


def _slowdown_status(ratio: Ratio, limit: float) -> Status:
    """A gate asks one way only, so an interval that ends below the limit passes however low it starts."""
    if verdict(ratio, limit) == "slower":
        return "fail"
    return "pass" if ratio.high is not None and ratio.high <= 1 + limit else "inconclusive"


def _origin(measurement: Measurement) -> str:
    names = {"numpy": "in numpy (host time, not the delegate's)", DEVICE_ENGINE: "on the device"}
    return names.get(measurement.engine, f"on {measurement.engine}")


def _within(name: str, what: str, value: float | None, limit: float, unit: str) -> Check:
    if value is None or value <= 0:
        return Check(name=name, status="inconclusive", message=f"{what} is unknown", limit=limit)
    message = f"{what} is {value:.4g} {unit}; the maximum is {limit:g} {unit}"
    return Check(
        name=name, status="pass" if value <= limit else "fail", message=message, value=value, limit=limit
    )


def _agrees(agreement: Agreement, engine: str) -> Check:
    who = "numpy's emulation, not the delegate," if engine == "numpy" else engine
    message = (
        f"{who} {'agrees' if agreement.ok else 'disagrees'} with the reference: outputs {agreement.summary}"
    )
    details = (
        ()
        if agreement.ok
        else (f"Allowed: {agreement.tolerance}. `diff` finds the first node that differs.",)
    )
    return Check(name=_AGREE, status="pass" if agreement.ok else "fail", message=message, details=details)
