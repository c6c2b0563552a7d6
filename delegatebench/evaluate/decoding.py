"""A language model's decode signature, checked along a sequence and not on made-up caches."""

from dataclasses import dataclass, replace

from delegatebench import codes
from delegatebench.config.binding import Binding
from delegatebench.errors import (
    DelegateBenchError,
    EngineError,
    EngineUnavailableError,
    MemoryLimitError,
    UnsupportedOpError,
)
from delegatebench.evaluate.sequence import (
    Forced,
    decodes_a_sequence,
    follow,
    only_logits,
    real_logits,
    sequence_figures,
)
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.data.tokens import read_tokens
from delegatebench.measure.generation import random_tokens
from delegatebench.notices import Notice
from delegatebench.results.report import Agreement
from delegatebench.results.scores import SequenceFigures
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import end_to_end, may_drift

STEPS = 16
_CANNOT_TRY = (EngineUnavailableError, MemoryLimitError, UnsupportedOpError)


@dataclass(frozen=True)
class AlongSequence:
    binding: Binding  # Its samples are steps of the sequence, each with the reference's cache.
    figures: SequenceFigures | None = None
    failure: Agreement | None = None
    error: EngineError | None = None
    notices: tuple[Notice, ...] = ()


def along_sequence(worker: Worker, subject: Subject, samples: int) -> AlongSequence:
    """Any other signature, and one whose inputs the user chose, comes back as it was."""
    binding = subject.binding
    if not (samples and decodes_a_sequence(binding)):
        return AlongSequence(binding)
    llm = binding.language_model
    tokens = random_tokens(llm.vocabulary, llm.context, binding.config.benchmark.seed)
    if subject.text:
        tokens = read_tokens(subject.text, llm.vocabulary, llm.context)
    forced = Forced.of(tokens, llm.context, max(STEPS, samples))
    kept = {(n + 1) * forced.steps // samples - 1 for n in range(samples)} - {-1}
    try:
        subject.check_room()
        subject.reference.check_room()
        ours, theirs = follow(worker, subject, forced), follow(worker, subject.reference, forced, kept)
    except DelegateBenchError as error:
        worker.start_over()
        if isinstance(error, EngineError) and not isinstance(error, _CANNOT_TRY):
            return AlongSequence(binding, error=error)
        why = f"The logits were not compared along a sequence: {error}"
        return AlongSequence(binding, notices=(Notice(codes.NO_SEQUENCE, why),))
    logits = only_logits(binding)
    steps = [end_to_end(logits, [a], [b]) for a, b in zip(ours.logits, theirs.logits, strict=True)]
    # Where rounding lets correct outputs drift, only NaN or Inf decides here. The nodes are checked later.
    drifts = may_drift(binding)
    wrong = [n for n, step in enumerate(steps) if step.difference.mismatch or not (step.ok or drifts)]
    detail = "these are the logits along the sequence, where each side carries its own cache"
    return AlongSequence(
        replace(binding, data=theirs.states),
        sequence_figures(forced, real_logits(binding, ours), real_logits(binding, theirs)),
        steps[wrong[0]].agreement(detail, call=wrong[0], calls=len(steps)) if wrong else None,
    )
