"""From the search's best candidate to one that is proven, and no slower. What fails is rolled back."""

from dataclasses import dataclass, field, replace

from delegatebench.config.margins import Margins
from delegatebench.errors import EngineUnavailableError
from delegatebench.evaluate.bindings import without_caches
from delegatebench.evaluate.race import Race, race
from delegatebench.evaluate.sides import Side
from delegatebench.evaluate.subject import Subject
from delegatebench.measure.ratio import ALPHA, FIRST_LOOK, verdict
from delegatebench.model import Model
from delegatebench.progress import announce
from delegatebench.results.fix import RolledBack
from delegatebench.rewrite.applying import Kind
from delegatebench.search.candidates import Candidate, Search
from delegatebench.search.proving import Prover
from delegatebench.targets.target import Target

SLOWER = Margins.model_construct(threshold=0.03)
LEAST_SLOWDOWN_MS = 0.005  # Below this, a ratio shows the cost of calling the delegate and not the model's.
MOST_RACES = 3


@dataclass
class Chooser:
    search: Search
    prover: Prover
    target: Target
    rolled_back: list[RolledBack] = field(default_factory=list)
    races: dict[str | None, Race] = field(default_factory=dict)  # By signature.
    why_not_timed: str | None = None

    def choose(self, candidate: Candidate | None) -> Candidate | None:
        for _ in range(MOST_RACES):
            if not (candidate := candidate and self._proven(candidate)):
                break
            if not (why := self._slowdown(self.search.model_of(candidate))):
                return candidate
            kinds = candidate.kinds
            self._roll_back(kinds[0] if kinds else None, why)
            candidate = self.search.best(kinds[1:]) if kinds else None
        self.races.clear()
        return None

    def _proven(self, candidate: Candidate) -> Candidate | None:
        if not self._fault(candidate):
            return candidate
        kept: list[Kind] = []
        exact = [kind for kind in candidate.kinds if kind.exactness == "exact"]
        if exact and exact != candidate.kinds and not self._fault(self.search.with_only(exact)):
            kept = exact
        for kind in [kind for kind in reversed(candidate.kinds) if kind not in kept]:
            if why := self._fault(self.search.with_only([*kept, kind])):
                self._roll_back(kind, why)
            else:
                kept.append(kind)
        best = self.search.best(kept)
        if best and (why := self._fault(best)):
            self._roll_back(None, why)
            return None
        return best

    def _fault(self, candidate: Candidate) -> str | None:
        announce("Checking the rewritten model")
        model = self.search.model_of(candidate)
        return self.prover.output_fault(model) or self.prover.runtime_fault(model)

    def _slowdown(self, model: Model) -> str | None:
        if self.prover.is_software:
            self.why_not_timed = "this host's GPU is emulated in software, so its time would mean nothing."
            return None
        for binding in self.prover.bindings:
            old = replace(binding, config=without_caches(binding.config))
            try:
                before, after = (
                    Side.of(Subject(self.target, each)) for each in (old, replace(old, model=model))
                )
                outcome = race(before, after, self.target, SLOWER, ALPHA, _is_settled)
            except EngineUnavailableError as error:
                self.why_not_timed = str(error)
                return None
            self.races[binding.entry.key] = outcome
            if outcome.ratio and _is_slower(outcome):
                return f"the model took {outcome.ratio.estimate:.2f} times as long"
        return None

    def _roll_back(self, kind: Kind | None, why: str) -> None:
        self.rolled_back.append(
            RolledBack(id=kind.id if kind else "all", op=kind.op if kind else "", why=why)
        )


def _is_settled(so_far: Race) -> bool:
    """Only a slowdown matters, so more pairs are spent only on what looks like one."""
    ratio = so_far.ratio
    if not ratio or ratio.estimate <= 1 + SLOWER.threshold or verdict(ratio, SLOWER.threshold) == "slower":
        return True
    return (ratio.pairs or 0) > 2 * FIRST_LOOK


def _is_slower(outcome: Race) -> bool:
    old, new = (getattr(side.result.measurements[0].latency_ms, "min", 0) for side in (outcome.a, outcome.b))
    return verdict(outcome.ratio, SLOWER.threshold) == "slower" and new - old > LEAST_SLOWDOWN_MS
