"""LiteRT's real tool and plugin, with a stand-in for Qualcomm's libraries. Only the last test uses those."""

import json
import random
import shutil
from dataclasses import replace

import pytest

import delegatebench as db
from delegatebench.backends.compiler_process import Finished
from delegatebench.backends.qualcomm import BACKEND, SDK, compiler
from delegatebench.backends.qualcomm.compiler import tool
from delegatebench.backends.qualcomm.compiler.tool import LIBRARIES
from delegatebench.backends.sdk import FOLDER_VARIABLE
from delegatebench.errors import ConfigError, EngineError
from delegatebench.model import Op, Signature
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.model.samples import tiny_cnn
from delegatebench.partitioning import compiled
from tests.backends.qualcomm.cases import beside_a_string, beside_a_variable, composite
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.nodes import f32
from tests.support.qualcomm_oracle import differences
from tests.support.stand_in_qnn import install_stand_in
from tests.support.verdicts import islands, placement

QUALCOMM = ("--config", "qualcomm")
CNN = tiny_cnn(quantized=True)
REAL_SDKS = SDK.folder.parent if SDK.is_installed else None  # Read before any fixture hides it.


@pytest.fixture(scope="module")
def sdks(tmp_path_factory):
    install_stand_in(folder := tmp_path_factory.mktemp("sdks"))
    return folder


@pytest.fixture(autouse=True)
def stand_in(sdks, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(sdks))
    monkeypatch.setattr(compiled, "_BY_CONTENT", {})  # The stand-in's answers change from test to test.


def plan_of(model, **config):
    return db.partition(model, db.load_config({"backend": "qualcomm", **config}))


def chain(*ops):
    """Its tensors have no names."""
    graph = GraphBuilder()
    value = f32.add_to(graph)
    for op in ops:
        value = graph.op(op, [value])
    (main,) = graph.model(value).subgraphs
    return assemble([replace(main, tensors=tuple(replace(each, name="") for each in main.tensors))])


def test_each_refusal_has_its_own_reason(monkeypatch, tmp_path):
    monkeypatch.setenv("STAND_IN_REFUSES", "Tanh Sigmoid Softmax")
    model = chain(Op.ABS, Op.SOFTMAX, Op.ABS, Op.ZEROS_LIKE, Op.ABS, Op.ABS, "Mine")
    plan = plan_of(model)
    assert (plan.source, plan.upper_bound, plan.revision) == ("observed", False, SDK.revision)
    reasons = {node.index: node.reasons[0] for node in plan.subgraphs[0].nodes if node.reasons}
    assert {n: each.rule for n, each in reasons.items()} == {
        1: "qualcomm.sdk",
        3: "qualcomm.op",
        6: "qualcomm.op",
    }
    assert reasons[1].message.endswith("it refuses its Softmax: no Softmax today; and no end of line.")
    assert not differences(saved(model, tmp_path))


def test_a_node_that_a_builder_turns_down_is_explained_by_our_rules():
    graph = GraphBuilder()
    plan = plan_of(graph.model(graph.op(Op.REVERSE_V2, [f32.add_to(graph), graph.constant([1, 2])])))
    assert [each.rule for each in plan.subgraphs[0].nodes[0].reasons] == ["qualcomm.reverse.one_axis"]


@pytest.mark.parametrize(
    ("name", "body", "taken", "partitions"),
    [
        ("odml.other", [Op.ABS], 4, 1),
        ("odml.other", [Op.ABS, Op.ZEROS_LIKE, Op.ABS], 4, 2),
        ("odml.cpu_call", [Op.ABS], 2, 2),
        ("odml.npu_call", [Op.ABS], 4, 3),
    ],
)
def test_composites(name, body, taken, partitions, tmp_path):
    coverage = plan_of(composite(name, *body), fallback="cpu").coverage
    assert (coverage.delegated_nodes, coverage.partitions) == (taken, partitions)
    assert not differences(saved(composite(name, *body), tmp_path))


def random_graph(rng):
    graph, input_counts = (
        GraphBuilder(),
        {Op.ABS: 1, Op.TANH: 1, Op.ADD: 2, Op.ZEROS_LIKE: 1, Op.SEGMENT_SUM: 2},
    )
    values = [graph.input((1, 4)), graph.input((1, 4))]
    for op in rng.choices(list(input_counts), k=rng.randrange(4, 20)):
        values.append(graph.op(op, rng.sample(values[-5:], input_counts[op])))
    read = {tensor.index for node in graph.nodes for tensor in node.inputs}
    return graph.model(*(tensor for tensor in values[2:] if tensor.index not in read))


def test_the_rules_group_random_graphs_as_the_plugin_does(monkeypatch, tmp_path):
    rng = random.Random(0)
    models = [random_graph(rng) for _ in range(15)]
    observed = [placement(model, "qualcomm")[0] for model in models]
    assert not [each for model in models for each in differences(saved(model, tmp_path))]
    assert (
        sum(ours != sorted(placement(m, "xnnpack")[0]) for m, ours in zip(models, observed, strict=True)) >= 5
    )
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    assert [placement(model, "qualcomm")[0] for model in models] == observed


def test_the_rules_refuse_no_op_that_the_plugin_has_a_builder_for():
    graph = GraphBuilder()
    source = f32.add_to(graph)
    lacking = [
        op for op in Op if op not in BACKEND.rules.ops and op is not Op.CUSTOM and op < Op.STABLEHLO_LOGISTIC
    ]
    calling = (Op.CALL, Op.CALL_ONCE, Op.IF, Op.WHILE, Op.DELEGATE)
    nodes = (
        plan_of(graph.model(*(graph.op(op, [source]) for op in lacking if op not in calling)))
        .subgraphs[0]
        .nodes
    )
    assert len(nodes) > 40
    assert {(node.status, node.reasons[0].rule) for node in nodes} == {("unsupported", "qualcomm.op")}


@pytest.mark.parametrize(
    ("model", "cause"), [(beside_a_string, "Tokenize"), (beside_a_variable, "has a variable")]
)
def test_a_tensor_that_litert_cannot_describe_fails_the_whole_model(model, cause):
    plan = plan_of(model())
    assert (plan.fails_whole, plan.coverage.partitions) == (True, 0)
    assert cause in plan.subgraphs[0].nodes[0].reasons[0].message


@pytest.mark.parametrize(("how", "words"), [("fail", "the graph is too odd"), ("abort", "Aborted")])
def test_a_model_that_does_not_compile_fails_its_gate(how, words, monkeypatch, tmp_path):
    monkeypatch.setenv("STAND_IN_COMPILE", how)
    report = cli_json("gate", saved(CNN, tmp_path), *QUALCOMM, "--max-spill-mb=9", status=1)
    assert [each["status"] for each in report["checks"]] == ["fail", "fail"]
    assert report["checks"][0]["message"].endswith(f"partition 1 of 1 fails for SM8650: {words}.")


def test_each_signature_has_the_sums_of_its_own_partitions():
    models = [islands(sizes, Op.ABS, Op.ZEROS_LIKE, f32) for sizes in ([1], [1, 2, 1])]
    graphs = [replace(model.subgraphs[0], index=n) for n, model in enumerate(models)]
    model = assemble(
        graphs, [Signature(f"s{g.index}", g.index, {"x": 0}, {"y": g.outputs[0].index}) for g in graphs]
    )
    one, three = (plan_of(model, signature=key).estimate.figures for key in ("s0", "s1"))
    assert one == {"spill_bytes": 1000, "fill_bytes": 2000, "ddr_read_bytes": 4000, "ddr_write_bytes": 3000}
    assert three == {name: 3 * value for name, value in one.items()}


def test_a_gate_limits_spill_and_never_passes_without_the_figure(monkeypatch, tmp_path):
    gate = ("gate", saved(CNN, tmp_path), *QUALCOMM)
    cli(*gate, "--max-spill-mb=0.001", "--min-coverage=100%")
    cli(*gate, "--max-spill-mb=0", status=1)
    monkeypatch.setenv("STAND_IN_COMPILE", "silent")
    report = cli_json(*gate, "--set", "options.soc_model=SM8750", "--max-spill-mb=9", status=2)
    assert "no figure for spill" in report["checks"][0]["message"]


@pytest.mark.option(
    "qualcomm.soc_model",
    "qualcomm.optimization_level",
    "qualcomm.use_conv_hmx",
    "qualcomm.use_fold_relu",
    "qualcomm.vtcm_size",
    "qualcomm.num_hvx_thread",
    "qualcomm.enable_weight_sharing",
)
def test_options_reach_the_plugin(tmp_path):
    changed = {"soc_model": "SM8750", "optimization_level": "O1", "vtcm_size": 4, "num_hvx_thread": 2}
    changed |= {"use_conv_hmx": False, "use_fold_relu": False, "enable_weight_sharing": True}
    saved(CNN, tmp_path)
    log = unwrapped(tool.run_tool("apply", tmp_path, BACKEND.default_options() | changed, "info").stdout)
    expected = ["SoC name: SM8750", "OptimizationLevel : HtpOptimizeForInference(0)", "VtcmSize : 4"]
    expected += [
        "NumHvxThreads : 2",
        "UseConvHMX : false",
        "UseFoldReLU : false",
        "EnableWeightSharing : true",
    ]
    assert [each for each in expected if each not in log] == []
    with pytest.raises(ConfigError, match="Unexpected SoC model: Pentium"):
        plan_of(CNN, options={"soc_model": "Pentium"})


def test_a_broken_sdk_is_an_error_and_no_verdict_on_the_model(sdks, monkeypatch, tmp_path):
    shutil.copytree(sdks, tmp_path, dirs_exist_ok=True)
    (tmp_path / SDK.name / LIBRARIES[1] / "libQnnHtp.so").unlink()
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(EngineError, match=r"libQnnHtp\.so: cannot open"):
        plan_of(CNN)


def test_a_success_without_an_output_is_an_error(monkeypatch):
    monkeypatch.setattr(compiler, "run_tool", lambda *arguments: Finished(0, "All is well.", ""))
    with pytest.raises(EngineError, match="wrote no model"):
        plan_of(CNN)


def test_an_upper_bound_is_no_baseline_for_an_observation(monkeypatch, tmp_path):
    path, observed, predicted = saved(CNN, tmp_path), tmp_path / "observed.json", tmp_path / "predicted.json"
    cli("coverage", path, *QUALCOMM, "--output", observed)
    with monkeypatch.context() as without:
        without.setenv(FOLDER_VARIABLE, str(tmp_path))
        text = cli("coverage", path, *QUALCOMM, "--set", "options.vtcm_size=4").output
        assert all(each in unwrapped(text) for each in ("sdk install qualcomm", "not installed: vtcm_size"))
        cli("coverage", path, *QUALCOMM, "--output", predicted)
    for new, old in ((observed, predicted), (predicted, observed)):
        checks = {each["name"]: each for each in cli_json("gate", new, "--baseline", old, status=2)["checks"]}
        assert "for that reason alone" in checks["max_new_undelegated"]["message"]
    cli("gate", path, *QUALCOMM, "--baseline", observed)


def test_default_coverage_says_how_to_ask_the_sdk(tmp_path):
    results = cli_json("coverage", saved(CNN, tmp_path))["results"]
    (plan,) = (each["placement"] for each in results if each["config"]["backend"] == "qualcomm")
    assert (plan["upper_bound"], compiled._BY_CONTENT) == (True, {})
    assert "For the real answer: --config qualcomm" in plan["warnings"][0]["message"]


def test_fix_cures_what_only_the_sdk_refuses(monkeypatch, tmp_path):
    monkeypatch.setenv("STAND_IN_REFUSES", "LogSoftmax")
    path = saved(chain(Op.ABS, Op.LOG_SOFTMAX, Op.ABS), tmp_path)
    report = cli_json("fix", path, *QUALCOMM, "--save", tmp_path / "fixed.tflite", *QUICK)
    (tmp_path / "fix.json").write_text(json.dumps(report))
    assert [each["placement"]["coverage"]["partitions"] for each in report["results"]] == [2, 1]
    assert [each["id"] for each in report["rewrites"]] == ["formula.log_softmax"]
    assert "observed in onnxruntime-qnn" in unwrapped(cli("report", tmp_path / "fix.json").stdout)


@pytest.mark.skipif(not REAL_SDKS, reason="`delegatebench sdk install qualcomm` has not been run")
@pytest.mark.parametrize("quantized", [False, True])
def test_with_the_real_sdk(quantized, monkeypatch, tmp_path):
    monkeypatch.setenv(FOLDER_VARIABLE, str(REAL_SDKS))
    model = tiny_cnn(quantized=quantized)
    assert not differences(saved(model, tmp_path))
    plan = plan_of(model)
    assert plan.coverage.known_macs > 0.9
    assert plan.estimate.ddr_read_bytes > 0
    assert plan_of(chain(Op.ABS, Op.ZEROS_LIKE, Op.ABS)).coverage.partitions == 2
