"""The ways in which a rewrite declines a node."""

OPEN_SIZE = "it would write in a size that changes when an input is resized"


class NotApplicableError(Exception):
    """The node is not of the rewrite's pattern. It ends the rewrite, as returning None does."""


class PreconditionError(NotApplicableError):
    """The pattern is there, but may not be replaced. The text completes "It would apply, but ..."."""


class OpenSizeError(PreconditionError):
    def __init__(self) -> None:
        super().__init__(OPEN_SIZE)


def recognise(condition: object) -> None:
    """For what makes the pattern. A node that fails it is no near miss."""
    if not condition:
        raise NotApplicableError


def require(condition: object, reason: str) -> None:
    """One precondition, and what is the case where it does not hold."""
    if not condition:
        raise PreconditionError(reason)
