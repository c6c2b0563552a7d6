"""The user's samples in three parts, so that what the report claims was never fitted to."""

import hashlib
import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from delegatebench.errors import InputError
from delegatebench.inputs.feeds import Feed
from delegatebench.progress import advance

LEAST_SAMPLES = 36
# For each part: the work that one pass over it may be, in MACs, and its least and most samples.
_CALIBRATION, _VALIDATION, _HELD_OUT = (60e9, 12, 64), (60e9, 12, 32), (100e9, 24, 256)
_MOST_LABELLED = 2000


class Split(NamedTuple):
    calibration: list[int]
    validation: list[int]
    held_out: list[int]


def split(feed: Feed, work: float, accuracy_drop: float | None) -> Split:
    """`work` is that of one sample. With `accuracy_drop`, enough are held out to see a drop that small."""
    calibration, validation, held_out = (
        min(most, max(least, round(budget / work)))
        for budget, least, most in (_CALIBRATION, _VALIDATION, _HELD_OUT)
    )
    least_held = math.ceil(1 / accuracy_drop) if accuracy_drop else 0
    if feed.labels:
        held_out = max(_MOST_LABELLED, least_held)
    wanted = 2 * max(calibration, validation) + held_out
    found = list(islice(_distinct(feed, min(wanted, len(feed))), wanted))
    needed = LEAST_SAMPLES + max(0, least_held - LEAST_SAMPLES // 3)
    if len(found) < needed:
        have = f"{len(found):,} different samples" + f" among its {len(feed):,}" * (len(found) < len(feed))
        why = (
            f"and {least_held:,} that show a drop of {accuracy_drop * 100:g}%"
            if accuracy_drop
            else "and to check"
        )
        raise InputError(
            f"the data has {have}, and optimize needs at least {needed:,}: to calibrate, to choose, {why}. "
            "Add samples, or leave out --data for the rewrites that keep the outputs."
        )
    part = min(len(found) // 3, (len(found) - least_held) // 2)
    calibration, validation = min(calibration, part), min(validation, part)
    rest = found[calibration + validation :]
    return Split(found[:calibration], found[calibration : calibration + validation], rest[:held_out])


def _distinct(feed: Feed, wanted: int) -> Iterator[int]:
    """Shuffled, since data is often sorted. A sample's copy would be held out in name only."""
    seen = set[bytes]()
    shuffled = np.random.default_rng(0).permutation(len(feed)).tolist()
    for index in sorted(shuffled, key=bool):  # Sample 0 goes with the blank, so it must not be held out.
        advance("Reading the samples", len(seen), wanted)
        digest = hashlib.sha1(usedforsecurity=False)
        for value in feed.stored(index):
            digest.update(repr(value.tolist()).encode() if value.dtype == object else value.tobytes())
        if digest.digest() not in seen:
            seen.add(digest.digest())
            yield index
