"""The outputs against the baseline's: by accuracy where there are labels, and else by their distance."""

from delegatebench.config.binding import Binding
from delegatebench.errors import DelegateBenchError, InputError
from delegatebench.evaluate.checker import draws_unseeded
from delegatebench.evaluate.closeness import measure_closeness
from delegatebench.evaluate.subject import Subject
from delegatebench.gating.output_checks import VALID
from delegatebench.gating.trial import IDENTICAL, Trial
from delegatebench.inputs.feeds import feed_of
from delegatebench.results.gate import Check, Status
from delegatebench.results.report import Failure
from delegatebench.results.scores import Closeness
from delegatebench.verify.criteria import ACCURACY_DROP, DOUBTFUL_SHARE, FLOAT_DISTANCE, QUANTIZED_DISTANCE
from delegatebench.verify.fidelity.classes import ClassTally
from delegatebench.verify.fidelity.weights import have_same_weights

ACCURACY, CLOSE = "max_accuracy_drop", "outputs_close"
_GIVE_LABELS = "Give labelled data, with --data and --labels, to check its accuracy"
_FIND_THE_LAYER = "`accuracy MODEL --reference FLOAT.tflite --data ...` finds the layers to blame."


def accuracy_checks(trial: Trial) -> list[Check]:
    if not trial.former:
        return []
    limits, model, baseline = trial.limits, trial.side.binding, trial.former.binding
    is_asked = trial.has_the_data and (ACCURACY in limits.in_force or bool(limits.labels))
    name = ACCURACY if is_asked and limits.max_accuracy_drop != "off" else CLOSE
    try:
        samples = feed_of(model) if model else None
        if model and samples and limits.max_accuracy_drop != "off" and ClassTally(model, samples).labels:
            name = ACCURACY
        elif name == ACCURACY and model:
            return [Check.impossible(name, f"there are no labels. {_GIVE_LABELS}")]
        is_asked &= name == ACCURACY
        if trial.is_unchanged:
            return [Check(name=name, status="pass", message=IDENTICAL)]
        if not (model and baseline):
            why = "a saved result cannot be run again. Use a model, a directory or git:REF as the baseline"
            return [Check.unmade(name, why, is_asked=is_asked)]
        if trial.failure:
            raise trial.failure.to_error()
        if name == CLOSE and (reason := _why_not_close(model, baseline)):
            return [Check.unmade(name, reason, is_asked=False)]
        subjects = Subject(trial.target, model), Subject(trial.target, baseline)
        found, notices = measure_closeness(*subjects, count_labels=name == ACCURACY)
    except DelegateBenchError as error:
        # The other checks say whether the model itself runs.
        is_bad_data = isinstance(error, InputError) and bool(limits.data)
        return [Check.unmade(name, Failure.of(error), is_asked=is_asked or is_bad_data)]
    trial.closeness = found
    trial.notices += notices
    return [_accuracy(trial, found) if name == ACCURACY else _closeness(trial, found, model, baseline)]


def _why_not_close(model: Binding, baseline: Binding) -> str | None:
    if any(map(draws_unseeded, model.reachable_nodes)):
        return "the model draws unseeded random numbers"
    if not have_same_weights(model, baseline):
        return f"it was retrained, or its layers changed, so other outputs are expected. {_GIVE_LABELS}"
    return None


def _accuracy(trial: Trial, found: Closeness) -> Check:
    if not (top1 := found.accuracy):
        return Check.impossible(ACCURACY, "the labels do not fit the baseline")
    given = trial.limits.max_accuracy_drop
    limit, drop = given if isinstance(given, float) else ACCURACY_DROP, 0 - top1.difference
    engine = ", in numpy's emulation" if found.emulated else ""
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


def _closeness(trial: Trial, found: Closeness, model: Binding, baseline: Binding) -> Check:
    if found.is_mended:
        return Check.unmade(CLOSE, "the baseline's outputs were NaN, Inf or constant", is_asked=False)
    if found.distance is None and VALID in trial.limits.accept:
        return Check.unmade(CLOSE, "NaN or Inf was accepted, and has no distance", is_asked=False)
    is_quantized = any(
        tensor.dtype.numpy.kind in "iu" and (tensor.quantization or tensor.block_quantization)
        for side in (model, baseline)
        for node in side.reachable_nodes
        for tensor in node.present_inputs
    )
    limit, distance = QUANTIZED_DISTANCE if is_quantized else FLOAT_DISTANCE, found.distance
    message = f"with the same weights, {found.summary}; the limit is {limit:.0%}"
    status: Status = "fail"
    if found.collapsed:
        message = (
            f'with the same weights, part of "{found.collapsed[0]}" collapsed under a much coarser scale'
        )
    elif distance is not None and distance <= limit:
        status = "inconclusive" if distance > DOUBTFUL_SHARE * limit else "pass"
    details = () if status == "pass" else (*_causes(trial), f"{_GIVE_LABELS}.", _FIND_THE_LAYER)
    return Check(name=CLOSE, status=status, message=message, details=details, value=distance, limit=limit)


def _causes(trial: Trial) -> tuple[str, ...]:
    return trial.changes.config if trial.changes else ()
