import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.inputs.data.dataset import open_data
from delegatebench.inputs.samples import DataFeed
from delegatebench.inputs.values import bind
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from tests.support.media import write_wav
from tests.support.metadata import described, image, labelled, sound

ROWS = np.arange(12, dtype=np.float32).reshape(3, 4) / 10


def taking(*shapes, kind=(DType.FLOAT32, None)):
    graph = GraphBuilder()
    inputs = [graph.input(shape, *kind, name=name) for name, shape in zip("ab", shapes, strict=False)]
    return graph.model(graph.op(Op.ZEROS_LIKE, inputs[:1]))


def read(path, labels=None, *, model=None, **spec):
    config = db.load_config({"backend": "cpu", "inputs": {"a": spec}})
    with open_data(str(path), labels and str(labels)) as dataset:
        samples = DataFeed(dataset, Binding(model or taking((1, 4)), config))
        return samples, [samples.stored(index) for index in range(len(samples))]


def test_threads_that_read_one_file_each_get_their_own_sample(tmp_path):
    rows = np.arange(400, dtype=np.float32).repeat(4096).reshape(400, 4096)
    np.savez(tmp_path / "rows.npz", rows)
    with open_data(str(tmp_path / "rows.npz"), None) as dataset, ThreadPoolExecutor(4) as threads:
        samples = DataFeed(dataset, Binding(taking((1, 4096)), db.load_config("cpu")))
        found = [each[0] for each in threads.map(samples.stored, range(400))]
    np.testing.assert_array_equal(np.concatenate(found), rows)


def folder(root, *names):
    for name in names:
        (root / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(root / "data" / name, ROWS[0])
    return root / "data"


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.npy", lambda path: np.save(path, ROWS)),
        ("x.npy", lambda path: np.save(path, np.asfortranarray(ROWS.astype(">f8")))),
        ("x.npy", lambda path: np.save(path, ROWS[:, None])),
        ("x.npz", lambda path: np.savez(path, y=np.zeros(2), a=ROWS)),
        ("x.npz", lambda path: np.savez_compressed(path, ROWS)),
    ],
)
def test_one_set_serves_a_float_and_an_int8_model(tmp_path, name, save):
    save(tmp_path / name)
    _, floats = read(tmp_path / name)
    _, steps = read(tmp_path / name, model=taking((1, 4), kind=(DType.INT8, Quantization.of(0.1, -5))))
    assert np.array_equal(floats, ROWS.reshape(3, 1, 1, 4))
    assert np.ravel(steps).tolist() == list(range(-5, 7))


def test_an_npz_is_keyed_by_input(tmp_path):
    np.savez(tmp_path / "x.npz", b=ROWS[:, :2], a=ROWS)
    _, inputs = read(tmp_path / "x.npz", model=taking((1, 4), (2,)))
    assert [value.tolist() for value in inputs[2]] == [[ROWS[2].tolist()], ROWS[2, :2].tolist()]


@pytest.mark.parametrize(
    ("keys", "found"),
    [(("input_0", "input_1"), [0, 1]), (("input_2", "input_1"), [1, 0]), (("arr_1", "input_1"), [1, 0])],
)
def test_no_key_feeds_two_inputs(tmp_path, keys, found):
    graph = GraphBuilder()
    model = graph.model(graph.op(Op.SUB, [graph.input([1], name=name) for name in ("input_1", "input_2")]))
    np.savez(path := tmp_path / "x.npz", **{key: np.float32([n]) for n, key in enumerate(keys)})
    with open_data(str(path)) as dataset:
        assert np.ravel(DataFeed(dataset, Binding(model, db.load_config("cpu"))).stored(0)).tolist() == found
    config = db.load_config({"backend": "cpu", "inputs": {n: {"file": str(path)} for n in "01"}})
    assert np.ravel(list(bind(model, config).given.values())).tolist() == found
    np.savez(path, input_1=np.float32([0]), other=np.float32([1]))
    with pytest.raises(db.InputError, match='"input_1" is the name of another input'):
        bind(model, config)


@pytest.mark.parametrize("save", [np.save, np.savez_compressed])
def test_memory_does_not_hold_the_file(tmp_path, save):
    save(tmp_path / "x", np.zeros((400, 10_000), np.float32))
    binding = Binding(taking((1, 10_000)), db.load_config("cpu"))
    tracemalloc.start()
    with open_data(str(next(tmp_path.iterdir()))) as dataset:
        samples = DataFeed(dataset, binding)
        assert sum(samples.real(index)[0].size for index in range(400)) == 4_000_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000


def test_images_are_read_as_the_config_states_and_the_report_says_how(tmp_path):
    Image.new("L", (9, 9), 51).save(tmp_path / "a.png")
    (tmp_path / ".DS_Store").write_bytes(b"x")
    (tmp_path / "b.heic").write_bytes(b"x")
    model = taking((1, 2, 2, 1))
    assumed, [[plain]] = read(tmp_path, model=model)
    stated, [[centred]] = read(tmp_path, model=model, mean=127.5, std=127.5, resize="crop")
    assert (plain, centred) == (pytest.approx(0.2), pytest.approx(-0.6))
    assert [notice.code for notice in assumed.notices] == ["files_left_out", "assumed_normalisation"]
    assert [notice.code for notice in stated.notices] == ["files_left_out"]
    assert stated.readings == [
        "images were resized and centre-cropped to 2x2 and normalised with mean 127.5 and std 127.5"
    ]


def test_an_image_is_never_shrunk_to_a_placeholder_s_one_pixel(tmp_path):
    Image.new("L", (9, 9)).save(tmp_path / "a.png")
    graph = GraphBuilder()
    model = graph.model(
        graph.op(Op.ABS, [graph.input((1, 1, 1, 3), name="a", shape_signature=(1, -1, -1, 3))])
    )
    with pytest.raises(db.InputError, match="--shape a=1,N,N,3"):
        read(tmp_path, model=model)
    with pytest.raises(db.InputError, match="--shape a=1,N,N,3"):
        bind(model, db.load_config({"backend": "cpu", "inputs": {"a": {"file": str(tmp_path / "a.png")}}}))


@pytest.mark.parametrize(
    ("kind", "mean", "std", "stored"),
    [
        ((DType.FLOAT32, None), 127.5, 127.5, -0.6),
        ((DType.INT8, Quantization.of(0.01, 0)), 127.5, 127.5, -60),
        ((DType.UINT8, Quantization.of(1 / 128, 128)), 0, 1, 51),  # They are of stored values.
    ],
)
def test_images_are_normalised_as_the_metadata_states(tmp_path, kind, mean, std, stored):
    Image.new("L", (9, 9), 51).save(path := tmp_path / "a.png")
    model = described(taking((1, 2, 2, 1), kind=kind), [image([mean], [std])])
    config = db.load_config({"backend": "cpu", "inputs": {"a": {"file": str(path)}}})
    samples, [[found]] = read(tmp_path, model=model)
    assert found == pytest.approx(stored)
    assert bind(model, config).given[0] == pytest.approx(stored)
    assert ("metadata states" in samples.readings[0]) == (not list(samples.notices)) == bool(mean)


def test_the_config_wins_over_the_metadata(tmp_path):
    Image.new("L", (9, 9), 51).save(tmp_path / "a.png")
    model = described(taking((1, 2, 2, 1)), [image([127.5], [127.5])])
    assert read(tmp_path, model=model, range=[0, 1])[1][0][0] == pytest.approx(0.2)


def test_a_short_sound_is_padded_only_at_the_model_s_rate(tmp_path):
    write_wav(tmp_path / "a.wav", [0.5, -0.5], rate=8000)
    with pytest.raises(db.InputError, match="Either it is short, or its 8,000 Hz is not"):
        read(tmp_path)
    with pytest.raises(db.InputError, match="metadata states 16,000"):
        read(tmp_path, model=described(taking((1, 4)), [sound(16_000)]))
    for stated in ({"sample_rate": 8000}, {"model": described(taking((1, 4)), [sound(8000)])}):
        assert read(tmp_path, **stated)[1][0][0].tolist() == [[0.5, -0.5, 0, 0]]


@pytest.mark.parametrize(("name", "outputs"), [("pets.txt", [labelled("pets.txt")]), ("labels.txt", None)])
def test_the_model_s_own_labels_number_the_subfolders(tmp_path, name, outputs):
    model = described(taking((1, 4)), outputs=outputs, files={name: "Owl\r\nDog\r\n\r\nCat\r\n"})
    samples, _ = read(folder(tmp_path, "cat/a.npy", "dog/b.npy"), model=model)
    assert samples.labels.classes.tolist() == [3, 1]
    with pytest.raises(db.InputError, match='does not list the subfolder "hen"'):
        read(folder(tmp_path, "hen/c.npy"), model=model)


def test_names_that_end_in_a_number_are_not_taken_for_that_number(tmp_path):
    np.save(tmp_path / "x.npy", ROWS)
    (tmp_path / "y.txt").write_text("Class 1\nClass 2\nClass 1\n")
    with pytest.raises(db.InputError, match="other lines start alike"):
        read(tmp_path / "x.npy", tmp_path / "y.txt")


def test_sounds_must_share_a_rate(tmp_path):
    write_wav(tmp_path / "a.wav", [0.5] * 4)
    write_wav(tmp_path / "b.wav", [0.5] * 4, rate=8000)
    with pytest.raises(db.InputError, match=r"b\.wav: it has 8,000 Hz"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.where(ROWS > 1, np.nan, ROWS), r"x\.npy\[2\]: the sample holds NaN"),
        (ROWS.T, r"x\.npy\[0\]: the sample is \[3\], and input \"a\" takes float32\[1,4\]"),
        (ROWS[:0], "holds no samples"),
        (np.array([{}]), "pickled"),
        (ROWS.astype(str), "takes float32"),
    ],
)
def test_a_bad_sample_is_named(tmp_path, array, message):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(db.InputError, match=message):
        read(tmp_path / "x.npy")


def test_a_file_that_is_cut_short_is_refused_at_once(tmp_path):
    np.save(tmp_path / "x.npy", ROWS)
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    with pytest.raises(db.InputError, match="holds 2 of its 3 samples"):
        read(tmp_path / "x.npy")


@pytest.mark.parametrize(
    ("names", "listed", "classes"),
    [
        (["dog/a.npy", "cat/b.npy", "cat/deep/c.npy"], None, [0, 0, 1]),
        (["10/a.npy", "2/b.npy"], None, [10, 2]),
        (["cat/a.npy", "dog/b.npy"], "background\ndog\ncat\n", [2, 1]),
        (["cat/a.npy", "dog/b.npy"], "0 dog\n1 cat\n", [1, 0]),
        (["cat/a.npy", "dog/b.npy"], "dog\n\ncat\n\n", [2, 0]),
        (["cat/a.npy", "dog/b.npy"], "owl\n\ndog\n\ncat\n\nhen\n", [2, 1]),
        (["cat/a.npy", "dog/b.npy"], "#\ndog\ncat\nowl\n", [2, 1]),
        (["cat/a.npy", "dog/b.npy"], "target\ndog\ncat\nowl\n", [2, 1]),
        (["cat/a.npy", "dog/b.npy"], "label\ndog\ncat\nowl\nhen\n", [1, 0]),
        (["cat/a.npy", "target/b.npy"], "target\ncat\n", [1, 0]),
        (["cat/a.npy", "dog/b.npy"], "owl\ndog\ncat\n7\n", [2, 1]),
        (["Class 1/a.npy", "Class 2/b.npy"], "0 Class 2\n1 Class 1\n", [1, 0]),
        (["Class 1/a.npy", "Class 2/b.npy"], "Class 2\nClass 1\n", [1, 0]),
        (["cat/a.npy", "dog/b.npy"], "id,name\n0,dog\n3,cat\n", [3, 0]),
        (["speed limit 30/a.npy", "stop/b.npy"], "stop\nspeed limit 30\nspeed limit 50\n", [1, 0]),
        (["hen, female/a.npy", "tench/b.npy"], "Tench, Tinca tinca\nhen, female\n", [1, 0]),
        (["0/a.npy", "1/b.npy", "1/c.npy"], "1\n2\n0\n3\n", [2, 0, 0]),
        (["0/a.npy", "1/b.npy", "1/c.npy"], "1\n0\n0\n", [1, 0, 0]),
        (["a.npy", "b.npy", "c.npy"], "target\n#\ntarget\n", [1, 0, 1]),
        (["a.npy", "b.npy", "c.npy"], "stop\nlimit 30\nstop\n", [1, 0, 1]),
        (["cat/a.npy", "dog/b.npy"], 'Pets\nindex,mid,name\n0,/m/1,"Dog, big"\n1,/m/2,Cat\n', [1, 0]),
        (["cat/a.npy", "dog/b.npy"], "cat,7\ndog,3\n", [7, 3]),
        (["cat/a.npy", "dog/a.npy"], "dog\\a.npy 3\ncat\\a.npy 7\n", [7, 3]),
        (["a b.npy", "c.npy"], "/old/place/c.npy 3\n/old/place/a b.npy 7\nd.npy 1\n", [7, 3]),
        (["a.npy", "c.npy"], "label;size;file\n3;9;c\n7;9;a\n", [7, 3]),
        (["a.npy", "c.npy"], "a.npy,dog\nc.npy,cat\n", [1, 0]),
    ],
)
def test_the_classes_of_files(tmp_path, names, listed, classes):
    (tmp_path / "labels.txt").write_text(listed or "")
    samples, _ = read(folder(tmp_path, *names), listed and tmp_path / "labels.txt")
    assert samples.labels.classes.tolist() == classes


@pytest.mark.parametrize(
    "content",
    [
        b"2\n0\n1",
        "2\r\n0\r\n\r\n1\r\n".encode("utf-16"),
        b"\xef\xbb\xbflabel\n 2 \n0\n1\n",
        b"2.000000000000000000e+00\n0.0\n1\n",
        b"2, 0, 1\n",
        b"2 0 1\n",
        b",digit\n1,0\n0,2\n2,1\n",
        b'Test set\n\n"Id";"Class ID";\n"0";"2";\n"1";"0";\n"2";"1";\n;;\n',
        np.array([[2], [0], [1]]),
        np.eye(3)[[2, 0, 1]],
    ],
)
def test_labels_as_people_save_them(tmp_path, content):
    np.save(tmp_path / "x.npy", ROWS)
    path = tmp_path / ("y.csv" if isinstance(content, bytes) else "y.npy")
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    assert read(tmp_path / "x.npy", path)[0].labels.classes.tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("names", "text", "message"),
    [
        (["a.npy", "b.npy"], "1\n", "1 labels, and the data has 2"),
        (["a.npy", "b.npy"], "1\n-1\n", 'line 2 has "-1"'),
        (["a.npy", "b.npy"], "0.5\n0.25\n", 'line 1 has "0.5"'),
        (["a.npy", "b.npy"], "a.npy,1\nc.npy,1\n", "no label for b.npy"),
        (["a.npy", "b.npy"], "a.npy,1\nb.npy,1\na.npy,2\n", "lines 1 and 3"),
        (["a.npy", "b.npy"], "id\n0\n1\n", 'only column is "id"'),
        (["cat/a.npy", "dog/b.npy"], "target\ndog\ncat\n", "could be a class or a remark"),
        (["cat/a.npy", "dog/b.npy"], "Pets\ndog\ncat\nowl\nhen\n", "5 classes, and the model has 4"),
        (["cat/a.npy", "dog/b.npy"], "cat\ndog\ncat\nowl\n", "both class 0 and class 2"),
        (["0/a.npy", "1/b.npy", "2/c.npy"], "2\n0\n1\n", "could list the subfolders"),
        (["a.npy", "b.npy"], "a.npy,cat\nb.npy,Cat\n", "Spell one class in one way"),
        (["2.npy", "10.npy"], "0\n1\n", "another place by number"),
        (["cat/a.npy", "dog/b.npy"], "cat\ndogs\nowl\n", 'subfolder "dog". Did you mean "dogs"'),
    ],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, names, text, message):
    (tmp_path / "y.txt").write_text(text)
    with pytest.raises(db.InputError, match=rf"y\.txt: .*{message}"):
        read(folder(tmp_path, *names), tmp_path / "y.txt")


@pytest.mark.parametrize(("field", "value"), [(8, 1), (10, 99)], ids=["password", "compression"])
def test_an_npz_that_cannot_be_unpacked_is_named(tmp_path, field, value):
    np.savez(path := tmp_path / "x.npz", x=np.ones((2, 4), np.float32))
    content = bytearray(path.read_bytes())
    content[content.rindex(b"PK\1\2") + field] = value
    path.write_bytes(content)
    graph = GraphBuilder()
    binding = Binding(graph.model(graph.op(Op.ABS, [graph.input((1, 4))])), db.load_config("cpu"))
    with (
        pytest.raises(db.InputError, match=r"x\.npz: it cannot be unpacked"),
        open_data(str(path)) as dataset,
    ):
        DataFeed(dataset, binding).stored(0)
