"""The outputs against the baseline's: by accuracy where there are labels, and by their similarity."""

from collections.abc import Sequence

from delegatebench.config.binding import Binding
from delegatebench.errors import DelegateBenchError, InputError, UsageError
from delegatebench.evaluate.checker import draws_unseeded
from delegatebench.evaluate.closeness import agree_at_every_scale, measure_closeness
from delegatebench.evaluate.foreseen import with_predicted_fault
from delegatebench.evaluate.subject import Subject
from delegatebench.gating.output_checks import VALID
from delegatebench.gating.trial import IDENTICAL, Trial
from delegatebench.inputs.feeds import feed_of
from delegatebench.results.gate import Check, Status
from delegatebench.results.report import Failure
from delegatebench.results.scores import Closeness, OutputSimilarity, least_alike
from delegatebench.verify.criteria import (
    ACCURACY_DROP,
    MIN_SIMILARITY,
    MIN_SIMILARITY_FLOAT,
    MIN_SIMILARITY_QUANTIZED,
    MOST_GAIN,
    REARRANGED_ERROR,
)
from delegatebench.verify.fidelity.classes import ClassTally
from delegatebench.verify.fidelity.interface import Interface
from delegatebench.verify.fidelity.likeness import has_another_end
from delegatebench.verify.fidelity.weights import have_edited_weights, have_same_weights, may_be_rearranged

ACCURACY, CLOSE = "max_accuracy_drop", "outputs_close"
_GIVE_LABELS = "Give labelled data, with --data and --labels, to check its accuracy"
_FIND_THE_LAYER = "`accuracy MODEL --reference FLOAT.tflite --data ...` finds the layers to blame."
_OTHER_WEIGHTS = "its weights changed. Only data tells a retrained model from a damaged one. Give --data"


def accuracy_checks(trial: Trial) -> list[Check]:
    """Labels judge the output that holds the classes. Every other one is judged by its similarity."""
    if not trial.former:
        return []
    limits, subject, former = trial.limits, trial.side.subject, trial.former.subject
    counts_labels = limits.max_accuracy_drop != "off"
    wants_accuracy = (
        trial.has_the_data and counts_labels and (ACCURACY in limits.in_force or bool(limits.labels))
    )
    name, has_data = ACCURACY if wants_accuracy else CLOSE, bool(trial.side.dataset)
    is_asked, is_expected = wants_accuracy or limits.min_similarity is not None, has_data
    try:
        feed = feed_of(subject.binding) if subject else None
        if feed and counts_labels and ClassTally(feed.binding, feed).labels:
            name = ACCURACY
        elif wants_accuracy and subject:
            return [Check.impossible(name, f"there are no labels. {_GIVE_LABELS}")]
        if trial.is_unchanged:
            return [Check(name=name, status="pass", message=IDENTICAL)]
        if not (subject and former):
            why = "a saved result cannot be run again. Use a model, a directory or git:REF as the baseline"
            return [_not_compared(name, why, is_asked=is_asked, is_expected=has_data)]
        if trial.failure:
            raise trial.failure.to_error()
        if name == CLOSE and any(map(draws_unseeded, subject.binding.reachable_nodes)):
            return [Check.unmade(name, "the model draws unseeded random numbers", is_asked=is_asked)]
        has_same_weights = have_same_weights(subject.binding, former.binding)
        is_expected |= not has_same_weights
        if not (has_same_weights or has_data or is_asked or _is_only_rearranged(trial, subject, former)):
            return [_not_compared(name, _OTHER_WEIGHTS, is_asked=False, is_expected=True)]
        found, notices = measure_closeness(
            subject, former, needs_labels=name == ACCURACY, counts_labels=counts_labels
        )
    except DelegateBenchError as error:
        # Data asks for this check. Another interface has a check of its own, which the user can accept.
        is_excused = isinstance(error, UsageError) or CLOSE in limits.accept
        is_asked |= has_data and (isinstance(error, InputError) or not is_excused)
        return [_not_compared(name, Failure.of(error), is_asked=is_asked, is_expected=is_expected)]
    trial.closeness = found = with_predicted_fault(found, trial.side, trial.former)
    trial.notices += notices
    outputs, checks = list(found.outputs), []
    if name == ACCURACY:
        checks.append(_accuracy(trial, found))
        position = [each.name for each in outputs].index(found.accuracy.output) if found.accuracy else None
        interface = Interface.of(subject.binding, former.binding)
        if (
            position is not None
            and limits.min_similarity is None
            and not has_another_end(interface, position)
        ):
            del outputs[position]
    if outputs or name == CLOSE:
        limit = limits.min_similarity or _default_limit(found, subject.binding, former.binding)
        check = _closeness(trial, found, outputs, limit, is_retrained=not has_same_weights)
        # Noise can show that an edit of a few weights does harm, but not that it does none.
        is_on_trust = check.status == "pass" and has_same_weights and not (has_data or is_asked)
        if is_on_trust and have_edited_weights(subject.binding, former.binding):
            check = _not_compared(CLOSE, _OTHER_WEIGHTS, is_asked=False, is_expected=True)
        checks.append(check)
    return checks


def _is_only_rearranged(trial: Trial, subject: Subject, former: Subject) -> bool:
    """An output that generated inputs do not move, such as an empty list of detections, proves nothing."""
    outputs = (trial.inspected and trial.inspected.outputs) or ()
    return (
        bool(outputs)
        and all(each.constant is None and each.follows_input is not False for each in outputs)
        and may_be_rearranged(subject.binding, former.binding)
        and agree_at_every_scale(subject, former, REARRANGED_ERROR)
    )


def _not_compared(name: str, why: str | Failure, *, is_asked: bool, is_expected: bool) -> Check:
    """Where the user has reason to think that they were, that is no mere skip."""
    check = Check.unmade(name, why, is_asked=is_asked)
    if is_asked or not is_expected:
        return check
    return Check(
        name=name,
        status="inconclusive",
        message=f"the outputs were not compared: {check.message}",
        is_unmade=True,
    )


def _accuracy(trial: Trial, found: Closeness) -> Check:
    if not (top1 := found.accuracy):
        return Check.impossible(ACCURACY, "the labels do not fit the baseline")
    given = trial.limits.max_accuracy_drop
    limit, drop = given if isinstance(given, float) else ACCURACY_DROP, 0 - top1.difference
    engine = ", in numpy's emulation" if found.emulated else ""
    engine += f" (but {found.predicted_failure})" if found.predicted_failure else ""
    message = (
        f"top-1 is {top1.model:.1%}, and the baseline's is {top1.reference:.1%}: {top1.points} on "
        f"{found.data.samples:,} samples{engine}; the limit is {-limit * 100:g}"
    )
    if round(drop, 12) <= limit:
        return Check(name=ACCURACY, status="pass", message=message, value=drop, limit=limit)
    details = [*_causes(trial), _FIND_THE_LAYER]
    if top1.interval[1] >= 0:
        details.insert(0, "So few samples cannot tell that from chance. Add more, or raise the limit.")
    return Check(
        name=ACCURACY, status="fail", message=message, details=tuple(details), value=drop, limit=limit
    )


def _default_limit(found: Closeness, *sides: Binding) -> float:
    """Made-up inputs are not what a quantized model was calibrated for, and show less of a float one."""
    if not found.data.generated:
        return MIN_SIMILARITY
    is_quantized = any(
        tensor.dtype.numpy.kind in "iu" and (tensor.quantization or tensor.block_quantization)
        for side in sides
        for node in side.reachable_nodes
        for tensor in node.present_inputs
    )
    return MIN_SIMILARITY_QUANTIZED if is_quantized else MIN_SIMILARITY_FLOAT


def _closeness(
    trial: Trial, found: Closeness, outputs: Sequence[OutputSimilarity], limit: float, *, is_retrained: bool
) -> Check:
    if not (worst := least_alike(outputs)) or not found.differs:
        return Check(name=CLOSE, status="pass", message=found.summary, value=1, limit=limit)
    if worst.similarity is None and VALID in trial.limits.accept:
        return Check.unmade(CLOSE, "NaN or Inf was accepted, and has no similarity", is_asked=False)
    message, details = f"{worst.summary} ({found.where}); the minimum is {limit:g}", list[str]()
    status: Status = "pass"
    if worst.similarity is None or worst.similarity < limit:
        status, details = "fail", [*_causes(trial), f"{_GIVE_LABELS}.", _FIND_THE_LAYER]
        if is_retrained:
            details[-2:] = [f"Its weights changed. If it was retrained: {_GIVE_LABELS.lower()}."]
        if worst.name in found.collapsed:
            details.insert(
                0, f'Part of "{worst.name}" collapsed: it stays flat where the baseline\'s varies.'
            )
        if worst.name in found.mended:
            others = least_alike(each for each in outputs if each.name not in found.mended)
            if others and (others.similarity is None or others.similarity < limit):
                return _closeness(trial, found, [others], limit, is_retrained=is_retrained)
            why = f'the baseline\'s "{worst.name}" was NaN, Inf or constant'
            return _not_compared(CLOSE, why, is_asked=False, is_expected=True)
    elif scaled := [each for each in outputs if each.gain and not 1 / MOST_GAIN <= each.gain <= MOST_GAIN]:
        status = "inconclusive"
        details = [
            f'But "{scaled[0].name}" is {scaled[0].gain:.3g} times as large as it was. That changes no '
            "ranking and no cosine, and it does change a softmax or a threshold in the app."
        ]
    return Check(
        name=CLOSE,
        status=status,
        message=message,
        details=tuple(details),
        value=worst.similarity,
        limit=limit,
    )


def _causes(trial: Trial) -> tuple[str, ...]:
    return trial.changes.config if trial.changes else ()
