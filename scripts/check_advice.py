"""Runs every kind of command that `accuracy` prints for ai-edge-quantizer against that quantizer.

Usage: python -m scripts.check_advice QUANTIZER_PYTHON [--follow MODEL REFERENCE DATA.npz TEST.npz]

Each command is given for each node of a model with every op that it names. It must be accepted, do to those
nodes what it says, leave the other layers alone, and give a file that LiteRT runs.

With --follow, it takes a model of the stock static int8 recipe instead, and follows the report's main fix,
then all the layers' fixes. Each must reach a similarity of 0.95 on TEST, with 90% of the MACs in int8.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import delegatebench as db
from delegatebench.analysis.costs import node_macs
from delegatebench.analysis.schemes import LAYERS, Scheme, layer_scheme
from delegatebench.config.binding import Binding
from delegatebench.inputs.real_values import to_real, to_stored
from delegatebench.model import DType, Op, Padding, Signature
from delegatebench.model.builder import GraphBuilder, assemble
from delegatebench.model.entry import Entry
from delegatebench.model.writer import save_model
from delegatebench.verify.fidelity.advice import WEIGHTED_OPS, Adviser, Remedy
from delegatebench.verify.fidelity.ranges import holders
from delegatebench.verify.fidelity.weights import node_weights

LEAST_SIMILARITY, LEAST_INT8_SHARE = 0.95, 0.9
STATIC = Scheme(kind="full-integer", activations="int8", weights="int8")
# For each scheme: the method that asks for it, and the bits of its activations.
SCHEMES = {
    STATIC: ("add_static_config", "8, "),
    Scheme(kind="full-integer", activations="int16", weights="int8"): ("add_static_config", "16, "),
    Scheme(kind="dynamic-range", activations="float32", weights="int8"): ("add_dynamic_config", ""),
    Scheme(kind="weight-only", activations="float32", weights="int8"): ("add_weight_only_config", ""),
}


@dataclass(frozen=True)
class Trial:
    title: str
    start: str  # The recipe that the advice is added to.
    advice: Remedy
    holds: Callable  # Of the quantized graph.
    spared: tuple = ()  # The names of the layers that must stay as `start` leaves them.


def every_op():
    """Names are as awkward as PyTorch's: long, with dots and semicolons, and each the start of another."""
    graph, rng = GraphBuilder(), np.random.default_rng(0)

    def weights(*shape):
        return graph.constant(rng.normal(0, 0.3, shape).astype(np.float32))

    def op(kind, inputs, shape=None, dtype=None, **options):
        block, count = divmod(len(graph.nodes), 3)
        name = f"pkg.Net/pkg.Block_{block * 9 + 1}/torch.nn.Linear_fc[0]+(x);{count or ''}"
        return graph.op(kind, inputs, shape, dtype, name=name, **options)

    x, ids, mask = graph.input([1, 4, 4, 8]), graph.input([1], DType.INT32), graph.input([1, 8], DType.BOOL)
    window = {"stride_h": 1, "stride_w": 1, "padding": Padding.SAME}
    y = op(Op.CONV_2D, [x, weights(8, 3, 3, 8), weights(8)], **window)
    y = op(Op.DEPTHWISE_CONV_2D, [y, weights(1, 3, 3, 8), weights(8)], depth_multiplier=1, **window)
    y = op(Op.TRANSPOSE_CONV, [graph.constant(y.shape), weights(8, 3, 3, 8), y], y.shape, y.dtype, **window)
    y = op(
        Op.PADV2, [y, graph.constant([[0, 0], [0, 1], [0, 1], [0, 0]]), graph.constant(-255.0)], [1, 5, 5, 8]
    )
    pool = {"filter_height": 2, "filter_width": 2, "padding": Padding.VALID}
    y = op(Op.MAX_POOL_2D, [y], [1, 4, 4, 8], **window | pool)
    y = op(Op.RESHAPE, [y, graph.constant([16, 8])], [16, 8])
    y = op(Op.GELU, [op(Op.FULLY_CONNECTED, [y, weights(8, 8), weights(8)])])
    y = op(Op.ADD, [y, op(Op.EMBEDDING_LOOKUP, [ids, weights(5, 8)], [1, 8], DType.FLOAT32)])
    y = op(Op.BATCH_MATMUL, [y, weights(8, 8)])
    variance = op(Op.MEAN, [op(Op.MUL, [y, y]), graph.constant([1])], [16, 1], keep_dims=True)
    y = op(Op.MUL, [y, op(Op.RSQRT, [op(Op.ADD, [variance, graph.constant(0.1)])])])
    added = op(Op.SELECT_V2, [mask, graph.constant(0.0), graph.constant(-np.inf)], dtype=DType.FLOAT32)
    y = op(Op.SOFTMAX, [op(Op.ADD, [y, added])], beta=1.0)
    y = op(Op.FULLY_CONNECTED, [y, weights(8, 8), weights(8)])
    inputs = {"x": x.index, "ids": ids.index, "mask": mask.index}
    data = {"x": rng.normal(size=(2, 4, 4, 8)).astype(np.float32), "ids": np.int32([1, 3])}
    model = assemble([graph.subgraph(y)], [Signature("serving_default", 0, inputs, {"y": y.index})])
    return model, data | {"mask": np.arange(8) < np.array([[3], [6]])}


def named(graph, node):
    return next(each for each in graph.nodes if each.name == node.name)


def weights_of(graph, node):
    return max(
        (each.tensor for each in node_weights(graph, named(graph, node)).values()), key=lambda t: t.size
    )


def are_float(nodes, graph):
    return not any(
        t.scale for node in nodes for t in (named(graph, node).output, named(graph, node).input(0))
    )


def has_good_weights(node, scheme, graph):
    stored, ours = weights_of(graph, node), named(graph, node)
    found = layer_scheme(graph, ours)
    return stored.dtype is DType.INT8 and stored.quantization.per_channel and found in (None, scheme)


def is_unquantized(node, graph):
    return are_float([node], graph) and not weights_of(graph, node).quantization


def all_have(scheme, graph):
    return {layer_scheme(graph, node) for node in graph.nodes} - {None} == {scheme}


def trials(model):
    graph = model.subgraphs[0]
    adviser, layers = (
        Adviser("ai-edge-quantizer", model, graph),
        [n for n in graph.nodes if n.op in WEIGHTED_OPS],
    )
    _, _, dynamic, weight_only = SCHEMES

    def besides(*nodes):
        return tuple(layer.name for layer in layers if layer not in nodes)

    for scheme, (method, bits) in SCHEMES.items():
        stock, coarse = (f'qt.{method}(".*", "*", {bits}{rest})' for rest in ("8", "4"))
        shared = f'qt.{method}(".*", "*", {bits}8, recipe.qtyping.QuantGranularity.TENSORWISE)'
        kind = f"{scheme.kind} with {scheme.activations}"
        yield Trial(
            f"{kind}: 8-bit recipe", coarse, adviser.eight_bit_recipe(scheme), partial(all_have, scheme)
        )
        for node in layers:
            holds, others = partial(has_good_weights, node, scheme), besides(node)
            yield Trial(
                f"{kind}: per channel, {node}", shared, adviser.per_channel(node, scheme), holds, others
            )
            yield Trial(
                f"{kind}: 8 bits, {node}", coarse, adviser.eight_bit_weights(node, scheme), holds, others
            )
            holds = partial(is_unquantized, node)
            yield Trial(f"{kind}: float, {node}", stock, adviser.float_node(node, scheme), holds, others)
            if scheme is dynamic:
                holds = partial(has_good_weights, node, weight_only)
                yield Trial(f"{kind}: float inputs, {node}", stock, adviser.float_inputs(node), holds, others)
        if scheme.kind != "full-integer":
            continue
        yield Trial(f"{kind}: dynamic range", stock, adviser.dynamic_range(), partial(all_have, dynamic))
        for tensor in (graph.inputs[0], *(node.output for node in graph.nodes)):
            nodes, advice = holders(graph, tensor), adviser.float_tensor(tensor, scheme)
            holds = partial(are_float, nodes)
            yield Trial(f"{kind}: float tensor {tensor.name}", stock, advice, holds, besides(*nodes))
        masking = graph.nodes[-4:-1]
        advice = adviser.float_mask(masking[0].output, scheme)
        yield Trial(f"{kind}: mask", stock, advice, partial(are_float, masking), besides())


def quantize(python, folder, model, data, recipes):
    """For each list of commands, the model, or else the quantizer's error."""
    paths = [folder / f"{number}.tflite" for number in range(len(recipes))]
    jobs = [
        {"model": str(model), "data": str(data), "commands": commands, "output": str(path)}
        for commands, path in zip(recipes, paths, strict=True)
    ]
    (folder / "jobs.json").write_text(json.dumps(jobs))
    follower = Path(__file__).with_name("follow_advice.py")
    done = subprocess.run(
        [python, follower, folder / "jobs.json"], capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr)
    return [
        db.load_model(path) if path.exists() else path.with_suffix(".error").read_text() for path in paths
    ]


def outputs(model, data):
    entry, rows = Entry.of(model), []
    with db.Session(model, db.load_config("xnnpack"), "litert") as session:
        for index in range(len(data[entry.input_names[0]])):
            named_inputs = zip(entry.input_names, entry.subgraph.inputs, strict=True)
            inputs = [to_stored(data[name][index : index + 1], tensor) for name, tensor in named_inputs]
            rows.append(to_real(session.run(inputs)[0], entry.subgraph.outputs[0]).ravel())
    return np.array(rows, np.float64)


def fault(trial, result, start, original, data):
    if isinstance(result, str):
        return f"refused: {result}"
    graph, before = result.subgraphs[0], start.subgraphs[0]
    if not trial.advice.commands or not trial.holds(graph):
        return "ignored"
    for node in original.subgraphs[0].nodes:
        if node.name in trial.spared:
            now, was = (weights_of(each, node) for each in (graph, before))
            if (now.dtype, bool(now.scale)) != (was.dtype, bool(was.scale)):
                return f"it also changed {node}"
    try:
        outputs(result, data)
    except db.DelegateBenchError as error:
        return f"does not run: {error}"
    return None


def check_commands(python, folder):
    model, data = every_op()
    save_model(model, folder / "float.tflite")
    np.savez(folder / "data.npz", **data)
    listed = list(trials(model))
    starts = list(dict.fromkeys(trial.start for trial in listed))
    recipes = [*([start] for start in starts), *([trial.start, *trial.advice.commands] for trial in listed)]
    results = quantize(python, folder, folder / "float.tflite", folder / "data.npz", recipes)
    failed = 0
    for trial, result in zip(listed, results[len(starts) :], strict=True):
        if found := fault(trial, result, results[starts.index(trial.start)], model, data):
            print(f"{trial.title}: {found}")
            failed += 1
    print(f"{len(listed) - failed} of {len(listed)} pieces of advice did what they say.")
    return not failed


def similarity(got, wanted):
    """The mean cosine. Two logits are one score, which is compared over the whole set."""
    if wanted.shape[1] == 2:
        got, wanted = (each[:, 1] - each[:, 0] for each in (got, wanted))
        return 1 - np.mean((got - wanted) ** 2) / wanted.var() / 2
    return np.mean((got * wanted).sum(1) / np.linalg.norm(got, axis=1) / np.linalg.norm(wanted, axis=1))


def int8_share(model):
    prepared, total, in_int8 = Binding(model, db.load_config("cpu")).prepared, 0, 0
    for node in prepared.model.subgraphs[0].nodes:
        macs = node_macs(prepared, 0, node) or 0
        total += macs
        in_int8 += macs if node.op in LAYERS and node.input(1).dtype is DType.INT8 else 0
    return in_int8 / total


def check_following(python, folder, model, reference, data, test):
    report = db.accuracy(model, "xnnpack", reference=reference, data=data)
    fixes = {"the layers' fixes": [command for layer in report.layers for command in layer.commands]}
    if report.diagnosis:
        fixes = {"the main fix": report.diagnosis.commands} | fixes
    stock = "qt.load_quantization_recipe(recipe.static_wi8_ai8())"
    results = quantize(python, folder, reference, data, [[stock, *commands] for commands in fixes.values()])
    samples, passed = dict(np.load(test)), True
    wanted = outputs(db.load_model(reference), samples)
    for title, result in zip(fixes, results, strict=True):
        if isinstance(result, str):
            sys.exit(f"{title}: refused: {result}")
        near, share = similarity(outputs(result, samples), wanted), int8_share(result)
        print(f"With {title}: a similarity of {near:.4f}, with {share:.1%} of the MACs in int8.")
        passed &= near >= LEAST_SIMILARITY and share >= LEAST_INT8_SHARE
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--follow", nargs=4, metavar=("MODEL", "REFERENCE", "DATA", "TEST"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.follow:
            return check_following(arguments.python, Path(folder), *arguments.follow)
        return check_commands(arguments.python, Path(folder))


if __name__ == "__main__":
    sys.exit(not main())
