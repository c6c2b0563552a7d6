"""From the search's best candidate to one that is proven, and no slower. What fails is rolled back."""

from dataclasses import dataclass, field

from delegatebench.progress import announce
from delegatebench.results.fix import RolledBack
from delegatebench.rewrite.applying import Kind
from delegatebench.search.candidates import Candidate, Search
from delegatebench.search.proving import Prover
from delegatebench.search.racing import Races, races_against, slowdown

MOST_RACES = 3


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
            if not (why := slowdown(self.races)):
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

    def _roll_back(self, kind: Kind | None, why: str) -> None:
        self.rolled_back.append(
            RolledBack(id=kind.id if kind else "all", op=kind.op if kind else "", why=why)
        )
