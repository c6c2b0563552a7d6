"""Files are compared through LiteRT's generated schema, so a field that is new to it is compared too."""

import io
import os
import struct
import tracemalloc
import zipfile
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

import delegatebench as db
from delegatebench.errors import ModelError
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.bundles import appended_zip
from delegatebench.model.editing import with_outputs
from delegatebench.model.editor import Editor
from delegatebench.model.options import table_of
from delegatebench.model.reader import read_bytes
from delegatebench.model.samples import SAMPLES
from delegatebench.model.writer import save_model, serialize
from tests.support import field_cases as cases
from tests.support.cli import saved

CONFORMANCE = Path(os.environ.get("CONFORMANCE_DIR", Path(__file__).parents[3] / "shared/conformance"))
OUTSIDE = 1 << 16  # Where the file with every field keeps what follows its flatbuffer.
LABELS = {"labels.txt": b"cat\ndog\n", "étiquettes.txt": b"chat\nchien\n" * 50}


def plain(value):
    """Tables as dicts and vectors as lists or bytes. An absent vector or string equals an empty one."""
    if isinstance(value, np.ndarray):
        return value.tobytes() or None
    if isinstance(value, list | bytes):
        return (value if isinstance(value, bytes) else list(map(plain, value))) or None
    if hasattr(value, "Pack"):
        return {"table": type(value).__name__} | {name: plain(item) for name, item in vars(value).items()}
    return value


def fields(content):
    """Every field of the file. Buffer numbers and file offsets give way to the bytes that they lead to."""
    root = schema.ModelT.InitFromPackedBuf(content)
    buffers = [
        ("outside", content[b.offset : b.offset + b.size]) if b.offset > 1 else plain(b.data)
        for b in root.buffers
    ]
    buffers = [pointed_to(data, content) for data in buffers]
    root.buffers = {data for data in buffers if data}
    if root.metadataBuffer is not None:
        root.metadataBuffer = [buffers[index] for index in root.metadataBuffer]
    for entry in root.metadata or ():
        entry.buffer = buffers[entry.buffer]
    for graph in root.subgraphs:
        for tensor in graph.tensors or ():
            tensor.buffer = buffers[tensor.buffer]
        for node in graph.operators or ():
            node.opcodeIndex = root.operatorCodes[node.opcodeIndex]
            if start := node.largeCustomOptionsOffset:
                node.largeCustomOptionsOffset = content[start : start + node.largeCustomOptionsSize]
            if b"bytecode_offset" in (options := plain(node.customOptions) or b""):
                node.customOptions = options = flexbuffers.Loads(options)
                options["bytecode_offset"] = content[options["bytecode_offset"] :][: options["bytecode_size"]]
    return plain(root) | {"appended": appended_files(content)}


def pointed_to(data, content):
    if not (isinstance(data, bytes) and data.startswith(b"<npu_byte_code>")):
        return data
    start, size = (int(field.rstrip(b"\0")) for field in (data[15:26], data[26:37]))
    return "bytecode", content[start : start + size]


def appended_files(content):
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return None
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = [(e.filename, e.date_time, e.compress_type, archive.read(e)) for e in archive.infolist()]
        return archive.comment, entries


def differences(first, second, where="model"):
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        return [found for key in first for found in differences(first[key], second[key], f"{where}.{key}")]
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return differences(dict(enumerate(first)), dict(enumerate(second)), where)
    return [] if first == second else [where]


def losses(content):
    return differences(fields(content), fields(serialize(read_bytes(content, "model"))))


def data(content):
    return np.frombuffer(content, np.uint8)


def full_options(name):
    """An options table with no field at its default."""
    table = getattr(schema, f"{name}T")()
    for field, default in vars(table).items():
        if default is None:
            is_vector = hasattr(getattr(schema, name), f"{field[0].upper()}{field[1:]}Length")
            setattr(table, field, [1, 1] if is_vector else "text")
        else:
            setattr(table, field, type(default)(0 if default else 1))
    return table


def every_field():
    """A model in which each field of each table is set somewhere."""
    s = schema
    details = [
        s.CustomQuantizationT(data(b"custom")),
        s.BlockwiseQuantizationT(1, 2, 32, [1, 32]),
        s.MultiAxisQuantizationT(1, 2, 32, [0, 1]),
    ]
    quantizations = [
        s.QuantizationParametersT([-1.0], [2.0], [0.5, 0.25], [1, 2], 0, None, 1),
        s.QuantizationParametersT(scale=[0.5, 0.25], zeroPoint=[3]),
        s.QuantizationParametersT(max=[1.0], zeroPoint=[3], quantizedDimension=2),
        *(s.QuantizationParametersT(detailsType=n, details=table) for n, table in enumerate(details, 1)),
    ]
    dimensions = [
        s.DimensionMetadataT(1, 2, 1, s.Int32VectorT([0, 1]), 2, s.Uint16VectorT([1])),
        s.DimensionMetadataT(1, 2, 3, s.Uint8VectorT([0, 1]), 3, s.Uint8VectorT([1])),
    ]
    sparsity = s.SparsityParametersT([0, 1], [1], dimensions)
    variants = [s.VariantSubTypeT([3], 2, True)]
    tensors = [
        s.TensorT([2, 2], 9, 1, b"not \xff UTF-8", None, True, sparsity, [-1, 2], True, variants),
        s.TensorT([4], 9, 2, "outside"),
        s.TensorT([4], 9, 1, "shared"),
        *(s.TensorT([2, 2], 9, quantization=quantization) for quantization in quantizations),
    ]
    bytecode = flexbuffers.Builder(force_min_bit_width=flexbuffers.BitWidth.W64)
    bytecode.MapFromElements({"bytecode_offset": OUTSIDE + 9, "bytecode_size": 8, "name": "partition"})
    codes = [
        s.OperatorCodeT(Op.CUSTOM, "Mine", 2, Op.CUSTOM),
        s.OperatorCodeT(Op.MUL, None, 7),  # Unused, and in the old form.
        s.OperatorCodeT(Op.CUSTOM, "DISPATCH_OP", 1, Op.CUSTOM),
    ]
    nodes = [
        s.OperatorT(0, [0, -1], [3], 0, None, data(b"small"), 1, [True, False], [4], debugMetadataIndex=5),
        s.OperatorT(0, largeCustomOptionsOffset=OUTSIDE + 4, largeCustomOptionsSize=5),
        s.OperatorT(0, builtinOptionsType=s.BuiltinOptions.AddOptions, builtinOptions=s.AddOptionsT(1)),
        s.OperatorT(2, customOptions=data(bytecode.Finish())),
    ]
    for op in filter(table_of, Op):
        union = "BuiltinOptions" if hasattr(s.BuiltinOptions, name := table_of(op)) else "BuiltinOptions2"
        field = union.replace("B", "b")
        options = {field: full_options(name), f"{field}Type": getattr(getattr(s, union), name)}
        nodes.append(s.OperatorT(len(codes), **options))
        codes.append(s.OperatorCodeT(min(op, 127), None, 1, op))
    return s.ModelT(
        version=4,
        operatorCodes=codes,
        subgraphs=[s.SubGraphT(tensors, [0], [3], nodes, "main", 2), s.SubGraphT(tensors, [1], [2])],
        description="every field",
        buffers=[
            s.BufferT(),
            s.BufferT(data(b"1234")),
            s.BufferT(None, OUTSIDE, 4),
            *(s.BufferT(data(text)) for text in (b"first", b"second", b"listed", b"unused")),
        ],
        metadataBuffer=[5],
        metadata=[s.MetadataT("twice", 3), s.MetadataT("empty", 0), s.MetadataT("twice", 4)],
        signatureDefs=[s.SignatureDefT([s.TensorMapT("x", 1)], [s.TensorMapT("y", 2)], "key", 1)],
        externalBufferGroups=[s.ExternalBufferGroupT("group")],
        externalBuffers=[s.ExternalBufferT(1, 2, 3, 4, "packing")],
    )


def packed(root):
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), b"TFL3")
    return bytes(builder.Output()).ljust(OUTSIDE, b"\0") + b"5678" + b"large" + b"bytecode"


def with_labels(content):
    stream = io.BytesIO(content)
    with zipfile.ZipFile(stream, "a") as archive:
        archive.comment = b"a comment"
        for compression, name in zip((zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), LABELS, strict=True):
            archive.writestr(name, LABELS[name], compression)
    return stream.getvalue()


def set_fields(table):
    for name, value in vars(table).items():
        if plain(value) != plain(getattr(type(table)(), name)):
            yield type(table).__name__, name
        for child in value if isinstance(value, list) else [value]:
            if hasattr(child, "Pack"):
                yield from set_fields(child)


def test_the_model_with_every_field_has_them_all():
    tables = [table for name, table in vars(schema).items() if name.endswith("T") and hasattr(table, "Pack")]
    declared = {(table.__name__, name) for table in tables for name in vars(table())}
    # Weights from another file are written into this one.
    assert declared - set(set_fields(every_field())) == {("TensorT", "externalBuffer")}


def test_every_field_survives():
    assert losses(with_labels(packed(every_field()))) == []


def test_the_walk_names_what_differs():
    changed = every_field()
    changed.subgraphs[0].operators[0].debugMetadataIndex = 6
    assert differences(fields(packed(every_field())), fields(with_labels(packed(changed)))) == [
        "model.subgraphs.0.operators.0.debugMetadataIndex",
        "model.appended",
    ]


def test_an_edit_changes_only_what_it_names():
    content = with_labels(packed(every_field()))
    model = read_bytes(content, "model")
    edited = with_outputs(model, 0, model.subgraphs[0].tensors[3:5])
    assert differences(fields(content), fields(edited.source.as_bytes())) == ["model.subgraphs.0.outputs"]


@pytest.mark.parametrize(
    "content", [packed(every_field()), *(serialize(b()) for b in SAMPLES.values())], ids=len
)
def test_writing_again_gives_the_same_bytes(content):
    first = serialize(read_bytes(with_labels(content), "model"))
    assert serialize(read_bytes(first, "model")) == first


@pytest.mark.parametrize("relative", [False, True])
def test_the_label_files_offsets_count_from_the_start_of_the_new_file(relative):
    content = packed(every_field())
    content = content + with_labels(b"") if relative else with_labels(content)
    written = serialize(read_bytes(content, "model"))
    assert appended_files(written) == appended_files(content)
    # zipfile forgives offsets that are all wrong by the same amount, and other readers do not.
    (directory,) = struct.unpack_from("<I", written, written.rindex(b"PK\5\6") + 16)
    (first_entry,) = struct.unpack_from("<I", written, directory + 42)
    assert (written[directory:][:4], written[first_entry:][:4]) == (b"PK\1\2", b"PK\3\4")


def test_label_files_may_lie_past_4_gb(tmp_path):
    with (tmp_path / "sparse").open("wb") as file:
        file.writelines(appended_zip(memoryview(with_labels(b"")), file.seek(5 << 30)))
    with zipfile.ZipFile(tmp_path / "sparse") as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == LABELS


def test_weights_are_aligned_and_metadata_stays_where_the_runtime_reads_it(tmp_path):
    for limit in (0, 1 << 30):
        save_model(read_bytes(packed(every_field()), "model"), tmp_path / "m", max_inline_bytes=limit)
        model = db.load_model(tmp_path / "m")
        assert [data(t.data).ctypes.data % 16 for t in model.subgraphs[0].tensors if t.data] == [0, 0, 0]
        root = schema.Model.GetRootAs(model.source.content)
        assert root.Buffers(root.Metadata(0).Buffer()).DataAsNumpy().tobytes() == b"first"


def test_editing_and_saving_copies_no_weights(tmp_path):
    graph = GraphBuilder()
    weights = graph.constant(np.arange(1 << 22, dtype=np.float32))
    model = db.load_model(saved(graph.model(graph.op(Op.ADD, [graph.input([1 << 22]), weights])), tmp_path))
    (node,) = model.subgraphs[0].nodes
    tracemalloc.start()
    editor = Editor(model)
    editor.replace(node).node(Op.MUL, node.inputs, node.outputs)
    save_model(editor.finish(), tmp_path / "edited.tflite")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < weights.nbytes / 10
    assert db.load_model(tmp_path / "edited.tflite").subgraphs[0].nodes[0].input(1).data == weights.data


@pytest.mark.skipif(not CONFORMANCE.is_dir(), reason="there is no conformance set")
def test_every_model_of_the_conformance_set_survives():
    found = {}
    for path in sorted([*CONFORMANCE.rglob("*.tflite"), *CONFORMANCE.parent.glob("cases/**/*.tflite")]):
        try:
            model = db.load_model(path)
        except db.ModelError:
            continue
        found[str(path)] = differences(fields(path.read_bytes()), fields(serialize(model)))
    assert found
    assert {name: lost[:3] for name, lost in found.items() if lost} == {}


def test_bytecode_that_a_metadata_entry_points_to_moves_with_it():
    def pointer(start):
        return b"<npu_byte_code>" + str(start).encode().ljust(11, b"\0") + b"8".ljust(11, b"\0")

    root = schema.ModelT.InitFromPackedBuf(serialize(cases.custom_op("DISPATCH_OP")))
    root.metadata = [schema.MetadataT("NPU_BYTE_CODE", len(root.buffers))]
    root.metadataBuffer = [len(root.buffers)]
    root.buffers.append(schema.BufferT(data(pointer(OUTSIDE))))
    builder = flatbuffers.Builder()
    builder.Finish(root.Pack(builder), file_identifier=b"TFL3")
    content = bytes(builder.Output()).ljust(OUTSIDE, b"\0") + b"bytecode"
    written = serialize(read_bytes(content, "model"))
    assert losses(content) == []
    assert read_bytes(written, "model").metadata["NPU_BYTE_CODE"] == pointer(written.index(b"bytecode"))
    with pytest.raises(ModelError, match="bytecode lies past its end"):
        serialize(read_bytes(content[:-1], "model"))
