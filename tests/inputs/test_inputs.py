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
from tests.support.cli import cli, saved
from tests.support.media import write_wav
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


@pytest.mark.parametrize("place", ["inputs.values.generate", "evaluate.subject.bind"])
def test_running_out_of_memory_is_not_called_a_fault(tmp_path, monkeypatch, place):
    def exhaust(*arguments):
        raise MemoryError

    monkeypatch.setattr(f"delegatebench.{place}", exhaust)
    assert "--shape" in cli("run", saved(identity(), tmp_path), status=3).output


@pytest.mark.parametrize(
    ("name", "grey"), [("a.tif", np.float32(0.5)), ("a.png", np.uint16(32768)), ("a.tif", np.int32(32768))]
)
@pytest.mark.parametrize("channels", [1, 3])
def test_a_deep_image_is_scaled_and_not_cut(tmp_path, name, grey, channels):
    Image.fromarray(np.full((4, 4), grey)).save(tmp_path / name)
    (value,) = workload(identity((1, 2, 2, channels)), files=[str(tmp_path / name)]).inputs
    assert value == pytest.approx(0.5, abs=1e-4)


def test_an_image_is_cropped_and_normalised_in_real_values(tmp_path):
    pixels = np.zeros((4, 40, 3), np.uint8)
    pixels[:, 10:30] = (200, 100, 0)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    spec = {"file": str(tmp_path / "a.png"), "resize": "crop", "mean": 100, "std": [100, 1, 50]}
    (value,) = workload(identity((1, 2, 2, 3), *cases.INT8), inputs={"x": spec}).inputs
    assert value.reshape(4, 3).tolist() == [[10, 0, -20]] * 4


def test_a_float_array_is_quantized_for_the_input(tmp_path):
    np.save(tmp_path / "x.npy", [[0.5, -1, 0, 99]])
    loaded = workload(identity((1, 4), *cases.INT8), files=[str(tmp_path / "x.npy")])
    assert loaded.inputs[0].tolist() == [[5, -10, 0, 127]]
    assert "1 of 4 lay outside" in loaded.notices[0].message


@pytest.mark.parametrize(
    "form",
    [{"bits": bits} for bits in (8, 16, 24, 32)]
    + [{"bits": 32, "is_float": True}, {"bits": 24, "is_extensible": True}],
)
def test_a_wav_is_decoded_mixed_and_padded(tmp_path, form):
    path = write_wav(tmp_path / "a.WAV", [[0.5, 0.5], [-1, 0], [0.25, 0.25]], **form)
    inputs = {"x": {"file": str(path), "sample_rate": 16_000}}
    assert workload(identity(), inputs=inputs).inputs[0].tolist() == [[0.5, -0.5, 0.25, 0]]
    pcm = workload(identity((4,), DType.INT16), inputs=inputs).inputs[0]
    assert pcm.tolist() == [16384, -16384, 8192, 0]


def test_a_wav_that_does_not_fit_is_refused(tmp_path):
    path = write_wav(tmp_path / "a.wav", np.zeros(9))
    with pytest.raises(db.InputError, match=r"a\.wav: it has 9 samples.*takes 4"):
        workload(identity(), files=[str(path)])
    with pytest.raises(db.InputError, match="sample_rate is 8,000"):
        workload(identity(), inputs={"x": {"file": str(path), "sample_rate": 8000}})
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(db.InputError, match="cut short"):
        workload(identity(), files=[str(path)])


@pytest.mark.parametrize("text", [b"hello", b"", b"a\0b\0"])
@pytest.mark.parametrize("engine", ["litert", "numpy"])
def test_a_scalar_string_arrives_intact(engine, text):
    graph = GraphBuilder()
    model = graph.model(graph.op(Op.RESHAPE, [graph.input((), DType.STRING), graph.constant([1])], (1,)))
    with db.Session(model, db.load_config("cpu"), engine) as session:
        assert session.run([np.array(text, dtype=object)])[0].tolist() == [text]
