"""From a graph to a .tflite file."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from delegatebench.files import atomic_writer
from delegatebench.model.dtypes import Array
from delegatebench.model.graph import Model, Node, Signature, Subgraph
from delegatebench.model.ops import Op
from delegatebench.model.options import to_schema
from delegatebench.model.reader import read_bytes
from delegatebench.model.sparsity import Sparsity
from delegatebench.model.tensor import Tensor

SCHEMA_VERSION = 3
ALIGNMENT = 16
# A flatbuffer cannot pass 2 GB, so past this size the weights go after it.
MAX_INLINE_BYTES = 1 << 30
_INDEX_VECTORS = {"int32": "Int32Vector", "uint16": "Uint16Vector", "uint8": "Uint8Vector"}


def save_model(model: Model, path: Path, *, max_inline_bytes: int = MAX_INLINE_BYTES) -> None:
    with atomic_writer(path) as file:
        _Writer(model).write(file, max_inline_bytes)


def serialize(model: Model) -> bytes:
    stream = io.BytesIO()
    _Writer(model).write(stream, MAX_INLINE_BYTES)
    return stream.getvalue()


def rebuilt(model: Model) -> Model:
    """An edited graph with the bytes to match, ready for any engine."""
    return read_bytes(serialize(model), model.source.label)


class _Buffer:
    """Stands in for the schema's BufferT, which does not align its data."""

    def __init__(self, data: memoryview | None) -> None:
        self.data = data
        self.offset = 0

    def Pack(self, builder: Any) -> Any:
        vector = None
        if self.data is not None and not self.offset:
            builder.Prep(ALIGNMENT, len(self.data))
            vector = builder.CreateByteVector(bytes(self.data))
        schema.BufferStart(builder)
        if vector is not None:
            schema.BufferAddData(builder, vector)
        elif self.data is not None:
            schema.BufferAddOffset(builder, self.offset)
            schema.BufferAddSize(builder, len(self.data))
        return schema.BufferEnd(builder)


class _Writer:
    def __init__(self, model: Model) -> None:
        self.buffers = [_Buffer(None)]
        self.buffer_indices: dict[int, int] = {}
        self.op_codes: dict[tuple[Op, int, str], int] = {}
        self.root = _table(
            "Model",
            version=SCHEMA_VERSION,
            description=model.description or None,
            subgraphs=[self._subgraph(subgraph) for subgraph in model.subgraphs],
            metadata=[
                _table("Metadata", name=name, buffer=self._buffer(data))
                for name, data in model.metadata.items()
            ],
            signatureDefs=[_signature(signature) for signature in model.signatures],
            buffers=self.buffers,
        )
        self.root.operatorCodes = [_op_code(*key) for key in self.op_codes]

    def write(self, file: BinaryIO, max_inline_bytes: int) -> None:
        filled = [(buffer, buffer.data) for buffer in self.buffers if buffer.data]
        trailing = filled if sum(len(data) for _, data in filled) > max_inline_bytes else []
        if trailing:
            for buffer, _ in trailing:
                buffer.offset = 1  # Any value but the default reserves the field.
            end = len(self._flatbuffer())
            for buffer, data in trailing:
                buffer.offset = end + -end % ALIGNMENT
                end = buffer.offset + len(data)
        written = file.write(self._flatbuffer())
        for buffer, data in trailing:
            written += file.write(bytes(buffer.offset - written)) + file.write(data)

    def _flatbuffer(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.root.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def _buffer(self, data: memoryview | None) -> int:
        if data is None:
            return 0
        if id(data) not in self.buffer_indices:
            self.buffer_indices[id(data)] = len(self.buffers)
            self.buffers.append(_Buffer(data))
        return self.buffer_indices[id(data)]

    def _subgraph(self, subgraph: Subgraph) -> Any:
        return _table(
            "SubGraph",
            name=subgraph.name or None,
            tensors=[self._tensor(tensor) for tensor in subgraph.tensors],
            operators=[self._node(node) for node in subgraph.nodes],
            inputs=_indices(subgraph.inputs),
            outputs=_indices(subgraph.outputs),
        )

    def _tensor(self, tensor: Tensor) -> Any:
        variants = [
            _table("VariantSubType", shape=variant.shape, type=variant.dtype, hasRank=variant.has_rank)
            for variant in tensor.variants
        ]
        return _table(
            "Tensor",
            name=tensor.name,
            type=tensor.dtype,
            shape=tensor.shape,
            shapeSignature=tensor.shape_signature,
            buffer=self._buffer(tensor.data),
            quantization=_quantization(tensor),
            sparsity=tensor.sparsity and _sparsity(tensor.sparsity),
            isVariable=tensor.is_variable,
            hasRank=tensor.has_rank,
            variantTensors=variants or None,
        )

    def _node(self, node: Node) -> Any:
        table = _table(
            "Operator",
            opcodeIndex=self.op_codes.setdefault(
                (node.op, node.version, node.custom_code), len(self.op_codes)
            ),
            inputs=_indices(node.inputs),
            outputs=_indices(node.outputs),
            intermediates=_indices(node.intermediates) or None,
            customOptions=None
            if node.custom_options is None
            else np.frombuffer(node.custom_options, np.uint8),
        )
        if node.options.stored and (name := node.options.table):
            suffix = "" if hasattr(schema.BuiltinOptions, name) else "2"
            setattr(table, f"builtinOptions{suffix}", to_schema(node.options))
            code = getattr(getattr(schema, f"BuiltinOptions{suffix}"), name)
            setattr(table, f"builtinOptions{suffix}Type", code)
        return table


def _table(table_name: str, /, **fields: object) -> Any:
    table = getattr(schema, f"{table_name}T")()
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
    if not (tensor.quantization or tensor.block_quantization or tensor.observed_range):
        return None
    table = _table("QuantizationParameters")
    if tensor.observed_range:
        table.min, table.max = tensor.observed_range
    if affine := tensor.quantization:
        table.scale, table.zeroPoint = affine.scales.tolist(), affine.zero_points.tolist()
        table.quantizedDimension = affine.axis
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
