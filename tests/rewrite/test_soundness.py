"""Models that a careless rewrite makes worse, and ones that it must cure. No check stands behind these."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import delegatebench as db
from delegatebench.config.binding import Binding
from delegatebench.model import DType, Op, Quantization
from delegatebench.rewrite.near_misses import near_misses
from tests.rewrite import cases
from tests.rewrite.cases import BOOL, F32, I8, I32, UNIT, Graph
from tests.rewrite.differential import trial_for
from tests.rewrite.forcing import finished, peaks_of
from tests.support.reference import random_inputs


def model_of(build):
    graph = Graph(np.random.default_rng(0))
    results = build(graph)
    return finished(graph, *(results if isinstance(results, list) else [results]))


def dense(g, x, width, units=8, gain=1.0):
    weights = g.constant(np.float32(g.rng.normal(size=(units, width)) * gain / np.sqrt(width)))
    bias = g.constant(np.zeros(units, np.float32))
    return g.do(Op.FULLY_CONNECTED, x, weights, bias, keep_num_dims=True, version=5)


def conv(g, x, channels=4):
    return g.do(Op.CONV_2D, x, g.weights(4, 3, 3, channels), g.weights(4), **UNIT)


def rewritten(build, backend, **flags):
    return trial_for(backend, model_of(build), db.load_config(backend), **flags)


def used(trial):
    return {each.id for each in trial.rewrites}


def is_whole(trial):
    plan = db.partition(trial.result, db.load_config(trial.label))
    return (plan.coverage.nodes, plan.coverage.partitions, plan.later_failures()) == (1, 1, [])


def misses(build, backend):
    found = near_misses(Binding(model_of(build), db.load_config(backend)))
    return {index: miss for (_, index), miss in found.items()}


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def rms_norm(g):
    x = dense(g, g.input((1, 8, 32)), 32, 256, gain=60)
    mean = g.do(Op.MEAN, g.do(Op.SQUARE, x), g.ints([2]), keep_dims=True)
    return dense(g, g.do(Op.MUL, x, g.do(Op.RSQRT, g.do(Op.ADD, mean, g.constant([1e-6])))), 256)


def test_a_scaled_norm_keeps_zero_rows_and_quiet_ones_and_fits_loud_ones(differential):
    trial = rewritten(rms_norm, "gpu", peaks=peaks_of)
    assert "fp16.variance" in used(trial) and is_whole(trial)
    x = normal(1, 8, 32) * np.float32([0, 1e-3, 1e-2, 1, 1, 10, 100, 0]).reshape(1, 8, 1)
    assert differential.faults_on(trial, x) == []
    # XNNPACK sums the squares in float32, so the overflow shows only in the GPU's arithmetic.
    (truth,), (old,), (new,) = (
        db.Session(model, db.load_config(backend), "numpy").run([x])
        for backend, model in (("cpu", trial.original), ("gpu", trial.original), ("gpu", trial.result))
    )
    assert not np.abs(old - truth).max() < 0.1
    assert np.abs(new - truth).max() < 0.02


@pytest.mark.parametrize("padding", [0, 1, 2047])
def test_a_padding_mask_is_zero_or_one_in_fp16(differential, padding):
    def build(g):
        ids, x = g.input((1, 16), I32), g.input((1, 16, 32))
        mask = g.do(Op.CAST, g.do(Op.NOT_EQUAL, ids, g.ints([padding]), dtype=BOOL), dtype=F32)
        return dense(g, g.do(Op.MUL, dense(g, x, 32), g.reshape(mask, 1, 16, 1)), 8)

    trial = rewritten(build, "metal")
    assert "mask.cast" in used(trial) and is_whole(trial)
    ids = np.int32([[101, 3231, 2048, 2046, 70000, 1, 0, 2, *[padding] * 8]])
    assert differential.faults_on(trial, ids, normal(1, 16, 32)) == []


@pytest.mark.parametrize("lowest", [-1e4, -1e9, np.finfo(np.float32).min, [-3e38, -7e4, 0.5, 0] * 2])
def test_a_mask_of_the_lowest_float_gives_no_nan_in_fp16(differential, lowest):
    def build(g):
        is_padding = g.do(Op.EQUAL, g.input((2, 8)), g.constant([0.0]), dtype=BOOL)
        mask = g.do(Op.SELECT_V2, is_padding, g.constant(np.float32(lowest)), g.constant(0.0), dtype=F32)
        return g.do(Op.SOFTMAX, g.do(Op.ADD, dense(g, g.input((2, 8)), 8), mask), beta=1.0)

    trial = rewritten(build, "xnnpack")
    assert "mask.constants" in used(trial) and is_whole(trial)
    present = np.float32([[1, 1e-4, 1e4, -1, 0, 0, 0, 0], [1] * 8])
    assert differential.faults_on(trial, present, normal(2, 8)) == []


@pytest.mark.parametrize("approximate", [False, True])
@pytest.mark.parametrize("reach", [1e-4, 1, 12, 600, 1e4])
def test_gelu_holds_at_every_magnitude(differential, approximate, reach):
    trial = rewritten(lambda g: g.do(Op.GELU, g.input((1, 2001)), approximate=approximate), "neuron")
    assert used(trial) == {"formula.gelu"} and is_whole(trial)
    assert differential.faults_on(trial, np.linspace(-reach, reach, 2001, dtype=np.float32)[None]) == []


def test_a_division_by_a_maximum_stays_where_an_infinity_could_meet_its_mask():
    def build(g):
        return dense(g, cases.guarded(g, summary=Op.REDUCE_MAX, first=Op.NEG), 2)

    assert not used(rewritten(build, "xnnpack"))
    assert {miss.reason for miss in misses(build, "xnnpack").values()} == {
        "a maximum can be 0 beside a value of -inf"
    }


def gathered(axis, indices):
    def build(g):
        x = g.do(Op.GATHER, conv(g, g.input((1, 8, 8, 4))), g.ints(indices), axis=axis)
        return conv(g, x, len(indices) if axis == 3 else 4)

    return build


def every_fourth_row(g):
    x = dense(g, g.input((1, 8), shape_signature=(-1, 8)), 8)
    x = g.do(Op.STRIDED_SLICE, x, *map(g.ints, ([0, 0], [0, 0], [4, 1])), begin_mask=3, end_mask=3)
    return dense(g, g.do(Op.GATHER, x, g.ints([3, 2, 1, 0]), axis=1), 4)


def upsampled(g):
    x = conv(g, g.input((1, 4, 4, 4)))
    return conv(g, g.reshape(g.do(Op.PACK, x, x, axis=3, values_count=2), 1, 4, 8, 4))


def rank_6_gather(g):
    x = g.reshape(conv(g, g.input((1, 4, 6, 4))), 1, 4, 2, 2, 2, 3)
    return conv(g, g.reshape(g.do(Op.GATHER, x, g.ints([2, 0]), axis=5), 1, 4, 4, 4))


def position_table(g):
    """As PyTorch interpolates a table of position embeddings."""
    table = g.weights(37, 37, 8)
    parts = (g.do(Op.GATHER_ND, table, g.ints(g.rng.integers(0, 37, (30, 30, 2)))) for _ in range(2))
    blend = g.do(Op.ADD, *(g.do(Op.MUL, part, g.weights(8)) for part in parts))
    return dense(g, g.do(Op.ADD, g.input((30, 30, 8)), blend), 8)


def attention_mask(g):
    """As PyTorch exports one: its GATHER_ND takes the same corner of a larger mask."""
    places = np.indices((1, 8)).reshape(2, -1).T.reshape(1, 1, 1, 8, 2)
    mask = g.do(Op.GATHER_ND, g.do(Op.CAST, g.input((1, 8), I32), dtype=BOOL), g.ints(places))
    return dense(g, g.do(Op.SELECT_V2, mask, g.constant(0.0), g.constant(-9.0), dtype=F32), 8)


def constant_mask(g):
    """The SELECT_V2 is refused only once its condition is a constant."""
    allowed = g.do(Op.BROADCAST_TO, g.constant(np.arange(70) % 2 == 0), g.ints([1, 1, 70, 70]), version=2)
    mask = g.do(Op.SELECT_V2, allowed, g.constant(0.0), g.constant(-9.0), dtype=F32)
    return dense(g, g.do(Op.ADD, g.input((1, 1, 70, 70)), mask), 70)


def broadcast_product(g, *, is_pinned=False):
    left, right = g.input((1, 2, 8, 10)), g.input((70, 2, 8, 1))
    if is_pinned:
        left, right = g.reshape(left, *left.shape), g.reshape(right, *right.shape)
    return g.do(Op.TANH, g.do(Op.BATCH_MATMUL, g.do(Op.TANH, left), g.do(Op.TANH, right), adj_x=True))


def flattening_dense(g):
    x = g.do(Op.TANH, g.input((1, 3, 3, 8)))
    return g.do(Op.FULLY_CONNECTED, x, g.weights(8, 72), g.weights(8))


def loop(keeps):
    return lambda g: dense(g, cases.recurrent(g, keeps=keeps)[-1], 3)


CURES = {
    "channels": (gathered(3, [2, 1, 0, 3]), "xnnpack", "gather.slices"),
    "rows": (gathered(1, [5, 6, 0, 5]), "xnnpack", "gather.slices"),
    "first rows": (gathered(1, [0, 1, 2]), "xnnpack", "gather.slices"),
    "upsampling": (upsampled, "metal", "upsampling.resize"),
    "rank 6": (rank_6_gather, "xnnpack", "rank.slice"),
    "table": (position_table, "xnnpack", "fold.constant"),
    "mask": (attention_mask, "gpu", "gather_nd.reshape"),
    "constant mask": (constant_mask, "android-gpu", "fold.constant"),
    "open product": (broadcast_product, "gpu", "matmul.repeat"),
    "fixed product": (lambda g: broadcast_product(g, is_pinned=True), "gpu", "matmul.fold_batch"),
    "constant product": (
        lambda g: g.do(Op.BATCH_MATMUL, g.input((1, 6, 8)), g.weights(1, 8, 8)),
        "neuron",
        "matmul.dense",
    ),
    "flattening on gpu": (flattening_dense, "gpu", "dense.flat"),
    "flattening": (flattening_dense, "android-gpu", "dense.flat"),
    "last state": (loop("nothing"), "android-gpu", "loop.unroll"),
    "joined states": (loop("joined"), "xnnpack", "loop.unroll"),
    "updated states": (loop("updated"), "xnnpack", "update.concatenation"),
}


@pytest.mark.parametrize(("build", "backend", "rewrite"), CURES.values(), ids=CURES)
def test_a_cure_runs_at_the_originals_sizes_and_no_others(differential, build, backend, rewrite):
    trial = rewritten(build, backend)
    assert rewrite in used(trial) and is_whole(trial)
    assert differential.faults(trial) == []


def test_a_stride_over_an_open_batch_keeps_every_sample(differential):
    trial = rewritten(every_fourth_row, "xnnpack")
    assert used(trial) == {"gather.slices"}
    assert differential.faults_on(trial, normal(16, 8), engines=["reference", "xnnpack"]) == []


def test_no_slice_is_above_the_rank_that_old_runtimes_take():
    nodes = rewritten(rank_6_gather, "xnnpack").result.subgraphs[0].nodes
    assert {node.input(0).rank for node in nodes if node.op in (Op.SLICE, Op.STRIDED_SLICE)} == {4}


def test_what_follows_from_folded_constants_is_folded_too():
    nodes = rewritten(position_table, "xnnpack").result.subgraphs[0].nodes
    assert [node.op for node in nodes] == [Op.ADD, Op.FULLY_CONNECTED]


def swapped_colours(g):
    return conv(g, g.do(Op.REVERSE_V2, g.input((1, 8, 8, 3)), g.ints([3])), 3)


def test_a_length_that_no_guard_could_hold_is_relied_on_only_when_frozen(differential):
    assert not used(rewritten(swapped_colours, "xnnpack"))
    (miss,) = misses(swapped_colours, "xnnpack").values()
    assert (miss.rewrite, miss.needs_one_size) == ("reverse.slices", True)
    trial = rewritten(swapped_colours, "xnnpack", is_frozen=True)
    assert is_whole(trial) and differential.faults(trial) == []


def int8_dense(g, x):
    weights = g.constant(g.rng.integers(-127, 128, (8, 16)), I8, Quantization.of(0.02))
    bias = g.constant(np.zeros(8), I32, Quantization.of(0.02 * x.scale))
    return g.do(Op.FULLY_CONNECTED, x, weights, bias, quantization=Quantization.of(0.0325), version=4)


def test_a_step_is_taken_only_where_nothing_can_make_it_grow(differential):
    def inner(g):
        return int8_dense(g, cases.hard_swish(g))

    assert not used(rewritten(inner, "xnnpack"))
    assert "one step off" in misses(inner, "xnnpack")[0].reason
    last = rewritten(lambda g: g.reshape(cases.hard_swish(g), 16), "xnnpack")
    assert used(last) == {"island.float"}
    for values in np.arange(-128, 128, dtype=np.int8).reshape(-1, 1, 16):
        assert differential.faults_on(last, values) == []


def test_narrowed_indices_are_said_to_be_32_bit():
    trial = rewritten(
        lambda g: dense(g, g.do(Op.GATHER, g.weights(50, 8), g.input((4,), DType.INT64)), 8), "gpu"
    )
    assert any("32-bit" in each.replacement for each in trial.rewrites)


def test_a_node_keeps_no_version_that_another_of_its_op_needed():
    def build(g):
        x = conv(g, g.input((1, 8, 8, 4)))
        x = conv(g, g.do(Op.MUL, x, g.do(Op.LOGISTIC, x), version=5))
        best = g.do(Op.ARG_MAX, x, g.ints(3), dtype=DType.INT64, output_type=int(DType.INT64))
        return [x, g.do(Op.MUL, best, g.ints(2, DType.INT64), version=5)]

    trial = rewritten(build, "android-gpu")
    assert [node.version for node in trial.result.subgraphs[0].nodes if node.op is Op.MUL] == [1, 5]
    assert db.partition(trial.result, db.load_config("android-gpu")).coverage.macs > 0.98


def test_a_new_view_does_not_let_litert_overwrite_a_tensor_that_is_still_needed(differential):
    def build(g):
        x = g.do(Op.MUL, g.do(Op.ABS, g.reshape(g.input((6, 4)), 1, 2, 3, 2, 2)), g.constant([0.5]))
        return g.do(Op.GELU, g.do(Op.ADD, x, g.constant([-0.5])))

    trial = rewritten(build, "neuron")
    assert {"formula.gelu", "rank.elementwise"} <= used(trial)
    inputs = random_inputs(np.random.default_rng(0), trial.original)
    assert differential.faults_on(trial, *inputs, engines=["reference", "builtin"]) == []


@pytest.mark.parametrize("backend", ["xnnpack", "metal", "neuron"])
def test_an_unrolled_lstm_keeps_its_state_until_the_variables_are_reset(backend):
    trial = rewritten(lambda g: g.do(Op.ABS, cases.lstm(g)), backend, is_frozen=True)
    assert "lstm.unroll" in used(trial)
    assert db.partition(trial.result, db.load_config(backend)).coverage.partitions == 1
    x, answers = normal(*trial.original.subgraphs[0].inputs[0].shape), []
    for model in (trial.original, trial.result):
        interpreter = Interpreter(model_content=bytes(model.source.content))
        interpreter.allocate_tensors()
        for resets in (False, False, False, True):
            if resets:
                interpreter.reset_all_variables()
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
            interpreter.invoke()
            answers.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    assert not np.allclose(answers[0], answers[1], atol=1e-3)
    np.testing.assert_allclose(answers[4:], answers[:4], atol=1e-5)


def test_no_product_is_made_that_tflite_runtime_gets_wrong():
    def build(g):
        return g.do(Op.BATCH_MATMUL, g.input((2, 3, 2, 3, 2)), g.input((3, 4)), adj_x=True)

    nodes = rewritten(build, "metal", is_frozen=True).result.subgraphs[0].nodes
    (product,) = (node for node in nodes if node.op is Op.BATCH_MATMUL)
    assert product.input(0).rank == 4 and not product.options.adj_x
