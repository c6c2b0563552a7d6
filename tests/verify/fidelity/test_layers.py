from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import delegatebench as db
from delegatebench.analysis.schemes import schemes
from delegatebench.config.binding import Binding
from delegatebench.evaluate.quantization import accuracy_on_samples
from delegatebench.evaluate.subject import Subject
from delegatebench.inputs.data.dataset import open_data
from delegatebench.model import Activation, Op, Quantization, Signature
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.editing import with_subgraph
from delegatebench.verify.fidelity.advice import Adviser, quantizer_of
from delegatebench.verify.fidelity.classes import paired_accuracy
from delegatebench.verify.fidelity.weights import have_same_weights
from tests.support.accuracy import cnn_ranges
from tests.support.damage import damaged
from tests.support.faults import InProcessTarget
from tests.support.networks import cnn, sequences, shapes, transformer
from tests.support.quantizing import calibrate, quantized

XNNPACK = db.load_config("xnnpack")
NETWORKS = {"cnn": (cnn, shapes(12)[0]), "transformer": (transformer, sequences(12))}


@pytest.fixture
def measure(tmp_path):
    def measured(model, reference, samples):
        np.save(tmp_path / "x.npy", samples)
        with open_data(str(tmp_path / "x.npy")) as dataset:
            return accuracy_on_samples(
                Subject.of(InProcessTarget(("numpy",)), model, XNNPACK), reference, dataset, None, True
            )

    return measured


def node_named(model, name):
    return next(node for node in model.subgraphs[0].nodes if node.name == name)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("network", NETWORKS)
def test_the_damaged_layer_ranks_first_with_its_cause(measure, network, seed):
    build, samples = NETWORKS[network]
    model, node, cause = damaged(build(), calibrate(build(), samples), np.random.default_rng(seed))
    worst = measure(model, build(), samples).layers[0]
    assert (worst.node, worst.cause) == (node, cause)
    assert worst.fix


def test_later_layers_inherit_an_error_without_owning_it(measure):
    broken = node_named(cnn(), "stem")
    model = quantized(cnn(), cnn_ranges(), change_weights={broken.index: np.negative})
    last = next(layer for layer in measure(model, cnn(), shapes(6)[0]).layers if layer.name == "head/conv")
    assert last.own_error < 0.05 < 0.3 < last.total_error


def test_the_share_that_is_clipped_is_counted(measure):
    graph = GraphBuilder()
    source = graph.input((1, 100))
    reference = graph.model(graph.op(Op.ADD, [source, source]))
    model = quantized(reference, {0: (0, 1), 1: (0, 1)})
    (layer,) = measure(model, reference, np.linspace(0, 1, 100)[None]).layers
    assert (layer.cause, layer.clipped, layer.seen) == ("clipping", 0.5, (0, 2))
    assert layer.quantized == pytest.approx((0, 1))


@pytest.mark.parametrize("scheme", ["int8", "int16", "dynamic", "weight_only", "blockwise"])
def test_every_scheme_is_paired_without_names(measure, scheme):
    """The query, key and value layers differ only in their weights, and the key's are damaged."""
    samples, key = sequences(4), node_named(transformer(), "key").index
    options = {"scheme": scheme, "float_ends": True, "change_weights": {key: lambda weights: weights * 0.5}}
    ranges = calibrate(transformer(), samples)
    named, nameless = (
        measure(quantized(transformer(), ranges, rename=rename, **options), transformer(), samples)
        for rename in (False, True)
    )
    assert (named.layers[0].name, named.layers[0].cause) == ("key", "weights")
    assert named.layers[0].weights_error == pytest.approx(0.5, abs=0.02)
    assert [(each.node, each.own_error) for each in nameless.layers] == [
        (each.node, each.own_error) for each in named.layers
    ]
    assert (nameless.layers[0].paired_by, nameless.blame.unpaired_nodes) == ("structure", 0)


def test_a_quantized_model_has_no_error_against_itself(measure):
    model = quantized(cnn(), cnn_ranges(), float_ends=True)
    assert {layer.own_error for layer in measure(model, model, shapes(2)[0]).layers} == {0}


def test_a_folded_relu_and_a_reused_name_do_not_mislead(measure):
    weights = np.random.default_rng(0).normal(size=(2, 8, 8)).astype(np.float32)

    def build(names, is_fused):
        graph = GraphBuilder()
        value = graph.input((1, 8))
        for name, matrix in zip(names, weights, strict=True):
            activation = Activation.RELU if is_fused else Activation.NONE
            operands = [value, graph.constant(matrix), None]
            value = graph.op(Op.FULLY_CONNECTED, operands, name=name, fused_activation_function=activation)
            value = value if is_fused else graph.op(Op.RELU, [value])
        return graph.model(value)

    report = measure(build(["dense1", "dense"], True), build(["dense", "dense1"], False), weights[0])
    assert [layer.cause for layer in report.layers] == [None, None]


def test_an_outlier_in_a_dynamic_range_input_is_told_from_its_weights(measure):
    graph, samples = GraphBuilder(), sequences(4)[:, 0]
    weights = np.ones((4, 32), np.float32) * (np.arange(32) > 0)
    operands = [graph.input((1, 32)), graph.constant(weights), graph.constant(np.zeros(4, np.float32))]
    reference = graph.model(graph.op(Op.FULLY_CONNECTED, operands, (1, 4)))
    samples[:, 0] = 300
    (layer,) = measure(quantized(reference, scheme="dynamic"), reference, samples).layers
    assert (layer.cause, layer.at) == ("coarse_scale", "input")


def test_a_scale_that_was_edited_afterwards_is_blamed_and_not_its_reader(measure):
    model = quantized(cnn(), cnn_ranges())
    graph, node = model.subgraphs[0], node_named(model, "block/add")
    edited = replace(
        node.output, quantization=Quantization.of(node.output.scale * 30, node.output.zero_point)
    )
    tensors = tuple(edited if tensor is node.output else tensor for tensor in graph.tensors)
    report = measure(with_subgraph(model, replace(graph, tensors=tensors)), cnn(), shapes(6)[0])
    assert report.layers[0].node == node.index


def test_scores_that_share_a_scale_with_boxes_are_flagged(measure):
    graph = GraphBuilder()
    source = graph.input((1, 6, 20))
    gains = graph.constant(np.array([640] * 4 + [1] * 2, np.float32).reshape(1, 6, 1))
    reference, samples = (
        graph.model(graph.op(Op.MUL, [source, gains])),
        np.random.default_rng(0).random((3, 6, 20)),
    )
    (output,) = measure(quantized(reference, calibrate(reference, samples)), reference, samples).outputs
    assert (output.collapse.axis, output.collapse.channels) == (1, (4, 5))
    assert output.error < 0.01  # The boxes hide it from any overall figure.
    wide = quantized(reference, calibrate(reference, samples), scheme="int16")
    assert measure(wide, reference, samples).outputs[0].collapse is None


@pytest.mark.parametrize("scheme", ["int8", "int16", "dynamic", "weight_only", "blockwise"])
def test_quantized_weights_are_the_same_and_tuned_ones_are_not(scheme):
    def binding(**options):
        return Binding(quantized(transformer(), ranges, scheme=scheme, **options), XNNPACK)

    def tuned(weights):
        share = 0.3 if scheme == "blockwise" else 0.05
        return weights + np.random.default_rng(0).normal(0, share * weights.std(), weights.shape)

    ranges, original = calibrate(transformer(), sequences(2)), Binding(transformer(), XNNPACK)
    assert have_same_weights(binding(), original)
    assert not have_same_weights(binding(change_weights={0: tuned}), original)


def test_the_interval_of_a_paired_difference():
    """With so many samples it is Wald's: 0.04, give or take 1.96 * sqrt(236 - 64**2 / 1600) / 1600."""
    found = paired_accuracy(Counter({(1, 1): 794, (1, 0): 150, (0, 1): 86, (0, 0): 570}), "y")
    assert (found.model, found.reference, found.difference) == (0.59, 0.55, 0.04)
    assert found.interval == pytest.approx((0.0212, 0.0587), abs=1e-4)


def test_advice_is_in_the_words_of_the_quantizer():
    original = replace(cnn(), description="MLIR Converted.")
    converted = replace(quantized(cnn(), cnn_ranges(), rename=True), description="MLIR Converted.")
    exported = replace(
        converted,
        metadata={"keep_stablehlo_constant": memoryview(b"true")},
        signatures=(Signature("s", 0, {"args_0": 0}, {"output_0": 1}),),
    )
    edited = replace(quantized(cnn(), cnn_ranges()), description="MLIR Converted.")
    makers = [quantizer_of(model, original) for model in (edited, converted, exported, original)]
    assert makers == ["ai-edge-quantizer", "tensorflow", "litert-torch", None]
    node, scheme = node_named(original, "head/pool"), schemes(edited)[0]
    edge, tensorflow, torch = (Adviser(maker, original, original.subgraphs[0]) for maker in makers[:3])
    command = 'qt.update_quantization_recipe(r"head/.*pool;$", "*", algorithm_key="no_quantize")'
    assert edge.float_node(node, scheme).commands == torch.float_node(node, scheme).commands == (command,)
    assert "PT2E cannot" in torch.float_node(node, scheme).words
    assert 'denylisted_nodes=["head/pool"]' in str(tensorflow.float_node(node, scheme))
    assert "representative_dataset" not in str(torch.recalibrate())
