"""The one loop over a model's signatures, and the one rule for leaving a signature out."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from delegatebench.errors import WORKER_LOST, EngineError, EngineUnavailableError, UnsupportedOpError
from delegatebench.notices import Notice
from delegatebench.results.report import Envelope, Failure, skipped_signature

Member = TypeVar("Member", bound="Runnable")
Outcome = TypeVar("Outcome")


class Runnable(Protocol):
    @property
    def key(self) -> str | None: ...

    @property
    def failure(self) -> Failure | None: ...


def why_dead(sides: Sequence[Runnable]) -> Failure | None:
    """A signature is dead if it runs on neither of two sides, or if a lone side lacks one of its ops."""
    if not all(side.failure for side in sides) or not (failure := sides[0].failure):
        return None
    return failure if len(sides) > 1 or failure.code == UnsupportedOpError.code else None


def each_signature(
    signatures: Sequence[Member],
    job: Callable[[Member], Outcome],
    sides: Callable[[Member], Sequence[Runnable]] = lambda signature: [signature],
) -> tuple[list[Outcome], list[Notice]]:
    """Each one's outcome, and a notice for each that is dead. If all are, their failures stand.

    A job fails by raising an engine's error, or by returning a report that holds one.
    """
    alive: list[Outcome] = []
    dead: list[Outcome | EngineError] = []
    skipped = []
    for signature in signatures:
        outcome: Outcome | EngineError
        try:
            outcome = job(signature)
        except EngineError as error:
            outcome = error
        has_failed = isinstance(outcome, EngineError) or (isinstance(outcome, Envelope) and outcome.failures)
        is_lost = isinstance(outcome, (*WORKER_LOST, EngineUnavailableError))
        if has_failed and not is_lost and len(signatures) > 1 and (why := why_dead(sides(signature))):
            dead.append(outcome)
            skipped.append(skipped_signature(signature.key, f"it does not run: {why.message}"))
        else:
            alive.append(_unless_raised(outcome))
    return (alive, skipped) if alive else ([_unless_raised(outcome) for outcome in dead], [])


def _unless_raised(outcome: Outcome | EngineError) -> Outcome:
    if isinstance(outcome, EngineError):
        raise outcome
    return outcome
