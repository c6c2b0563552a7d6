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
