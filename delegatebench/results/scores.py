"""The records of a run over data, which `accuracy`, `diff`, `compare` and `gate` share."""

from delegatebench.records import Record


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


class Closeness(Record):
    """A model's outputs against its baseline's, on the same real values.

    A distance is the median sample's L2 error over the baseline's usual size. It is null beside NaN or Inf.
    """

    data: DataInfo
    engines: tuple[str, str]  # The model's, then the baseline's.
    emulated: bool
    output: str | None  # The one that is furthest off.
    distance: float | None
    of_scores: bool  # Whether that is of the scores that its softmax, sigmoid or pick reads.
    output_distance: float | None  # The largest among the outputs themselves.
    differs: bool  # In any value of any sample.
    agreement: float | None  # The share of samples with the same top-1.
    accuracy: Accuracy | None
    collapsed: tuple[str, ...]  # Outputs with a part that a coarser scale has flattened.
    is_mended: bool  # The baseline gave NaN, Inf or one value throughout, and the model does not.

    @property
    def summary(self) -> str:
        source = "generated input" if self.data.generated else "sample" if self.data.path else "given input"
        engines = "numpy's emulation" if self.emulated else " and ".join(dict.fromkeys(self.engines))
        where = f"{self.data.samples:,} {source}{'' if self.data.samples == 1 else 's'}, on {engines}"
        if self.distance is None or self.output_distance is None:
            return f"they differ in shape, NaN or Inf ({where})"
        if self.of_scores:
            scores, outputs = _share(self.distance), _share(self.output_distance)
            return (
                f'the scores behind "{self.output}" are {scores} apart, and the outputs {outputs} ({where})'
            )
        if not self.distance:
            return f"the same for most inputs ({where})" if self.differs else f"identical ({where})"
        return f'"{self.output}" is {_share(self.distance)} apart ({where})'


def _share(distance: float) -> str:
    return f"{distance:.0%}" if distance >= 0.1 else f"{distance * 100:.2g}%"
