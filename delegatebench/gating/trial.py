"""One signature of one model before the gate, with what its checks have learnt so far."""

from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version

from delegatebench.errors import (
    EngineUnavailableError,
    MemoryLimitError,
    OptionNotAppliedError,
    UnsupportedOpError,
)
from delegatebench.evaluate.sides import Side
from delegatebench.evaluate.signatures import why_dead
from delegatebench.gating.limits import GateLimits
from delegatebench.notices import Notice
from delegatebench.results.changes import Changes
from delegatebench.results.device import DEVICE_ENGINE
from delegatebench.results.gate import Check
from delegatebench.results.report import Failure, Measurement, Result
from delegatebench.results.scores import Closeness
from delegatebench.targets.choice import REAL_ENGINE, named_engine
from delegatebench.targets.target import Target

IDENTICAL = "the model, config and runtime are identical on both sides"


@dataclass
class Trial:
    side: Side  # It gathers the timings that the checks take.
    limits: GateLimits
    target: Target
    former: Side | None = None
    changes: Changes | None = None  # Since `former`.
    notices: list[Notice] = field(default_factory=list)
    inspected: Measurement | None = None  # What a look at its outputs found.
    failure: Failure | None = None  # Why it does not run.
    has_the_data: bool = False  # The gate's data is for one signature.
    closeness: Closeness | None = None
    keys: tuple[str | None, ...] = ()  # Of all the signatures of its model that the gate judges.

    def result(self) -> Result:
        """The result, with one measurement for each engine, so that it can be a later gate's baseline."""
        if not (found := self.inspected) or not self.side.binding:
            return self.side.result
        timed = next((each for each in self.side.result.measurements if each.engine == found.engine), found)
        both = Measurement(**dict(timed) | {"agreement": found.agreement, "outputs": found.outputs})
        return self.side.with_measurement(both).result

    def not_run(self, name: str, error: Failure, *, is_asked: bool) -> Check:
        """The model did not run for a check. A default one is skipped, unless the model is to blame."""
        if error.code == OptionNotAppliedError.code:
            is_excused = False
        elif isinstance(error.to_error(), EngineUnavailableError | MemoryLimitError):
            is_excused = not self.target.engines
        else:
            self.failure = error
            is_excused = error.code == UnsupportedOpError.code and not self.former_runs
        if is_excused and not is_asked:
            return Check(name=name, status="skipped", message=error.message)
        return Check.failed_to_run(name, error)

    @cached_property
    def former_runs(self) -> bool:
        if not (former := self.former) or former.subject or former.result.error:
            return bool(former and not former.failure)
        measurement = former.measurement(self.target)
        return bool(measurement and not measurement.error)

    @property
    def is_dead(self) -> bool:
        sides = [side for side in (self.side, self.former) if side]
        if all(side.needs_flex for side in sides):
            return True
        return bool((self.side.result.error or self.failure) and not self.former_runs and why_dead(sides))

    @property
    def is_same_file(self) -> bool:
        """Whether both sides are the same bytes, under the same config."""
        digest = self.side.result.model.sha256
        return bool(
            self.former
            and self.changes
            and not self.changes.config
            and digest
            and digest == self.former.result.model.sha256
        )

    @cached_property
    def is_unchanged(self) -> bool:
        """A device's firmware can change under the same model, so a new result from it always counts."""
        if not self.former or not self.changes:
            return False
        sides = self.former, self.side
        old, new = (side.measurement(self.target) for side in sides)
        if old and not old.error and old == new and self.former.host == self.side.host:
            return True
        if not self.is_same_file:
            return False
        if all(side.binding for side in sides):
            return True
        runtimes = {self._runtime(side) for side in sides}
        return len(runtimes) == 1 and None not in runtimes

    def _runtime(self, side: Side) -> str | None:
        if measurement := side.measurement(self.target):
            return None if measurement.engine == DEVICE_ENGINE or measurement.device else measurement.runtime
        is_default = (
            side.binding
            and not self.target.is_device
            and (named_engine(self.target) or REAL_ENGINE) == REAL_ENGINE
        )
        return f"ai-edge-litert {version('ai-edge-litert')}" if is_default else None


def origin(measurement: Measurement) -> str:
    names = {"numpy": "in numpy (host time, not the delegate's)", DEVICE_ENGINE: "on the device"}
    return names.get(
        measurement.engine, f"on {measurement.engine}{' on the device' if measurement.device else ''}"
    )
