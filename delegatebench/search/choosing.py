"""From the search's best candidate to one that is proven, and no slower. What fails is rolled back."""

from collections.abc import Callable
from dataclasses import dataclass, field

from delegatebench.model import Model
from delegatebench.progress import announce
from delegatebench.results.fix import RolledBack
from delegatebench.rewrite.applying import Kind
from delegatebench.search.candidates import Candidate, Search
from delegatebench.search.proving import Prover
from delegatebench.search.racing import Races, races_against, slowdown

MOST_RACES, MOST_PROOFS = 3, 6


@dataclass
class Chooser:
    search: Search
    prover: Prover
    rolled_back: list[RolledBack] = field(default_factory=list)
    races: Races = field(default_factory=dict)  # Of the candidate that was timed last.
    is_raced: bool = True  # Not where more changes follow, after which the model is timed.

    def choose(self, candidate: Candidate | None) -> Candidate | None:
        for _ in range(MOST_RACES):
            if not (candidate := candidate and self._proven(candidate)):
                break
            if self.is_raced:
                model, is_software = self.search.model_of(candidate), self.prover.is_software
                self.races = races_against(self.prover.subjects, model, is_software=is_software)
            if not (why := slowdown(self.races)) or self.search.cures(candidate):
                return candidate
            kinds = candidate.kinds
            self._roll_back(kinds[0] if kinds else None, why)
            candidate = self.search.best(kinds[1:]) if kinds else None
        self.races.clear()
        return None

    def _proven(self, candidate: Candidate) -> Candidate | None:
        best: Candidate | None = candidate
        for proofs in range(1, MOST_PROOFS + 1):
            if not best or not (why := self._fault(best, self.prover.fault)):
                return best
            former, best = best, self.search.best(self._innocent(best))
            if best is former or proofs == MOST_PROOFS:
                self._roll_back(None, why)
                break
        return None

    def _innocent(self, candidate: Candidate) -> list[Kind]:
        """The kinds that pass the check which it failed. The other checks wait for the next proof."""
        check, kept = self.prover.failed_check or self.prover.fault, list[Kind]()
        exact = [kind for kind in candidate.kinds if kind.exactness == "exact"]
        if exact and exact != candidate.kinds and not self._fault(self.search.with_only(exact), check):
            kept = exact
        for kind in [kind for kind in reversed(candidate.kinds) if kind not in kept]:
            if why := self._fault(self.search.with_only([*kept, kind]), check):
                self._roll_back(kind, why)
            else:
                kept.append(kind)
        return kept

    def _fault(self, candidate: Candidate, check: Callable[[Model], str | None]) -> str | None:
        announce("Checking the rewritten model")
        model = self.search.model_of(candidate)
        if (size := model.source.size) > (most := self.search.goal.most_bytes):
            return f"the file would have {size:,} bytes, and --max-growth allows {most:,.0f}"
        return check(model)

    def _roll_back(self, kind: Kind | None, why: str) -> None:
        self.rolled_back.append(
            RolledBack(id=kind.id if kind else "all", op=kind.op if kind else "", why=why)
        )
