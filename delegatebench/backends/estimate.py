"""A compiler's own figures for its accelerator. Each is one field, which reports and gates find."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from delegatebench.records import Record


@dataclass(frozen=True)
class Figure:
    """Beside a field of `Estimate`, it gives the figure a line in reports, a CSV column and a chart."""

    title: str
    column: str
    unit: Literal["cycles", "bytes"] = "bytes"


class NodeEstimate(Record):
    subgraph: int
    index: int
    cycles: int
    sram_bytes: int  # The most that is in use while it runs.


class PartitionEstimate(Record):
    subgraph: int
    spill_bytes: int | None = None
    fill_bytes: int | None = None
    ddr_read_bytes: int | None = None
    ddr_write_bytes: int | None = None


class PeakTensor(Record):
    name: str
    type: str
    size_bytes: int


class ArenaPeak(Record):
    """The node at which the most bytes of tensors are live, and the largest of those."""

    subgraph: int
    node: int
    live_bytes: int
    tensors: tuple[PeakTensor, ...]


class Firmware(Record):
    """What a program needs to run the model on a microcontroller, beside `arena_bytes`."""

    head_bytes: int  # The part of the arena that holds activations and scratch.
    peak: ArenaPeak | None
    resolver: tuple[str, ...]  # Lines of C++.
    cmsis_nn_nodes: tuple[tuple[int, int], ...]  # Each a subgraph and an index.


class Estimate(Record):
    """Nothing was timed, and CPU nodes count as free. What the compiler does not give is None."""

    compiler: str
    accelerator: str
    system: str | None = None  # The clock and the memories that it assumed.
    memory_mode: str | None = None
    clock_hz: float | None = None
    cycles: Annotated[int | None, Figure("NPU cycles", "npu_cycles", "cycles")] = None
    sram_bytes: Annotated[int | None, Figure("SRAM", "sram_bytes")] = None  # For the whole file.
    other_memory_bytes: dict[str, int] = {}  # noqa: RUF012
    # What does not fit the NPU's own memory is spilled to DDR, and filled back.
    spill_bytes: Annotated[int | None, Figure("spill", "spill_bytes")] = None
    fill_bytes: Annotated[int | None, Figure("fill", "fill_bytes")] = None
    ddr_read_bytes: Annotated[int | None, Figure("DDR reads", "ddr_read_bytes")] = None
    ddr_write_bytes: Annotated[int | None, Figure("DDR writes", "ddr_write_bytes")] = None
    arena_bytes: Annotated[int | None, Figure("arena", "arena_bytes")] = None
    firmware: Firmware | None = None
    nodes: tuple[NodeEstimate, ...] = ()  # Each accelerated node's part of `cycles`.
    partitions: tuple[PartitionEstimate, ...] = ()  # Each one's part of the bytes that are moved.
    has_loop: bool = False  # Some of those nodes or partitions run more than once, and are counted once.

    @property
    def setting(self) -> list[str]:
        return list(filter(None, [self.accelerator, self.system, self.memory_mode]))

    @property
    def origin(self) -> str:
        assumed = ", ".join(self.setting[1:])
        return f"{self.compiler}'s estimate for {self.accelerator}{f' ({assumed})' if assumed else ''}"

    @property
    def figures(self) -> dict[str, int]:
        """Those that the compiler gave, by their names in `FIGURES`."""
        return {name: value for name in FIGURES if (value := getattr(self, name)) is not None}

    def of_calls(self, calls: Mapping[int, int | None]) -> Self:
        """Without the subgraphs that an inference does not call. `calls` counts the others' calls."""
        if self.partitions:
            return self._of_partitions(calls)
        if self.cycles is None:
            return self
        own = tuple(node for node in self.nodes if node.subgraph in calls)
        cycles = self.cycles - sum(node.cycles for node in self.nodes if node.subgraph not in calls)
        has_loop = any(node.cycles and calls[node.subgraph] not in (0, 1) for node in own)
        return self.model_copy(update={"nodes": own, "cycles": cycles, "has_loop": has_loop})

    def _of_partitions(self, calls: Mapping[int, int | None]) -> Self:
        """A sum is known only if each of its parts is."""
        own = tuple(each for each in self.partitions if each.subgraph in calls)
        parts = {
            name: [getattr(each, name) for each in own]
            for name in FIGURES.keys() & PartitionEstimate.model_fields
        }
        sums = {name: None if None in values else sum(values) for name, values in parts.items()}
        has_loop = any(calls[each.subgraph] not in (0, 1) for each in own)
        return self.model_copy(update={**sums, "partitions": own, "has_loop": has_loop})


FIGURES = {
    name: figure
    for name, field in Estimate.model_fields.items()
    for figure in field.metadata
    if isinstance(figure, Figure)
}
