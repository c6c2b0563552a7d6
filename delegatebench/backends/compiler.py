"""A vendor's compiler that decides placement itself, and what a backend reads back from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from delegatebench.backends.estimate import Estimate
from delegatebench.backends.options import OptionValues
from delegatebench.backends.rules import Reason, Rule, Verdict
from delegatebench.errors import EngineUnavailableError
from delegatebench.model import Model


@dataclass(frozen=True)
class CompiledStep:
    nodes: tuple[int, ...]
    is_accelerated: bool


@dataclass(frozen=True)
class Compilation:
    """It is cached, so it holds no part of the model."""

    steps: Sequence[Sequence[CompiledStep]]  # Each node of each subgraph once, in execution order.
    # By subgraph and node. A node that is not accelerated has refusals. Cautions fail the model at a node.
    verdicts: Mapping[tuple[int, int], Verdict]
    estimate: Estimate | None = None
    # Why the model fails, where no node is to blame. Its rule's name is DOES_NOT_COMPILE or DOES_NOT_LOAD.
    failure: Reason | None = None
    is_blocked: bool = False  # For that reason it took no node, whatever their verdicts.
    # The subgraph that runs each partition, where inlining makes those fewer than the accelerated steps.
    partitions: Sequence[int] | None = None


@dataclass(frozen=True)
class Compiler:
    # Its name and version. Where it is missing, an EngineUnavailableError that says how to install it.
    revision: Callable[[], str]
    compile: Callable[[Model, OptionValues], Compilation]
    rules: tuple[Rule, ...]  # What its reasons are sorted into.
    # A slow second step after `compile` has placed the nodes. It adds the figures, or a failure.
    finish: Callable[[Model, OptionValues, Compilation], Compilation] | None = None

    @property
    def is_installed(self) -> bool:
        try:
            self.revision()
        except EngineUnavailableError:
            return False
        return True
