"""`sweep`: variants of one config, ranked by interleaved timing."""

import os
from functools import partial
from typing import Unpack

from delegatebench.commands.request import (
    Assignments,
    Request,
    TimingKeywords,
    as_assignments,
    as_list,
    as_yaml,
)
from delegatebench.config.loader import to_yaml
from delegatebench.config.margins import Margins
from delegatebench.config.overrides import ConfigSource
from delegatebench.evaluate.ranking import sweep_subject
from delegatebench.evaluate.signatures import each_signature
from delegatebench.file_kinds import FileKind, refuse_another_kind
from delegatebench.files import expanded, write_text
from delegatebench.model.loader import ModelSource
from delegatebench.results.sweep import SweepReport


def sweep(
    model: ModelSource,
    config: ConfigSource = None,
    *,
    vary: Assignments = (),
    threshold: str | float | None = None,
    save_best: str | os.PathLike[str] | None = None,
    **keywords: Unpack[TimingKeywords],
) -> SweepReport:
    """Each signature has its own ranking. The report's `best` is the config that serves them all."""
    least = Margins.from_flags({"threshold": threshold}).threshold
    axes = as_assignments(vary, lambda values: ",".join(map(as_yaml, as_list(values))))
    if path := expanded(save_best) if save_best else None:
        refuse_another_kind(path, FileKind.CONFIG)
    with Request(keywords, TimingKeywords.__annotations__, [path]) as request:
        job = partial(sweep_subject, vary=axes, threshold=least, writes=request.writes)
        report = SweepReport.gather(*each_signature(request.subjects(model, config), job))
    if path and report.best:
        write_text(path, to_yaml(report.best, path))
    return report
