import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.engines.numpy import weight_cache
from delegatebench.engines.numpy.engine import NumpyEngine
from delegatebench.kernels.registry import Kernel, declared_kernels
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder

X = np.float32([[1, 2]])


def dense(weight, op=Op.FULLY_CONNECTED):
    graph = GraphBuilder()
    operands = [graph.input([1, 2]), graph.constant(np.full((2, 2), weight, np.float32)), None]
    return graph.model(graph.op(op, operands))


def run(model, backend="xnnpack", **options):
    """The cache's status, the first output value and the warnings."""
    engine = NumpyEngine(Binding(model, db.load_config({"backend": backend, "options": options})))
    engine.set_inputs([X])
    engine.invoke()
    return (
        engine.cache and engine.cache.status,
        engine.outputs()[0].item(0),
        *(n.code for n in engine.notices),
    )


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "weights.cache")


@pytest.fixture
def packs(monkeypatch):
    """Declares the op "Packed", and lists each packing that it does."""
    done = []

    def prepare(node, context):
        weights = context.packed(node.input(1), lambda w: done.append("array") or (w * 2).T)
        other = context.packed(node.input(1), lambda w: done.append("object") or {"offset": w[0, 0]})
        return lambda x, w, _: x @ weights(w) + other(w)["offset"]

    monkeypatch.setitem(declared_kernels(), "Packed", [Kernel(prepare, None, 0, None, True)])
    return done


@pytest.mark.option("xnnpack.weight_cache_file_path")
def test_a_hit_packs_only_what_is_not_a_plain_array(path, packs):
    assert run(dense(1, "Packed"), weight_cache_file_path=path) == ("miss", 7)
    packs.clear()
    assert run(dense(1, "Packed"), weight_cache_file_path=path) == ("hit", 7)
    assert packs == ["object"]


def test_models_that_share_a_path_give_their_own_outputs(path):
    seen = [run(dense(weight), weight_cache_file_path=path) for weight in (1, 2, 2, 1)]
    assert seen == [("miss", 3), ("rebuilt", 6), ("hit", 6), ("rebuilt", 3)]


def test_other_flags_or_other_code_rebuild(path, monkeypatch):
    run(dense(1), weight_cache_file_path=path)
    assert run(dense(1), weight_cache_file_path=path, flags=7) == ("rebuilt", 3)
    monkeypatch.setattr(weight_cache, "_source_digest", lambda: "edited")
    assert run(dense(1), weight_cache_file_path=path, flags=7) == ("rebuilt", 3)


def test_damage_rebuilds(path, tmp_path, packs):
    run(dense(1, "Packed"), weight_cache_file_path=path)
    stored = tmp_path / "weights.cache.delegatebench.numpy"
    stored.write_bytes(stored.read_bytes().replace(np.float32(2).tobytes(), np.float32(9).tobytes()))
    assert run(dense(1, "Packed"), weight_cache_file_path=path) == ("rebuilt", 7)


def test_files_of_others_are_left_alone(path, tmp_path):
    theirs = [tmp_path / "weights.cache", tmp_path / "weights.cache.delegatebench.numpy"]
    for file in theirs:
        file.write_text("notes")
    assert run(dense(1), weight_cache_file_path=path) == (None, 3, "cache_unusable")
    assert [file.read_text() for file in theirs] == ["notes", "notes"]


def test_a_full_disk_costs_only_the_cache(path, packs, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(weight_cache, "write_array", refuse)
    assert run(dense(1, "Packed"), weight_cache_file_path=path) == (None, 7, "cache_unusable")


@pytest.mark.option("neuron.cache_dir", "neuron.model_token")
def test_neuron_caches_inside_its_directory_when_it_has_a_token(tmp_path):
    options = {"cache_dir": str(tmp_path / "cache")}
    assert run(dense(1), "neuron", **options) == (None, 3)
    assert [run(dense(1), "neuron", **options, model_token="../a") for _ in "12"] == [("miss", 3), ("hit", 3)]
    assert [entry.name for entry in tmp_path.iterdir()] == ["cache"]
