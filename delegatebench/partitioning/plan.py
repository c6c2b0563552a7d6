"""Where each node runs, and why: "placement" in the JSON. An unknown figure is None."""

from enum import Enum
from typing import Literal, TypeAlias

from pydantic import FieldSerializationInfo, field_serializer, model_validator

from delegatebench.backends.backend import DEFAULT_DELEGATE
from delegatebench.backends.estimate import Estimate
from delegatebench.backends.rules import DOES_NOT_COMPILE, DOES_NOT_LOAD, NO_FALLBACK, WRONG_RESULT, Reason
from delegatebench.notices import Notice
from delegatebench.records import Record

Status: TypeAlias = Literal["delegated", "unsupported", "dropped", "blocked", "excluded", "unknown"]

_COUNTS = ("delegated_nodes", "total_nodes", "partitions")


class LaterFailure(Enum):
    """What goes wrong at a node. Each is a word for a table, and words for the node's name to follow."""

    PREPARE = "fails", "fails to prepare"
    FALLBACK = "fallback fails", "its XNNPACK fallback fails to prepare"
    NO_FALLBACK = "fails", "fails, with no fallback for"
    WRONG_RESULT = "wrong", "gives a wrong result at"
    # Of the whole model. The first node of each subgraph carries the reason, and is never named.
    COMPILE = "fails", "does not compile"
    LOAD = "fails", "does not load"

    def __init__(self, word: str, phrase: str) -> None:
        self.word, self.phrase = word, phrase

    @property
    def blames_a_node(self) -> bool:
        return self not in (LaterFailure.COMPILE, LaterFailure.LOAD)


_FAILURE_OF_FAMILY = {
    WRONG_RESULT: LaterFailure.WRONG_RESULT,
    NO_FALLBACK: LaterFailure.NO_FALLBACK,
    DOES_NOT_COMPILE: LaterFailure.COMPILE,
    DOES_NOT_LOAD: LaterFailure.LOAD,
}


class NamedOp(Record):
    op: str
    composite: str | None = None  # The name of a STABLEHLO_COMPOSITE, such as odml.rms_norm.

    @property
    def label(self) -> str:
        """The op, as reports show it."""
        return self.composite or self.op


class NodePlacement(NamedOp):
    index: int
    name: str
    status: Status
    reasons: tuple[Reason, ...] = ()
    macs: int | None = None
    counted: bool = True  # False for constant DEQUANTIZE and DENSIFY, which coverage leaves out.
    output: str = ""  # The first output's type and shape.
    producers: tuple[int, ...] = ()  # The nodes whose outputs it reads.
    calls: tuple[int, ...] = ()  # The subgraphs of a WHILE, an IF or a composite.
    later_failures: tuple[Reason, ...] = ()  # Why the delegate that claims it, or the fallback, will fail.


class Partition(Record):
    backend: str
    nodes: tuple[int, ...]
    macs: int | None = None
    input_bytes: int | None = None  # Activations that cross into it.
    output_bytes: int | None = None


class SubgraphPlan(Record):
    index: int
    name: str = ""
    counted: bool = True  # The chosen subgraph, or one that it calls.
    partitions: tuple[Partition, ...]  # In execution order.
    nodes: tuple[NodePlacement, ...]


class Coverage(Record):
    """The backend's share, 0 to 1, of the chosen subgraph and those that it calls."""

    nodes: float | None
    macs: float | None
    weight_bytes: float | None = None
    delegated_nodes: int = 0
    total_nodes: int = 0
    partitions: int = 0
    boundary_bytes: int | None = None  # Between this backend's partitions and other nodes.
    unknown_cost_nodes: int = 0
    known_macs: float | None = None  # The share among nodes of known cost; `macs` is None beside others.
    leaves_nodes: bool | None = None  # True where a device's log says so, and not what share.

    @field_serializer(*_COUNTS)
    def _null_unless_given(self, count: int, info: FieldSerializationInfo) -> int | None:
        """A device's log may give only some of the counts."""
        return count if info.field_name in self.model_fields_set else None

    @model_validator(mode="before")
    @classmethod
    def _without_null_counts(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in _COUNTS}


class NodeRef(NamedOp):
    subgraph: int
    index: int
    name: str


class Advice(Record):
    """What one change wins, found by partitioning again."""

    summary: str
    fix: str
    rules: tuple[str, ...] = ()
    nodes: tuple[NodeRef, ...] = ()
    setting: str | None = None  # KEY=VALUE for --set, when the change is to the config.
    macs_gain: float | None = None
    nodes_gain: float | None = None
    ends_failure: bool = False  # The model fails at nodes that are left behind, and then would not.
    partitions_before: int
    partitions_after: int


class Plan(Record):
    backend: str
    source: Literal["predicted", "observed"]
    subgraph: int
    coverage: Coverage
    subgraphs: tuple[SubgraphPlan, ...]
    revision: str | None = None  # Of the rules, or of the runtime that was observed.
    max_partitions: int | None = None  # The limits in force.
    min_nodes: int | None = None
    advice: tuple[Advice, ...] = ()
    warnings: tuple[Notice, ...] = ()
    upper_bound: bool = False  # The refusals are certain, and the device may refuse more.
    estimate: Estimate | None = None  # From the compiler that decided the placement.

    @property
    def basis(self) -> str:
        """`source`, as reports word it."""
        return f"{self.source} upper bound" if self.upper_bound else self.source

    def counted_nodes(self) -> list[tuple[int, NodePlacement]]:
        """The nodes that coverage counts, each with its subgraph's index."""
        counted = (subgraph for subgraph in self.subgraphs if subgraph.counted)
        return [(subgraph.index, node) for subgraph in counted for node in subgraph.nodes if node.counted]

    @property
    def needs_flex(self) -> bool:
        """It has TensorFlow ops, which no LiteRT wheel runs."""
        return any(node.op.startswith("Flex") for _, node in self.counted_nodes())

    def later_failures(self) -> list[tuple[int, NodePlacement]]:
        """The nodes at which the model fails or goes wrong, each with its subgraph's index."""
        counted = (subgraph for subgraph in self.subgraphs if subgraph.counted)
        return [(graph.index, node) for graph in counted for node in graph.nodes if node.later_failures]

    @property
    def fails_whole(self) -> bool:
        """It does not compile or load, and no node is to blame."""
        return any(not self.failure_at(node).blames_a_node for _, node in self.later_failures())

    def failure_at(self, node: NodePlacement) -> LaterFailure:
        """For one of `later_failures`."""
        reason = node.later_failures[0]
        if reason.backend == DEFAULT_DELEGATE != self.backend:
            return LaterFailure.FALLBACK
        return _FAILURE_OF_FAMILY.get(reason.family, LaterFailure.PREPARE)
