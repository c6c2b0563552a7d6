"""The figures of each output, over several samples."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.model import Array, Tensor
from delegatebench.results.diff import OutputFigures
from delegatebench.verify.agreement import by_index, defined_values, uses_fp16
from delegatebench.verify.criteria import end_to_end_tolerance
from delegatebench.verify.kinds import output_kind
from delegatebench.verify.tolerance import Difference, difference, dot


@dataclass(frozen=True)
class Compared:
    """One output of one sample."""

    difference: Difference
    cosine: float | None
    top1: float | None
    top5: float | None
    not_finite: tuple[int, int, int, int]  # NaN and Inf, then the reference's.


def compare_outputs(
    binding: Binding, actual: Sequence[Array], expected: Sequence[Array]
) -> Iterator[Compared]:
    graph = binding.entry.subgraph
    known = by_index(graph.outputs, expected)
    for tensor, value in zip(graph.outputs, actual, strict=True):
        got, want = defined_values(graph, tensor, value, known)
        found = difference(got, want, graph, tensor)
        has_scores = not (found.mismatch or found.must_be_exact or want.dtype.kind == "c")
        has_ranks = has_scores and output_kind(binding, tensor) != "embedding"
        yield Compared(
            found,
            _cosine(got, want, tensor) if has_scores else None,
            _top_k(got, want, 1) if has_ranks else None,
            _top_k(got, want, 5) if has_ranks else None,
            (*_not_finite(got), *_not_finite(want)),
        )


def output_figures(binding: Binding, samples: Sequence[Sequence[Compared]]) -> Iterator[OutputFigures]:
    entry, tolerance = binding.entry, end_to_end_tolerance(uses_fp16(binding))
    tensors = binding.prepared.model.subgraphs[entry.subgraph.index].outputs
    for name, tensor, compared in zip(entry.output_names, tensors, zip(*samples, strict=True), strict=True):
        found = [one.difference for one in compared]
        scale = (tensor.dtype.numpy.kind in "iu" and tensor.scale) or 1
        steps, relative = _worst(max, (d.steps for d in found)), _worst(max, (d.relative for d in found))
        max_abs = _worst(max, (d.max_abs * scale for d in found))
        nan, inf, reference_nan, reference_inf = np.max([one.not_finite for one in compared], axis=0).tolist()
        yield OutputFigures(
            name=name,
            type=tensor.type_text,
            within_tolerance=all(map(tolerance.allows, found)),
            max_abs_error=max_abs,
            max_rel_error=relative,
            rel_l2_error=_worst(max, (d.relative_l2 for d in found)),
            steps=steps,
            cosine=_worst(min, (one.cosine for one in compared)),
            top1=_worst(min, (one.top1 for one in compared)),
            top5=_worst(min, (one.top5 for one in compared)),
            nan=nan,
            inf=inf,
            reference_nan=reference_nan,
            reference_inf=reference_inf,
            mismatch=next((d.mismatch for d in found if d.mismatch), None),
            passing_tolerance=_passing_tolerance(max_abs, relative, steps, found[0].must_be_exact),
        )


def _worst(pick: Callable[[list[float]], float], figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return pick(known) if known and all(map(math.isfinite, known)) else None


def _passing_tolerance(
    max_abs: float | None, relative: float | None, steps: float | None, must_be_exact: bool
) -> str | None:
    if not max_abs:
        return None if max_abs is None else "0"
    if steps is not None:
        whole = math.ceil(round(steps, 2))
        return f"{whole} {'step' if whole == 1 else 'steps'}"
    if relative is None or must_be_exact:
        return f"{_rounded_up(max_abs):g} absolute"
    return f"{_rounded_up(relative):g} of the largest value"


def _rounded_up(value: float) -> float:
    return float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(repr(value)))


def _not_finite(values: Array) -> tuple[int, int]:
    if values.dtype.kind in "OSU" or np.isfinite(values).all():
        return 0, 0
    return int(np.isnan(values).sum()), int(np.isinf(values).sum())


def _cosine(got: Array, want: Array, tensor: Tensor) -> float | None:
    finite = ... if (is_finite := np.isfinite(want)).all() else is_finite
    left, right = (np.subtract(v[finite].ravel(), tensor.zero_point, dtype=np.float64) for v in (got, want))
    lengths = math.sqrt(dot(left, left)) * math.sqrt(dot(right, right))
    return min(1.0, dot(left, right) / lengths) if lengths else None


def _top_k(got: Array, want: Array, k: int) -> float | None:
    """Whatever ties with the reference's k-th best counts as one of its best."""
    if not (want.size and want.ndim and want.shape[-1] > k) or np.isnan(want).any():
        return None
    least = want.max(-1, keepdims=True) if k == 1 else np.sort(want, axis=-1)[..., -k, None]
    return float(np.mean(np.take_along_axis(want, _best(got, k), -1) >= least))


def _best(values: Array, count: int) -> Array:
    """The places of each row's largest, without sorting it. The first wins a tie, and NaN is the least."""
    left = values.astype(np.float64, order="C")
    if not left.min() > -np.inf:  # Which is kept for those that are taken.
        lowest = np.finfo(np.float64).min
        np.nan_to_num(left, copy=False, nan=lowest, neginf=np.nextafter(lowest, 0), posinf=np.inf)
    places = []
    for _ in range(count):
        places.append(left.argmax(-1, keepdims=True))
        np.put_along_axis(left, places[-1], -np.inf, -1)
    return np.concatenate(places, -1)
