"""What keeps a worse model from being saved, even if a rewrite is wrong; and the flags that steer `fix`."""

import numpy as np
import pytest

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.model import DType, Op, Quantization, Signature
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.rewrite.families import masks, precision
from delegatebench.search.original_runs import Series
from delegatebench.targets.target import Target
from delegatebench.verify.tolerance import Difference
from tests.cli.test_fix import SQUEEZED, machine, model_of, shape_chain  # noqa: F401
from tests.rewrite import cases
from tests.support.bundles import zipped
from tests.support.cli import cli, cli_json, saved, unwrapped
from tests.support.llm import Llama


def used(report):
    return [each.id for each in report.rewrites]


def padded_sum(g):
    x = cases.dense(g, g.input((8, 16)), 16)
    is_kept = g.do(Op.NOT_EQUAL, g.input((8, 3)), g.constant(np.float32(0)), dtype=DType.BOOL)
    return cases.dense(g, g.do(Op.MUL, x, g.do(Op.CAST, is_kept, dtype=DType.FLOAT32)), 3)


def large_norm(g):
    x = g.do(Op.MUL, g.input((6, 32)), g.constant([900.0]))
    mean = g.do(Op.MEAN, g.do(Op.MUL, x, x), g.ints([1]), keep_dims=True)
    return g.do(Op.MUL, x, g.do(Op.RSQRT, g.do(Op.ADD, mean, g.constant([1e-3]))))


def test_a_mask_whose_constant_overflows_fp16_is_rolled_back_though_the_config_is_float32(monkeypatch):
    def by_huge_factors(x, draft, is_whole=False):
        scaled = draft.math(Op.MUL, draft.math(Op.MUL, draft.math(Op.ABS, x), 2.0**75), 2.0**75)
        return draft.math(Op.MINIMUM, scaled, 1)

    assert "mask.cast" in used(db.fix(model_of(padded_sum), "xnnpack").report)
    monkeypatch.setattr(masks, "_is_nonzero", by_huge_factors)
    report = db.fix(model_of(padded_sum), "xnnpack").report
    assert "mask.cast" not in used(report) and "in fp16, with " in report.rolled_back[0].why


def test_a_variance_whose_epsilon_vanishes_in_fp16_is_rolled_back(monkeypatch):
    def one_for_all(reduction, x, power, draft):
        return draft.constant(np.full((x.shape[0], 1), 256, np.float32))

    assert used(db.fix(model_of(large_norm), "gpu", freeze=True).report)[-1] == "fp16.variance"
    monkeypatch.setattr(precision, "_divisors", one_for_all)
    report = db.fix(model_of(large_norm), "gpu", freeze=True).report
    assert "fp16.variance" not in used(report)
    assert "with rows of zeros, the outputs were NaN or Inf" in report.rolled_back[0].why


def test_a_result_that_takes_a_size_which_it_must_refuse_is_rolled_back(monkeypatch):
    assert db.fix(model_of(shape_chain), "xnnpack", freeze=True).report.is_changed
    monkeypatch.setattr("delegatebench.rewrite.applying.add_guards", lambda *arguments: ({}, set()))
    rows = model_of(
        lambda g: g.do(Op.ABS, g.do(Op.GATHER, g.do(Op.ABS, g.input((1, 8, 4))), g.ints([1, 2]), axis=2))
    )
    report = db.fix(rows, "xnnpack", freeze=True).report
    assert not report.is_changed and "inputs of [" in report.rolled_back[0].why


def test_a_slowdown_of_a_microsecond_is_not_kept(machine):  # noqa: F811
    machine.cost_ms = lambda binding: (
        0.004 if any(n.op is Op.SQUEEZE for n in binding.reachable_nodes) else 0.005
    )
    assert not db.fix(model_of(SQUEEZED), "xnnpack").report.is_changed


def weight_only(g):
    stored = g.constant(g.rng.integers(-127, 127, (1024, 512)), DType.INT8, Quantization.of(0.01))
    return g.do(
        Op.FULLY_CONNECTED,
        g.input((1, 512)),
        g.do(Op.DEQUANTIZE, stored, dtype=DType.FLOAT32, version=2),
        None,
    )


def test_the_file_grows_only_as_far_as_allowed():
    model = model_of(weight_only)
    held = db.fix(model, "gpu")
    (prospect,) = (each for each in held.report.prospects if each.flag == "--max-growth off")
    assert held.model.source.size == model.source.size < prospect.size_bytes / 3
    assert db.fix(model, "gpu", max_growth="off").model.source.size == pytest.approx(
        prospect.size_bytes, 0.01
    )
    assert db.fix(model, "gpu", max_growth="400%").report.is_changed


def test_one_file_serves_several_backends(tmp_path):
    path = saved(model_of(lambda g: g.do(Op.ADD, SQUEEZED(g), g.constant([1.0]))), tmp_path)
    report = cli_json("fix", path, "-c", "metal", "-c", "xnnpack", "--save", tmp_path / "fixed.tflite")
    after = [page["results"][1] for page in (report, *report["other_configs"])]
    assert [(each["config"]["backend"], each["placement"]["coverage"]["nodes"]) for each in after] == [
        ("metal", 1),
        ("xnnpack", 1),
    ]
    assert (report["ratio"], bool(report["other_configs"][0]["ratio"])) == (None, True)


def test_a_rewrite_can_be_skipped():
    (name,) = used(db.fix(model_of(SQUEEZED), "metal").report)
    assert name not in used(db.fix(model_of(SQUEEZED), "metal", skip=name).report)
    with pytest.raises(db.UsageError, match=f'Did you mean "{name}"'):
        db.fix(model_of(SQUEEZED), "metal", skip=name[:-1])


def test_a_bundle_replaces_no_other_kind_of_file(tmp_path):
    bundle, photo = tmp_path / "b.task", tmp_path / "photo.jpg"
    bundle.write_bytes(zipped({"m.tflite": model_of(SQUEEZED).source.as_bytes()}))
    photo.write_bytes(content := b"\xff\xd8\xff\xe0\0\x10JFIF\0")
    assert "would be replaced by a bundle" in cli("fix", f"{bundle}#m", "--save", photo, status=2).stderr
    with pytest.raises(db.UsageError):
        db.fix(f"{bundle}#m", "metal").save(photo)
    assert photo.read_bytes() == content


def test_the_offer_says_what_it_wins_and_needs_a_model_that_runs(tmp_path):
    path = saved(model_of(SQUEEZED), tmp_path)
    assert "metal about 100% of MACs in 1 partition" in unwrapped(cli("coverage", path, "-c", "metal").stdout)
    opaque = saved(model_of(lambda g: g.op("Mystery", [SQUEEZED(g)])), tmp_path, "opaque.tflite")
    assert cli_json("coverage", opaque, "-c", "metal")["results"][0]["fix_command"] is None


def test_a_near_miss_is_reported():
    assert "would apply, but" in unwrapped(str(db.fix(model_of(shape_chain), "metal")))


def test_a_zip_does_not_replace_a_language_model_s_bundle(tmp_path):
    bundle, kept = tmp_path / "b.task", tmp_path / "kept.litertlm"
    bundle.write_bytes(zipped({"m.tflite": model_of(SQUEEZED).source.as_bytes()}))
    kept.write_bytes(b"LITERTLM\1\0\0\0")
    assert "is a LiteRT-LM bundle" in cli("fix", f"{bundle}#m", "--save", kept, status=2).stderr


def test_a_sum_of_two_inputs_does_not_come_to_broadcast():
    def total(g):
        x, y = g.input((2, 4)), g.input((2, 4))
        return g.op(Op.TANH, [g.op(Op.ADD_N, [g.op(Op.TANH, [x]), y, x])])

    assert "formula.add_n" not in used(db.fix(model_of(total), "metal").report)
    assert "formula.add_n" in used(db.fix(model_of(total), "metal", freeze=True).report)


def test_an_open_batch_that_a_reshape_fixes_is_checked_at_the_size_that_runs():
    def flattened(g):
        x = g.op(Op.TANH, [g.input((1, 2, 2, 4), shape_signature=(-1, 2, 2, 4))])
        return g.op(Op.TANH, [g.op(Op.RESHAPE, [g.op(Op.ADD_N, [x, x, x]), g.ints([1, 16])], shape=[1, 16])])

    assert "formula.add_n" in used(db.fix(model_of(flattened), "metal").report)


def test_a_shape_leaves_the_other_signatures_open():
    def signature(index, key):
        g = GraphBuilder(key)
        x = g.input((1, 4), name=key, shape_signature=(-1, 4))
        y = g.op(Op.TANH, [x], name=f"{key}_y")
        return g.subgraph(y, index=index), Signature(key, index, {"x": x.index}, {"y": y.index})

    graphs, signatures = zip(signature(0, "a"), signature(1, "b"), strict=True)
    first, second = db.fix(assemble(graphs, signatures), "metal", shape={"x": [2, 4]}).model.subgraphs
    assert (first.inputs[0].shape, second.inputs[0].shape_signature) == ((2, 4), (-1, 4))


def test_a_placeholder_context_is_neither_set_nor_offered_a_fix(tmp_path):
    path = saved(Llama(layers=1, context=131).model(), tmp_path)
    assert "takes none" in cli("fix", path, "-c", "metal", "--set", "context=131", status=2).stderr
    assert "delegatebench fix" not in cli("coverage", path, "-c", "metal").stdout


@pytest.mark.parametrize(("floor", "is_excused"), [(0, True), (1, False)])
def test_a_difference_is_rounding_only_where_the_original_moves_as_far(floor, is_excused):
    graph = GraphBuilder()
    gap = graph.op(Op.SUB, [graph.input((1, 4)), graph.constant([1.0 - floor])])
    model = graph.model(graph.op(Op.LOG, [gap]))
    series = Series(
        Binding(model, db.load_config("cpu")), [[np.full((1, 4), 1.0001, np.float32) + floor]], ["x"]
    )
    with Target().start("numpy", series.binding.config) as worker:
        series.expected = series.outputs(worker, model)
        assert series.is_rounding(worker, 0, Difference(4e-3, 5e-4, 5e-4)) == is_excused
        assert not series.is_rounding(worker, 0, Difference(1, 0.1, 0.1))
