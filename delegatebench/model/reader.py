"""From a flatbuffer to the graph. Weights are never copied."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from delegatebench.errors import ModelError
from delegatebench.model import limits
from delegatebench.model import options as op_options
from delegatebench.model.bundles import is_model
from delegatebench.model.dtypes import DType
from delegatebench.model.external import ExternalWeights
from delegatebench.model.graph import Model, Node, OpCode, Signature, Source, Stored, Subgraph
from delegatebench.model.identify import describe_other_file
from delegatebench.model.ops import Op
from delegatebench.model.sparsity import SparseDimension, Sparsity
from delegatebench.model.tables import quick
from delegatebench.model.tensor import BlockQuantization, Quantization, Tensor

Item = TypeVar("Item")

_DTYPES = {int(dtype): dtype for dtype in DType}
_UNSIZED = (DType.STRING, DType.VARIANT, DType.RESOURCE)


def read_bytes(content: bytes, label: str) -> Model:
    return read_model(Source(label, memoryview(content)))


def read_model(source: Source) -> Model:
    if not is_model(source.content):
        raise ModelError(f"{source.label}: {describe_other_file(bytes(source.content[:64]))}")
    with reading(source):
        return _Reader(source).model()


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Turns what the generated accessors raise on a damaged file into an error that names it."""
    try:
        yield
    except ModelError as cause:
        raise ModelError(f"{source.label}: {cause}") from cause
    except (struct.error, ValueError, TypeError, IndexError, OverflowError) as cause:
        size = len(source.content)
        raise ModelError(f"{source.label}: the model is cut off or damaged ({size:,} bytes).") from cause


class _Reader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.root = quick(schema.Model.GetRootAs(source.content, 0))
        # Offsets can point at one table or vector many times, so a small file could ask for endless work.
        self.allowance = 4 * len(source.content) + 2**16
        self._check_counts()
        self.outside: set[int] = set()
        self.buffers = tuple(self._buffer(*item) for item in enumerate(self._tables(self.root, "Buffers")))
        self.op_codes = tuple(self._op_code(code) for code in self._tables(self.root, "OperatorCodes"))
        groups = [self._text(group.Name()) for group in self._tables(self.root, "ExternalBufferGroups")]
        self.external = ExternalWeights(source, list(self._tables(self.root, "ExternalBuffers")), groups)
        self.unused_buffers = set(range(len(self.buffers)))
        self.unused_op_codes = set(range(len(self.op_codes)))

    def model(self) -> Model:
        subgraphs = tuple(self._subgraph(*item) for item in enumerate(self._tables(self.root, "Subgraphs")))
        if not subgraphs:
            raise ModelError("the model has no subgraph.")
        for node in (node for subgraph in subgraphs for node in subgraph.nodes):
            for called in node.called_subgraphs:
                _pick(subgraphs, called, "subgraph")
        limits.check_call_depth(subgraphs)
        metadata = tuple(
            (self._text(entry.Name()), self._data(entry.Buffer()) or memoryview(b""))
            for entry in self._tables(self.root, "Metadata")
        )
        signatures = tuple(
            self._signature(table, subgraphs) for table in self._tables(self.root, "SignatureDefs")
        )
        description = self._text(self.root.Description())
        stored = Stored(
            self.source.content,
            self.op_codes,
            frozenset(self.unused_op_codes),
            self.buffers,
            frozenset(self.unused_buffers),
            frozenset(self.outside),
            metadata,
            tuple(self.external.files.values()),
        )
        return Model(
            subgraphs, self.source, signatures, MappingProxyType(dict(metadata)), description, stored
        )

    def _check_counts(self) -> None:
        limits.check_limit(self._length(self.root, "Subgraphs"), limits.MAX_SUBGRAPHS, "subgraphs")
        subgraphs = list(self._tables(self.root, "Subgraphs"))
        limits.check_limit(
            sum(self._length(table, "Operators") for table in subgraphs), limits.MAX_NODES, "nodes"
        )
        limits.check_limit(
            sum(self._length(table, "Tensors") for table in subgraphs), limits.MAX_TENSORS, "tensors"
        )

    def _length(self, parent: Any, field: str) -> int:
        length: int = getattr(parent, f"{field}Length")()
        if 4 * length > len(self.source.content):
            raise ValueError("a vector is longer than the file")
        return length

    def _tables(self, parent: Any, field: str) -> Iterator[Any]:
        self._spend(16 * (length := self._length(parent, field)))
        return map(quick, map(getattr(parent, field), range(length)))

    def _spend(self, amount: int) -> None:
        self.allowance -= amount
        if self.allowance < 0:
            raise ValueError("the file describes far more than it holds")

    def _numbers(self, vector: Any) -> tuple[Any, ...]:
        """The generated accessors return 0 for an absent vector."""
        if not isinstance(vector, np.ndarray):
            return ()
        self._spend(len(vector))
        return tuple(vector.tolist())

    def _text(self, raw: bytes | None) -> str:
        self._spend(len(raw or b"") // 8)
        return raw.decode(errors="replace") if raw else ""

    def _data(self, index: int) -> memoryview | None:
        self.unused_buffers.discard(index)
        return _pick(self.buffers, index, "buffer")

    def _buffer(self, index: int, buffer: Any) -> memoryview | None:
        if not buffer.DataIsNone():
            return memoryview(buffer.DataAsNumpy())
        if data := self._after_flatbuffer(buffer.Offset(), buffer.Size()):
            self.outside.add(index)
        return data

    def _after_flatbuffer(self, offset: int, size: int) -> memoryview | None:
        if offset <= 1:  # Converters write 1 as a placeholder.
            return None
        if offset + size > (length := len(self.source.content)):
            raise ModelError(f"the model is cut off: it has {length:,} bytes and needs {offset + size:,}.")
        return self.source.content[offset : offset + size]

    def _subgraph(self, index: int, table: Any) -> Subgraph:
        tensors = tuple(self._tensor(*item) for item in enumerate(self._tables(table, "Tensors")))
        nodes = tuple(self._node(*item, tensors) for item in enumerate(self._tables(table, "Operators")))
        inputs, outputs = (self._tensors(table, field, tensors) for field in ("Inputs", "Outputs"))
        return Subgraph(
            index, self._text(table.Name()), tensors, nodes, inputs, outputs, table.DebugMetadataIndex()
        )

    def _tensor(self, index: int, table: Any) -> Tensor:
        name, shape = self._text(table.Name()), self._numbers(table.ShapeAsNumpy())
        if min(shape, default=0) < 0:
            raise ModelError(f'tensor {index} ("{name}") has the negative shape {list(shape)}.')
        limits.check_limit(len(shape), limits.MAX_RANK, f"dimensions in tensor {index}")
        limits.check_limit(math.prod(filter(None, shape)), limits.MAX_ELEMENTS, f"elements in tensor {index}")
        data = self._data(buffer) if (buffer := table.Buffer()) else None
        if external := table.ExternalBuffer():
            data = self.external.data(external)
        parameters, sparsity = quick(table.Quantization()), table.Sparsity()
        tensor = Tensor(
            index,
            name,
            _dtype(table.Type()),
            shape,
            shape_signature=self._numbers(table.ShapeSignatureAsNumpy()) or None,
            quantization=parameters and read_quantization(parameters),
            block_quantization=parameters and self._block_quantization(parameters),
            sparsity=sparsity and self._sparsity(sparsity),
            is_variable=table.IsVariable(),
            data=data if data or 0 in shape else None,
            has_rank=table.HasRank(),
            stored=table,
        )
        if data and not tensor.sparsity and tensor.dtype not in _UNSIZED and len(data) < tensor.nbytes:
            raise ModelError(f'tensor {index} ("{name}") is {tensor.type_text} but holds {len(data)} bytes.')
        return tensor

    def _node(self, index: int, table: Any, tensors: Sequence[Tensor]) -> Node:
        op, version, custom_code = _pick(self.op_codes, code := table.OpcodeIndex(), "operator code")
        self.unused_op_codes.discard(code)
        custom_options = (
            self._after_flatbuffer(table.LargeCustomOptionsOffset(), table.LargeCustomOptionsSize())
            if table.CustomOptionsIsNone()
            else memoryview(table.CustomOptionsAsNumpy())
        )
        inputs = self._numbers(table.InputsAsNumpy())
        return Node(
            index,
            op,
            tuple(None if position == -1 else _pick(tensors, position, "tensor") for position in inputs),
            self._tensors(table, "Outputs", tensors),
            self._options(op, table),
            version,
            custom_code,
            custom_options,
            self._tensors(table, "Intermediates", tensors),
            table,
        )

    def _tensors(self, table: Any, field: str, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(
            _pick(tensors, index, "tensor") for index in self._numbers(getattr(table, f"{field}AsNumpy")())
        )

    def _op_code(self, table: Any) -> OpCode:
        op = Op(max(table.BuiltinCode(), table.DeprecatedBuiltinCode()))
        return op, table.Version(), self._text(table.CustomCode()) if op is Op.CUSTOM else ""

    def _options(self, op: Op, table: Any) -> op_options.Options:
        expected = op_options.table_of(op)
        for union in ("BuiltinOptions", "BuiltinOptions2") if expected else ():
            code = getattr(getattr(schema, union), str(expected), None)
            if code == getattr(table, f"{union}Type")() and (stored := getattr(table, union)()):
                (accessor := getattr(schema, str(expected))()).Init(stored.Bytes, stored.Pos)
                unpacked = getattr(schema, f"{expected}T").InitFromObj(quick(accessor))
                self._spend(sum(len(v) for v in vars(unpacked).values() if isinstance(v, np.ndarray | bytes)))
                return op_options.from_schema(str(expected), unpacked)
        return op_options.absent_options(op)

    def _block_quantization(self, table: Any) -> BlockQuantization | None:
        if not table.DetailsType():
            return None
        details = schema.QuantizationDetailsCreator(table.DetailsType(), table.Details())
        if not hasattr(details, "blockSize"):
            return None
        return BlockQuantization(
            details.scales,
            details.zeroPoints,
            details.blockSize,
            table.QuantizedDimension(),
            self._numbers(getattr(details, "blockShape", None)) or None,
            self._numbers(details.quantizedDimensions) if hasattr(details, "quantizedDimensions") else None,
        )

    def _sparsity(self, table: Any) -> Sparsity:
        self._spend(16 * self._length(table, "DimMetadata"))
        unpacked = schema.SparsityParametersT.InitFromObj(table)
        dimensions = tuple(
            SparseDimension(
                dimension.denseSize,
                getattr(dimension.arraySegments, "values", None) if dimension.format else None,
                getattr(dimension.arrayIndices, "values", None) if dimension.format else None,
            )
            for dimension in unpacked.dimMetadata or ()
        )
        return Sparsity(self._numbers(unpacked.traversalOrder), self._numbers(unpacked.blockMap), dimensions)

    def _signature(self, table: Any, subgraphs: Sequence[Subgraph]) -> Signature:
        subgraph = _pick(subgraphs, table.SubgraphIndex(), "subgraph")
        inputs, outputs = (
            MappingProxyType(
                {
                    self._text(entry.Name()): _pick(subgraph.tensors, entry.TensorIndex(), "tensor").index
                    for entry in self._tables(table, field)
                }
            )
            for field in ("Inputs", "Outputs")
        )
        return Signature(self._text(table.SignatureKey()), subgraph.index, inputs, outputs)


def _pick(items: Sequence[Item], index: int, kind: str) -> Item:
    if not 0 <= index < len(items):
        raise ModelError(f"the model is damaged: it refers to {kind} {index} and has {len(items)}.")
    return items[index]


def _dtype(code: int) -> DType:
    if code not in _DTYPES:
        raise ModelError(f"tensor type {code} is not in the schema; the file is damaged or too new.")
    return _DTYPES[code]


def read_quantization(table: Any) -> Quantization | None:
    if not table.ScaleLength():
        return None
    scales = table.ScaleAsNumpy()
    zero_points = table.ZeroPointAsNumpy() if table.ZeroPointLength() else np.zeros(1, np.int64)
    if len(zero_points) not in (1, len(scales)):
        raise ModelError(f"a tensor has {len(scales)} scales and {len(zero_points)} zero points.")
    if len(zero_points) < len(scales):
        zero_points = np.broadcast_to(zero_points, scales.shape)
    return Quantization(scales, zero_points, table.QuantizedDimension())
