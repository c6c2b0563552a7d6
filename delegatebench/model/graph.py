"""Nodes, subgraphs and the model."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

from flatbuffers import flexbuffers

from delegatebench.errors import ModelError
from delegatebench.model.llm_settings import LlmSettings
from delegatebench.model.names import is_pytorch_name, readable
from delegatebench.model.ops import Op, OpKind
from delegatebench.model.options import Options
from delegatebench.model.streaming import joined, mapping_of, streamed
from delegatebench.model.tensor import Tensor

OpCode: TypeAlias = tuple[Op, int, str]  # With its version and custom code.


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    index: int
    op: Op
    inputs: tuple[Tensor | None, ...]  # None is an omitted optional input (-1 in the file).
    outputs: tuple[Tensor, ...]
    options: Options
    version: int = 1
    custom_code: str = ""
    custom_options: memoryview | None = field(default=None, repr=False)
    intermediates: tuple[Tensor, ...] = ()
    stored: Any = field(default=None, repr=False)  # Its table in the file, for the fields not named here.
    # Nearly every pass over a graph reads these two of each node.
    kind: OpKind = field(init=False, repr=False)
    present_inputs: tuple[Tensor, ...] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", self.custom_code if self.op is Op.CUSTOM else self.op)
        object.__setattr__(self, "present_inputs", tuple(filter(None, self.inputs)))

    @property
    def op_name(self) -> str:
        return str(self.kind)

    @property
    def composite(self) -> str | None:
        """A composite's own name, such as odml.rms_norm."""
        return (self.options.fields.get("name") or None) if self.op is Op.STABLEHLO_COMPOSITE else None

    @property
    def label(self) -> str:
        """The op, as reports show it."""
        return self.composite or self.op_name

    @property
    def name(self) -> str:
        """The first output's name, which is how authors find their layer."""
        return self.outputs[0].name if self.outputs else ""

    @property
    def output(self) -> Tensor:
        if not self.outputs:
            raise ModelError(f"{self} has no output.")
        return self.outputs[0]

    @property
    def called_subgraphs(self) -> tuple[int, ...]:
        called: tuple[int, ...] = ()
        for value in self.options.callees.values():
            called += value if isinstance(value, tuple) else (value,)
        return called

    def with_callees(self, renumbered: Mapping[int, int]) -> "Node":
        """The same node in a model whose subgraphs have other indices."""
        changes = {
            name: tuple(renumbered[index] for index in value)
            if isinstance(value, tuple)
            else renumbered[value]
            for name, value in self.options.callees.items()
        }
        return replace(self, options=self.options.replace(**changes)) if changes else self

    def input(self, position: int) -> Tensor:
        if (tensor := self.optional_input(position)) is None:
            raise ModelError(f"{self} lacks input {position}.")
        return tensor

    def optional_input(self, position: int) -> Tensor | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def attributes(self) -> dict[str, Any]:
        """The FlexBuffer map of a composite or a custom op; empty if it has none."""
        is_composite = self.op is Op.STABLEHLO_COMPOSITE
        encoded = self.options.composite_attributes if is_composite else self.custom_options
        if not encoded:
            return {}
        try:
            return dict(flexbuffers.GetRoot(bytes(encoded)).AsMap.Value)
        except Exception as cause:  # The decoder has no error type of its own.
            raise ModelError(f"{self} has attributes that are not a FlexBuffer map.") from cause

    def __str__(self) -> str:
        return f'node {self.index} ({self.label} "{readable(self.name, self.op_name)}")'


@dataclass(frozen=True, eq=False)
class Subgraph:
    index: int
    name: str
    tensors: tuple[Tensor, ...] = field(repr=False)
    nodes: tuple[Node, ...] = field(repr=False)
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    debug_metadata_index: int = -1

    def producer(self, tensor: Tensor) -> Node | None:
        return self._producers.get(tensor.index)

    def consumers(self, tensor: Tensor) -> tuple[Node, ...]:
        """Each node that reads the tensor, once, in file order."""
        return self._consumers.get(tensor.index, ())

    @cached_property
    def _producers(self) -> dict[int, Node]:
        return {tensor.index: node for node in self.nodes for tensor in node.outputs}

    @cached_property
    def _consumers(self) -> dict[int, tuple[Node, ...]]:
        readers = defaultdict(list)
        for node in self.nodes:
            for index in {tensor.index for tensor in node.present_inputs}:
                readers[index].append(node)
        return {index: tuple(nodes) for index, nodes in readers.items()}


@dataclass(frozen=True, slots=True)
class Signature:
    key: str
    subgraph: int
    inputs: Mapping[str, int]  # Name to tensor index.
    outputs: Mapping[str, int]


@dataclass(frozen=True, eq=False)
class Source:
    """The bytes of a model."""

    label: str  # What reports call the model: usually the path as the user gave it.
    # An edited model is written on first use, as parts that leave its weights where they are.
    data: memoryview | Callable[[], Sequence[bytes | memoryview]] = field(repr=False)
    file: str | None = None  # Absolute; set when `content` is that whole file, mapped.
    bundled_as: tuple[str, str] | None = None  # Or else the bundle's absolute path, and its name there.
    # For weights that lie elsewhere: the model's own file, then theirs. For a C array: its source file, which
    # has both `file` and `bundled_as`.
    made_from: tuple["Source", ...] = ()

    @cached_property
    def parts(self) -> Sequence[bytes | memoryview]:
        return [self.data] if isinstance(self.data, memoryview) else self.data()

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))

    @cached_property
    def content(self) -> memoryview:
        return self.data if isinstance(self.data, memoryview) else memoryview(joined(self.parts))

    @cached_property
    def sha256(self) -> str:
        self.check_intact()
        digest = hashlib.sha256()
        for piece in streamed(self.parts):
            digest.update(piece)
        return digest.hexdigest()

    def is_at_its_path(self) -> bool:
        """Whether opening the path again gives the file that is mapped, and not one that has replaced it."""
        return self._status_now() is not None

    def check_intact(self) -> None:
        """A mapped file that is written in place changes under the model, and one cut short crashes it."""
        for each in self.made_from:
            each.check_intact()
        if not (mapping := mapping_of(self.data)):
            return
        now = self._status_now()
        if mapping.size() != len(mapping) or (now and now.st_mtime_ns != mapping.status.st_mtime_ns):
            raise ModelError(f"{self.label} was written to after it was loaded. Load it again.")

    def _status_now(self) -> os.stat_result | None:
        mapping, path = mapping_of(self.data), self.bundled_as[0] if self.bundled_as else self.file
        with suppress(OSError):
            if mapping and path and os.path.samestat(status := os.stat(path), mapping.status):
                return status
        return None

    def as_bytes(self) -> bytes:
        """For a runtime that takes nothing else. At most one copy is ever in memory."""
        if isinstance(owner := self.content.obj, bytes) and len(owner) == len(self.content):
            return owner
        return joined([self.content])


@dataclass(frozen=True, eq=False)
class Stored:
    """What a file holds beside its graph. Only the writer needs it."""

    content: memoryview
    op_codes: tuple[OpCode, ...]
    unused_op_codes: frozenset[int]
    buffers: tuple[memoryview | None, ...]
    unused_buffers: frozenset[int]
    outside: frozenset[int]  # The buffers that lie after the flatbuffer.
    metadata: tuple[tuple[str, memoryview], ...]  # A name may repeat; the runtime takes the last.
    weight_files: tuple[Source, ...] = ()  # Those that its external buffers are in.


@dataclass(frozen=True, eq=False)
class Model:
    """`source` is what was read. After `dataclasses.replace`, `writer.rebuilt` brings it in step."""

    subgraphs: tuple[Subgraph, ...] = field(repr=False)
    source: Source
    signatures: tuple[Signature, ...] = ()
    metadata: Mapping[str, memoryview] = field(default_factory=dict, repr=False)
    description: str = ""
    stored: Stored | None = field(default=None, repr=False)
    llm_settings: LlmSettings = field(default_factory=LlmSettings, repr=False)  # From its bundle.
    resized_from: "Model | None" = field(default=None, repr=False)  # The same, with placeholders for sizes.

    @property
    def as_stored(self) -> "Model":
        """What reports describe, though it may run at other sizes."""
        return self.resized_from or self

    @cached_property
    def is_from_pytorch(self) -> bool:
        """The file does not say which converter wrote it, but its names do."""
        has_torch_signature = any(
            "args_0" in each.inputs and "output_0" in each.outputs for each in self.signatures
        )
        if has_torch_signature and "keep_stablehlo_constant" in self.metadata:
            return True
        return any(is_pytorch_name(node.name) for graph in self.subgraphs for node in graph.nodes)

    def reachable_from(self, index: int) -> tuple[Subgraph, ...]:
        """The subgraph, then every one that it calls, directly or not."""
        order = {index: None}
        pending = [index]
        while pending:
            for node in self.subgraphs[pending.pop()].nodes:
                fresh = [called for called in node.called_subgraphs if called not in order]
                order.update(dict.fromkeys(fresh))
                pending.extend(fresh)
        return tuple(self.subgraphs[position] for position in order)
