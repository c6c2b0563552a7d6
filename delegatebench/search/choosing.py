"""From the search's best candidate to one that is proven, and no slower. What fails is rolled back."""

from dataclasses import dataclass, field, replace
from functools import partial

from delegatebench.backends.backend import Attachment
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

# One file for several delegates may cost one of them a little, for what the others gain.
SLOWER, SLOWER_FOR_ONE_OF_SEVERAL = 0.01, 0.03
MOST_RACES = 3


@dataclass
class Chooser:
    search: Search
    prover: Prover
    target: Target
    rolled_back: list[RolledBack] = field(default_factory=list)
    races: list[tuple[Subject, Race]] = field(default_factory=list)  # Of the candidate that was timed last.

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
        if (size := model.source.size) > (most := self.search.goal.most_bytes):
            return f"the file would have {size:,} bytes, and --max-growth allows {most:,.0f}"
        return self.prover.fault(model)

    def _slowdown(self, model: Model) -> str | None:
        threshold = SLOWER_FOR_ONE_OF_SEVERAL if self.search.goal.other_configs else SLOWER
        self.races.clear()
        for subject in self.prover.subjects:
            old = replace(subject.binding, config=without_caches(subject.config))
            before, after = (Side.of(Subject(self.target, each)) for each in (old, replace(old, model=model)))
            outcome = Race(
                before,
                after,
                why_not="this host's GPU is emulated in software, so its time would mean nothing.",
            )
            try:
                if not (
                    self.prover.is_software and subject.config.delegate.attachment is Attachment.ACCELERATOR
                ):
                    margins = Margins.model_construct(threshold=threshold)
                    outcome = race(
                        before, after, self.target, margins, ALPHA, partial(_is_settled, threshold)
                    )
            except EngineUnavailableError as error:
                outcome = Race(before, after, why_not=str(error))
            self.races.append((subject, outcome))
            if outcome.ratio and verdict(outcome.ratio, threshold) == "slower":
                return (
                    f"the model took {outcome.ratio.estimate:.2f} times as long on {subject.config.backend}"
                )
        return None

    def _roll_back(self, kind: Kind | None, why: str) -> None:
        self.rolled_back.append(
            RolledBack(id=kind.id if kind else "all", op=kind.op if kind else "", why=why)
        )


def _is_settled(threshold: float, so_far: Race) -> bool:
    """Only a slowdown matters, so more pairs are spent only on what looks like one."""
    ratio = so_far.ratio
    if not ratio or ratio.estimate <= 1 + threshold or verdict(ratio, threshold) == "slower":
        return True
    return (ratio.pairs or 0) > 2 * FIRST_LOOK
