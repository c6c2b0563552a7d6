"""`gate`: limits on a model, and checks against its baseline."""

import os
import re
from collections.abc import Sequence
from typing import Any

from delegatebench.commands.request import ComparingKeywords, Request, as_list
from delegatebench.config.overrides import ConfigSource
from delegatebench.errors import UsageError
from delegatebench.gating.baselines import GateContext
from delegatebench.gating.judge import run_gate
from delegatebench.gating.limits import DATA_KEYS, GateLimits
from delegatebench.gating.suite import open_suite
from delegatebench.model.loader import ModelSource
from delegatebench.results.gate import GateReport
from delegatebench.runtime.jobs import IN_MEMORY


def gate(
    model: ModelSource,
    config: ConfigSource | Sequence[ConfigSource] = (),
    *,
    baseline: ModelSource | None = None,
    strict: bool = False,
    shard: str = "1/1",
    **keywords: Any,
) -> GateReport:
    """`model` may also be the path of a gate file or of a saved result. Limits are keywords too."""
    part = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", str(shard))
    if not part or not 1 <= int(part[1]) <= int(part[2]):
        raise UsageError(f'--shard "{shard}" should be I/N with I from 1 to N, such as 2/3.')
    limits = {name: keywords.pop(name) for name in GateLimits.model_fields if name in keywords}
    arrays = {
        key: limits[key] for key in DATA_KEYS if not isinstance(limits.get(key), str | os.PathLike | None)
    }
    with Request(keywords, [*ComparingKeywords.__annotations__, *GateLimits.model_fields]) as request:
        suite = open_suite(
            model,
            as_list(config or ()),
            request.overrides,
            GateLimits.from_flags(limits | dict.fromkeys(arrays, IN_MEMORY)),
            baseline,
            strict,
        )
        request.protect(suite.files())
        report = run_gate(
            suite, GateContext(request.overrides, request.target, arrays), int(part[1]), int(part[2])
        )
        return request.noting_unused(report) if suite.has_only_saved_results else report
