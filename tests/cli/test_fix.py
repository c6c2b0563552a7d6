"""`fix`, from a model with a refused node to a file that drops in."""

import shlex
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import delegatebench as db
from delegatebench.model import Activation, DType, Op, Padding, Quantization, Signature
from delegatebench.model.builder import assemble
from delegatebench.model.samples import upsampler
from delegatebench.model.writer import rebuilt, serialize
from delegatebench.results.interface import interface_of
from delegatebench.rewrite.shaping import with_running_shapes
from delegatebench.search.proving import Fault, Prover
from delegatebench.verify.interface_changes import interface_changes
from tests.rewrite import cases
from tests.support import field_cases
from tests.support.bundles import litertlm, zipped
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.gates import Machine, warning_codes
from tests.support.reference import random_inputs, reference_runner


@pytest.fixture(autouse=True)
def machine(monkeypatch):
    return Machine(lambda binding: 1.0).install(monkeypatch)


def model_of(build, seed=0):
    graph = cases.Graph(np.random.default_rng(seed))
    return rebuilt(with_running_shapes(assemble([graph.subgraph(build(graph)), *graph.callees]), {}))


def conv(g, x, channels=4, **options):
    return g.do(Op.CONV_2D, x, g.weights(4, 3, 3, channels), g.weights(4), **cases.UNIT | options)


def between_convolutions(middle):
    return lambda g: conv(g, middle(g, conv(g, g.input((1, 6, 6, 4)))))


def shape_chain(g):
    x = conv(g, g.input((1, 6, 6, 4), shape_signature=(-1, 6, 6, 4)))
    batch = g.do(
        Op.STRIDED_SLICE,
        g.do(Op.SHAPE, x, dtype=DType.INT32, out_type=2),
        *map(g.ints, ([0], [1], [1])),
        shrink_axis_mask=1,
    )
    flat = g.do(Op.RESHAPE, x, g.do(Op.PACK, batch, g.ints(144), values_count=2))
    return cases.dense(g, flat, 144)


def copies(axis):
    def middle(g, x):
        return g.reshape(g.do(Op.PACK, x, x, axis=axis, values_count=2), 1, 12, 6, 4)

    return between_convolutions(middle)


def heads(g, x):
    return g.reshape(
        g.do(Op.TRANSPOSE, g.reshape(x, 1, 6, 6, 2, 2), g.ints([0, 1, 3, 2, 4]), version=4), 1, 6, 6, 4
    )


def int8_head(g):
    x = g.input((1, 3, 3, 8), DType.INT8, Quantization.of(0.05))
    pooled = g.do(
        Op.AVERAGE_POOL_2D, x, filter_height=3, filter_width=3, padding=Padding.VALID, version=2, **cases.UNIT
    )
    return g.do(
        Op.SOFTMAX, g.reshape(pooled, 1, 8), quantization=Quantization.of(1 / 256, -128), beta=1.0, version=2
    )


SQUEEZED = between_convolutions(lambda g, x: g.reshape(g.do(Op.SQUEEZE, x), 1, 6, 6, 4))
CURABLE = {
    "shape chain": (shape_chain, "metal", "fold.shapes"),
    "upsampling": (copies(2), "metal", "upsampling.resize"),
    "tiling": (copies(1), "metal", "pack.concatenation"),
    "rank 5": (between_convolutions(heads), "metal", "rank.transpose"),
    "dilation": (cases.sandwich, "metal", "dilation.convolution"),
    "gather": (
        between_convolutions(lambda g, x: g.do(Op.GATHER, x, g.ints([0, 1, 4, 5]), axis=1)),
        "xnnpack",
        "gather.slices",
    ),
    "long concatenation": (
        between_convolutions(lambda g, x: g.do(Op.CONCATENATION, *[x] * 7, axis=1)),
        "xnnpack",
        "concatenation.tree",
    ),
    "int8 head": (int8_head, "xnnpack", "island.float"),
    "matmul": (lambda g: cases.matmul(g, (3,), (3,), constant=1), "neuron", "matmul.dense"),
    "composite": (cases.composite, "metal", "composite.inline"),
}


def fixed(model, backend, **flags):
    return db.fix(model, db.load_config(backend), **flags)


def rewrites(report):
    return [each["id"] for each in report["rewrites"]]


@pytest.mark.parametrize(("build", "backend", "rewrite"), CURABLE.values(), ids=CURABLE)
def test_a_model_becomes_one_partition_with_the_same_outputs(tmp_path, build, backend, rewrite):
    model = model_of(build)
    result = fixed(model, backend, freeze=True)
    result.save(tmp_path / "fixed.tflite")
    after = db.load_model(tmp_path / "fixed.tflite")
    coverage = db.partition(after, db.load_config(backend)).coverage
    assert (coverage.nodes, coverage.partitions, len(after.subgraphs)) == (1, 1, 1)
    assert rewrite in rewrites(result.to_dict())
    inputs = random_inputs(np.random.default_rng(5), model)
    (got,), (wanted,) = reference_runner(after)(inputs), reference_runner(model)(inputs)
    np.testing.assert_allclose(got, wanted, atol=1 if wanted.dtype == np.int8 else 1e-4)
    used = {t for node in after.subgraphs[0].nodes for t in (*node.present_inputs, *node.outputs)}
    assert used == set(after.subgraphs[0].tensors)


def test_the_report_has_before_after_and_the_original_nodes(tmp_path):
    model, target = saved(upsampler(), tmp_path), tmp_path / "fixed.tflite"
    report = cli_json("fix", model, "--save", target)
    before, after = report["results"]
    assert [each["placement"]["coverage"]["partitions"] for each in (before, after)] == [7, 1]
    assert (after["model"]["path"], after["model"]["size_bytes"]) == (str(target), target.stat().st_size)
    assert {each["id"]: each["nodes"] for each in report["rewrites"]}["mirror_pad.slices"] == [5, 11]
    assert (report["proof"]["difference"], report["ratio"]["pairs"]) == ("identical", 4)
    first = target.read_bytes()
    page = cli("fix", model, "--save", target, "--format", "html").stdout
    assert target.read_bytes() == first
    assert "Before: " in page and "After: " in page


def test_nothing_to_gain_gives_the_same_bytes(tmp_path, machine):
    path = saved(field_cases.side_branch(), tmp_path)
    path.write_bytes(path.read_bytes() + b"trailing")
    assert (
        "no rewrite gains anything"
        in cli("fix", path, "--freeze", "--save", tmp_path / "fixed.tflite").stdout
    )
    assert (tmp_path / "fixed.tflite").read_bytes() == path.read_bytes()
    assert machine.workers == 0


def test_the_input_is_never_overwritten(tmp_path):
    path = saved(model_of(SQUEEZED), tmp_path)
    content = path.read_bytes()
    cli("fix", path, "--save", path, status=2)
    with pytest.raises(db.UsageError):
        fixed(db.load_model(path), "xnnpack").save(path)
    assert path.read_bytes() == content


def test_open_dimensions_stay_open_unless_frozen(tmp_path):
    path, target = saved(model_of(shape_chain), tmp_path), tmp_path / "fixed.tflite"
    report = cli_json("fix", path, "-c", "metal", "--save", target)
    assert (report["is_changed"], report["prospects"][0]) == (
        False,
        {"flag": "--freeze", "macs": 1, "partitions": 1, "size_bytes": None},
    )
    cli("fix", path, "-c", "metal", "--shape", "t0=3,6,6,4", "--save", target)
    graph = db.load_model(target).subgraphs[0]
    assert [(t.shape, t.shape_signature) for t in (*graph.inputs, *graph.outputs)] == [
        ((3, 6, 6, 4), None),
        ((3, 3), None),
    ]


def any_size_dilation(g):
    """As Keras converts a SAME dilated convolution of an image of any size."""
    x = g.input((1, 1, 1, 4), shape_signature=(1, -1, -1, 4))
    size = g.do(Op.SLICE, g.do(Op.SHAPE, x, dtype=DType.INT32, out_type=2), g.ints([1]), g.ints([2]))
    crops = g.do(Op.PACK, g.ints([0, 0]), g.do(Op.FLOOR_MOD, size, g.ints(2)), axis=1, values_count=2)
    spread = g.do(Op.SPACE_TO_BATCH_ND, x, g.ints([2, 2]), g.do(Op.ADD, crops, g.ints(2)))
    return g.do(Op.BATCH_TO_SPACE_ND, conv(g, spread, padding=Padding.VALID), g.ints([2, 2]), crops)


def test_a_placeholder_size_is_never_frozen(tmp_path):
    model = model_of(any_size_dilation)
    assert "--shape t0=1,N,N,4" in cli("fix", saved(model, tmp_path), "--freeze", status=2).stderr
    with pytest.raises(db.InputError, match="only a placeholder"):
        fixed(model, "metal", freeze=True)
    result = fixed(model, "metal")
    assert [node.op for node in result.model.subgraphs[0].nodes] == [Op.CONV_2D]
    assert not interface_changes(interface_of(model), interface_of(result.model))
    image = np.random.default_rng(0).random((1, 7, 10, 4), np.float32)
    config = db.load_config({"backend": "cpu", "inputs": {"t0": {"shape": image.shape}}})
    got, wanted = (db.Session(each, config, "litert").run([image])[0] for each in (result.model, model))
    np.testing.assert_allclose(got, wanted, atol=1e-4)


@pytest.fixture
def careless_islands(monkeypatch):
    """So that only the check can see a step grow."""
    monkeypatch.setattr("delegatebench.rewrite.families.islands.can_grow", lambda node, draft: False)


def refused_pool(g, x):
    options = {"filter_height": 1, "filter_width": 2, "padding": Padding.VALID, "version": 2, **cases.UNIT}
    return g.do(Op.AVERAGE_POOL_2D, x, fused_activation_function=Activation.RELU, **options)


def test_a_step_that_grows_is_rolled_back_and_the_rest_is_kept(careless_islands):
    def amplified(g):
        x = g.input((1, 8, 8, 16), DType.INT8, Quantization.of(0.01, -100))
        pooled = refused_pool(g, x)
        real = g.do(Op.DEQUANTIZE, pooled, dtype=DType.FLOAT32, version=2)
        return g.do(Op.NEG, g.do(Op.SQUEEZE, g.do(Op.SIN, g.do(Op.MUL, real, g.constant([100.0])))))

    report = fixed(model_of(amplified), "xnnpack", freeze=True).to_dict()
    assert rewrites(report) == ["shapes.freeze", "view.reshape"]
    assert [(each["id"], each["op"]) for each in report["rolled_back"]] == [
        ("island.float", "AVERAGE_POOL_2D")
    ]


def test_the_users_data_is_part_of_the_proof(tmp_path, careless_islands):
    """The tie that the float pool rounds the other way never comes up in the generated range."""

    def ties(g):
        x = g.input((1, 1, 2, 4), DType.INT8, Quantization.of(1.0, -100))
        pooled = refused_pool(g, x)
        return g.do(Op.MUL, g.do(Op.DEQUANTIZE, pooled, dtype=DType.FLOAT32, version=2), g.constant([3.0]))

    np.save(tmp_path / "data.npy", np.float32([[[[k] * 4, [k + 1] * 4]] for k in range(5)]))
    arguments = ("fix", saved(model_of(ties), tmp_path), "--range", "t0=8,8")
    assert cli_json(*arguments)["is_changed"]
    assert not cli_json(*arguments, "--data", tmp_path / "data.npy")["is_changed"]


def test_a_slower_result_is_not_kept(machine):
    machine.cost_ms = lambda binding: (
        1.0 if any(node.op is Op.SQUEEZE for node in binding.reachable_nodes) else 1.3
    )
    report = fixed(model_of(SQUEEZED), "xnnpack").to_dict()
    assert not report["is_changed"]
    assert "1.3" in report["rolled_back"][0]["why"]


def test_a_local_gain_that_loses_the_large_partition_is_not_made():
    """Metal keeps the partition with the most nodes, and slices would make that the cheap one."""

    def build(g):
        picked = g.do(
            Op.GATHER,
            g.do(Op.ABS, g.input((1, 6, 6, 4))),
            g.ints([[5], [3], [1], [0], [0], [0]]),
            axis=1,
            version=5,
        )
        x = g.do(Op.ROUND, g.do(Op.ABS, g.reshape(picked, 1, 6, 6, 4)))
        return conv(g, conv(g, conv(g, x)))

    after = fixed(model_of(build), "metal").to_dict()["results"][1]
    assert after["placement"]["coverage"]["macs"] > 0.95


def test_a_refused_node_on_the_inputs_is_moved_first():
    def build(g):
        x = g.input((1, 6, 6, 4))
        return g.do(Op.ADD, conv(g, x), g.do(Op.CUMSUM, x, g.ints(1)))

    report = fixed(model_of(build), "xnnpack").to_dict()
    assert [(each["id"], each["nodes"]) for each in report["rewrites"]] == [("order.first", [1])]
    assert report["results"][1]["placement"]["coverage"]["partitions"] == 1


def test_lossy_rewrites_need_the_flag_and_report_their_cost():
    def hybrid(g):
        return g.do(
            Op.FULLY_CONNECTED,
            g.input((2, 64)),
            g.constant(g.rng.integers(-127, 128, (8, 64)), DType.INT8, Quantization.of(0.01)),
            g.weights(8),
            version=9,
        )

    model = model_of(hybrid)
    assert [each["flag"] for each in fixed(model, "neuron").to_dict()["prospects"]] == ["--lossy"]
    report = fixed(model, "neuron", lossy=True).to_dict()
    assert rewrites(report) == ["weights.float"]
    assert report["proof"]["is_loss"] and 1e-4 < report["proof"]["relative_l2"] < 0.02


def test_lossy_holds_every_output_to_its_limit():
    """One value of the first output moves furthest, but only the second loses over 10% as a whole."""

    def two_outputs(g):
        x = g.input((1, 400))
        weights = g.constant(np.eye(400), DType.INT8, Quantization.of(1.0))
        error = g.do(Op.SUB, g.do(Op.FULLY_CONNECTED, x, weights, None, version=9), x)
        size = g.do(Op.REDUCE_MAX, g.do(Op.ABS, error), g.ints([1]), keep_dims=True)
        spike = g.do(
            Op.ADD, g.do(Op.MUL, size, g.constant(np.eye(1, 400, dtype=np.float32) * 1e3)), g.constant([4.0])
        )
        return spike, g.do(Op.ADD, g.do(Op.MUL, size, g.constant([100.0])), g.constant([1.5]))

    graph = cases.Graph(np.random.default_rng(0))
    model = rebuilt(with_running_shapes(assemble([graph.subgraph(*two_outputs(graph))]), {}))
    config = db.load_config({"backend": "neuron", "inputs": {"t0": {"range": [-1, 1]}}})
    report = db.fix(model, config, lossy=True).to_dict()
    assert "weights.float" in [each["id"] for each in report["rolled_back"]]


def test_a_model_that_the_delegate_could_not_prepare_is_cured_with_status_0(tmp_path):
    path = saved(field_cases.rank7_dense(), tmp_path)
    report = cli_json("fix", path, "--freeze", "--save", tmp_path / "fixed.tflite")
    assert rewrites(report) == ["shapes.freeze", "dense.flat"]
    db.Session(db.load_model(tmp_path / "fixed.tflite"), db.load_config("xnnpack"), "litert")


@pytest.mark.parametrize(("ran_before", "runs_after"), [(True, True), (True, False), (False, True)])
def test_a_fault_of_the_original_excuses_only_its_like(monkeypatch, ran_before, runs_after):
    model = model_of(SQUEEZED)

    def fault(self, engine, binding):
        return Fault("broken", ran_before if binding.model is model else runs_after)

    monkeypatch.setattr(Prover, "_fault", fault)
    report = fixed(model, "metal").to_dict()
    assert report["is_changed"] == ("fault_remains" in warning_codes(report)) == (ran_before == runs_after)


def test_a_proof_on_outputs_that_never_change_is_flagged():
    silent = model_of(lambda g: g.do(Op.MINIMUM, SQUEEZED(g), g.constant([-1e6])))
    assert "constant_output" in warning_codes(fixed(silent, "metal").to_dict())
    assert "constant_output" not in warning_codes(fixed(model_of(SQUEEZED), "metal").to_dict())


@pytest.mark.parametrize(("stated", "expected"), [(b"1.6.0", b"1.14.0"), (b"2.9.0", b"2.9.0")])
def test_the_stated_runtime_rises_with_the_need(stated, expected):
    model = model_of(CURABLE["gather"][0])
    model = rebuilt(replace(model, metadata={"min_runtime_version": memoryview(stated.ljust(16, b"\0"))}))
    after = rebuilt(fixed(model, "xnnpack").model)
    assert bytes(after.metadata["min_runtime_version"]) == expected.ljust(16, b"\0")


def test_a_norm_is_scaled_to_fit_fp16(tmp_path):
    def norm(g):
        x = g.do(Op.MUL, g.input((4, 32)), g.constant([900.0]))
        mean = g.do(Op.MEAN, g.do(Op.MUL, x, x), g.ints([1]), keep_dims=True)
        return g.do(Op.MUL, x, g.do(Op.RSQRT, g.do(Op.ADD, mean, g.constant([1e-3]))))

    path, target = saved(model_of(norm), tmp_path), tmp_path / "fixed.tflite"
    fp16 = ("-c", "metal", "--set", "options.allow_precision_loss=true")
    cli("diff", path, *fp16, status=1)
    assert rewrites(cli_json("fix", path, *fp16, "--save", target)) == ["fp16.variance"]
    cli("diff", target, *fp16)


def with_signatures(*builds):
    graphs = []
    for index, build in enumerate(builds):
        graph = cases.Graph(np.random.default_rng(index))
        graphs.append(graph.subgraph(build(graph), index=index))
    named = [
        Signature(f"s{g.index}", g.index, {"x": g.inputs[0].index}, {"y": g.outputs[0].index}) for g in graphs
    ]
    return rebuilt(with_running_shapes(assemble(graphs, named), {}))


def test_every_signature_is_fixed_and_one_that_cannot_run_is_left_alone():
    model = with_signatures(SQUEEZED, copies(2), lambda g: g.do("FlexRelu", SQUEEZED(g)))
    result = fixed(model, "xnnpack")
    report = result.to_dict()
    assert {each["subgraph"] for each in report["rewrites"]} == {0, 1}
    assert [page["proof"] is None for page in (report, *report["other_signatures"])] == [False, False, True]
    assert not interface_changes(interface_of(model), interface_of(rebuilt(result.model)))


def test_a_model_that_cannot_be_proven_is_an_error(tmp_path):
    path = saved(model_of(lambda g: g.do("Mystery", SQUEEZED(g))), tmp_path)
    assert (
        "no rewrite can be proven" in cli("fix", path, "--save", tmp_path / "fixed.tflite", status=3).stderr
    )
    assert not (tmp_path / "fixed.tflite").exists()


def test_metadata_and_label_files_are_kept(tmp_path):
    path = saved(replace(model_of(SQUEEZED), metadata={"TFLITE_METADATA": memoryview(b"about")}), tmp_path)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat")
    assert cli_json("fix", path, "--save", tmp_path / "fixed.tflite")["is_changed"]
    assert bytes(db.load_model(tmp_path / "fixed.tflite").metadata["TFLITE_METADATA"]) == b"about"
    assert zipfile.ZipFile(tmp_path / "fixed.tflite").read("labels.txt") == b"cat"


@pytest.mark.parametrize(
    ("pack", "member", "other"),
    [
        (
            lambda a, b: b"\0\0" + zipped({"notes.txt": b"cat", "a.tflite": a, "b.tflite": b}),
            "a.tflite",
            "b.tflite",
        ),
        (
            lambda a, b: zipped({"in.task": zipped({"a.tflite": a}), "b.tflite": b}),
            "in.task/a.tflite",
            "b.tflite",
        ),
        (lambda a, b: litertlm([("a", a), ("tokens", b"cat"), ("b", b)]), "a", "b"),
    ],
)
def test_a_bundle_is_saved_with_its_other_parts(tmp_path, pack, member, other):
    second, bundle, target = (
        serialize(field_cases.side_branch()),
        tmp_path / "old.task",
        tmp_path / "new.task",
    )
    bundle.write_bytes(pack(serialize(model_of(SQUEEZED)), second))
    for _ in range(2):
        cli("fix", f"{bundle}#{member}", "--save", target)
    assert db.partition(db.load_model(f"{target}#{member}"), db.load_config("xnnpack")).coverage.nodes == 1
    assert bytes(db.load_model(f"{target}#{other}").source.content) == second
    assert (b"cat" in target.read_bytes()) == (b"cat" in bundle.read_bytes())


@pytest.mark.parametrize(("build", "flags"), [(SQUEEZED, []), (shape_chain, ["--freeze"])])
def test_coverage_and_run_end_with_a_command_that_works(tmp_path, monkeypatch, build, flags):
    monkeypatch.chdir(tmp_path)
    path = saved(model_of(build), tmp_path, "a model with a very long name, and $(spaces) in it.tflite")
    for command in ("coverage", "run"):
        words = shlex.split(cli(command, path, "-c", "xnnpack").stdout.splitlines()[-1])
        assert words == [
            "delegatebench",
            "fix",
            str(path),
            "--config",
            "xnnpack",
            *flags,
            "--save",
            "fixed.tflite",
        ]
    assert cli_json(*words[1:])["is_changed"]
    assert "delegatebench fix" not in cli("coverage", "fixed.tflite", "-c", "xnnpack").stdout


def test_each_of_several_models_is_offered_a_file_of_its_own(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    paths = [saved(model_of(SQUEEZED), tmp_path / folder, "model.tflite") for folder in "ab"]
    lines = cli("coverage", *paths, "-c", "xnnpack").stdout.splitlines()
    commands = [shlex.split(line) for line in lines if "--save" in line]
    offered = {words[2]: words[-1] for words in commands}
    assert offered == {str(paths[0]): "fixed-1.tflite", str(paths[1]): "fixed-2.tflite"}


def test_rules_lists_the_rewrites_and_demo_shows_one():
    assert "RESIZE_NEAREST_NEIGHBOR" in unwrapped(cli("rules", "upsampling.resize").stdout)
    assert {"order.first", "island.float"} <= set(rewrites(cli_json("rules")))
    assert cli_json("demo", "--fix")["results"][1]["placement"]["coverage"]["nodes"] == 1


def test_a_cure_of_a_wrong_result_is_kept_though_it_is_slower(machine):
    machine.cost_ms = lambda binding: float(len(list(binding.reachable_nodes)))
    config = db.load_config({"backend": "xnnpack", "options": {"flags": ["force_fp16"]}})
    model = model_of(lambda g: g.do(Op.MUL, g.do(Op.SUM, g.input((2, 3)), g.ints([1])), g.constant(0.25)))
    cured = db.fix(model, config).model
    (result,) = db.Session(cured, config, engine="litert").run([np.float32([[1, 2, 3], [4, 4, 4]])])
    assert result.tolist() == [1.5, 3]
    assert not db.partition(cured, config).later_failures()


def test_a_mean_over_the_height_becomes_a_pool_for_core_ml():
    def rows_averaged(g):
        return g.do(Op.TANH, g.do(Op.MEAN, conv(g, g.input((1, 6, 6, 4))), g.ints([1]), keep_dims=True))

    model = model_of(rows_averaged)
    cured = db.fix(model, "coreml", freeze=True).model
    plan = db.partition(cured, db.load_config("coreml"))
    taken = [node.op for _, node in plan.counted_nodes() if node.status == "delegated"]
    assert taken == ["CONV_2D", "AVERAGE_POOL_2D", "TANH"]
    assert not plan.later_failures()


def whole_gain(g, x=None):
    """Core ML refuses the pool's activation, and then drops the lone TANH."""
    pool = {"filter_height": 2, "filter_width": 2, "fused_activation_function": Activation.RELU}
    return g.do(Op.MAX_POOL_2D, g.do(Op.TANH, x or g.input((1, 6, 6, 4))), **pool, **cases.UNIT)


def split_gain(g):
    """The same gain, as a second partition."""
    return whole_gain(g, g.do(Op.ROUND, g.do(Op.RELU, g.do(Op.TANH, g.input((1, 6, 6, 4))))))


def placement_passes(model, baseline):
    return db.gate(model, "coreml", baseline=baseline, accept=["outputs_valid", "outputs_agree"]).ok


def test_no_gain_is_chosen_that_a_default_gate_fails():
    report = db.fix(model_of(split_gain), "coreml").report
    assert not report.is_changed and not report.rolled_back


def test_a_signature_that_would_fail_a_gate_is_left_and_another_gains():
    builds = [split_gain, whole_gain]
    graphs = [replace(model_of(build).subgraphs[0], index=n) for n, build in enumerate(builds)]
    keys = [
        Signature(f"s{g.index}", g.index, {"x": g.inputs[0].index}, {"y": g.outputs[0].index}) for g in graphs
    ]
    model = assemble(graphs, keys)
    result = db.fix(model, "coreml").model
    assert [len(graph.nodes) for graph in result.subgraphs] == [5, 3]
    assert placement_passes(result, model)


def test_a_guard_is_no_loss_where_nothing_was_delegated():
    def guarded(g):
        x = g.do(Op.RESHAPE, g.input((1, 6, 6, 4)), g.ints([1, 6, 6, 4]))
        return g.do(Op.ROUND, g.do(Op.RELU, conv(g, x)))

    lone = model_of(lambda g: g.do(Op.ROUND, conv(g, g.input((1, 6, 6, 4)))))
    report = db.gate(model_of(guarded), "coreml", baseline=lone, accept=["outputs_valid", "outputs_agree"])
    assert {check.name: check.status for check in report.checks}["max_new_undelegated"] == "pass"
