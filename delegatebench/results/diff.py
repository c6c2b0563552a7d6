"""What `diff` adds to the JSON."""

from typing import Literal

from delegatebench.partitioning.plan import Coverage, NamedOp
from delegatebench.records import Record
from delegatebench.results.report import Agreement, PerSignature, Report
from delegatebench.results.scores import Accuracy, DataInfo, SequenceFigures

CAPTURED = "captured"  # The engine of a measurement whose outputs came from --actual.
DIFF_FAILED = 1

CauseKind = Literal[
    "fp16_overflow", "fp16_underflow", "nan", "fusion", "amplification", "quantization", "kernel"
]


class OutputFigures(Record):
    """The worst of each figure over the samples. Errors are in real values, and null beside NaN or Inf."""

    name: str
    type: str
    within_tolerance: bool  # End to end; a model that drifts can agree without it.
    max_abs_error: float | None
    max_rel_error: float | None  # As a share of the largest reference magnitude.
    rel_l2_error: float | None
    steps: float | None  # Of the quantized scale.
    cosine: float | None
    top1: float | None  # The share of the best values along the last axis that the reference has there too.
    top5: float | None
    nan: int
    inf: int
    reference_nan: int
    reference_inf: int
    mismatch: str | None  # A difference that no tolerance covers.
    passing_tolerance: str | None  # The tightest that this output would have met.


class SettingCost(Record):
    """The whole model with a setting, against the same without it."""

    source: Literal["predicted", "observed"]  # Of the coverage.
    upper_bound: bool = False
    before: Coverage
    after: Coverage
    time_ratio: float | None  # Of the medians. Null if this host cannot time the delegate.


class Cause(Record):
    kind: CauseKind
    message: str
    fix: str  # A change to the model.
    setting: str | None = None  # KEY=VALUE for --set, with which the whole model was run and agreed.
    setting_cost: SettingCost | None = None


class Divergence(NamedOp):
    """The earliest node at which the model, cut after it, fails."""

    subgraph: int
    node: int
    name: str
    difference: str  # Of the cut model.
    earlier_cuts: int
    earlier_cuts_passed: int  # The others could not be run, or not in time.
    cause: Cause | None = None


class Extracted(Record):
    model: str
    inputs: str | None
    nodes: tuple[int, ...]  # Their indices in the original.
    agreement: Agreement
    command: str


class DiffReport(Report, PerSignature):
    command: str = "diff"
    samples: int = 0
    failed_samples: tuple[int, ...] = ()
    outputs: tuple[OutputFigures, ...] = ()
    first_divergence: Divergence | None = None
    extracted: Extracted | None = None
    data: DataInfo | None = None  # All of these were compared. `samples` were then judged: the furthest off.
    failed_names: tuple[str, ...] = ()  # Of `failed_samples`, in the data.
    accuracy: Accuracy | None = None
    sequence: SequenceFigures | None = None  # Of a language model's decode. `samples` are steps of it.

    @property
    def problems(self) -> list[str]:
        found = (each.agreement for result in self.results for each in result.measurements)
        wrong = [each for each in found if each and not each.ok]
        return [
            *super().problems,
            *(str(each.detail) if each.is_predicted else f"outputs {each.summary}" for each in wrong),
        ]

    @property
    def exit_status(self) -> int:
        agreements = (each.agreement for result in self.results for each in result.measurements)
        has_failed = self.failed_samples or any(each and not each.ok for each in agreements)
        return max(super().exit_status, DIFF_FAILED if has_failed else 0)
