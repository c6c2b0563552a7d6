"""From a graph to a .tflite file that loses nothing of the one that was read. Weights are never copied."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from delegatebench.errors import ModelError
from delegatebench.files import atomic_writer
from delegatebench.model.bundles import appended_zip
from delegatebench.model.compiled import DISPATCH
from delegatebench.model.dtypes import Array
from delegatebench.model.graph import Model, Node, OpCode, Signature, Source, Stored, Subgraph
from delegatebench.model.ops import Op
from delegatebench.model.options import to_schema
from delegatebench.model.reader import read_bytes, read_quantization, reading
from delegatebench.model.sparsity import Sparsity
from delegatebench.model.streaming import joined, streamed
from delegatebench.model.tables import quick
from delegatebench.model.tensor import Quantization, Tensor

SCHEMA_VERSION = 3
ALIGNMENT = 16
# A flatbuffer cannot pass 2 GB, so past this size the weights go after it.
MAX_INLINE_BYTES = 1 << 30
_INDEX_VECTORS = {"int32": "Int32Vector", "uint16": "Uint16Vector", "uint8": "Uint8Vector"}
_BYTECODE_POINTER = re.compile(rb"<npu_byte_code>(\d[\d\0]{10})(\d[\d\0]{10})")
_NOTHING_STORED = Stored(memoryview(b""), (), frozenset(), (), frozenset(), frozenset(), ())


def save_model(model: Model, path: Path, *, max_inline_bytes: int = MAX_INLINE_BYTES) -> None:
    with atomic_writer(path) as file:
        file.writelines(streamed(_parts(model, max_inline_bytes)))


def serialize(model: Model) -> bytes:
    return joined(serialized_parts(model))


def serialized_parts(model: Model) -> list[bytes | memoryview]:
    return _parts(model, MAX_INLINE_BYTES)


def rebuilt(model: Model) -> Model:
    """The graph written and read again, which checks it. Unlike `editing`, this copies the weights."""
    return read_bytes(serialize(model), model.source.label)


def _parts(model: Model, max_inline_bytes: int) -> list[bytes | memoryview]:
    stored = model.stored or _NOTHING_STORED
    with reading(Source(model.source.label, stored.content)):
        writer = _Writer(model, stored, max_inline_bytes)
        parts = writer.parts()
        if writer.outside:  # The first pass found their offsets, and the second stores them.
            parts = writer.parts()
        return parts + appended_zip(stored.content, sum(map(len, parts)))


class _Builder(flatbuffers.Builder):  # type: ignore[misc]
    """Leaves byte vectors where they are, to be written after the tables that point to them."""

    def __init__(self) -> None:
        super().__init__()
        self.Prep(ALIGNMENT, 0)
        self.vectors: list[bytes | memoryview] = []
        self.vector_bytes = 0

    def CreateNumpyVector(self, vector: Array) -> Any:
        if vector.dtype != np.uint8:
            return super().CreateNumpyVector(vector)
        padding = -(self.vector_bytes + 4) % ALIGNMENT
        start = self.vector_bytes + padding
        self.vectors += [
            bytes(padding) + len(vector).to_bytes(4, "little"),
            np.ascontiguousarray(vector).data,
        ]
        self.vector_bytes = start + 4 + len(vector)
        return -start  # A builder counts backwards from the end of its tables.


class _Writer:
    """Each table starts as the one that was read, so fields that the graph does not name survive."""

    def __init__(self, model: Model, stored: Stored, max_inline_bytes: int) -> None:
        self.stored = stored
        self.original = schema.Model.GetRootAs(stored.content) if stored.content else None
        self.buffers = [_table("Buffer")]
        self.buffer_indices: dict[int, int] = {}
        # What goes after the flatbuffer, each with a function that stores its offset.
        self.outside: list[tuple[memoryview, Callable[[int], object]]] = []
        self.op_codes: list[Any] = []
        self.op_code_indices: dict[OpCode, int] = {}
        self.bytecode: dict[tuple[int, int], memoryview] = {}

        weights = {id(t.data): len(t.data) for graph in model.subgraphs for t in graph.tensors if t.data}
        self.outside_ids = {id(stored.buffers[index]) for index in stored.outside}
        if sum(weights.values()) > max_inline_bytes:
            self.outside_ids.update(weights)

        used = {(n.op, n.version, n.custom_code) for graph in model.subgraphs for n in graph.nodes}
        for index, (code, table) in enumerate(
            zip(stored.op_codes, self._vector("OperatorCodes"), strict=True)
        ):
            if code in used or index in stored.unused_op_codes:
                self.op_code_indices.setdefault(code, len(self.op_codes))
                self.op_codes.append(_table("OperatorCode", table))

        self.root = _table(
            "Model",
            version=self.original.Version() if self.original else SCHEMA_VERSION,
            description=model.description or None,
            operatorCodes=self.op_codes,
            subgraphs=[self._subgraph(subgraph) for subgraph in model.subgraphs],
            metadata=self._metadata(model.metadata),
            metadataBuffer=[self._buffer(stored.buffers[i]) for i in self._vector("MetadataBuffer")] or None,
            signatureDefs=[_signature(signature) for signature in model.signatures],
            externalBuffers=[_table("ExternalBuffer", t) for t in self._vector("ExternalBuffers")] or None,
            externalBufferGroups=[
                _table("ExternalBufferGroup", t) for t in self._vector("ExternalBufferGroups")
            ]
            or None,
            buffers=self.buffers,
        )
        if stored.weight_files:  # Their weights are now in this file.
            self.root.externalBuffers = self.root.externalBufferGroups = None
        for index in sorted(stored.unused_buffers):
            self._buffer(stored.buffers[index])

    def parts(self) -> list[bytes | memoryview]:
        builder = _Builder()
        builder.Finish(self.root.Pack(builder), file_identifier=b"TFL3")
        parts: list[bytes | memoryview] = [builder.Output(), *builder.vectors]
        end = sum(map(len, parts))
        offsets: dict[int, int] = {}
        for data, store_offset in self.outside:
            if id(data) not in offsets:
                padding = -end % ALIGNMENT
                parts += [bytes(padding), data]
                offsets[id(data)] = end + padding
                end += padding + len(data)
            if store_offset(offsets[id(data)]) is False:
                raise ModelError("a node has no room for the new offset of its bytecode.")
        return parts

    def _vector(self, field: str) -> list[Any]:
        """The items of one of the original root's vectors."""
        if self.original is None:
            return []
        return list(map(getattr(self.original, field), range(getattr(self.original, f"{field}Length")())))

    def _put_outside(self, data: memoryview, table: Any, offset_field: str, size_field: str) -> None:
        vars(table).update({offset_field: 1, size_field: len(data)})  # Any offset but 0 reserves the field.
        self.outside.append((data, partial(setattr, table, offset_field)))

    def _buffer(self, data: memoryview | None) -> int:
        if data is None:
            return 0
        if id(data) not in self.buffer_indices:
            self.buffer_indices[id(data)] = len(self.buffers)
            self.buffers.append(table := _table("Buffer"))
            if id(data) in self.outside_ids:
                self._put_outside(data, table, "offset", "size")
            else:
                table.data = np.frombuffer(self._with_moved_pointer(data), np.uint8)
        return self.buffer_indices[id(data)]

    def _metadata(self, metadata: Mapping[str, memoryview]) -> list[Any]:
        last = dict(self.stored.metadata)
        entries = [
            (name, metadata[name] if data is last[name] else data)
            for name, data in self.stored.metadata
            if name in metadata
        ]
        entries += [(name, data) for name, data in metadata.items() if name not in last]
        return [_table("Metadata", name=name, buffer=self._buffer(data)) for name, data in entries]

    def _with_moved_pointer(self, buffer: memoryview) -> memoryview:
        """Early NPU compilers gave the place of their bytecode in a metadata entry, as padded decimals."""
        is_metadata = any(buffer is data for _, data in self.stored.metadata)
        if not (is_metadata and (pointer := _BYTECODE_POINTER.match(buffer))):
            return buffer
        start, size = (int(bytes(digits).rstrip(b"\0")) for digits in pointer.groups())
        moved, (first, end) = bytearray(buffer), pointer.span(1)

        def store_offset(offset: int) -> bool:
            moved[first:end] = (digits := str(offset).encode()).ljust(end - first, b"\0")[: end - first]
            return len(digits) <= end - first

        self.outside.append((self._bytecode(start, size), store_offset))
        return memoryview(moved)

    def _bytecode(self, start: int, size: int) -> memoryview:
        if start + size > len(self.stored.content):
            raise ModelError("the model is cut off: its NPU bytecode lies past its end.")
        return self.bytecode.setdefault((start, size), self.stored.content[start : start + size])

    def _subgraph(self, subgraph: Subgraph) -> Any:
        return _table(
            "SubGraph",
            name=subgraph.name or None,
            tensors=[self._tensor(tensor) for tensor in subgraph.tensors],
            operators=[self._node(node) for node in subgraph.nodes],
            inputs=_indices(subgraph.inputs),
            outputs=_indices(subgraph.outputs),
            debugMetadataIndex=subgraph.debug_metadata_index,
        )

    def _tensor(self, tensor: Tensor) -> Any:
        table = _table(
            "Tensor",
            tensor.stored,
            type=tensor.dtype,
            shape=tensor.shape,
            shapeSignature=tensor.shape_signature,
            buffer=self._buffer(tensor.data),
            quantization=_quantization(tensor),
            sparsity=tensor.sparsity and _sparsity(tensor.sparsity),
            isVariable=tensor.is_variable,
            hasRank=tensor.has_rank,
            externalBuffer=0,
        )
        if table.name is None or table.name.decode(errors="replace") != tensor.name:
            table.name = tensor.name
        return table

    def _node(self, node: Node) -> Any:
        if (code := (node.op, node.version, node.custom_code)) not in self.op_code_indices:
            self.op_code_indices[code] = len(self.op_codes)
            self.op_codes.append(_op_code(*code))
        table = _table(
            "Operator",
            node.stored,
            opcodeIndex=self.op_code_indices[code],
            inputs=_indices(node.inputs),
            outputs=_indices(node.outputs),
            intermediates=_indices(node.intermediates) or None,
            customOptions=None,
        )
        was_outside = table.largeCustomOptionsOffset > 1
        table.largeCustomOptionsOffset = table.largeCustomOptionsSize = 0
        if node.custom_options is not None:
            data = self._with_bytecode(node.custom_options) if _has_bytecode(node) else node.custom_options
            if was_outside:
                self._put_outside(data, table, "largeCustomOptionsOffset", "largeCustomOptionsSize")
            else:
                table.customOptions = np.frombuffer(data, np.uint8)
        if node.options.stored and (name := node.options.table):
            suffix = "" if hasattr(schema.BuiltinOptions, name) else "2"
            setattr(table, f"builtinOptions{suffix}", to_schema(node.options))
            union_type = getattr(getattr(schema, f"BuiltinOptions{suffix}"), name)
            setattr(table, f"builtinOptions{suffix}Type", union_type)
        return table

    def _with_bytecode(self, options: memoryview) -> memoryview:
        """A node compiled for an NPU holds the offset of its bytecode in the file, so both must move."""
        moved = bytearray(options)
        fields = flexbuffers.GetRoot(moved).AsMap
        start, size = fields["bytecode_offset"].AsInt, fields["bytecode_size"].AsInt
        self.outside.append((self._bytecode(start, size), fields["bytecode_offset"].MutateInt))
        return memoryview(moved)


def _has_bytecode(node: Node) -> bool:
    if node.custom_code != DISPATCH:
        return False
    with suppress(ModelError):  # Early compilers wrote options that are no FlexBuffer.
        return node.attributes().keys() >= {"bytecode_offset", "bytecode_size"}
    return False


def _table(table_name: str, stored: Any = None, /, **fields: object) -> Any:
    kind = getattr(schema, f"{table_name}T")
    table = kind.InitFromObj(stored) if stored else kind()
    vars(table).update(fields)
    return table


def _indices(tensors: Iterable[Tensor | None]) -> list[int]:
    return [-1 if tensor is None else tensor.index for tensor in tensors]


def _op_code(op: Op, version: int, custom_code: str) -> Any:
    return _table(
        "OperatorCode",
        builtinCode=op,
        deprecatedBuiltinCode=min(op, Op.PLACEHOLDER_FOR_GREATER_OP_CODES),
        version=version,
        customCode=custom_code or None,
    )


def _quantization(tensor: Tensor) -> Any:
    stored, affine = tensor.stored and quick(tensor.stored.Quantization()), tensor.quantization
    if not (stored or affine or tensor.block_quantization):
        return None
    table = _table("QuantizationParameters", stored)
    if not _are_equal(affine, stored and read_quantization(stored)):
        table.scale, table.zeroPoint, table.quantizedDimension = _values(affine)
    if table.detailsType != schema.QuantizationDetails.CustomQuantization:
        table.detailsType, table.details = schema.QuantizationDetails.NONE, None
    if blocks := tensor.block_quantization:
        name = "BlockwiseQuantization" if blocks.axes is None else "MultiAxisQuantization"
        table.detailsType, table.quantizedDimension = getattr(schema.QuantizationDetails, name), blocks.axis
        table.details = _table(
            name,
            scales=blocks.scales_tensor,
            zeroPoints=blocks.zero_points_tensor,
            blockSize=blocks.block_size,
            blockShape=blocks.block_shape,
            quantizedDimensions=blocks.axes,
        )
    return table


def _are_equal(one: Quantization | None, other: Quantization | None) -> bool:
    if not (one and other):
        return not (one or other)
    pairs = (one.scales, other.scales), (one.zero_points, other.zero_points)
    return one.axis == other.axis and all(np.array_equal(*pair) for pair in pairs)


def _values(affine: Quantization | None) -> tuple[Array | None, Array | None, int]:
    if not affine:
        return None, None, 0
    return affine.scales.astype(np.float32), affine.zero_points.astype(np.int64), affine.axis


def _sparsity(sparsity: Sparsity) -> Any:
    dimensions = []
    for dimension in sparsity.dimensions:
        table = _table("DimensionMetadata", denseSize=dimension.size)
        if dimension.segments is not None and dimension.indices is not None:
            table.format = schema.DimensionType.SPARSE_CSR
            table.arraySegmentsType, table.arraySegments = _index_vector(dimension.segments)
            table.arrayIndicesType, table.arrayIndices = _index_vector(dimension.indices)
        dimensions.append(table)
    return _table(
        "SparsityParameters",
        traversalOrder=sparsity.traversal_order,
        blockMap=sparsity.block_map or None,
        dimMetadata=dimensions,
    )


def _index_vector(values: Array) -> tuple[int, Any]:
    name = _INDEX_VECTORS[values.dtype.name]
    return getattr(schema.SparseIndexVector, name), _table(name, values=values)


def _signature(signature: Signature) -> Any:
    def entries(tensors: Mapping[str, int]) -> list[Any]:
        return [_table("TensorMap", name=name, tensorIndex=index) for name, index in tensors.items()]

    return _table(
        "SignatureDef",
        signatureKey=signature.key,
        subgraphIndex=signature.subgraph,
        inputs=entries(signature.inputs),
        outputs=entries(signature.outputs),
    )
