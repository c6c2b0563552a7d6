"""What `accuracy` adds to the JSON."""

from typing import Literal

from delegatebench.records import Record
from delegatebench.results.diff import OutputFigures
from delegatebench.results.report import ModelInfo, PerSignature, Report
from delegatebench.results.scores import Accuracy, DataInfo, OutputSimilarity, SequenceFigures

LayerCause = Literal["clipping", "coarse_scale", "weights", "arithmetic", "mask", "padding"]
Quantizer = Literal["ai-edge-quantizer", "litert-torch", "tensorflow"]
Range = tuple[float, float]


class Collapse(Record):
    """Values of an output that stay flat while the reference's vary."""

    axis: int | None  # None: the whole output.
    channels: tuple[int, ...]  # Along that axis.
    reference_range: Range
    step: float | None  # The output's scale.


class AccuracyOutput(OutputFigures):
    """`top1` and `top5` are means over the samples; the other inherited figures are the worst."""

    error: float | None  # Relative L2, over all the samples together.
    collapse: Collapse | None


class WorstSample(Record):
    name: str
    error: float | None  # Relative L2, of the output that is furthest off.
    label: int | None
    model: int | None  # The class that each chose.
    reference: int | None


class InputRange(Record):
    """The samples, against the range that a quantized input was calibrated for."""

    name: str
    calibrated: Range
    seen: Range
    clipped: float  # The share of values outside.
    fit: Literal["fits", "too_narrow", "too_wide"]  # Of the calibrated range.


class Layer(Record):
    """Errors are relative L2, against the reference's tensor."""

    subgraph: int
    node: int
    op: str
    name: str
    own_error: float  # When it is given the reference's inputs.
    total_error: float | None  # In the whole model, on the engine that ran it.
    cause: LayerCause | None  # None where the error is too small to have one.
    at: Literal["output", "input"]  # The tensor that the next fields describe.
    quantized: Range | None
    step: float | None
    seen: Range | None
    clipped: float | None
    range_of: int | None = None  # The node that sets a range which this one must share, and does not fill.
    histogram: tuple[int, ...]  # Of the reference's values, in equal bins across `seen`.
    weights_error: float | None
    paired_by: Literal["name", "structure"]
    message: str | None
    fix: str | None
    commands: tuple[str, ...] = ()  # The Python statements that `fix` ends with.


class Diagnosis(Record):
    """A cause that is wider than one layer."""

    kind: Literal["calibration", "recipe"]
    message: str
    fix: str
    commands: tuple[str, ...] = ()  # The Python statements that `fix` ends with.


class Blame(Record):
    """How the layers were looked at."""

    samples: int
    unpaired_nodes: int  # Their errors count towards the next node that has a counterpart.
    quantizer: Quantizer | None


class AccuracyReport(Report, PerSignature):
    command: str = "accuracy"
    reference: ModelInfo
    data: DataInfo
    similarity: float | None = None  # The least of any output.
    similarities: tuple[OutputSimilarity, ...] = ()
    accuracy: Accuracy | None = None  # Top-1.
    top5: Accuracy | None = None
    agreement: float | None = None  # The share of samples for which both choose the same class.
    sequence: SequenceFigures | None = None  # Of a language model, whose samples are its steps.
    inputs: tuple[InputRange, ...] = ()
    outputs: tuple[AccuracyOutput, ...] = ()
    worst_samples: tuple[WorstSample, ...] = ()
    diagnosis: Diagnosis | None = None
    blame: Blame | None = None
    layers: tuple[Layer, ...] = ()  # Worst own_error first.
    optimize_command: str | None = None  # It quantizes the reference anew.
