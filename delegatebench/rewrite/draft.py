"""What a rewrite looks at the graph with, and builds its replacement from."""

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from delegatebench.analysis.dynamic import has_open_dimension
from delegatebench.analysis.facts import NotKnownError, evaluate
from delegatebench.analysis.op_groups import VIEWS
from delegatebench.analysis.walk import Passes, walk
from delegatebench.model import Array, DType, Model, Node, Op, OpKind, Quantization, Subgraph, Tensor
from delegatebench.model.editor import Editor, may_change_state
from delegatebench.model.names import REWRITTEN, layer_of
from delegatebench.rewrite.preconditions import (
    NotApplicableError,
    OpenSizeError,
    PreconditionError,
    recognise,
    require,
)
from delegatebench.rewrite.sizes.extents import (
    Extent,
    Extents,
    Open,
    aligned,
    broadcast,
    count_open,
    product,
    stored,
    stored_shape,
    total,
    with_extent,
)
from delegatebench.rewrite.sizes.inference import Sizes
from delegatebench.rewrite.versions import needed_version

WHOLE = slice(None, None, 1)
_TRIAL_SIZE = 64
_LONGEST_DEAD_CHAIN = 8
_AT_RUN_TIME = "an operand that must be a constant is computed at run time"


@dataclass
class Workbench:
    """One subgraph while it is edited."""

    model: Model
    graph: Subgraph  # As it was.
    editor: Editor
    sizes: Sizes
    peaks: Mapping[int, float] = field(default_factory=dict)  # The largest magnitudes that were seen.
    shared: dict[object, Tensor] = field(default_factory=dict)
    new_shapes: dict[int, Extents] = field(default_factory=dict)  # Of the tensors that drafts made.
    static_values: dict[int, Array] = field(default_factory=dict)  # Those that were asked for.

    @cached_property
    def static(self) -> set[int]:
        """The tensors that the graph computes from constants alone."""
        found = set[int]()
        for node in self.graph.nodes:
            operands = node.present_inputs
            if operands and all(t.is_constant or t.index in found for t in operands):
                found.update(() if may_change_state(node) else (tensor.index for tensor in node.outputs))
        return found

    @cached_property
    def buffer_users(self) -> Counter[int]:
        """How many tensors of any subgraph have each buffer, by its `id`."""
        return Counter(id(t.data) for graph in self.model.subgraphs for t in graph.tensors if t.data)

    @cached_property
    def outputs(self) -> set[int]:
        return {tensor.index for tensor in self.graph.outputs}


class Draft:
    """The nodes that would replace one node. They write new tensors, so a draft can be thrown away."""

    def __init__(self, workspace: Workbench, node: Node, most_nodes: int, outer: Sequence[Node] = ()) -> None:
        self.workspace, self.node, self._editor = workspace, node, workspace.editor
        self.outer = outer  # The nodes in whose unfinished drafts this node is.
        self.nodes: list[Node] = []
        self.absorbed: list[Node] = []  # Earlier nodes of the pattern, which may now be dead.
        self.left_to_the_cpu: list[int] = []  # The indices of new nodes that need no delegate.
        self.is_open = not self.has_one_size(*node.present_inputs, *node.outputs)
        self._most_nodes = most_nodes

    def shape(self, tensor: Tensor) -> Extents:
        """At every size that the model runs at. `Tensor.shape` is only the one that the file has."""
        shape = self.workspace.new_shapes.get(tensor.index)
        return self.workspace.sizes.of(tensor) if shape is None else shape

    def has_one_size(self, *tensors: Tensor) -> bool:
        unknown = self.workspace.sizes.unknown
        return not any(tensor.index in unknown or count_open(self.shape(tensor)) for tensor in tensors)

    def require_one_size(self, *tensors: Tensor) -> None:
        unknown = self.workspace.sizes.unknown
        require(not any(tensor.index in unknown for tensor in tensors), "a size depends on the data")
        if not self.has_one_size(*tensors):
            raise OpenSizeError

    def producer(self, tensor: Tensor, *ops: OpKind) -> Node | None:
        """If it is one of the ops, where any are given."""
        node = self._editor.producer(tensor)
        return node if node and (not ops or node.kind in ops) else None

    def absorb(self, tensor: Tensor, *ops: OpKind) -> Node:
        """The tensor's producer, which must be one of the ops, as a part of the pattern."""
        if not (node := self.producer(tensor, *ops)) or any(t.is_variable for t in node.present_inputs):
            raise NotApplicableError
        self.absorbed.append(node)
        return node

    def readers(self, tensor: Tensor) -> list[Node]:
        return self._editor.consumers(tensor)

    def live_readers(self, tensor: Tensor) -> list[Node]:
        """Without the nodes that earlier rewrites absorbed, which stay until the pass ends."""
        return [node for node in self.readers(tensor) if self._is_live(node, _LONGEST_DEAD_CHAIN)]

    def _is_live(self, node: Node, depth: int) -> bool:
        if not depth or may_change_state(node) or node.index == self.node.index:
            return True
        readers = (reader for tensor in node.outputs for reader in self._editor.consumers(tensor))
        is_output = any(tensor.index in self.workspace.outputs for tensor in node.outputs)
        return is_output or any(self._is_live(reader, depth - 1) for reader in readers)

    def is_private(self, tensor: Tensor, nodes: Container[int]) -> bool:
        """Whether only the nodes with these indices need it, or a constant's bytes."""
        if tensor.index in self.workspace.outputs or self.workspace.buffer_users[id(tensor.data)] > 1:
            return False
        return all(reader.index in nodes for reader in self.live_readers(tensor))

    def absorb_private(self, tensor: Tensor, *ops: OpKind) -> Node:
        """As `absorb`, where the producer will then be dead, so that its work is not done twice."""
        node = self.absorb(tensor, *ops)
        pattern = {each.index for each in (self.node, *self.absorbed)}
        require(self.is_private(tensor, pattern), f"the result of its {node.label} is read elsewhere too")
        return node

    def value(self, tensor: Tensor) -> Array:
        """Of a constant, or of one that the model stores as float16, integers or a sparse tensor."""
        if tensor.is_constant:
            return tensor.value()
        if not (node := self.producer(tensor, Op.DEQUANTIZE, Op.DENSIFY)):
            raise PreconditionError(_AT_RUN_TIME)
        return self.computed(node)[0]

    def at_other_sizes(self, tensors: Sequence[Tensor], count: int) -> Iterator[list[Array]]:
        """Values that follow from shapes: now, and at `count` consecutive sizes of the open inputs."""
        if all(tensor.is_constant for tensor in tensors):
            yield [tensor.value() for tensor in tensors]
            return
        model, graph = self.workspace.model, self.workspace.graph
        for size in (0, *range(_TRIAL_SIZE, _TRIAL_SIZE + count)):
            shapes = tuple(
                tuple(size if size and isinstance(n, Open) else stored(n) for n in self.shape(t))
                for t in graph.inputs
            )
            passes: Passes = defaultdict(dict)
            walk(model, graph.index, shapes, passes)
            try:
                yield [passes[graph.index][shapes].facts.value(tensor) for tensor in tensors]
            except NotKnownError as cause:
                raise PreconditionError(_AT_RUN_TIME) from cause

    def is_known(self, tensor: Tensor) -> bool:
        node = None if tensor.is_constant else self.producer(tensor, Op.DEQUANTIZE, Op.DENSIFY)
        return self.is_known(node.input(0)) if node else tensor.is_constant

    def computed(self, node: Node, given: Mapping[int, Array] | None = None) -> list[Array]:
        """The node's results by our kernels. Operands that are not given must be constants."""
        operands = {t.index: self.value(t) for t in node.present_inputs if t.index not in (given or {})}
        results = evaluate(self.workspace.model, self.workspace.graph, node, operands | dict(given or {}))
        require(results, f"the result of its {node.label} cannot be worked out ahead of time")
        return [results[tensor.index] for tensor in node.outputs]

    def constant(self, value: ArrayLike, like: Tensor | None = None) -> Tensor:
        """Small ones are shared. Without `like`, Python numbers become int32 or float32."""
        array = np.asarray(value, like.dtype.numpy if like else None)
        if not like and not isinstance(value, np.ndarray):
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int32)
        dtype, quantization = (like.dtype, like.quantization) if like else (DType.of(array.dtype), None)
        if quantization or array.size > 16:
            return self._editor.constant(array, dtype, quantization, name=self._name("constant"))
        key = dtype, array.shape, array.tobytes()
        if key not in self.workspace.shared:
            self.workspace.shared[key] = self._editor.constant(array, dtype, name=self._name("constant"))
        return self.workspace.shared[key]

    def integers(self, values: ArrayLike) -> Tensor:
        return self.constant(np.asarray(values, np.int32))

    def tensor(self, like: Tensor, shape: Sequence[Extent] | None = None, **fields: Any) -> Tensor:
        """A new one with the type of `like`, but for the `dtype` and `quantization` that are given."""
        dtype = fields.get("dtype", like.dtype)
        quantization: Quantization | None = fields.get(
            "quantization", None if "dtype" in fields else like.quantization
        )
        signature = fields.get("shape_signature", like.shape_signature if shape is None else None)
        shape = self.shape(like) if shape is None else tuple(shape)
        if not signature and count_open(shape) and any(map(has_open_dimension, self.node.outputs)):
            signature = written(shape)
        tensor = self._editor.tensor(
            stored_shape(shape), dtype, quantization, name=self._name("part"), shape_signature=signature
        )
        self.workspace.new_shapes[tensor.index] = shape
        return tensor

    def variable(self, shape: Sequence[int]) -> Tensor:
        """A float tensor that starts at zero, and lasts from one call to the next."""
        return self._editor.tensor(shape, name=self._name("state"), is_variable=True)

    def add(
        self,
        kind: OpKind,
        inputs: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        *,
        like: Node | None = None,
        **options: Any,
    ) -> None:
        """With `like`, it has that node's options, and its version where ours cannot be told."""
        require(len(self.nodes) < self._most_nodes, f"it would take over {self._most_nodes:,} nodes")
        node, fields = (
            self._editor.before(self.node).node(kind, inputs, outputs, **({} if like else options)),
            {},
        )
        self.nodes.append(node)
        if like:
            fields = {
                "options": like.options.replace(**options) if options else like.options,
                "custom_options": like.custom_options,
            }
            node = self._editor.update_node(node, **fields)
        version = needed_version(node) or (like and like.version)
        require(version, f"the version that its {node.label} needs for these types is not on record")
        self.nodes[-1] = node if version == 1 else self._editor.update_node(node, version=version)

    def op(
        self, kind: Op, inputs: Sequence[Tensor | None], output: Tensor | None = None, **options: Any
    ) -> Tensor:
        """Without `output`, it is elementwise, and of the first input's type."""
        if output is None:
            present = [tensor for tensor in inputs if tensor]
            axes = zip(*aligned(list(map(self.shape, present))), strict=True)
            output = self.tensor(present[0], tuple(map(broadcast, axes)))
        self.add(kind, inputs, [output], **options)
        return output

    def copy(self, node: Node, inputs: Sequence[Tensor | None], output: Tensor, **options: Any) -> Tensor:
        """That node's op and options, on other operands."""
        self.add(node.kind, inputs, [output], like=node, **options)
        return output

    def again(
        self, inputs: Sequence[Tensor | None], shape: Sequence[Extent] | None = None, **options: Any
    ) -> Tensor:
        """The node's own op and options, on other operands."""
        return self.copy(self.node, inputs, self.tensor(self.node.output, shape), **options)

    def math(self, kind: Op, *operands: Tensor | float) -> Tensor:
        """An elementwise op, on numbers too."""
        like = next(operand for operand in operands if isinstance(operand, Tensor))
        tensors = [
            each if isinstance(each, Tensor) else self.constant([each] if like.rank else each, like)
            for each in operands
        ]
        return self.op(kind, tensors)

    def reshape(self, source: Tensor, shape: Sequence[Extent]) -> Tensor:
        """It reads past earlier reshapes, so that a rank which they pass through can vanish."""
        shape = tuple(shape)
        require(source.index not in self.workspace.sizes.unknown, "a size depends on the data")
        require(math.prod(stored_shape(shape)) == source.size, "the stored shapes do not fit each other")
        while self.shape(source) != shape and (view := self.producer(source, *VIEWS)):
            inner = view.input(0)
            is_unknown = inner.index in self.workspace.sizes.unknown
            if is_unknown or inner.is_variable or not same_type(inner, source):
                break
            if count_open(shape) and product(self.shape(inner)) != product(self.shape(source)):
                break  # The view insists on a length that a -1 would not.
            self.absorbed.append(view)
            source = inner
        if self.shape(source) == shape:
            return source
        if count_open(shape) > 1 or (count_open(shape) and not source.size):
            raise OpenSizeError  # A RESHAPE works out only one length.
        if source.is_constant:
            require(not source.quantization or source.scale, "a constant has a scale for each channel")
            return self.constant(source.value().reshape(stored_shape(shape)), source)
        return self.op(Op.RESHAPE, [source, self.integers(written(shape))], self.tensor(source, shape))

    def slice(self, source: Tensor, cuts: Sequence[slice]) -> Tensor:
        """One cut for each axis, with a positive step."""
        shape = self.shape(source)
        ranges = [range(stored(extent))[cut] for extent, cut in zip(shape, cuts, strict=True)]
        require(all(ranges), "a slice would be empty")
        cut_shape = tuple(map(_cut_extent, shape, cuts, ranges))
        if cut_shape == shape:
            return source
        output = self.tensor(source, cut_shape)
        begin, end = [each.start for each in ranges], [each[-1] + 1 for each in ranges]
        steps = [each.step if len(each) > 1 else 1 for each in ranges]
        # SLICE never resizes an output whose shape the file gives in full, so open axes need STRIDED_SLICE.
        if not count_open(shape) and set(steps) == {1}:
            return self.op(Op.SLICE, [source, self.integers(begin), self.integers(output.shape)], output)
        end_mask = 0
        for axis, (extent, cut) in enumerate(zip(shape, cuts, strict=True)):
            if isinstance(extent, Open):
                begin[axis], steps[axis] = cut.start or 0, cut.step or 1
                end[axis] = extent.stored if cut.stop is None else cut.stop
                end_mask |= (cut.stop is None) << axis
        operands = [source, *map(self.integers, (begin, end, steps))]
        return self.op(Op.STRIDED_SLICE, operands, output, end_mask=end_mask)

    def take(self, source: Tensor, axis: int, start: int, count: int, step: int = 1) -> Tensor:
        """A negative start counts from the end. The caller sees to it that the positions exist."""
        cut = slice(start, start + (count - 1) * step + 1 or None, step)
        require(count, "a slice would be empty")
        return self.slice(source, with_extent((WHOLE,) * source.rank, axis, cut))

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        require(all(same_type(part, parts[0]) for part in parts), "the parts differ in type or scale")
        shape = with_extent(self.shape(parts[0]), axis, total([self.shape(part)[axis] for part in parts]))
        return self.op(Op.CONCATENATION, parts, self.tensor(parts[0], shape), axis=axis)

    def transpose(self, source: Tensor, order: Sequence[int]) -> Tensor:
        before = self.shape(source)
        shape, moved = tuple(before[axis] for axis in order), [axis for axis in order if before[axis] != 1]
        if moved == sorted(moved) and (shape == before or count_open(shape) <= 1):
            return self.reshape(source, shape)
        return self.op(Op.TRANSPOSE, [source, self.integers(order)], self.tensor(source, shape))

    def _name(self, role: str) -> str:
        layer = layer_of(self.node.name)
        return f"{layer}{REWRITTEN}{role}_{len(self._editor.tensors)}"


def same_type(one: Tensor, other: Tensor) -> bool:
    if any(tensor.quantization and tensor.quantization.per_channel for tensor in (one, other)):
        return False
    is_integer = one.dtype.numpy.kind in "iu"
    return one.dtype is other.dtype and (
        not is_integer or (one.scale, one.zero_point) == (other.scale, other.zero_point)
    )


def written(shape: Sequence[Extent]) -> tuple[int, ...]:
    """As a file has it, with -1 for what is open."""
    return tuple(-1 if isinstance(extent, Open) else extent for extent in shape)


def recognise_float(node: Node) -> None:
    recognise(all(tensor.dtype is DType.FLOAT32 for tensor in (node.input(0), node.output)))


def require_no_activation(node: Node) -> None:
    require(
        not node.options.fields.get("fused_activation_function"), f"its {node.label} has a fused activation"
    )


def _cut_extent(extent: Extent, cut: slice, positions: range) -> Extent:
    if isinstance(extent, int):
        return len(positions)
    is_whole = not cut.start and cut.stop is None and cut.step in (None, 1)
    return extent if is_whole else Open.new(len(positions))
