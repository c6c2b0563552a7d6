"""A quantized model must work wherever its original does: without a delegate, in fp16, and at other sizes."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.errors import DelegateBenchError
from delegatebench.evaluate.bindings import on_default_delegate, reference_binding
from delegatebench.evaluate.paired import start_callers
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.feeds import Blank, Feed, evenly, feed_of
from delegatebench.inputs.padding import with_padded_masks
from delegatebench.inputs.values import input_values
from delegatebench.model import Array, Model, Shape, Tensor
from delegatebench.progress import announce
from delegatebench.results.scores import similarity_text
from delegatebench.search.original_runs import at_shapes, other_sizes
from delegatebench.search.precision.grading import (
    ANY_NUMBERS,
    BROKEN,
    Grader,
    allowed_elsewhere,
    allowed_on_blank,
)
from delegatebench.targets.choice import REAL_ENGINE
from delegatebench.targets.target import Target
from delegatebench.verify.criteria import MIN_SIMILARITY_QUANTIZED

_SAMPLES = 3
_BROKEN_THERE = 1 - MIN_SIMILARITY_QUANTIZED


class _Few(Feed):
    def __init__(self, binding: Binding, calls: Sequence[list[Array]]) -> None:
        super().__init__(binding, len(calls))
        self._calls = calls

    def stored(self, index: int) -> list[Array]:
        return self._calls[index]

    def name(self, index: int) -> str:
        return f"sample {index}"


@dataclass(frozen=True)
class _Place:
    title: str
    binding: Binding
    truth: Feed  # With the original, on XNNPACK in float32.
    allowed: float


def drop_in_fault(original: Subject, model: Model, budget: float, *, is_frozen: bool) -> str | None:
    """`budget` is the error that the user allowed."""
    here = Target((REAL_ENGINE,), original.target.timeout)
    for place in _places(original.binding, budget, is_frozen=is_frozen):
        announce(f"Running the result {place.title}")
        error, what = _error(here, place, model)
        # Most results pass, and then the original need not run there at all.
        if error > place.allowed:
            own = _error(here, place, place.binding.model)[0]
            must_match = own <= _BROKEN_THERE or error == math.inf  # It must at least run.
            if must_match and error > place.allowed + 2 * own:
                return f"{place.title}, {what}"
    return None


def _places(usual: Binding, budget: float, *, is_frozen: bool) -> Iterator[_Place]:
    plain, feed = Binding(usual.model, on_default_delegate(usual.config)), feed_of(usual)
    calls = list(map(feed.stored, evenly(len(feed), _SAMPLES))) if feed else [input_values(usual)]
    allowed = allowed_elsewhere(budget) if feed else ANY_NUMBERS  # Noise shows no loss.
    truth = _Few(plain, calls)
    yield _Place("on the builtin kernels", reference_binding(plain), truth, allowed)
    yield _Place(
        "in fp16", replace(plain, config=on_default_delegate(usual.config, in_fp16=True)), truth, allowed
    )
    yield _Place("with a blank input", plain, Blank(truth), allowed_on_blank(budget) if feed else ANY_NUMBERS)
    if shorter := list(filter(None, (with_padded_masks(plain, each, n) for n, each in enumerate(calls)))):
        yield _Place("with a padded sequence", plain, _Few(plain, shorter), allowed)
    for shapes in () if usual.given or is_frozen else other_sizes(usual):
        sized, title = at_shapes(plain, shapes), ", ".join(str(list(each)) for each in shapes.values())
        pairs = zip(calls, [*calls[1:], calls[0]], strict=True)
        resized = [list(map(_fitted, first, second, sized.input_shapes)) for first, second in pairs]
        # A model that was exported at one size was neither trained nor calibrated for another.
        is_offered = all(_is_open_for(plain.input_tensors[n], shape) for n, shape in shapes.items())
        most = allowed if is_offered else max(allowed, _BROKEN_THERE)
        yield _Place(f"with inputs of {title}", sized, _Few(sized, resized), most)


def _is_open_for(tensor: Tensor, shape: Shape) -> bool:
    """Any model may be given a batch."""
    declared = (tensor.shape_signature or tensor.shape)[1:]
    return all(old in (-1, new) for old, new in zip(declared, shape[1:], strict=True))


def _fitted(first: Array, second: Array, shape: Shape) -> Array:
    """Two samples as a batch, cut or repeated to the shape. Unlike a reshape, that keeps a photo a photo."""
    if first.ndim != len(shape) or not first.size:
        return np.resize(first, shape)
    both = np.concatenate([first, second]) if first.ndim and first.shape == second.shape else first
    return np.asarray(
        both[np.ix_(*(np.arange(new) % old for new, old in zip(shape, both.shape, strict=True)))]
    )


def _error(target: Target, place: _Place, model: Model) -> tuple[float, str]:
    """1 less its similarity there, and that in words."""
    subject, truth = Subject(target, place.binding), Subject(target, place.truth.binding)
    try:
        with start_callers(subject, truth) as callers:
            error = Grader(subject, truth, place.truth, callers).error(model, range(len(place.truth)))
    except DelegateBenchError as failure:
        return math.inf, f"it failed: {failure}"
    if error == BROKEN:
        return error, "it gave NaN or Inf, or another shape"
    return error, f"its similarity was {similarity_text(1 - error)}"
