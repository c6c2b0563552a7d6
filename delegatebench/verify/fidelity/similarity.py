"""How alike one tensor is in two models, judged as what it is, and gathered a sample at a time.

Every measure is 1 - error / (2 * spread), in squares. The error leaves out what means nothing to an app, and
the spread is how much the baseline's values say. For two vectors of one length, that is their cosine.
"""

import math
from dataclasses import dataclass, field
from itertools import product
from statistics import fmean

import numpy as np

from delegatebench.config.binding import Binding
from delegatebench.inputs.checking import extents
from delegatebench.measure.ratio import t_critical
from delegatebench.model import Array, Op, Subgraph, Tensor
from delegatebench.results.scores import OutputKind, OutputSimilarity
from delegatebench.verify.kinds import (
    are_coordinates,
    are_rare_findings,
    sample_shape,
    score_places,
    small_places,
)
from delegatebench.verify.tolerance import masked_alike, relative, squared_error

_HELD_BYTES = 32 << 20  # Of first samples, from which the tensor's parts are told apart.
_HELD_SAMPLES = 64
_LEAST_STEPS = 4  # Smaller values are mostly rounding.
_LEAST_SCORE = 0.25  # A sample whose scores are all lower has no finding that rounding could hurt.
_LEAST_LOGIT = 0.5
_LEAST_MOVEMENT = 1e-5  # Of the values' size. Less is rounding.
_MOST_IMAGE_CHANNELS = 4
_MANY_NUMBERS = 10
_NEIGHBOURS, _LEAST_FOR_NEIGHBOURS = 5, 8
_SURE = 2  # The best class is this many times as likely as the next.
_LEAST_LOST, _LEAST_KEPT = 3, 0.75  # Of sure samples. Rounding changes the class of hardly any.
_LEAST_FOR_PLACES = 8  # Samples, before one position's error means anything.


@dataclass(frozen=True)
class Reading:
    """How one tensor of the baseline is judged."""

    graph: Subgraph
    tensor: Tensor
    kind: OutputKind
    step: float = 0  # Of its quantization.
    is_generated: bool = False  # Made-up inputs may all get much the same answer.
    forgives_gain: bool = False
    read_by: Op | None = None  # The softmax or sigmoid that it feeds.


@dataclass
class _Part:
    """The sums for values of one kind."""

    reading: Reading
    kind: OutputKind
    places: Array | None = None  # None: the whole tensor.
    are_logits: bool = False  # The app puts them through a sigmoid.
    count: int = 0
    error: float = 0
    error_squares: float = 0  # Of each sample's error.
    within: float = 0  # The baseline's squares about each sample's mean.
    squares: Array = field(default_factory=lambda: np.zeros(2))  # Of the model, and of the baseline.
    totals: Array | None = None  # Of the baseline, at each place.
    by_place: Array | None = None  # The error and the baseline's squares, at each place.
    values: int = 0
    shares: list[float] = field(default_factory=list)  # Each sample's error, where each counts alike.

    def add(self, ours: Array, theirs: Array) -> None:
        if self.places is not None and self.places.shape == theirs.shape:
            ours, theirs = ours[self.places], theirs[self.places]
        if not theirs.size:
            return
        if self.kind == "choices":
            self.shares.append(float(np.mean(~np.isclose(ours, theirs, rtol=1e-3, atol=1e-5))))
            return
        if self.are_logits:
            ours, theirs = ((1 + np.tanh(logits / 2)) / 2 for logits in (ours, theirs))
        if self.kind == "scores" or self.reading.read_by is Op.SOFTMAX:  # Blind to what all scores share.
            rows = (-1, next((extent for extent in theirs.shape[::-1] if extent > 1), 1))
            ours, theirs = (x - x.mean(-1, keepdims=True) for x in (ours.reshape(rows), theirs.reshape(rows)))
        ours, theirs = ours.ravel(), theirs.ravel()
        own, size = float(ours @ ours), float(theirs @ theirs)
        if self.reading.forgives_gain and self.kind != "numbers" and self.places is None and own and size:
            ours = ours * math.sqrt(size / own)
        error = squared_error(ours, theirs)[0]
        if self.kind in ("scores", "embedding"):
            least = (_LEAST_STEPS * self.reading.step) ** 2 * theirs.size
            self.shares.append(min(2, relative(error, 2 * max(size, least)) ** 2))
        is_same_shape = self.totals is not None and self.totals.shape == theirs.shape
        self.totals = self.totals + theirs if is_same_shape else None if self.count else theirs
        if self.kind == "numbers" and self.places is None and self.totals is not None:
            before = 0 if self.by_place is None else self.by_place
            self.by_place = before + np.square([ours - theirs, theirs])
        self.count, self.values, self.error = self.count + 1, self.values + theirs.size, self.error + error
        self.error_squares += error * error
        self.within += size - float(theirs.sum()) ** 2 / theirs.size
        self.squares += (own, size)

    @property
    def similarity(self) -> float:
        if self.shares or not self.count:
            return 1 - fmean(self.shares or [0])
        return max(-1, 1 - max(relative(self.error, 2 * self._spread) ** 2, self._worst_place))

    def interval(self, similarity: float) -> tuple[float, float] | None:
        """95%, from how much the samples' errors differ. Those are skewed, so it is a factor either way."""
        count, total, squares = self.count, self.error, self.error_squares
        if self.shares:
            count, total, squares = len(self.shares), sum(self.shares), sum(x * x for x in self.shares)
        if count < 2 or not 0 < total * total < math.inf:
            return None
        scatter = math.sqrt(max(0, count * squares / total**2 - 1) / (count - 1))
        factor = math.exp(t_critical(0.05, count - 1) * scatter)
        return max(-1, 1 - (1 - similarity) * factor), 1 - (1 - similarity) / factor

    @property
    def _worst_place(self) -> float:
        """One landmark in the wrong place is lost among many. By chance, one is several times the mean."""
        has_enough = self.count >= _LEAST_FOR_PLACES and not self.reading.is_generated
        if self.by_place is None or self.totals is None or not (has_enough and self._spread):
            return 0
        errors, squares = self.by_place
        spreads = np.maximum(squares - self.totals**2 / self.count, self._spread / errors.size)
        return float((errors / spreads).max()) / (2 * max(4, math.sqrt(errors.size) / 2))

    @property
    def _spread(self) -> float:
        reading, size = self.reading, float(self.squares[1])
        across = 0 if self.totals is None else size - float(self.totals @ self.totals) / self.count
        if self.kind == "probabilities":  # A small change near a tie is a large one here.
            return 2 * max(self.within, across, self.count * _LEAST_SCORE**2)
        least = max(_LEAST_STEPS * reading.step, _LEAST_LOGIT if reading.read_by else 0) ** 2 * self.values
        is_map = self.kind == "map" or bool(reading.read_by)
        if reading.is_generated:
            return max(self.within, across, least, size / 4) if is_map else max(size, least)
        # Values that hardly move are judged by their size. But in a measure with a large offset, such as
        # air pressure, the movement is all that it says.
        by_size = size / (100 if is_map else min(self.count, 64) ** 2)
        moves = across > _LEAST_MOVEMENT**2 * size and (is_map or self.count >= _LEAST_FOR_PLACES)
        if moves:
            by_size = min(by_size, _LEAST_LOGIT**2 * self.values)
        if is_map:
            return max(self.within, across, least, by_size)
        # Positions lie where they do in every sample. What they say is how they move.
        are_many = self.values >= _MANY_NUMBERS * self.count
        within = self.within / 16 if are_many else self.within if self.values > 2 * self.count else 0
        return max(across, 0 if moves and size > 100 * self.within else within, least, by_size)


class SimilarityTally:
    def __init__(self, reading: Reading) -> None:
        self.reading, self._parts = reading, list[_Part]()
        self._held: list[tuple[Array, Array]] = []
        self._is_broken = False  # It has another shape, or NaN or Inf where the baseline has a number.
        self._sure = self._kept = 0

    def add(self, ours: Array, theirs: Array) -> None:
        if extents(ours.shape) != extents(theirs.shape):
            self._add_choice(is_same=False)
            return
        if ours.dtype.kind in "OSUc" or theirs.dtype.kind in "OSUc":
            self._add_choice(
                is_same=np.allclose(ours, theirs, 1e-3)
                if ours.dtype.kind == "c"
                else ours.tolist() == theirs.tolist()
            )
            return
        ours, theirs = masked_alike(ours.reshape(theirs.shape).astype(np.float64), theirs.astype(np.float64))
        if not (known := np.isfinite(theirs)).all():
            ours, theirs = np.where(known, ours, 0), np.where(known, theirs, 0)
        if not np.isfinite(ours).all():
            self._is_broken = True
            return
        self._count_sure(ours, theirs)
        if not self._parts and (len(self._held) + 1) * 2 * theirs.nbytes > _HELD_BYTES and self._held:
            self._settle()
        if self._parts:
            for part in self._parts:
                part.add(ours, theirs)
        else:
            self._held.append((ours, theirs))
            if len(self._held) == _HELD_SAMPLES:
                self._settle()

    def _add_choice(self, *, is_same: bool) -> None:
        if self.reading.kind != "choices":
            self._is_broken |= not is_same
            return
        if not self._parts:
            self._settle()
        self._parts[0].shares.append(float(not is_same))

    def _settle(self) -> None:
        reading, kind = self.reading, self.reading.kind
        places, small, are_findings = None, None, False
        if alike := [
            theirs for _, theirs in self._held if theirs.shape == self._held[0][1].shape and theirs.size
        ]:
            samples = np.stack(alike)
            if kind not in ("choices", "probabilities") and not reading.read_by:
                places = score_places(reading.graph, reading.tensor, samples)
                are_findings = are_rare_findings(reading.graph, reading.tensor, samples)
                if not reading.is_generated:
                    small = small_places(samples, None if places is None else ~places)
            if (
                kind in ("scores", "embedding")
                and not reading.read_by
                and are_coordinates(reading.graph, reading.tensor, samples)
            ):
                kind = "numbers"
        self._parts = [_Part(reading, kind)]
        if places is not None:
            self._parts = [_Part(reading, "probabilities", places), _Part(reading, "numbers", ~places)]
        elif are_findings:
            self._parts.append(_Part(reading, "probabilities", are_logits=True))
        if small is not None:
            self._parts.append(_Part(reading, "map", small))
        for part, (ours, theirs) in product(self._parts, self._held):
            part.add(ours, theirs)
        self._held = self._held if kind == "embedding" else []

    def _count_sure(self, ours: Array, theirs: Array) -> None:
        kind, shape = self.reading.kind, extents(theirs.shape)
        may_be_logits = kind == "scores" or (kind == "numbers" and len(self.reading.graph.outputs) == 1)
        if (may_be_logits or kind == "probabilities") and len(shape) == 1:
            second, first = np.partition(theirs.ravel(), -2)[-2:]
            if (
                first >= _SURE * second > -1 and first > _LEAST_SCORE
                if kind == "probabilities"
                else first - second >= math.log(_SURE)
            ):
                self._sure, self._kept = self._sure + 1, self._kept + int(ours.argmax() == theirs.argmax())

    @property
    def error(self) -> float | None:
        """1 less the similarity, without its steps, such as for a lost class. It can steer a search."""
        if not self._parts:
            self._settle()
        return None if self._is_broken else max(1 - part.similarity for part in self._parts)

    def figures(self, name: str) -> OutputSimilarity:
        if not self._parts:
            self._settle()
        worst = min(self._parts, key=lambda part: part.similarity)
        similarity, recall = worst.similarity, None
        if (
            worst.kind == "embedding"
            and len(self._held) >= _LEAST_FOR_NEIGHBOURS
            and not self.reading.is_generated
        ):
            ours, theirs = (
                np.stack([values.ravel() for values in side]) for side in zip(*self._held, strict=True)
            )
            recall, similarity = _neighbour_recall(ours, theirs), min(similarity, _tells_apart(ours, theirs))
        has_classes = worst.places is None and worst.kind == self.reading.kind and self._sure > 0
        has_lost = self._kept <= self._sure - _LEAST_LOST and self._kept < _LEAST_KEPT * self._sure
        if has_classes and has_lost and not self.reading.is_generated:
            similarity = min(similarity, self._kept / self._sure)
        has_gain = (
            self.reading.forgives_gain
            and worst.kind != "numbers"
            and worst.places is None
            and worst.squares.all()
        )
        return OutputSimilarity(
            name=name,
            kind=worst.kind,
            is_part=worst.places is not None,
            similarity=None if self._is_broken else similarity,
            interval=None if self._is_broken or self.reading.is_generated else worst.interval(similarity),
            gain=math.sqrt(worst.squares[0] / worst.squares[1]) if has_gain else None,
            sure_samples=self._sure if has_classes else None,
            sure_agreement=self._kept / self._sure if has_classes else None,
            neighbour_recall=recall,
        )


def forgives_gain(binding: Binding, tensor: Tensor, kind: OutputKind) -> bool:
    """An app that only ranks classes, or takes cosines, does not see all of a model's one output scaled."""
    shape = sample_shape(binding, tensor)
    is_class_map = kind == "map" and len(shape) == 3 and _MOST_IMAGE_CHANNELS < shape[-1] < min(shape[:2])
    return len(binding.entry.subgraph.outputs) == 1 and (kind in ("scores", "embedding") or is_class_map)


def _unit(rows: Array) -> Array:
    unit: Array = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300)
    return unit


def _neighbour_recall(ours: Array, theirs: Array) -> float:
    """The share of each sample's nearest others, by the baseline, that the model finds too."""
    count = min(_NEIGHBOURS, len(ours) // 4)

    def nearest(rows: Array) -> Array:
        cosines = _unit(rows) @ _unit(rows).T
        np.fill_diagonal(cosines, -np.inf)
        return np.argsort(-cosines, axis=1, kind="stable")[:, :count]

    return float((nearest(ours)[:, :, None] == nearest(theirs)[:, None, :]).any(axis=2).mean())


def _tells_apart(ours: Array, theirs: Array) -> float:
    """Embeddings can share so much that one which ignores its input has a high cosine. 1 if this does not."""
    ours, theirs = (_unit(rows) - _unit(rows).mean(axis=0) for rows in (ours, theirs))
    cosine = float(_unit(ours.reshape(1, -1))[0] @ _unit(theirs.reshape(1, -1))[0])
    do_differ = np.square(theirs).sum() / len(theirs) > 0.01
    return cosine if do_differ and cosine < 0.5 else 1
