"""`fix`: rewrite a model so that a delegate takes it, and prove that it is the same."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from delegatebench.commands.request import Request, TimingKeywords, as_list
from delegatebench.commands.rewriting import Fixed, goal_of, with_frozen
from delegatebench.config.overrides import ConfigSource
from delegatebench.evaluate.subject import Subject
from delegatebench.files import expanded
from delegatebench.model.loader import ModelSource
from delegatebench.search.improving import improve
from delegatebench.search.reporting import fix_report, saved_as


def fix(
    model: ModelSource,
    config: ConfigSource | Sequence[ConfigSource] = None,
    freeze: bool = False,
    lossy: bool = False,
    *,
    save: str | os.PathLike[str] | None = None,
    max_growth: str | float | None = None,
    skip: str | Sequence[str] = (),
    **keywords: Unpack[TimingKeywords],
) -> Fixed:
    """What `delegatebench fix` does. Nothing is written without `save`."""
    path = expanded(save) if save else None
    with Request(keywords, TimingKeywords.__annotations__, [path]) as request:
        goal = goal_of(request, model, as_list(config or None), path, max_growth, skip)
        # Refuses data that does not fit.
        Subject.of(request.target, goal.model, goal.configs[0], request.dataset)
        shaped = [each for each in goal.configs if any(spec.shape for spec in each.inputs.values())]
        goal = replace(with_frozen(goal, goal.configs if freeze else shaped), is_lossy=lossy)
        findings = improve(goal, request.target, request.dataset, must_change=bool(shaped))
        changed = saved_as(findings.model, path)
        fixed = Fixed(changed, goal.model, fix_report(findings, goal, request.target, changed))
    if path:
        fixed.save(path)
    return fixed
