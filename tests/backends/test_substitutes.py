import re

import numpy as np
import pytest

import delegatebench as db
from delegatebench.backends.registry import predicted_backends
from delegatebench.backends.rules import Scope
from delegatebench.backends.substitutes import substitute_among
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.cli import cli_json, saved
from tests.support.nodes import f32, node
from tests.support.verdicts import cases_of

TORCH_NAME = "torch.nn.modules.container.Sequential/torch.nn.modules.pooling.MaxPool2d_2;1"
TENSORFLOW = re.compile(
    r"\btf\.|Keras|representative|_experimental|Optimize\.|denylisted|inference_\w+_type|_TF_"
)
CALLERS = ("IF", "WHILE", "CALL", "STABLEHLO")  # They need subgraphs.


def advice(kind, ops):
    return advice_on(node(kind, [f32]).model(), 0, ops)


def advice_on(model, index, ops=()):
    graph = model.subgraphs[0]
    return substitute_among(ops)(graph.nodes[index], Scope(model, graph, {}))


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("FlexErf", "SELECT_TF_OPS"),
        ("edgetpu-custom-op", "Edge TPU"),
        ("TFLite_Detection_PostProcess", "last in the model"),
        ("MyOp", "custom op"),
        (Op.UNIDIRECTIONAL_SEQUENCE_LSTM, "unroll=True"),
        (Op.SHAPE, "fixed input shapes"),
        (Op.STABLEHLO_ABS, "builtin ops"),
    ],
)
def test_advice_suits_the_op(kind, words):
    assert words in advice(kind, [])


def test_an_equivalent_is_offered_only_by_a_delegate_that_has_all_of_it():
    assert "RESHAPE and CONCATENATION" in advice(Op.PACK, [Op.RESHAPE, Op.CONCATENATION])
    assert "CONCATENATION" not in advice(Op.PACK, [Op.RESHAPE])


@pytest.mark.parametrize(
    ("op", "rewrite"), [(Op.BATCH_MATMUL, Op.FULLY_CONNECTED), (Op.DIV, Op.MUL), (Op.GATHER, Op.SLICE)]
)
def test_a_rewrite_for_constants_is_offered_only_for_constants(op, rewrite):
    for is_constant in (True, False):
        graph = GraphBuilder()
        second = graph.constant(np.ones((4, 4), np.float32)) if is_constant else graph.input((4, 4))
        fix = advice_on(graph.model(graph.op(op, [graph.input((4, 4)), second])), 0, [rewrite])
        assert fix.startswith(f"Use {rewrite.name}") == is_constant
        assert ("at run time" in fix) != is_constant


def test_only_a_node_at_an_end_is_told_to_leave_the_model():
    graph = GraphBuilder()
    value = graph.input((4,))
    for _ in range(3):
        value = graph.op(Op.ROUND, [value])
    first, middle, last = db.partition(graph.model(value), db.load_config("metal")).subgraphs[0].nodes
    assert first.reasons[0].fix.startswith("It is first")
    assert last.reasons[0].fix.startswith("It is last")
    assert not re.search("first|last|end of", middle.reasons[0].fix)


def test_a_cache_update_is_told_how_to_leave_the_cache_to_the_app():
    graph = GraphBuilder()
    operands = [graph.input((8, 4)), graph.input((1, 4)), graph.input((2,), DType.INT32)]
    assert "KV cache" in advice_on(graph.model(graph.op(Op.DYNAMIC_UPDATE_SLICE, operands)), 0)


@pytest.mark.parametrize(("name", "words"), [(TORCH_NAME, "MaxPool2d(padding=1)"), ("pool/pad", "SAME")])
def test_a_pools_padding_is_named_as_its_author_wrote_it(name, words):
    graph = GraphBuilder()
    amounts, lowest = (
        graph.constant(np.int32([[0, 0], [1, 1], [1, 1], [0, 0]])),
        graph.constant(np.float32(-9)),
    )
    padded = graph.op(Op.PADV2, [graph.input((1, 4, 4, 1)), amounts, lowest], shape=(1, 6, 6, 1), name=name)
    window = {"filter_width": 1, "filter_height": 1, "stride_w": 1, "stride_h": 1}
    plan = db.partition(graph.model(graph.op(Op.MAX_POOL_2D, [padded], **window)), db.load_config("xnnpack"))
    assert words in plan.subgraphs[0].nodes[0].reasons[0].fix


def fixes_for(backend, is_from_pytorch):
    """Of every rule's cases, and of every op that the delegate lacks."""
    cases = [case for _, case in cases_of(backend).CASES]
    lacking = [node(kind, [f32]) for kind in (*Op, "FlexErf") if kind not in backend.rules.ops]
    for case in [*cases, *(each for each in lacking if not str(each.kind).startswith(CALLERS))]:
        model = case.model()
        vars(model)["is_from_pytorch"] = is_from_pytorch
        for each in model.subgraphs[0].nodes:
            verdict = backend.rules.judge(each, Scope(model, model.subgraphs[0], backend.default_options()))
            yield from (reason.fix for reason in (*verdict.refusals, *verdict.cautions))


@pytest.mark.parametrize("backend", predicted_backends(), ids=lambda backend: backend.name)
def test_pytorch_users_are_not_told_about_tensorflow(backend):
    assert any(map(TENSORFLOW.search, fixes_for(backend, False)))
    assert not set(filter(TENSORFLOW.search, fixes_for(backend, True)))


@pytest.mark.parametrize("is_open", [True, False])
def test_an_rnns_flex_ops_are_put_down_to_its_open_batch(tmp_path, is_open):
    graph = GraphBuilder()
    steps = graph.input((1, 1, 6), name="steps", shape_signature=(-1, 1, 6) if is_open else None)
    row = graph.op(Op.SQUEEZE, [graph.op(Op.ABS, [steps])], (1, 6), squeeze_dims=(1,))
    held = graph.op("FlexTensorListFromTensor", [row], (), DType.VARIANT)
    path = saved(graph.model(graph.op("FlexTensorListStack", [held], (1, 6), DType.FLOAT32)), tmp_path)
    (result,) = cli_json("coverage", path, "--config", "android-gpu")["results"]
    placement = result["placement"]
    fixes = [reason["fix"] for reason in placement["subgraphs"][0]["nodes"][2]["reasons"]]
    assert [each.startswith('The open batch of "steps"') for each in fixes] == [is_open] * 2
    assert any("open batch" in each["summary"] for each in placement["advice"]) == is_open
    assert result["fix_command"] is None
