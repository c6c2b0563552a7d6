import hashlib
import sys
import zipfile

import numpy as np
import psutil
import pytest

import delegatebench as db
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.loader import map_model
from delegatebench.model.streaming import MappedFile
from delegatebench.model.writer import serialize
from tests.support import field_cases as cases
from tests.support.bundles import litertlm, zipped
from tests.support.cli import cli, cli_json
from tests.support.runtimes import real_engine, run

FIRST, SECOND = serialize(cases.side_branch()), serialize(cases.ten_row_gather())


BUNDLES = {
    "stored": zipped({"labels.txt": b"cat", "a.tflite": FIRST, "b.tflite": SECOND}),
    "padded": b"\0\0" + zipped({"a": FIRST, "b": SECOND}),
    "deflated": zipped({"a": FIRST, "b": SECOND}, zipfile.ZIP_DEFLATED),
    "litertlm": litertlm([("tokenizer", b"not a model"), ("a", FIRST), ("b", SECOND)]),
}


@pytest.mark.parametrize("kind", BUNDLES)
def test_a_chosen_model_loads_runs_and_reaches_a_worker(tmp_path, kind):
    (tmp_path / "bundle").write_bytes(BUNDLES[kind])
    model = db.load_model(f"{tmp_path}/bundle#b")
    file, member = model.source.bundled_as
    assert model.source.as_bytes() == SECOND == map_model(file, "label", member).source.content
    assert model.source.sha256 == hashlib.sha256(SECOND).hexdigest()
    (rows,) = db.Session(model, db.load_config("xnnpack"), engine="litert").run([np.ones((1, 64), np.int32)])
    assert rows[0, 0].tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize("kind", BUNDLES)
def test_a_cut_off_bundle_says_so(tmp_path, kind):
    (tmp_path / "bundle").write_bytes(BUNDLES[kind][: len(BUNDLES[kind]) // 2])
    with pytest.raises(db.ModelError, match="cut off"):
        db.load_model(tmp_path / "bundle")


def test_commands_list_cover_or_ask(tmp_path):
    path = tmp_path / "face.task"
    path.write_bytes(zipped({"a.tflite": FIRST, "inner.task": zipped({"b.tflite": SECOND})}))
    names = [f"{path}#a.tflite", f"{path}#inner.task/b.tflite"]
    assert [model["path"] for model in cli_json("inspect", path)["models"]] == names
    assert [
        result["model"]["path"] for result in cli_json("coverage", path, "-c", "metal")["results"]
    ] == names
    assert f"Choose one, as in {names[0]}" in cli("run", path, status=2).stderr
    assert 'Did you mean "a.tflite"?' in cli("run", f"{path}#A.tflit", status=2).stderr


def test_a_bundle_of_one_needs_no_choice_and_a_hash_may_be_part_of_a_name(tmp_path):
    (tmp_path / "v#1.task").write_bytes(zipped({"only.tflite": FIRST}))
    assert bytes(db.load_model(tmp_path / "v#1.task").source.content) == FIRST


@pytest.mark.parametrize("padding", range(4))
def test_a_stored_model_is_read_in_place_at_any_offset(tmp_path, padding):
    (tmp_path / "bundle").write_bytes(zipped({"a" + "_" * padding: SECOND}))
    model = db.load_model(tmp_path / "bundle")
    assert isinstance(model.source.content.obj, MappedFile)
    table = model.subgraphs[0].nodes[0].input(0)
    assert np.shares_memory(
        np.frombuffer(table.data, np.uint8), np.frombuffer(model.source.content, np.uint8)
    )
    assert table.value().flags.aligned
    assert table.value()[1].tolist() == [4, 5, 6, 7]


def test_the_runtime_maps_a_bundles_model_so_unread_weights_take_no_memory(tmp_path):
    graph = GraphBuilder()
    table = graph.constant(np.ones((1 << 16, 160), np.float32))
    model = graph.model(graph.op(Op.GATHER, [table, graph.input([1], DType.INT32)], [1, 160]))
    (tmp_path / "a.task").write_bytes(zipped({"a.tflite": serialize(model)}))
    bundled, process = db.load_model(tmp_path / "a.task"), psutil.Process()
    real_engine(cases.ten_row_gather()).close()
    before = process.memory_info().rss
    engine = real_engine(bundled)
    assert run(engine, np.int32([7]))[0].tolist() == [[1] * 160]
    assert process.memory_info().rss - before < table.nbytes / 4


@pytest.mark.skipif(sys.platform == "win32", reason="there the runtime gets a copy")
def test_the_runtime_reads_an_aligned_member_in_place_and_the_file_stays_as_it_was(tmp_path, monkeypatch):
    (tmp_path / "bundle").write_bytes(BUNDLES["litertlm"])
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    for _ in range(2):
        engine = real_engine(db.load_model(f"{tmp_path}/bundle#b"))
        assert run(engine, np.ones((1, 64), np.int32))[0][0, 0].tolist() == [4, 5, 6, 7]
        engine.close()
    assert (tmp_path / "bundle").read_bytes() == BUNDLES["litertlm"]
