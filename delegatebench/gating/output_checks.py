"""Whether the outputs are broken, and whether they agree with the reference.

By default only a change for the worse fails, so the baseline is run only if something is wrong.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

from delegatebench.errors import DelegateBenchError, UnsupportedOpError
from delegatebench.evaluate.checker import check_outputs
from delegatebench.evaluate.foreseen import weigh_prediction
from delegatebench.evaluate.sides import Side
from delegatebench.gating.trial import IDENTICAL, Trial
from delegatebench.inputs.calls import call_inputs
from delegatebench.notices import Notice
from delegatebench.results.gate import Check
from delegatebench.results.report import Failure, Measurement, OutputHealth
from delegatebench.targets.target import Target

VALID, AGREE = "outputs_valid", "outputs_agree"


def output_checks(trial: Trial) -> list[Check]:
    is_asked = trial.limits.outputs_agree
    names = [
        name for name in (VALID, AGREE) if name not in trial.limits.accept or (name == AGREE and is_asked)
    ]
    if not names or not (is_asked or trial.former):
        return []
    if trial.is_unchanged and not is_asked:
        return [Check(name=name, status="pass", message=IDENTICAL) for name in names]
    found, notices = _inspected(trial.side, trial.target, is_asked=is_asked)
    if error := found.error:
        if found.engine == "numpy" and error.code == UnsupportedOpError.code:  # Our gap, not the model's.
            return [Check.unmade(name, error, is_asked=is_asked and name == AGREE) for name in names]
        return [trial.not_run(name, error, is_asked=is_asked and name == AGREE) for name in names]
    trial.inspected = found
    if found.agreement:
        trial.notices.extend(notices)
    judge = _Judge(trial, found)
    why_not = notices[0].message if notices else "the result has no check of its outputs"
    return [judge.validity() if name == VALID else judge.agreement(why_not) for name in names]


def _inspected(side: Side, target: Target, *, is_asked: bool = False) -> tuple[Measurement, list[Notice]]:
    if not (subject := side.subject):
        return side.measurement(target) or side.result.headline or Measurement(engine="none"), []
    engine = "none"
    try:
        engine, observation = subject.engine, subject.observation()
        if not is_asked:
            subject.check_room()
        notices = check_outputs(target, [observation], call_inputs(subject.binding))
    except DelegateBenchError as error:
        return Measurement(engine=engine, error=Failure.of(error)), []
    weigh_prediction(observation, side.result.placement)
    return observation.measurement(), notices


class _Judge:
    def __init__(self, trial: Trial, found: Measurement) -> None:
        self.trial, self.found = trial, found
        self.who = "numpy's emulation" if found.emulated else found.engine

    @cached_property
    def before(self) -> Measurement | None:
        former = self.trial.former
        return _inspected(former, self.trial.target)[0] if former else None

    def agreement(self, why_not: str) -> Check:
        is_asked = self.trial.limits.outputs_agree
        if not (agreement := self.found.agreement):
            return Check.unmade(AGREE, why_not, is_asked=is_asked)
        if agreement.is_predicted:  # `later_failure` fails the gate, and is the one thing to accept.
            message = f"{self.who} cannot tell. {agreement.detail}"
            return Check(name=AGREE, status="inconclusive", message=message, is_unmade=True)
        message = f"{self.who} {agreement.verb} with the reference"
        if agreement.ok:
            if agreement.rule == "node_by_node":
                message += f" at each node. The model magnifies rounding: outputs {agreement.difference}"
            return Check(name=AGREE, status="pass", message=message)
        message += f": outputs {agreement.summary}"
        if not is_asked and self.before and (former := self.before.agreement):
            if not (former.ok or former.is_predicted):
                return Check(
                    name=AGREE, status="inconclusive", message=f"{message}. The baseline did not agree either"
                )
            message += ". The baseline agreed" if former.ok else ". The baseline's emulation agreed"
        details = [f"Allowed: {agreement.tolerance}. `diff` finds the first node that differs."]
        config = self.trial.changes.config if self.trial.changes else ()
        return Check(name=AGREE, status="fail", message=message, details=(*config, *details))

    def validity(self) -> Check:
        if (outputs := self.found.outputs) is None:
            return Check.unmade(VALID, "the result does not say what its outputs held", is_asked=False)
        if not any(map(_fault, outputs)):
            return Check(name=VALID, status="pass", message=f"finite and not constant, on {self.who}")
        formers = self.before.outputs if self.before else None
        is_wholly_broken = all(map(_is_useless, outputs))
        new, unknown = [], []
        for output, former in _paired(outputs, formers or ()):
            if not (fault := _fault(output)):
                continue
            is_new = _is_new(output, former) if former else None
            if is_new and output.is_discrete and not is_wholly_broken and not (output.nan or output.inf):
                is_new = False  # Noise may rightly yield no detection, or always the same class.
            if is_new:
                new.append(f"{fault}, and the baseline's was not")
            elif is_new is None:
                unknown.append(fault)
        if faults := new or (unknown if is_wholly_broken else []):
            return Check(
                name=VALID, status="fail", message=f"on {self.who}, {faults[0]}", details=tuple(faults[1:5])
            )
        if unknown and any(output.nan or output.inf for output in outputs):
            return Check(
                name=VALID,
                status="inconclusive",
                message=f"{'; '.join(unknown[:3])}. No baseline says if that is new",
            )
        return Check(name=VALID, status="pass", message=f"none became NaN, Inf or constant, on {self.who}")


def _paired(
    outputs: Sequence[OutputHealth], formers: Sequence[OutputHealth]
) -> Iterator[tuple[OutputHealth, OutputHealth | None]]:
    by_name = {former.name: former for former in formers}
    for position, output in enumerate(outputs):
        yield (
            output,
            by_name.get(output.name) or (formers[position] if len(formers) == len(outputs) else None),
        )


def _fault(output: OutputHealth) -> str | None:
    subject = f'output "{output.name}"'
    for kind, share in (("NaN", output.nan), ("Inf", output.inf)):
        if share:
            return f"{subject} is {'all' if share == 1 else f'{share * 100:.3g}%'} {kind}"
    if output.constant is not None:
        return f"{subject} is constant: every value is {output.constant:g}"
    return f"{subject} is constant: it is the same for every input" if output.follows_input is False else None


def _is_useless(output: OutputHealth) -> bool:
    return output.nan + output.inf == 1 or output.constant is not None or output.follows_input is False


def _is_new(output: OutputHealth, former: OutputHealth) -> bool | None:
    """Whether the baseline lacked this output's fault. None if what is known of it cannot tell."""
    if output.nan or output.inf:
        became_useless = _is_useless(output) and not _is_useless(former)
        return became_useless or bool(output.nan and not former.nan) or bool(output.inf and not former.inf)
    if former.follows_input or (output.constant is not None and former.varies):
        return True
    return False if former.is_probed or _fault(former) else None
