"""A changed model against its original, on the real delegate. None is kept that is shown to be slower."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypeAlias

from delegatebench.backends.backend import Attachment
from delegatebench.config.margins import Margins
from delegatebench.errors import EngineUnavailableError
from delegatebench.evaluate.bindings import with_model, without_caches
from delegatebench.evaluate.race import Race, race
from delegatebench.evaluate.sides import Side
from delegatebench.evaluate.subject import Subject
from delegatebench.measure.ratio import ALPHA, FIRST_LOOK, verdict
from delegatebench.model import Model
from delegatebench.results.compare import Ratio

# One file for several delegates may cost one of them a little, for what the others gain.
SLOWER, SLOWER_FOR_ONE_OF_SEVERAL = 0.01, 0.03
_NOISE = 0.01
_MOST_DOUBT = 1.15  # The end of the first interval, which is about nine standard errors out.
SOFTWARE_GPU = "this host's GPU is emulated in software, so its time would mean nothing."

Races: TypeAlias = dict[Subject, Race]


def races_against(originals: Sequence[Subject], model: Model, *, is_software: bool) -> Races:
    """`originals` are each signature under each config. It stops at the first slowdown."""
    threshold, races = _threshold(originals), Races()
    for subject in originals:
        old = replace(subject.binding, config=without_caches(subject.config))
        before, after = (Side.of(Subject(subject.target, each)) for each in (old, with_model(old, model)))
        races[subject] = Race(before, after, why_not=SOFTWARE_GPU)
        try:
            if not (is_software and subject.config.delegate.attachment is Attachment.ACCELERATOR):
                margins = Margins.model_construct(threshold=threshold)
                races[subject] = race(
                    before,
                    after,
                    subject.target,
                    margins,
                    ALPHA,
                    partial(_is_settled, threshold),
                    is_brief=True,
                )
        except EngineUnavailableError as error:
            races[subject] = Race(before, after, why_not=str(error))
        if _is_slower(races[subject].ratio, threshold):
            break
    return races


def slowdown(races: Races) -> str | None:
    for subject, outcome in races.items():
        if outcome.ratio and _is_slower(outcome.ratio, _threshold(list(races))):
            return f"the model took {outcome.ratio.estimate:.2f} times as long on {subject.config.backend}"
    return None


def _is_slower(ratio: Ratio | None, threshold: float) -> bool:
    """On a noisy machine a slowdown may never be shown. One that lasts through the race still counts."""
    is_lasting = ratio and (ratio.pairs or 0) > 2 * FIRST_LOOK and ratio.estimate > 1 + threshold + _NOISE
    return bool(is_lasting) or verdict(ratio, threshold) == "slower"


def _threshold(originals: Sequence[Subject]) -> float:
    is_for_several = len({subject.key for subject in originals}) < len(originals)
    return SLOWER_FOR_ONE_OF_SEVERAL if is_for_several else SLOWER


def _is_settled(threshold: float, so_far: Race) -> bool:
    """Only a slowdown matters, so more pairs are spent only where it looks like one, or could hide."""
    ratio = so_far.ratio
    if not ratio or verdict(ratio, threshold) == "slower" or (ratio.pairs or 0) > 2 * FIRST_LOOK:
        return True
    return ratio.estimate <= 1 + threshold and (ratio.high or math.inf) <= _MOST_DOUBT
