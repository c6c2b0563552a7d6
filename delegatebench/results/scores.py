"""The records of a run over data, which `accuracy`, `diff`, `compare` and `gate` share."""

import math
from collections.abc import Iterable
from typing import Literal, TypeAlias

from delegatebench.records import Record

OutputKind: TypeAlias = Literal["scores", "probabilities", "embedding", "map", "numbers", "choices"]


class DataInfo(Record):
    path: str | None  # None: the inputs were generated, or given one by one.
    samples: int
    generated: bool = False
    labels: str | None = None  # Where they came from.
    readings: tuple[str, ...] = ()  # How files became inputs.


class Accuracy(Record):
    """Shares of the samples that each side got right."""

    model: float
    reference: float
    difference: float  # The model's less the reference's.
    interval: tuple[float, float]  # Of the difference: 95%, paired by sample.
    lost: int  # Samples that only the reference got right.
    gained: int
    output: str  # The one that holds the classes.

    @property
    def points(self) -> str:
        low, high = (end * 100 for end in self.interval)
        return f"{self.difference * 100:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"


class SequenceFigures(Record):
    """A language model's logits against a reference's, along one forced sequence. Null beside NaN or Inf."""

    prompt_tokens: int
    steps: int
    same_token: float  # The share of steps at which both rank the same token first.
    error: float | None  # Relative L2, over all the steps.
    mean_kl: float | None  # The divergence of its distribution from the reference's, in nats.
    worst_kl: float | None
    worst_step: int  # From 1.
    perplexity: float | None  # Null for generated tokens too.
    reference_perplexity: float | None


class OutputSimilarity(Record):
    """Of the output's part, or of the scores behind it, that is least alike."""

    name: str
    kind: OutputKind
    similarity: float | None  # 1: the same. Null beside a new NaN or Inf, or another shape.
    interval: tuple[float, float] | None = None  # 95%, over samples like these.
    is_part: bool = False  # The tensor also holds values of another kind.
    is_behind: bool = False  # It is of what the output's softmax, sigmoid or pick reads.
    gain: float | None = None  # The values' size over the baseline's, where the similarity ignores that.
    sure_samples: int | None = None  # Those whose best class the baseline finds twice as likely as the next.
    sure_agreement: float | None = None  # The share of those for which the model chooses that class.
    neighbour_recall: float | None = None  # Of each sample's nearest others.

    @property
    def summary(self) -> str:
        if self.similarity is None:
            return f'"{self.name}" has another shape, or NaN or Inf where the other has numbers'
        what = f'the {_PARTS[self.kind]} in "{self.name}"' if self.is_part else f'"{self.name}" ({self.kind})'
        if self.is_behind:
            what = f'the values behind "{self.name}"'
        figures = [f"a similarity of {similarity_text(self.similarity)} for {what}"]
        if self.sure_samples and self.sure_agreement is not None:
            kept = round(self.sure_agreement * self.sure_samples)
            figures.append(f"the same class for {kept:,} of {self.sure_samples:,} sure samples")
        if self.neighbour_recall is not None:
            figures.append(f"neighbour recall {self.neighbour_recall:.0%}")
        return ", ".join(figures)


class Closeness(Record):
    """A model's outputs against its baseline's, on the same real values."""

    data: DataInfo
    engines: tuple[str, str]  # The model's, then the baseline's.
    emulated: bool
    similarity: float | None = None  # The least of any output.
    outputs: tuple[OutputSimilarity, ...] = ()
    output: str | None  # The one that is least alike.
    distance: float | None  # The relative error that the similarity comes to.
    of_scores: bool  # Whether that is of the scores that its softmax, sigmoid or pick reads.
    output_distance: float | None  # The largest relative L2 error among the outputs themselves.
    differs: bool  # In any value of any sample.
    agreement: float | None  # The share of samples with the same top-1.
    accuracy: Accuracy | None
    collapsed: tuple[str, ...]  # Outputs with a part that stays flat while the baseline's varies.
    is_mended: bool  # The baseline gave NaN, Inf or one value throughout, and the model does not.
    mended: tuple[str, ...] = ()  # At these outputs.
    predicted_failure: str | None = None  # Of a side that was emulated, so the figures leave it out.

    @property
    def where(self) -> str:
        source = "generated input" if self.data.generated else "sample" if self.data.path else "given input"
        engines = "numpy's emulation" if self.emulated else " and ".join(dict.fromkeys(self.engines))
        but = f"; but {self.predicted_failure}" if self.predicted_failure else ""
        return f"{self.data.samples:,} {source}{'' if self.data.samples == 1 else 's'}, on {engines}{but}"

    @property
    def summary(self) -> str:
        if not self.differs:
            return f"identical ({self.where})"
        if worst := least_alike(self.outputs):
            return f"{worst.summary} ({self.where})"
        apart = "different in shape, NaN or Inf" if self.distance is None else f"{self.distance:.1%} apart"
        return f"{apart} ({self.where})"


_PARTS = {"probabilities": "scores", "numbers": "other values", "map": "small values"}


def least_alike(outputs: Iterable[OutputSimilarity]) -> OutputSimilarity | None:
    return min(outputs, key=lambda each: -2 if each.similarity is None else each.similarity, default=None)


def similarity_text(similarity: float) -> str:
    """Rounded down, so that it never seems to meet a limit which it misses."""
    places = 6 if similarity > 0.9999 else 4 if similarity > 0.99 else 3
    return f"{math.floor(round(similarity * 10**places, 6)) / 10**places:g}"
