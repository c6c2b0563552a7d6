"""`diff`: whether a delegate changes the outputs, from which node, and why."""

import os
from collections.abc import Mapping
from typing import Unpack

from delegatebench.commands.request import LabelledKeywords, Request, refuse_count
from delegatebench.config.overrides import ConfigSource
from delegatebench.errors import UsageError
from delegatebench.evaluate.diffing import diff_subject
from delegatebench.evaluate.locating.extraction import inputs_path, refuse_to_lose_inputs
from delegatebench.evaluate.signatures import each_signature
from delegatebench.evaluate.subject import Subject
from delegatebench.file_kinds import FileKind, refuse_another_kind
from delegatebench.files import expanded
from delegatebench.inputs.calls import MAX_SAMPLES
from delegatebench.inputs.values import generates_inputs
from delegatebench.model import Array
from delegatebench.model.loader import ModelSource
from delegatebench.results.diff import DiffReport
from delegatebench.results.report import skipped_signature
from delegatebench.search.offer import offer_scaling
from delegatebench.targets.choice import checking_engine


def diff(
    model: ModelSource,
    config: ConfigSource = None,
    *,
    samples: int | None = None,
    actual: str | os.PathLike[str] | Mapping[str, Array] | None = None,
    extract: str | os.PathLike[str] | None = None,
    **keywords: Unpack[LabelledKeywords],
) -> DiffReport:
    """On every signature. A capture or data is for the first, and the first to fail is extracted."""
    captured = expanded(actual) if isinstance(actual, str | os.PathLike) else actual
    path = expanded(extract) if extract else None
    with Request(keywords, LabelledKeywords.__annotations__, [path, path and inputs_path(path)]) as request:
        if len(set(request.target.engines)) > 1:
            raise UsageError("diff compares one engine with the reference. Give --engine once.")
        if captured is not None and request.dataset:
            raise UsageError("--actual holds one inference. Give its inputs with --input, not --data.")
        refuse_count("samples", samples, MAX_SAMPLES)
        subjects = request.subjects(model, config, all_by_default=True)
        request.protect([captured])
        if path:
            refuse_another_kind(path, FileKind.MODEL)
            refuse_to_lose_inputs(path)
        if request.target.engines:
            checking_engine(request.target, subjects[0].config)
        if captured is not None:
            why = "--actual holds the outputs of one signature."
            uncaptured = (skipped_signature(each.key, why) for each in subjects[1:])
            return DiffReport.gather([diff_subject(subjects[0], samples, captured, path)], uncaptured)

        def job(subject: Subject) -> DiffReport:
            nonlocal path
            has_samples = len(subjects) == 1 or subject.dataset or generates_inputs(subject.binding)
            report = diff_subject(subject, samples if has_samples else None, extract=path)
            path = None if report.extracted else path
            cause = report.first_divergence and report.first_divergence.cause
            if cause and cause.kind == "fp16_overflow" and (offer := offer_scaling(subject)):
                return report.model_copy(update={"results": (report.results[0].with_offer(offer),)})
            return report

        reports, skipped = each_signature(subjects, job, lambda subject: [subject, subject.reference])
    return DiffReport.gather(sorted(reports, key=lambda report: not report.extracted), skipped)
