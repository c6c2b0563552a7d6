"""What the real accelerator computes wrongly, or cannot show, against what we say of it."""

import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.errors import EngineError
from delegatebench.evaluate import checker
from delegatebench.inputs.values import input_values
from delegatebench.model import Activation, DType, Op, Padding
from delegatebench.model.builder import GraphBuilder
from delegatebench.targets.accelerator import why_no_hardware
from tests.backends.gpu.cases import BIAS, CASES, MODELS, NORM, ROWS, padded, transposed
from tests.support.cli import cli, cli_json, saved
from tests.support.llm import Llama
from tests.support.nodes import composite, f32, i8, i32, ints, node
from tests.support.runtimes import software_vulkan_driver

EXACT = {"backend": "gpu", "options": {"precision": "fp32"}}
WRONG = {
    **{f"{breaks} {n}": case.model() for n, (breaks, case) in enumerate(CASES) if "wrong_result" in breaks},
    **{name: model for name, model in MODELS.items() if "wrong_result" in name},
    "zeros before a max pool": padded(Op.MAX_POOL_2D),
}
RIGHT = {
    "zeros before a convolution": padded(Op.CONV_2D),
    "zeros between a relu and a max pool": padded(Op.MAX_POOL_2D, before=Op.RELU),
    "an even kernel": transposed(4, 3).model(),
    "an odd kernel on an even size": transposed(3, 4).model(),
}
INVALID_SHADERS = [
    node(Op.PAD, [i32(1, 2, 2, 4), ints([[0, 0], [1, 1], [0, 0], [0, 0]])], i32(1, 4, 2, 4)),
    node(Op.ADD, [i32, i32], fused_activation_function=Activation.RELU),
    node(Op.ADD, [i8, i8(4)]),
    node(Op.ADD, [i32(1, 2), ints([1, 2])]),
    node(Op.CUMSUM, [f32, ints(0)]),
]


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setenv("VK_ICD_FILENAMES", software_vulkan_driver())
    why_no_hardware.cache_clear()
    yield
    why_no_hardware.cache_clear()


def agrees(model):
    config = db.load_config(EXACT)
    inputs = input_values(Binding(model, config))
    if model.subgraphs[0].nodes[0].op is Op.DYNAMIC_UPDATE_SLICE:
        inputs[2] = np.array([1, 0], np.int32)
    actual, expected = (
        db.Session(model, each, engine).run(inputs)
        for each, engine in ((config, "litert"), (db.load_config("cpu"), "numpy"))
    )
    return all(np.allclose(a, b, rtol=0.01, atol=0.01) for a, b in zip(actual, expected, strict=True))


@pytest.mark.parametrize("name", [*WRONG, *RIGHT])
def test_a_result_is_wrong_just_where_a_rule_says_so(accelerator, name):
    model = (WRONG | RIGHT)[name]
    is_foreseen = bool(db.partition(model, db.load_config("gpu")).later_failures())
    assert (is_foreseen, agrees(model)) == (name in WRONG, name in RIGHT)


def host_faults(model):
    return [
        each.message
        for each in db.partition(model, db.load_config("gpu")).warnings
        if each.code == "host_fault"
    ]


@pytest.mark.parametrize("case", INVALID_SHADERS, ids=lambda case: case.kind.name)
def test_an_invalid_shader_is_foreseen_and_is_an_error_and_never_a_time(accelerator, case):
    (message,) = host_faults(case.model())
    assert "invalid WebGPU shader" in message
    with pytest.raises(EngineError, match="cannot build a shader"):
        db.Session(case.model(), db.load_config(EXACT), "litert")


@pytest.mark.parametrize(("classes", "is_faulty"), [(5, True), (8, False)])
def test_an_arg_max_can_pick_a_spare_lane(accelerator, classes, is_faulty):
    model = node(Op.ARG_MAX, [f32(1, classes), ints(1)], i32(1), output_type=DType.INT32).model()
    (index,) = db.Session(model, db.load_config(EXACT), "litert").run([np.full((1, classes), -1, np.float32)])
    assert (index[0] >= classes, bool(host_faults(model))) == (is_faulty, is_faulty)


def test_a_composite_that_crashes_this_build_is_warned_of_and_fails_no_gate(tmp_path):
    model = saved(composite("odml.rms_norm", [ROWS, BIAS], **NORM).model(), tmp_path)
    report = cli_json("coverage", model, "-c", "gpu")
    assert [each["code"] for each in report["warnings"]] == ["host_fault"]
    assert not report["results"][0]["placement"]["subgraphs"][0]["nodes"][0]["later_failures"]


def test_llm_names_the_likely_node_of_a_crash(accelerator, tmp_path):
    model = Llama(layers=1, composite_norms=True).save(tmp_path / "m.tflite")
    result = cli("llm", model, "-c", "gpu", "--engine", "litert", status=3)
    assert "The likely cause is node" in " ".join((result.stdout + result.stderr).split())


def with_merged_pairs():
    """PAD merges into the convolution. That merges into the MUL, wherever the last ADD is cut off."""
    graph, rng = GraphBuilder(), np.random.default_rng(0)
    weights = [graph.constant(rng.normal(size=shape).astype(np.float32)) for shape in ((16, 3, 3, 8), 16, 16)]
    edges = graph.constant([[0, 0], [1, 1], [1, 1], [0, 0]])
    x = graph.op(Op.PAD, [graph.op(Op.TANH, [graph.input([1, 16, 16, 8])]), edges], [1, 18, 18, 8])
    ones = dict.fromkeys(("stride_w", "stride_h", "dilation_w_factor", "dilation_h_factor"), 1)
    x = graph.op(Op.CONV_2D, [x, *weights[:2]], [1, 16, 16, 16], padding=Padding.VALID, **ones)
    return graph, graph.op(Op.ADD, [graph.op(Op.MUL, [x, weights[2]]), x])


def cut_after_the_mul(binding, most_at_once=None):
    nodes = binding.prepared.model.subgraphs[0].nodes
    return [nodes[:4], nodes[4:]]


@pytest.mark.parametrize("in_stretches", [False, True])
def test_a_tensor_that_is_merged_away_is_not_blamed(accelerator, tmp_path, monkeypatch, in_stretches):
    graph, x = with_merged_pairs()
    picked = graph.op(
        Op.ARG_MAX,
        [graph.op(Op.LOGISTIC, [x]), graph.constant(3)],
        [1, 16, 16],
        DType.INT64,
        output_type=DType.INT64,
    )
    if in_stretches:
        monkeypatch.setattr(checker, "stretches", cut_after_the_mul)
    text = cli("diff", saved(graph.model(picked), tmp_path), "-c", "gpu", "--engine", "litert").stdout
    assert "the worst node is" in " ".join(text.split())


def test_a_cut_that_hides_a_tensor_does_not_take_the_blame(accelerator, tmp_path):
    graph, x = with_merged_pairs()
    model = saved(graph.model(graph.op(Op.SIN, [graph.op(Op.LEAKY_RELU, [x], alpha=1.5)])), tmp_path)
    text = cli(
        "diff", model, "-c", "gpu", "--engine", "litert", "--set", "options.precision=fp32", status=1
    ).stdout
    assert "First divergence: node 5 (LEAKY_RELU" in text
