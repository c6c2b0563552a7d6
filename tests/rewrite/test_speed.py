"""What the pass for speed leaves of whole graphs. `cases.py` has each rewrite's own cases."""

import numpy as np
import pytest

import delegatebench as db
from delegatebench.model import DType, Op
from delegatebench.model.writer import rebuilt
from delegatebench.rewrite.applying import Rewritable, apply_rewrites
from delegatebench.rewrite.declaration import Trigger
from delegatebench.rewrite.sizes.extents import Open
from delegatebench.rewrite.sizes.inference import ModelSizes
from tests.rewrite import cases
from tests.rewrite.test_catalogue import model_of
from tests.support.reference import random_inputs, reference_runner


def sped_up(build, **fields):
    subject = Rewritable(model_of(build), db.load_config("xnnpack"), **fields)
    return apply_rewrites(subject, [Trigger.SPEED])


def nodes_of(applied, op):
    return [node for node in applied.model.subgraphs[0].nodes if node.op is op]


def test_only_the_keys_and_values_of_a_last_block_keep_all_their_rows():
    def first_token(g):
        scaled = g.do(Op.MUL, cases.attention_block(g, 5), g.weights(6))
        return g.do(Op.SLICE, scaled, g.ints([0, 0, 0]), g.ints([1, 1, 6]))

    applied = sped_up(first_token)
    assert [site.kind.id for site in applied.sites] == ["layer.arithmetic", "slice.early"]
    assert sorted(node.output.size // 6 for node in nodes_of(applied, Op.FULLY_CONNECTED)) == [1, 1, 1, 5, 5]


@pytest.mark.parametrize(("barred", "most_rows"), [((), 2), (("attention.one_query",), 16)])
def test_a_long_last_block_has_its_keys_and_values_on_a_row_for_each_head(barred, most_rows):
    def first_token(g):
        return g.do(Op.SLICE, cases.attention_block(g, 16), g.ints([0, 0, 0]), g.ints([1, 1, 6]))

    applied = sped_up(first_token, barred=barred)
    assert max(node.output.size // 6 for node in nodes_of(applied, Op.FULLY_CONNECTED)) == most_rows
    before, after = (reference_runner(rebuilt(each)) for each in (model_of(first_token), applied.model))
    inputs = random_inputs(np.random.default_rng(0), applied.model)
    np.testing.assert_allclose(after(inputs)[0], before(inputs)[0], atol=1e-5)


@pytest.mark.parametrize(("barred", "lanes"), [(0, 8), (1, 16), (2, 32)])
def test_barring_the_fewer_lanes_lets_the_next_apply(barred, lanes):
    def filtered(g):
        x = g.reshape(g.input((1, 1, 256, 8)), 1, 1, 256, 8)
        return g.do(Op.CONV_2D, x, g.weights(1, 1, 65, 8), g.weights(1), **cases.UNIT)

    (convolution,) = nodes_of(sped_up(filtered, barred=cases.LANES[:barred]), Op.CONV_2D)
    assert convolution.output.shape == (1, 1, 256 // lanes, lanes)


def test_fp16_weights_stay_fp16():
    applied = sped_up(lambda g: cases.spreading_convolution(g, DType.FLOAT16))
    (convolution,) = nodes_of(applied, Op.CONV_2D)
    assert applied.model.subgraphs[0].producer(convolution.input(1)).input(0).dtype is DType.FLOAT16


@pytest.mark.parametrize(("frozen", "resizes"), [({0}, 0), (set(), 1)])
def test_a_pooled_image_is_resized_only_to_insist_on_the_size(frozen, resizes):
    applied = sped_up(lambda g: cases.image_pooling(g, Op.RESIZE_BILINEAR)[0], frozen=frozen)
    assert [site.kind.id for site in applied.sites] == ["resize.late_part"]
    assert len(nodes_of(applied, Op.RESIZE_BILINEAR)) == resizes


def test_a_resize_that_the_backend_refuses_anyway_may_move():
    def nearest(g):
        return cases.pointwise(g, cases.upsampled(g, g.input((1, 3, 4, 12)), Op.RESIZE_NEAREST_NEIGHBOR), 12)

    (resize,) = nodes_of(sped_up(nearest, refused={(0, 0)}), Op.RESIZE_NEAREST_NEIGHBOR)
    assert resize.output.shape[3] == 4


def test_a_layer_loses_dead_channels_on_both_sides():
    def stack(g):
        x = g.input((2, 24))
        for _ in range(3):
            x = g.do(Op.TANH, cases.thinned_layer(g, Op.FULLY_CONNECTED, x, (24, 24), range(10), 0))
        return x

    layers = nodes_of(sped_up(stack), Op.FULLY_CONNECTED)
    assert [node.input(1).shape for node in layers] == [(16, 24), (16, 16), (24, 16)]


def test_a_reshape_by_a_measured_batch_leaves_only_the_batch_open():
    def as_keras_reshapes(g):
        x = g.input((1, 6), shape_signature=(-1, 6))
        shape = g.do(Op.SHAPE, x, dtype=DType.INT32, out_type=int(DType.INT32))
        batch = g.do(Op.STRIDED_SLICE, shape, *map(g.ints, ([0], [1], [1])), shrink_axis_mask=1)
        return g.do(Op.RESHAPE, x, g.do(Op.PACK, batch, g.ints(2), g.ints(3), values_count=3))

    model = model_of(as_keras_reshapes)
    graph, sizes = model.subgraphs[0], ModelSizes(model).before(0)
    batch = sizes.of(graph.inputs[0])[0]
    assert isinstance(batch, Open) and sizes.of(graph.outputs[0]) == (batch, 2, 3)
