import numpy as np
import pytest

import delegatebench as db
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.reader import read_bytes
from delegatebench.model.streaming import mapping_of
from tests.support.bundles import litertlm
from tests.support.cli import QUICK, cli, cli_json
from tests.support.external import without_weights

WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4)


def dense():
    graph = GraphBuilder()
    return graph.model(
        graph.op(Op.FULLY_CONNECTED, [graph.input([1, 4]), graph.constant(WEIGHTS), None], [1, 3])
    )


def saved(folder, name="weights.bin", **fields):
    folder.mkdir(exist_ok=True)
    content, weights = without_weights(dense(), name, **fields)
    (folder / "model.tflite").write_bytes(content)
    (folder / "weights.bin").write_bytes(weights)
    return folder / "model.tflite"


@pytest.mark.parametrize("engine", ["numpy", "litert"])
def test_weights_beside_the_model_are_mapped_and_used(tmp_path, engine):
    model = db.load_model(saved(tmp_path))
    assert mapping_of(model.subgraphs[0].nodes[0].input(1).data)
    (y,) = db.Session(model, db.load_config("xnnpack"), engine).run([np.ones((1, 4), np.float32)])
    assert y.tolist() == [WEIGHTS.sum(1).tolist()]


def test_workers_get_them_and_the_digest_covers_them(tmp_path):
    before = cli_json("run", saved(tmp_path), *QUICK)["results"][0]
    assert [each["agreement"]["ok"] for each in before["measurements"]] == [True, True]
    weights = tmp_path / "weights.bin"
    weights.write_bytes(weights.read_bytes()[:-4] + b"\0\0\0\0")
    assert db.load_model(tmp_path / "model.tflite").source.sha256 != before["model"]["sha256"]


def test_a_bundle_may_hold_them(tmp_path):
    content, weights = without_weights(dense(), "tflite_weights")
    (tmp_path / "a.litertlm").write_bytes(
        litertlm([("main", content), ("other", b"x" * 200, 7), ("main", weights, 7)])
    )
    np.testing.assert_array_equal(
        db.load_model(tmp_path / "a.litertlm").subgraphs[0].tensors[1].value(), WEIGHTS
    )


@pytest.mark.parametrize(
    "name", ["../weights.bin", "..\\weights.bin", "{}/weights.bin", "link.bin", "a\0", ""]
)
def test_nothing_outside_its_folder_is_read(tmp_path, name):
    saved(tmp_path)
    path = saved(tmp_path / "inner", name.format(tmp_path))
    (tmp_path / "inner" / "link.bin").symlink_to(tmp_path / "weights.bin")
    assert "which is not beside it" in cli("inspect", path, status=2).stderr


def test_a_download_caches_links_are_followed(tmp_path):
    saved(tmp_path / "blobs")
    for name in ("model.tflite", "weights.bin"):
        (tmp_path / "snapshot").mkdir(exist_ok=True)
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    assert db.load_model(tmp_path / "snapshot" / "model.tflite").subgraphs[0].tensors[1].is_constant


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "other.bin"}, 'cannot read its weights from "other.bin", beside it: No such file'),
        ({"offset": 1000}, 'its weights in "weights.bin" are cut off'),
        ({"length": 8}, "is float32\\[3,4\\] but holds 8 bytes"),
        ({"packing": "tiled"}, 'packed as "tiled"'),
        ({"group": 5}, "the model is damaged"),
    ],
)
def test_faults_are_named(tmp_path, fields, message):
    with pytest.raises(db.ModelError, match=message):
        db.load_model(saved(tmp_path, **fields))


def test_bytes_alone_have_no_folder():
    with pytest.raises(db.ModelError, match="no folder to look in"):
        read_bytes(without_weights(dense(), "weights.bin")[0], "model")
