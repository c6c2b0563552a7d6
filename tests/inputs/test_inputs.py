from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import delegatebench as db
from delegatebench.config.input_flags import with_input_flags
from delegatebench.inputs.values import bind, input_values
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support import field_cases as cases
from tests.support.reference import reference_runner


def identity(shape=(1, 4), dtype=DType.FLOAT32, quantization=None, **fields):
    graph = GraphBuilder()
    return graph.model(graph.op(Op.ZEROS_LIKE, [graph.input(shape, dtype, quantization, name="x", **fields)]))


def workload(model, *, files=(), shapes=(), ranges=(), **config):
    base = db.load_config({"backend": "cpu", **config})
    binding = bind(model, with_input_flags(base, model, files=files, shapes=shapes, ranges=ranges))
    return SimpleNamespace(binding=binding, inputs=input_values(binding), notices=binding.notices)


def test_the_seed_decides_the_values():
    first, again, other = (workload(identity(), benchmark={"seed": seed}).inputs[0] for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_quantized_inputs_span_their_type():
    (value,) = workload(identity((100, 100), *cases.INT8)).inputs
    assert (value.dtype, value.min(), value.max()) == (np.int8, -128, 127)


def test_indices_stay_inside_their_table():
    model = cases.ten_row_gather()
    inputs = workload(model).inputs
    assert (inputs[0].min(), inputs[0].max()) == (0, 9)
    assert reference_runner(model)(inputs)[0].shape == (1, 64, 4)


def test_a_shape_input_is_a_valid_shape():
    assert workload(cases.runtime_shape()).inputs[1].prod() == 16


def test_a_range_is_in_stored_values():
    assert workload(identity(), ranges=["x=6,6"]).inputs[0].tolist() == [[6] * 4]
    with pytest.raises(db.InputError, match="if you meant real ones, use -128,127"):
        workload(identity((1, 4), DType.INT8, Quantization.of(1, -128)), ranges=["0=0,255"])


def test_flags_beat_the_file_under_any_name_for_the_input():
    (value,) = workload(identity(), inputs={"x": {"shape": [2, 4], "range": [1, 1]}}, shapes=["0=3,4"]).inputs
    assert value.tolist() == [[1] * 4] * 3


@pytest.mark.parametrize("name", ["x.npy", "big.npy", "x.npz", "x.bin", "a=b.npy"])
def test_every_kind_of_file_gives_the_same_input(tmp_path, name):
    value = np.arange(4, dtype=np.float32).reshape(2, 2)
    np.save(tmp_path / "x.npy", value)
    np.save(tmp_path / "a=b.npy", value)
    np.save(tmp_path / "big.npy", np.asfortranarray(value.astype(">f4")))
    np.savez(tmp_path / "x.npz", other=np.zeros(1), x=value)
    value.tofile(tmp_path / "x.bin")
    (loaded,) = workload(identity((2, 2)), files=[f"x={tmp_path / name}"]).inputs
    assert (loaded.dtype, loaded.tobytes()) == (np.float32, value.tobytes())


def test_a_file_resizes_a_resizable_input(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((5, 4), np.float32))
    resized = workload(identity(shape_signature=(-1, 4)), files=[str(tmp_path / "x.npy")])
    assert resized.binding.prepared.model.subgraphs[0].outputs[0].shape == (5, 4)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("wide.npy", r"takes float32\[1,4\]; got float64\[1,4\]"),
        ("long.npy", r"takes float32\[1,4\]; got float32\[1,5\]"),
        ("short.bin", r"3 bytes.*16 bytes"),
        ("objects.npy", "not a plain numpy array"),
        ("cut.npz", "damaged"),
        ("absent.npy", "No such file"),
    ],
)
def test_a_wrong_file_is_named_with_both_sides(tmp_path, name, message):
    np.save(tmp_path / "wide.npy", np.ones((1, 4)))
    np.save(tmp_path / "long.npy", np.ones((1, 5), np.float32))
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    (tmp_path / "short.bin").write_bytes(b"abc")
    (tmp_path / "cut.npz").write_bytes(b"PK\x03\x04abc")
    with pytest.raises(db.InputError, match=f"{name}.*{message}"):
        workload(identity(), files=[f"x={tmp_path / name}"])


@pytest.mark.parametrize(
    ("model", "ranges", "pixel"),
    [
        (identity((1, 2, 2, 3), DType.UINT8), [], [255, 0, 51]),
        (identity((1, 2, 2, 3), DType.INT8), [], [127, -128, -77]),
        (identity((1, 2, 2, 3)), ["x=-1,1"], [1, -1, -0.6]),
        (identity((1, 3, 2, 2)), [], [1, 0, 0.2]),
    ],
)
def test_an_image_is_resized_and_scaled_and_the_report_says_how(tmp_path, model, ranges, pixel):
    Image.new("RGB", (7, 5), (255, 0, 51)).save(tmp_path / "cat.PNG")
    loaded = workload(model, files=[f"x={tmp_path / 'cat.PNG'}"], ranges=ranges)
    (value,) = loaded.inputs
    assert (value[0, 0, 0] if value.shape[3] == 3 else value[0, :, 0, 0]).tolist() == pytest.approx(pixel)
    assert "resized to 2x2" in loaded.notices[0].message


def test_an_absurd_shape_is_refused_before_allocation():
    with pytest.raises(db.EngineError, match="does not fit in free memory"):
        workload(identity(), shapes=["x=1000000000,1000000"])
