"""How alike the outputs of two versions of a model are, for `compare` and `gate`."""

import math
from dataclasses import replace

from delegatebench.evaluate.paired import shared_feed, start_callers
from delegatebench.evaluate.sequence import TwoSequences, shows_in_a_sequence
from delegatebench.evaluate.subject import Subject
from delegatebench.evaluate.survey import Survey
from delegatebench.inputs.feeds import dataset_of
from delegatebench.inputs.generators import Amplified
from delegatebench.notices import Notice
from delegatebench.results.scores import Closeness, DataInfo, least_alike
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.likeness import Likeness
from delegatebench.verify.fidelity.outputs import OutputTally

GENERATED_SAMPLES = 8
MEASURED_SAMPLES = 64  # Of data without labels.
GENERATED_STEPS, MEASURED_STEPS = 16, 64
_GAINS = (1, 16, 256)


def measure_closeness(
    subject: Subject, former: Subject, *, needs_labels: bool = False, counts_labels: bool = True
) -> tuple[Closeness, list[Notice]]:
    """Raises UsageError if the two have different inputs or outputs. Labelled data is run in full."""
    for side in (subject, former):
        side.check_room()
    if all(shows_in_a_sequence(side.binding) for side in (subject, former)):
        return _along_sequence(subject, former), []
    interface, dataset = Interface.of(subject.binding, former.binding), dataset_of(subject.binding)
    if dataset and not counts_labels:
        dataset = replace(dataset, labels=None)
    survey = Survey(interface, shared_feed(interface, dataset, GENERATED_SAMPLES))
    is_labelled = counts_labels and survey.classes.labels
    with start_callers(subject, former) as callers:
        survey.run(callers, None if is_labelled else MEASURED_SAMPLES, needs_labels=needs_labels)
    return surveyed(subject, former, survey), [*survey.notices, *(survey.inputs.notices if dataset else ())]


def agree_at_every_scale(subject: Subject, former: Subject, most_error: float) -> bool:
    """On generated inputs of several sizes, since a float model seldom says which it expects."""
    interface = Interface.of(subject.binding, former.binding)
    feed = shared_feed(interface, None, GENERATED_SAMPLES)
    with start_callers(subject, former) as callers:
        for gain in _GAINS:
            survey = Survey(interface, Amplified(feed, gain))
            survey.run(callers)
            found = surveyed(subject, former, survey)
            if any(error is None or error > most_error for error in (found.distance, found.output_distance)):
                return False
    return True


def surveyed(subject: Subject, former: Subject, survey: Survey) -> Closeness:
    found = _closeness(subject, former, survey.data, survey.likeness, survey.outputs)
    return found.model_copy(update={"agreement": survey.classes.agreement, "accuracy": survey.classes.top1})


def _along_sequence(subject: Subject, former: Subject) -> Closeness:
    text = subject.text
    pair = TwoSequences(subject, former, text, MEASURED_STEPS if text else GENERATED_STEPS)
    found = _closeness(subject, former, pair.data, pair.likeness, pair.outputs)
    return found.model_copy(update={"agreement": pair.figures.same_token})


def _closeness(
    subject: Subject, former: Subject, data: DataInfo, likeness: Likeness, tally: OutputTally
) -> Closeness:
    outputs, figures = tuple(likeness.figures()), list(tally.figures())
    worst = least_alike(outputs)
    similarity = worst.similarity if worst else 1
    errors = [each.error or 0 for each in figures]
    return Closeness(
        data=data,
        engines=(subject.engine, former.engine),
        emulated=any(side.observation().is_emulated for side in (subject, former)),
        similarity=similarity,
        outputs=outputs,
        output=worst.name if worst else None,
        distance=None if similarity is None else math.sqrt(max(0, 2 * (1 - similarity))),
        of_scores=bool(worst and worst.is_behind),
        output_distance=None if any(each.mismatch for each in figures) else max(errors, default=0),
        differs=similarity is None
        or similarity < 1 - 1e-12
        or any(each.max_abs_error != 0 for each in figures),
        agreement=None,
        accuracy=None,
        collapsed=tuple(each.name for each in figures if each.collapse and each.collapse.axis is not None),
        is_mended=bool(tally.mended),
        mended=tuple(tally.mended),
    )
