"""`optimize`, on a made-up clock that says what int8 is worth."""

import shlex

import numpy as np
import pytest

import delegatebench as db
from delegatebench.engines.engine import ProfileRow
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.samples import tiny_cnn, upsampler
from delegatebench.results.interface import interface_of
from delegatebench.search.precision.grading import Grader
from delegatebench.search.stopwatch import Stopwatch
from tests.backends.xnnpack.cases import scaled_sum
from tests.support import networks
from tests.support.accuracy import write_example
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.gates import Machine, warning_codes
from tests.support.llm import Llama
from tests.support.quantizable import error, masked_attention, pictures, sentences, uneven_block

LAYERS = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED)


class Clock:
    """A layer takes 1 ms in float or with int8 weights alone, and other nodes next to nothing."""

    static = dynamic = 0.3
    other = 0.001

    def node_ms(self, node):
        if node.op not in LAYERS:
            return self.other
        if node.input(1).dtype is DType.FLOAT32:
            return 1
        return self.static if node.input(0).dtype is DType.INT8 else self.dynamic

    def __call__(self, binding):
        return sum(map(self.node_ms, binding.entry.subgraph.nodes))

    def profile(self, model):
        nodes = model.subgraphs[0].nodes
        return [ProfileRow(subgraph=0, nodes=(n.index,), op=n.op_name, ms=self.node_ms(n)) for n in nodes]


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    Machine(clock, offsets=0, stalls=0).install(monkeypatch)
    monkeypatch.setattr(Stopwatch, "profile", lambda self, model: clock.profile(model))
    return clock


def photos(count=48):
    return np.concatenate([each[0] for each in pictures(count)])


def tokens(count=48):
    ids, masks = zip(*sentences(count), strict=True)
    return {"ids": np.array(ids), "mask": np.concatenate(masks)}


def precisions(result):
    return {each.name: each.precision for each in result.report.layers}


def test_the_result_is_faster_within_its_budget_and_drops_in(tmp_path):
    model = uneven_block("hard_swish", residual=True)
    np.save(tmp_path / "photos.npy", photos(96))
    arguments = ["optimize", saved(model, tmp_path), "--data", tmp_path / "photos.npy"]
    report = cli_json(*arguments, "--min-similarity", "0.9995", "--save", tmp_path / "fast.tflite")
    fast = db.load_model(tmp_path / "fast.tflite")
    assert report["ratio"]["estimate"] < 0.85
    low, high = report["closeness"]["outputs"][0]["interval"]
    assert 0.9995 <= report["similarity"] < 1
    assert low < report["similarity"] < high
    assert error(fast, model, pictures(32, seed=5)) / 2 < 0.001
    assert report["samples"] == {"calibration": 32, "validation": 32, "held_out": 32}
    assert any("of the allowed error" in each["reason"] for each in report["layers"])
    assert report["trade_off"]["min_similarity"] == 0.995
    assert interface_of(fast) == interface_of(model)
    assert db.partition(fast, db.load_config("xnnpack")).coverage.nodes == 1
    assert db.gate(fast, baseline=model, data=photos(8), max_slowdown="off").ok


def test_where_int8_arithmetic_is_no_faster_only_the_file_shrinks(clock):
    clock.static = clock.dynamic = 1.1
    result = db.optimize(masked_attention(), data=tokens(), min_similarity=0.99)
    assert set(precisions(result).values()) == {"int8 weights"}
    assert result.model.source.size < 0.4 * result.original.source.size


def test_a_transformer_gets_dynamic_layers_and_keeps_its_mask(clock):
    clock.static = 0.29
    model = masked_attention()
    result = db.optimize(model, data=tokens())
    assert precisions(result) == {"embedding": "int8 weights"} | dict.fromkeys(
        ("query", "key", "value", "out"), "dynamic int8"
    )
    assert "with smoothed inputs" in unwrapped(str(result))
    assert error(result.model, model, sentences(32, seed=5)) / 2 < 0.002


def test_a_mask_that_no_sample_uses_still_works():
    graph, rng = networks.GraphBuilder(), np.random.default_rng(0)
    x, mask = graph.input((1, 16), name="x"), graph.input((1, 16), name="mask")
    scores = graph.op(
        Op.FULLY_CONNECTED, [x, graph.constant(rng.normal(0, 0.2, (16, 16)), DType.FLOAT32), None]
    )
    bias = graph.op(Op.MUL, [graph.op(Op.SUB, [graph.constant([1.0]), mask]), graph.constant([-1e4])])
    model = graph.model(graph.op(Op.SOFTMAX, [graph.op(Op.ADD, [scores, bias])], beta=1.0))
    data = {"x": rng.normal(size=(48, 16)).astype(np.float32), "mask": np.ones((48, 16), np.float32)}
    result = db.optimize(model, config="hexagon", data=data, min_similarity=0.9)
    padded = [[row[None], np.float32(np.arange(16) < 5)[None]] for row in data["x"][:8]]
    assert error(result.model, model, padded) < 0.01


def test_a_faster_candidate_that_misses_is_not_called_slower(monkeypatch):
    monkeypatch.setattr(
        "delegatebench.search.precision.quantizing.Budget.is_met",
        lambda self, found: not found.closeness.differs,
    )
    monkeypatch.setattr("delegatebench.search.precision.quantizing.is_much_smaller", lambda *models: False)
    result = db.optimize(masked_attention(), data=tokens(), min_similarity=0.9)
    assert result.model is result.original
    assert "no faster candidate met the budget" in unwrapped(str(result))


def test_a_miss_on_the_held_out_samples_falls_back(monkeypatch):
    measure = Grader.error
    monkeypatch.setattr(Grader, "error", lambda *arguments: measure(*arguments) / 30)
    report = db.optimize(uneven_block("hard_swish"), data=photos(), min_similarity=0.9995).report
    assert report.fall_backs
    assert report.similarity >= 0.9995


def test_a_layer_that_would_clip_a_blank_input_gets_no_static_range(clock):
    clock.dynamic = 0.6
    graph, rng = GraphBuilder(), np.random.default_rng(0)
    value = graph.op(Op.SQUARED_DIFFERENCE, [graph.input((1, 32)), graph.constant(np.float32([10]))])
    for _ in range(2):
        weights = graph.constant(rng.normal(size=(32, 32)).astype(np.float32))
        value = graph.op(Op.FULLY_CONNECTED, [value, weights, None])
    model, near_ten = graph.model(value), rng.uniform(9, 11, (48, 32)).astype(np.float32)
    result = db.optimize(model, data=near_ten, min_similarity=0.99)
    assert set(precisions(result).values()) == {"dynamic int8"}
    assert error(result.model, model, [[np.zeros((1, 32), np.float32)]]) < 0.05


def test_labels_limit_the_drop_in_accuracy():
    images, labels = networks.shapes(150)
    report = db.optimize(
        networks.cnn(), data=images, labels=labels, min_similarity=0.9, max_accuracy_drop="2%"
    ).report
    assert report.samples.held_out >= 50
    assert report.closeness.accuracy.difference >= -0.02
    assert "Top-1" in str(report)


def test_an_integer_backend_gets_int8_throughout_and_no_claim_of_time():
    result = db.optimize(uneven_block("silu"), "hexagon", data=photos(), io="uint8", min_similarity=0.99)
    graph = result.model.subgraphs[0]
    assert {each.dtype for node in graph.nodes for each in node.outputs} == {DType.INT8, DType.UINT8}
    assert graph.inputs[0].dtype is graph.outputs[0].dtype is DType.UINT8
    assert result.report.results[1].placement.coverage.macs == 1
    assert "no time was measured" in unwrapped(str(result))


def test_an_integer_backend_that_misses_saves_nothing_and_names_what_it_can_meet(tmp_path):
    np.save(tmp_path / "photos.npy", photos())
    arguments = [
        "optimize",
        saved(uneven_block(), tmp_path),
        "-c",
        "hexagon",
        "--data",
        tmp_path / "photos.npy",
    ]
    arguments += ["--save", tmp_path / "npu.tflite"]
    text = unwrapped(cli(*arguments, "--min-similarity", "0.999999", status=1).stdout)
    assert not (tmp_path / "npu.tflite").exists()
    cli(*arguments, "--min-similarity", text.split("--min-similarity ")[1].split()[0])
    assert (tmp_path / "npu.tflite").exists()


def test_a_missed_budget_cannot_be_saved_from_python(tmp_path):
    result = db.optimize(uneven_block(), data=photos(), io="int8", min_similarity=1)
    assert not result.ok
    assert result.model is result.original
    with pytest.raises(db.UsageError, match="nothing to save"):
        result.save(tmp_path / "fast.tflite")


@pytest.mark.parametrize("other", [0.2, 0])
def test_without_data_a_rewrite_is_kept_only_if_it_is_faster(clock, other):
    clock.other = other
    graph = networks.GraphBuilder()
    x = graph.op(
        Op.CONV_2D,
        [
            graph.input((1, 8, 8, 32)),
            *(graph.constant(np.ones(shape, np.float32)) for shape in ((32, 1, 1, 32), 32)),
        ],
        stride_h=1,
        stride_w=1,
    )
    result = db.optimize(graph.model(graph.op(Op.RELU, [x])))
    assert [each.id for each in result.report.rewrites] == (["activation.fuse"] if other else [])
    assert result.report.similarity is None
    assert "int8 could make it up to" in unwrapped(str(result))


def test_a_result_that_the_race_shows_to_be_slower_is_not_kept(monkeypatch):
    monkeypatch.setattr("delegatebench.search.optimizing.slowdown", lambda races: "the model took longer")
    result = db.optimize(uneven_block(), data=photos(), min_similarity=0.9)
    assert result.model is result.original
    assert "the model took longer" in str(result)


@pytest.mark.parametrize("data", [None, np.random.default_rng(0).random((48, 2, 3), np.float32)])
def test_a_predicted_wrong_result_is_cured_although_that_is_slower(clock, data):
    clock.other = 1
    result = db.optimize(scaled_sum(), config={"backend": "xnnpack", "options": {"flags": 7}}, data=data)
    assert [each.id for each in result.report.rewrites] == ["sum.apart"]
    assert result.report.ok


def test_a_predicted_wrong_result_that_stays_is_no_result(tmp_path):
    flags = (
        "--set",
        "options.flags=7",
        "--skip",
        "sum.apart,rank.elementwise",
        "--save",
        tmp_path / "fast.tflite",
    )
    report = cli_json("optimize", saved(scaled_sum(), tmp_path), *flags, status=1)
    assert ("node 1" in report["missed"], (tmp_path / "fast.tflite").exists()) == (True, False)


def test_a_gpu_gets_no_int8():
    result = db.optimize(uneven_block(), "metal", data=photos())
    assert result.model is result.original
    assert "metal computes in float" in unwrapped(str(result))


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda: tiny_cnn(quantized=True), "optimize the float model that it was made from"),
        (lambda: Llama(layers=1).model(), "does not quantize a language model"),
    ],
)
def test_models_that_are_left_out_are_named(model, words, tmp_path):
    report = cli_json("optimize", saved(model(), tmp_path))
    assert "not_quantized" in warning_codes(report)
    assert words in str(report["warnings"])


def test_io_changes_the_ends_of_an_int8_model_without_data():
    result = db.optimize(tiny_cnn(quantized=True), "hexagon", io="uint8")
    assert result.model.subgraphs[0].inputs[0].dtype is DType.UINT8
    assert result.report.similarity > 0.999


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-c", "hexagon"], "Give --data with real samples to calibrate on"),
        (["--io", "int8"], "needs the ranges of this model's float inputs"),
        (["--io", "int4"], "--io"),
        (["--min-similarity", "0.99"], "--min-similarity needs --data"),
        (["--max-accuracy-drop", "1%"], "needs labelled data"),
    ],
)
def test_what_cannot_be_done_is_refused(flags, words, tmp_path):
    assert words in unwrapped(cli("optimize", saved(upsampler(), tmp_path), *flags, status=2).stderr)


def test_the_page_plots_the_candidates():
    page = db.optimize(uneven_block(), data=photos(), min_similarity=0.99).report.render("html")
    assert "Similarity on the validation samples" in page


def test_demo():
    assert "upsampler (generated)" in cli("demo", "--optimize").stdout


def test_accuracy_ends_with_a_command_that_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_example(tmp_path, count=40)
    arguments = ["shapes_int8.tflite", "--reference", "shapes_f32.tflite", "--data", "images.npy"]
    command = shlex.split(cli("accuracy", *arguments).stdout.strip().splitlines()[-1])
    assert command[:3] == ["delegatebench", "optimize", "shapes_f32.tflite"]
    cli(*command[1:])
    assert (tmp_path / "fast.tflite").exists()


def test_io_float32_gives_an_int8_model_float_ends():
    graph = db.optimize(tiny_cnn(quantized=True), io="float32").model.subgraphs[0]
    assert graph.inputs[0].dtype is graph.outputs[0].dtype is DType.FLOAT32


def test_freeze_fixes_the_sizes_even_for_no_gain():
    graph = networks.GraphBuilder()
    x = graph.input((1, 4), shape_signature=(-1, 4), name="x")
    model = graph.model(graph.op(Op.FULLY_CONNECTED, [x, graph.constant(np.eye(4, dtype=np.float32)), None]))
    (frozen,) = db.optimize(model, freeze=True, shape={"x": [3, 4]}).model.subgraphs[0].inputs
    assert (frozen.shape, frozen.shape_signature) == ((3, 4), None)


def test_a_model_with_state_is_not_quantized():
    graph = networks.GraphBuilder()
    weights = [graph.constant(np.full(shape, 0.1, np.float32)) for shape in ((4, 4), (4, 4), 4)]
    state = graph.tensor((1, 4), is_variable=True)
    x = graph.op(Op.FULLY_CONNECTED, [graph.input((1, 4)), weights[0], None])
    model = graph.model(graph.op(Op.RNN, [x, *weights, state]))
    data = np.random.default_rng(0).normal(size=(40, 4)).astype(np.float32)
    assert "a model with state" in unwrapped(str(db.optimize(model, data=data)))
    with pytest.raises(db.UsageError, match="hexagon needs int8"):
        db.optimize(model, "hexagon", data=data)


def test_an_integer_backend_that_would_leave_layers_behind_gets_no_result():
    result = db.optimize(masked_attention(), "hexagon", data=tokens(), min_similarity=0.5)
    assert "hexagon would take only" in result.report.missed


def test_a_uint8_model_that_an_integer_backend_takes_stays():
    graph, form = networks.GraphBuilder(), Quantization.of(1 / 64, 128)
    constants = [
        graph.constant(np.full((4, 1, 1, 4), 130), DType.UINT8, form),
        graph.constant([0] * 4, DType.INT32, Quantization.of(1 / 64**2)),
    ]
    image = graph.input((1, 6, 6, 4), DType.UINT8, form)
    for _ in range(2):
        image = graph.op(Op.CONV_2D, [image, *constants], stride_h=1, stride_w=1)
    result = db.optimize(graph.model(image), "hexagon")
    assert result.model is result.original
    assert "takes the model as it is" in unwrapped(str(result))
