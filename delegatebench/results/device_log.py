"""What a log says of one benchmark. A figure that it does not give is None."""

from typing import Final, Literal, Self

from pydantic import model_validator

from delegatebench.records import Record
from delegatebench.results.report import Report

APP: Final = "app"  # In a tool's place: the log is an app's, and has no timings.
# The figures that a run which failed does not have.
TIMED: Final = ("runs", "mean_ms", "min_ms", "max_ms", "std_ms", "median_ms", "p5_ms", "p95_ms")


class NodeCounts(Record):
    """As the runtime counts: within one subgraph, constant DEQUANTIZE nodes included."""

    delegated_nodes: int | None = None
    total_nodes: int | None = None
    cpu_nodes: int | None = None  # In their place, once an NPU's plugin has made one op of each partition.
    partitions: int | None = None  # Those that the delegate runs.
    all_partitions: int | None = None  # "yielding N partitions", which includes the CPU's.
    candidate_partitions: int | None = None  # "with N partitions", before the limits drop any.


class LoggedRefusal(Record):
    """A log gives reasons by op, and never names a node."""

    op: str
    code: int | None = None  # The op's number, where the log gives only that.
    reason: str | None = None  # In the delegate's own words.


class LoggedDelegate(Record):
    backend: str  # Ours, or nnapi or npu.
    title: str | None = None  # What people call it, such as Qualcomm QNN.
    name: str | None = None  # The log's own name for it. None if the log has only the flag that loaded it.
    counts: NodeCounts = NodeCounts()  # Those that name no subgraph.
    subgraphs: dict[int, NodeCounts] = {}  # noqa: RUF012
    refusals: tuple[LoggedRefusal, ...] = ()
    is_undone: bool = False  # The model could not be prepared, so it runs nothing.
    is_partial: bool = False  # The tool says that it left some nodes.

    @property
    def has_counts(self) -> bool:
        return bool(self.subgraphs) or self.counts != NodeCounts()

    def counts_in(self, subgraph: int) -> NodeCounts:
        own = self.subgraphs.get(subgraph, NodeCounts())
        known = self.counts.model_dump(exclude_none=True) | own.model_dump(exclude_none=True)
        if self.is_undone:
            return NodeCounts(delegated_nodes=0, total_nodes=known.get("total_nodes"), partitions=0)
        total = known.get("all_partitions")
        if known.get("delegated_nodes") == 0:
            known.setdefault("partitions", 0)
        elif total and (total == 1 or total % 2 == 0):  # The delegate's partitions and the CPU's alternate.
            known.setdefault("partitions", (total + 1) // 2)
        return NodeCounts(**known)


class LoggedOp(Record):
    subgraph: int
    op: str
    name: str
    index: int | None  # Of a node in the plan, or of an operator within a delegate.
    ms: float  # Per inference.


class LoggedRun(Record):
    """Memory is in the log's own unit, MiB."""

    tool: Literal["benchmark_model", "benchmark_litert_model", "app"] = "benchmark_model"
    graph: str | None = None
    signature: str | None = None
    threads: int | None = None
    model_size_mb: float | None = None
    requested: tuple[str, ...] = ()  # The backends whose flags were on.
    is_default_delegate_off: bool = False
    library: str | None = None  # --external_delegate_path.
    not_loaded: dict[str, str] = {}  # noqa: RUF012  Why each of these accelerators did not load.
    adapter: str | None = None  # The GPU, where LiteRT's accelerator names it.
    is_software_adapter: bool = False
    opengl_fallback: str | None = None  # Why the GPU delegate gave up OpenCL. Empty if the log does not say.
    delegates: tuple[LoggedDelegate, ...] = ()  # In the order applied.
    shows_initialization: bool = False  # So a delegate that it does not name was not applied by flag.
    init_ms: float | None = None
    first_ms: float | None = None
    warmup_mean_ms: float | None = None
    runs: int | None = None
    mean_ms: float | None = None
    min_ms: float | None = None
    max_ms: float | None = None
    std_ms: float | None = None
    median_ms: float | None = None
    p5_ms: float | None = None
    p95_ms: float | None = None
    init_footprint_mib: float | None = None
    overall_footprint_mib: float | None = None
    peak_memory_mib: float | None = None
    profile: tuple[LoggedOp, ...] = ()
    profile_missing_ms: float | None = None  # The time of the rows that the log has lost.
    has_summary: bool = False
    failure: str | None = None  # Why it has no latency, or why an app could not load or run it.


class Evidence(Record):
    """What stands behind one result."""

    log: LoggedRun
    device: NodeCounts
    predicted: NodeCounts | None = None


class LogReport(Report):
    command: str = "import-log"
    evidence: tuple[Evidence, ...]  # One for each result.

    @model_validator(mode="after")
    def _pairs_up(self) -> Self:
        if len(self.evidence) != len(self.results) or not all(r.measurements for r in self.results):
            raise ValueError("each result should have a measurement and its evidence")
        return self


def differences(evidence: Evidence) -> dict[str, tuple[int, int]]:
    """The device's count and ours, where both are known and they differ."""
    ours = (evidence.predicted or NodeCounts()).model_dump(exclude_none=True)
    theirs = evidence.device.model_dump(exclude_none=True)
    return {key: (theirs[key], ours[key]) for key in ours if theirs.get(key, ours[key]) != ours[key]}
