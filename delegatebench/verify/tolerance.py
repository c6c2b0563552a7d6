"""How far two tensors are apart, and how far they may be."""

import math
from dataclasses import dataclass

import numpy as np

from delegatebench.analysis.op_groups import VIEWS
from delegatebench.model import Array, Node, Op, Subgraph, Tensor

_SUMS = (Op.SUM, Op.MEAN, Op.AVERAGE_POOL_2D)
_CARRY_MASKS = (
    *VIEWS,
    Op.TRANSPOSE,
    Op.ADD,
    Op.SELECT,
    Op.SELECT_V2,
    Op.BROADCAST_TO,
    Op.TILE,
    Op.SLICE,
    Op.MAXIMUM,
)
_BLOCK = 1 << 16  # Values at once. Their wide copies stay in the cache.
_LARGEST = 0.99 * float(np.finfo(np.float32).max)
_CLAMPED, _MASKED = -_LARGEST, -9000.0  # Exporters mask with -10000, -1e9, the lowest float or -inf.


@dataclass(frozen=True)
class Difference:
    """Errors are infinite when shapes, types, strings or the places of NaN and Inf differ."""

    max_abs: float
    relative: float  # To the largest reference magnitude.
    relative_l2: float
    steps: float | None = None  # Of the quantized scale.
    must_be_exact: bool = False  # Indices, counts, booleans and strings.
    mismatch: str | None = None
    from_exact: bool = False  # The other side is exact arithmetic, not the reference.

    def __str__(self) -> str:
        if self.mismatch or not self.max_abs:
            return self.mismatch or "identical"
        if self.steps is not None:
            return f"{self.steps:.3g} {'step' if round(self.steps, 2) == 1 else 'steps'} apart"
        if self.must_be_exact or math.isinf(self.relative):
            return f"{self.max_abs:.3g} apart"
        apart = "from exact arithmetic" if self.from_exact else "apart"
        return f"{self.max_abs:.2g} {apart} ({self.relative:.2g} of the largest value)"


@dataclass(frozen=True)
class Tolerance:
    """Any one bound is enough."""

    steps: int
    relative: float
    relative_l2: float | None = None
    absolute: float = 0
    input_quantization: float = 0  # Of a dynamic-range node, at the value that is furthest off.

    def allows(self, difference: Difference) -> bool:
        return self.usage(difference) <= 1

    def usage(self, difference: Difference) -> float:
        """The difference as a share of the kindest bound."""
        if not difference.max_abs:
            return 0.0
        if difference.must_be_exact:
            return math.inf
        shares = [difference.relative / self.relative]
        if difference.steps is not None:
            shares.append(round(difference.steps, 2) / self.steps)
        if self.relative_l2 is not None:
            shares.append(difference.relative_l2 / self.relative_l2)
        if self.absolute and difference.steps is None:
            shares.append(difference.max_abs / self.absolute)
        if self.input_quantization:
            shares.append(difference.max_abs / self.input_quantization)
        return min(shares)

    def __str__(self) -> str:
        fp16 = f", or a relative L2 error of {self.relative_l2:g}" if self.relative_l2 else ""
        if self.input_quantization:
            return f"the {self.input_quantization:.2g} that quantizing its input explains{fp16}"
        rounding = f", or the {self.absolute:.2g} of rounding its terms" if self.absolute else ""
        steps = f"{self.steps} {'step' if self.steps == 1 else 'steps'}"
        return f"{steps}, or {self.relative:g} of the largest value{fp16}{rounding}"


def rounding_of_terms(node: Node, terms: Array, result: Array, fp16: bool) -> float:
    """How far correct float sums can be apart. Where the terms cancel, that is more than the sum itself."""
    if node.op not in _SUMS or terms.dtype.kind != "f" or not result.size:
        return 0
    sizes = np.abs(terms[np.isfinite(terms)])
    typical = float(sizes.mean(dtype=np.float64)) if sizes.size else 0
    count = terms.size / result.size if node.op is Op.SUM else 1
    return float(np.finfo(np.float16 if fp16 else np.float32).eps) * typical * count


def difference(actual: Array, expected: Array, graph: Subgraph, tensor: Tensor) -> Difference:
    if actual.shape != expected.shape:
        return _mismatch(f"of shape {list(actual.shape)}, not {list(expected.shape)}")
    if expected.dtype.kind in "OSU":
        same = actual.tolist() == expected.tolist()
        return Difference(0, 0, 0, must_be_exact=True) if same else _mismatch("other strings")
    step = quantization_step(graph, tensor)
    must_be_exact = step is None and expected.dtype.kind in "iub"
    if actual is expected or np.array_equal(actual, expected):
        return Difference(0.0, 0.0, 0.0, None if step is None else 0.0, must_be_exact)
    actual, expected = comparable(actual, expected, graph, tensor)
    got, want = actual.ravel(), expected.ravel()
    sums = []
    for start in range(0, want.size, _BLOCK):
        block = slice(start, start + _BLOCK)
        if (found := _block_sums(got[block], want[block], tensor.zero_point)) is None:
            ours, theirs = _not_finite(got), _not_finite(want)
            other = "as many, of other signs or in other places" if ours == theirs else theirs
            return _mismatch(f"off by NaN or Inf ({ours}, where the reference has {other})")
        sums.append(found)
    errors, sizes, squared_errors, squared_sizes = zip(*sums, strict=True)
    return Difference(
        max_abs := max(errors),
        _ratio(max_abs, max(sizes)),
        relative(sum(squared_errors), sum(squared_sizes)),
        None if step is None else max_abs / step,
        must_be_exact,
    )


def _block_sums(got: Array, want: Array, zero_point: int) -> tuple[float, float, float, float] | None:
    """The largest error and value, and their sums of squares. None if their NaN and Inf differ."""
    want = want.astype(np.complex128 if want.dtype.kind == "c" else np.float64)
    with np.errstate(invalid="ignore"):
        error = _magnitudes(got - want)
    if not math.isfinite(max_abs := float(error.max())):
        finite = np.isfinite(want) & np.isfinite(got)
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
            return None
        error, want = error[finite], want[finite]
        max_abs = float(error.max(initial=0))
    size = _magnitudes(want - zero_point if zero_point else want)
    return max_abs, float(size.max(initial=0)), dot(error, error), dot(size, size)


def dot(left: Array, right: Array) -> float:
    """Not by BLAS, whose threads cost far more than they save while the workers have the cores."""
    return float(np.einsum("i,i", left, right))


def _magnitudes(values: Array) -> Array:
    """Real values are overwritten."""
    magnitudes: Array = np.abs(values, out=None if values.dtype.kind == "c" else values)
    return magnitudes


def comparable(actual: Array, expected: Array, graph: Subgraph, tensor: Tensor) -> tuple[Array, Array]:
    if (
        expected.dtype.kind != "f"
        or actual.shape != expected.shape
        or (expected.min(initial=0) > _MASKED and expected.max(initial=0) < -_MASKED)
    ):
        return actual, expected
    return masked_alike(actual, expected, _MASKED if only_masks(graph, tensor) else _CLAMPED)


def masked_alike(actual: Array, expected: Array, least: float = _CLAMPED) -> tuple[Array, Array]:
    """With the same infinity on both sides, wherever both are past what any arithmetic tells apart.

    LiteRT's builtin kernels clamp an infinite result to the largest float, and delegates keep it.
    """
    for sign, bound in ((-1, -least), (1, _LARGEST)):
        if (both := (sign * expected >= np.float32(bound)) & (sign * actual >= np.float32(bound))).any():
            actual, expected = np.where(both, sign * np.inf, actual), np.where(both, sign * np.inf, expected)
    return actual, expected


def only_masks(graph: Subgraph, tensor: Tensor) -> bool:
    """Whether nothing but softmaxes depend on it, for which every value far below zero is the same."""
    reached, seen = [tensor], {tensor}
    for each in reached:
        readers = [node for node in graph.consumers(each) if node.op is not Op.SOFTMAX]
        if each in graph.outputs or any(node.op not in _CARRY_MASKS for node in readers):
            return False
        reached += (fresh := {node.output for node in readers} - seen)
        seen |= fresh
    return True


def _mismatch(what: str) -> Difference:
    return Difference(math.inf, math.inf, math.inf, mismatch=what)


def _not_finite(values: Array) -> str:
    counts = {"NaN": np.isnan(values).sum(), "Inf": np.isinf(values).sum()}
    return " and ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "none"


def _ratio(error: float, size: float) -> float:
    return error / size if size else math.inf if error else 0.0


def quantization_step(graph: Subgraph, tensor: Tensor) -> float | None:
    """One quantization step in the tensor's own values; a dequantized output inherits its source's."""
    if tensor.dtype.numpy.kind in "iu":
        return 1.0 if tensor.quantization and tensor.quantization.scales.any() else None
    producer = graph.producer(tensor)
    return (producer.input(0).scale or None) if producer and producer.op is Op.DEQUANTIZE else None


def squared_error(actual: Array, expected: Array) -> tuple[float, float]:
    """Sums of squares of the error and of `expected`, where that is finite. A NaN is an infinite error."""
    wanted = expected.astype(np.float64).ravel()
    with np.errstate(all="ignore"):
        error = actual.ravel() - wanted
        if not math.isfinite(size := float(np.square(wanted).sum())):
            finite = np.isfinite(wanted)
            error, size = error[finite], float(np.square(wanted[finite]).sum())
        total = float(np.square(error).sum())
    return total if math.isfinite(total) else math.inf, size


def relative(squared_error: float, squared_size: float) -> float:
    """The relative L2 error. Against nothing but zeros, any error counts as the whole of it."""
    return math.sqrt(squared_error / squared_size) if squared_size else float(squared_error > 0)
