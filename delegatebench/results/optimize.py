"""What `optimize` chose, among what, and how the result did on samples that the search never saw."""

from delegatebench.records import Record
from delegatebench.results.fix import FixReport
from delegatebench.results.scores import Closeness


class SampleCounts(Record):
    calibration: int
    validation: int  # The search chose by these.
    held_out: int


class LayerPrecision(Record):
    name: str
    op: str
    macs: int
    precision: str
    reason: str


class Attempt(Record):
    """A candidate. Its figures steered the search, and are rougher than those of the result."""

    layers: dict[str, int]  # How many have each precision.
    methods: tuple[str, ...]
    int8_macs: float  # The share of the model's MACs in layers that compute in int8.
    similarity: float  # On the validation samples.
    speed_up: float | None  # Null: it was not timed.
    size_bytes: int
    is_chosen: bool = False


class TradeOff(Record):
    min_similarity: float
    attempt: Attempt


class OptimizeReport(FixReport):
    command: str = "optimize"
    min_similarity: float | None = None  # Null: no outputs were compared on data.
    max_accuracy_drop: float | None = None
    similarity: float | None = None  # The closeness's.
    closeness: Closeness | None = None  # On the held-out samples, where there are any.
    samples: SampleCounts | None = None
    layers: tuple[LayerPrecision, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    fall_backs: int = 0  # Candidates that missed the budget on the held-out samples.
    trade_off: TradeOff | None = None
    later_rewrites: tuple[str, ...] = ()  # Of the int8 model, so that the backend takes it.
    # Without data: the speed-up with each layer in its fastest precision, whatever that does to the outputs.
    most_speed_up: float | None = None
    missed: str | None = None  # Why there is no result. The second of `results` is then the best attempt.

    @property
    def exit_status(self) -> int:
        return max(super().exit_status, int(bool(self.missed)))

    @property
    def problems(self) -> list[str]:
        return [*filter(None, [self.missed]), *super().problems]
