"""`accuracy`: a model against the one that it was quantized from."""

from typing import Unpack

from delegatebench.analysis.llm.convention import find_language_model
from delegatebench.commands.request import LabelledKeywords, Request, refuse_count
from delegatebench.config.overrides import ConfigSource
from delegatebench.evaluate.quantization import accuracy_along_sequence, accuracy_on_samples
from delegatebench.evaluate.signatures import each_signature
from delegatebench.evaluate.subject import Subject
from delegatebench.model.loader import ModelSource
from delegatebench.results.accuracy import AccuracyReport


def accuracy(
    model: ModelSource,
    config: ConfigSource = None,
    *,
    reference: ModelSource,
    samples: int | None = None,
    layers: bool = True,
    **keywords: Unpack[LabelledKeywords],
) -> AccuracyReport:
    """Two language models are followed along a sequence, unless a signature or an input is named."""
    refuse_count("samples", samples)
    with Request(keywords, LabelledKeywords.__annotations__) as request:
        quantized, original = request.model(model), request.model(reference)
        subjects = [
            Subject.of(request.target, quantized, each) for each in request.configs(quantized, config)
        ]
        is_whole = subjects[0].config.signature is None and not subjects[0].config.inputs
        is_sequence = is_whole and all(map(find_language_model, (quantized, original)))
        measure = accuracy_along_sequence if is_sequence else accuracy_on_samples

        def job(subject: Subject) -> AccuracyReport:
            return measure(
                subject, original, request.dataset if subject is subjects[0] else None, samples, layers
            )

        return AccuracyReport.gather(*each_signature(subjects, job))
