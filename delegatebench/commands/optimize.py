"""`optimize`: the fastest model that still gives the same answers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Unpack

from delegatebench.commands.request import ComparingKeywords, Request
from delegatebench.commands.rewriting import Fixed, goal_of, with_frozen
from delegatebench.config.margins import FlagValues, MarginOrOff, Similarity
from delegatebench.config.overrides import ConfigSource
from delegatebench.errors import UsageError
from delegatebench.files import expanded
from delegatebench.model import DType
from delegatebench.model.loader import ModelSource
from delegatebench.results.optimize import OptimizeReport
from delegatebench.search.optimizing import Optimizer
from delegatebench.search.precision.quantizing import Budget
from delegatebench.verify.criteria import OPTIMIZED_SIMILARITY


@dataclass(frozen=True)
class Optimized(Fixed):
    """Where the budget was missed, `model` is the original, and there is nothing to save."""

    report: OptimizeReport

    def save(self, path: str | os.PathLike[str]) -> None:
        if self.report.missed:
            raise UsageError(f"there is nothing to save: {self.report.missed}")
        super().save(path)


class _Flags(FlagValues):
    min_similarity: Similarity = OPTIMIZED_SIMILARITY
    max_accuracy_drop: MarginOrOff | None = None
    io: Literal["float32", "int8", "uint8"] | None = None


def optimize(
    model: ModelSource,
    config: ConfigSource = None,
    *,
    save: str | os.PathLike[str] | None = None,
    min_similarity: str | float | None = None,
    max_accuracy_drop: str | float | None = None,
    io: str | None = None,
    freeze: bool = False,
    max_growth: str | float | None = None,
    skip: str | Sequence[str] = (),
    **keywords: Unpack[ComparingKeywords],
) -> Optimized:
    """What `delegatebench optimize` does. Nothing is written without `save`, or after a miss."""
    path = expanded(save) if save else None
    flags = _Flags.from_flags(
        {"min_similarity": min_similarity, "max_accuracy_drop": max_accuracy_drop, "io": io}
    )
    if isinstance(config, list | tuple):
        raise UsageError("optimize takes one config, since the fastest model differs from one to the next.")
    budget = Budget(
        flags.min_similarity, flags.max_accuracy_drop, DType[flags.io.upper()] if flags.io else None
    )
    with Request(keywords, ComparingKeywords.__annotations__, [path]) as request:
        goal = goal_of(request, model, [config], path, max_growth, skip)
        goal = with_frozen(goal, goal.configs) if freeze else goal
        if min_similarity is not None and not request.dataset:
            raise UsageError("--min-similarity needs --data. Without data, the outputs are kept as they are.")
        with Optimizer(goal, request.target, request.dataset, budget) as optimizer:
            changed, report = optimizer.run(path)
    optimized = Optimized(goal.model if report.missed else changed, goal.model, report)
    if path and not report.missed:
        optimized.save(path)
    return optimized
