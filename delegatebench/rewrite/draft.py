"""What a rewrite looks at the graph with, and builds its replacement from."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from delegatebench.analysis.facts import NotKnownError, evaluate
from delegatebench.analysis.op_groups import VIEWS
from delegatebench.analysis.walk import Passes, walk
from delegatebench.model import Array, DType, Model, Node, Op, OpKind, Quantization, Shape, Subgraph, Tensor
from delegatebench.model.editor import Editor
from delegatebench.rewrite.versions import needed_version

MOST_NODES = 400  # In place of one.
_TRIAL_SIZE = 64


class NotApplicableError(Exception):
    """A precondition failed. It ends the rewrite, as returning None does."""


def require(condition: object) -> None:
    if not condition:
        raise NotApplicableError


@dataclass
class Workspace:
    """One subgraph while it is edited."""

    model: Model
    graph: Subgraph  # As it was.
    editor: Editor
    open_tensors: set[int]  # Those whose shape is not fixed.
    peaks: Mapping[int, float] = field(default_factory=dict)  # The largest magnitudes that were seen.
    shared: dict[object, Tensor] = field(default_factory=dict)


class Draft:
    """The nodes that would replace one node. They write new tensors, so a draft can be thrown away."""

    def __init__(self, workspace: Workspace, node: Node) -> None:
        self.workspace, self.node, self._editor = workspace, node, workspace.editor
        self.nodes: list[Node] = []
        self.absorbed: list[Node] = []  # Earlier nodes of the pattern, which may now be dead.
        self.is_open = any(map(self.has_open_shape, (*node.present_inputs, *node.outputs)))

    def has_open_shape(self, tensor: Tensor) -> bool:
        return tensor.index in self.workspace.open_tensors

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

    def value(self, tensor: Tensor) -> Array:
        """Of a constant, or of one that the model stores as float16, integers or a sparse tensor."""
        if tensor.is_constant:
            return tensor.value()
        if not (node := self.producer(tensor, Op.DEQUANTIZE, Op.DENSIFY)):
            raise NotApplicableError
        return self.computed(node)[0]

    def at_other_sizes(self, tensors: Sequence[Tensor], count: int) -> Iterator[list[Array]]:
        """Values that follow from shapes: now, and at `count` consecutive sizes of the open inputs."""
        if all(tensor.is_constant for tensor in tensors):
            yield [tensor.value() for tensor in tensors]
            return
        model, graph = self.workspace.model, self.workspace.graph
        for size in (0, *range(_TRIAL_SIZE, _TRIAL_SIZE + count)):
            shapes = tuple(
                tuple(
                    size if size and stated < 0 else extent
                    for stated, extent in zip(t.shape_signature or t.shape, t.shape, strict=False)
                )
                for t in graph.inputs
            )
            passes: Passes = defaultdict(dict)
            walk(model, graph.index, shapes, passes)
            try:
                yield [passes[graph.index][shapes].facts.value(tensor) for tensor in tensors]
            except NotKnownError as cause:
                raise NotApplicableError from cause

    def is_known(self, tensor: Tensor) -> bool:
        node = None if tensor.is_constant else self.producer(tensor, Op.DEQUANTIZE, Op.DENSIFY)
        return self.is_known(node.input(0)) if node else tensor.is_constant

    def computed(self, node: Node, given: Mapping[int, Array] | None = None) -> list[Array]:
        """The node's results by our kernels. Operands that are not given must be constants."""
        operands = {t.index: self.value(t) for t in node.present_inputs if t.index not in (given or {})}
        results = evaluate(self.workspace.model, self.workspace.graph, node, operands | dict(given or {}))
        require(results)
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

    def tensor(self, like: Tensor, shape: Shape | None = None, **fields: Any) -> Tensor:
        """A new one with the type of `like`, but for the `dtype` and `quantization` that are given."""
        dtype = fields.get("dtype", like.dtype)
        quantization: Quantization | None = fields.get(
            "quantization", None if "dtype" in fields else like.quantization
        )
        shape = like.shape if shape is None else shape
        models = (each for each in (like, *self.node.outputs) if each.shape == shape and each.shape_signature)
        signature = next((each.shape_signature for each in models), None) if self.is_open else None
        tensor = self._editor.tensor(
            shape, dtype, quantization, name=self._name("part"), shape_signature=signature
        )
        if self.is_open:
            self.workspace.open_tensors.add(tensor.index)
        return tensor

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
        require(len(self.nodes) < MOST_NODES)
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
        require(version)
        self.nodes[-1] = node if version == 1 else self._editor.update_node(node, version=version)

    def op(
        self, kind: Op, inputs: Sequence[Tensor | None], output: Tensor | None = None, **options: Any
    ) -> Tensor:
        """Without `output`, it is elementwise, and of the first input's type."""
        if output is None:
            present = [tensor for tensor in inputs if tensor]
            output = self.tensor(present[0], np.broadcast_shapes(*(tensor.shape for tensor in present)))
        self.add(kind, inputs, [output], **options)
        return output

    def again(self, inputs: Sequence[Tensor | None], shape: Shape | None = None, **options: Any) -> Tensor:
        """The node's own op and options, on other operands."""
        output = self.tensor(self.node.output, shape)
        self.add(self.node.kind, inputs, [output], like=self.node, **options)
        return output

    def math(self, kind: Op, *operands: Tensor | float) -> Tensor:
        """An elementwise op, on numbers too."""
        like = next(operand for operand in operands if isinstance(operand, Tensor))
        tensors = [
            each if isinstance(each, Tensor) else self.constant([each] if like.rank else each, like)
            for each in operands
        ]
        return self.op(kind, tensors)

    def reshape(self, source: Tensor, shape: Sequence[int]) -> Tensor:
        """It reads past earlier reshapes, so that a rank which they pass through can vanish."""
        shape = tuple(shape)
        require(math.prod(shape) == source.size and not self.is_open)
        while source.shape != shape and (view := self.producer(source, *VIEWS)):
            inner = view.input(0)
            if self.has_open_shape(inner) or inner.is_variable or not same_type(inner, source):
                break
            self.absorbed.append(view)
            source = inner
        if source.shape == shape:
            return source
        if source.is_constant:
            require(not source.quantization or source.scale)
            return self.constant(source.value().reshape(shape), source)
        return self.op(Op.RESHAPE, [source, self.integers(shape)], self.tensor(source, shape))

    def slice(
        self, source: Tensor, begin: Sequence[int], size: Sequence[int], steps: Sequence[int] = ()
    ) -> Tensor:
        """`size` is the result's shape, and steps are positive."""
        require(all(size))
        if tuple(size) == source.shape:
            return source
        output = self.tensor(source, tuple(size))
        if all(step == 1 for step in steps):
            return self.op(Op.SLICE, [source, self.integers(begin), self.integers(size)], output)
        end = [start + (count - 1) * step + 1 for start, count, step in zip(begin, size, steps, strict=True)]
        return self.op(Op.STRIDED_SLICE, [source, *map(self.integers, (begin, end, steps))], output)

    def take(self, source: Tensor, axis: int, start: int, count: int, step: int = 1) -> Tensor:
        begin, steps = (
            with_extent((0,) * source.rank, axis, start),
            with_extent((1,) * source.rank, axis, step),
        )
        return self.slice(source, begin, with_extent(source.shape, axis, count), steps)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        require(all(same_type(part, parts[0]) for part in parts))
        shape = with_extent(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
        return self.op(Op.CONCATENATION, parts, self.tensor(parts[0], shape), axis=axis)

    def transpose(self, source: Tensor, order: Sequence[int]) -> Tensor:
        shape = tuple(source.shape[axis] for axis in order)
        moved = [axis for axis in order if source.shape[axis] > 1]
        if moved == sorted(moved):
            return self.reshape(source, shape)
        return self.op(Op.TRANSPOSE, [source, self.integers(order)], self.tensor(source, shape))

    def _name(self, role: str) -> str:
        """After the layer, which comes first in a name that lists all that a converter fused."""
        layer = self.node.name.partition(";")[0].partition("/fix_")[0]
        return f"{layer}/fix_{role}_{len(self._editor.tensors)}"


def same_type(one: Tensor, other: Tensor) -> bool:
    if any(tensor.quantization and tensor.quantization.per_channel for tensor in (one, other)):
        return False
    is_integer = one.dtype.numpy.kind in "iu"
    return one.dtype is other.dtype and (
        not is_integer or (one.scale, one.zero_point) == (other.scale, other.zero_point)
    )


def with_extent(shape: Sequence[int], axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def around(shape: Sequence[int], axis: int) -> Shape:
    """The shape at rank 4, with all before the axis merged, and all after it. The axis is then 2."""
    return 1, math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def is_float(node: Node) -> bool:
    return all(tensor.dtype is DType.FLOAT32 for tensor in (node.input(0), node.output))
