"""`run`: partition a model, time it on each engine, and check their outputs."""

from collections.abc import Sequence
from typing import Unpack

from delegatebench.commands.request import Request, TimingKeywords
from delegatebench.config.overrides import ConfigSource
from delegatebench.errors import UsageError
from delegatebench.evaluate.running import run_subject
from delegatebench.evaluate.signatures import each_signature
from delegatebench.evaluate.subject import Subject
from delegatebench.model import Array
from delegatebench.model.loader import ModelSource
from delegatebench.results.report import Report
from delegatebench.search.offer import offer_fix_if_quick


def run(
    model: ModelSource,
    config: ConfigSource = None,
    *,
    profile: bool = False,
    for_one_signature: bool = False,
    **keywords: Unpack[TimingKeywords],
) -> tuple[Report, Sequence[Array] | None]:
    """The report, which holds any engine's failure, and the outputs if there is one signature."""
    with Request(keywords, TimingKeywords.__annotations__) as request:
        subjects, outputs = request.subjects(model, config), []
        if len(subjects) > 1 and for_one_signature:
            raise UsageError("--save-outputs and --trace are for one signature. Name it with --signature.")

        def job(subject: Subject) -> Report:
            report, found = run_subject(subject, offer_fix_if_quick, profile=profile)
            outputs.append(found)
            return report

        reports, skipped = each_signature(subjects, job)
    return (reports[0], outputs[0]) if len(subjects) == 1 else (Report.joined(reports, skipped), None)


def benchmark(
    model: ModelSource,
    config: ConfigSource = None,
    *,
    engines: Sequence[str] = (),
    profile: bool = False,
    **keywords: Unpack[TimingKeywords],
) -> Report:
    """What `delegatebench run` does. An engine's failure, crash or timeout is raised."""
    keywords.setdefault("engine", engines)
    report, _ = run(model, config, profile=profile, **keywords)
    for failure in report.failures:
        raise failure.to_error()
    return report
