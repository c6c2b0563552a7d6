"""Small models with what makes real ones hard to quantize, and a quantizer for them that starts no worker."""

import numpy as np

import delegatebench as db
from delegatebench.inputs.real_values import to_real, to_stored
from delegatebench.model import Activation, DType, Op, Padding
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.editing import with_outputs
from delegatebench.quantize.observations import Covariance, Values
from delegatebench.quantize.quantizer import Quantizer
from delegatebench.quantize.units import Units

SIDE, TOKENS, WIDTH, VOCABULARY = 12, 8, 32, 600
WINDOW = {"padding": Padding.SAME, "stride_h": 1, "stride_w": 1}


def pictures(count, seed=0):
    """Neighbouring pixels are alike, as in a photo."""
    noise = np.random.default_rng(seed).normal(size=(count, 1, SIDE, SIDE, 3))
    return [[each] for each in (noise.cumsum(2).cumsum(3) / SIDE).astype(np.float32)]


def sentences(count, seed=0):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(2, TOKENS, count)
    return [
        [rng.integers(VOCABULARY, size=TOKENS, dtype=np.int32), np.arange(TOKENS)[None] < length]
        for length in lengths
    ]


def uneven_block(activation="relu", *, residual=False, half=False):
    """The stem's channels differ 40 times in size, and the depthwise layer after it evens them out."""
    graph, rng, gains = GraphBuilder(), np.random.default_rng(0), np.geomspace(0.05, 2, 8)

    def layer(op, source, name, weights, **options):
        channels = weights.shape[3 if op is Op.DEPTHWISE_CONV_2D else 0]
        stored = graph.constant(weights, DType.FLOAT16 if half else DType.FLOAT32, name=f"{name}/weights")
        if half:
            stored = graph.op(Op.DEQUANTIZE, [stored], dtype=DType.FLOAT32, version=3)
        inputs = [source, stored, graph.constant(np.zeros(channels, np.float32))]
        return graph.op(op, inputs, (1, SIDE, SIDE, channels), name=name, **WINDOW | options)

    fused = Activation.RELU if activation == "relu" else Activation.NONE
    weights = rng.normal(0, 0.4, (8, 3, 3, 3)) * gains[:, None, None, None]
    stem = layer(
        Op.CONV_2D,
        graph.input((1, SIDE, SIDE, 3), name="image"),
        "stem",
        weights,
        fused_activation_function=fused,
    )
    if activation == "hard_swish":
        stem = graph.op(Op.HARD_SWISH, [stem], name="stem/act")
    elif activation == "silu":
        stem = graph.op(Op.MUL, [stem, graph.op(Op.LOGISTIC, [stem])], name="stem/act")
    block = layer(
        Op.DEPTHWISE_CONV_2D, stem, "depthwise", rng.normal(size=(1, 3, 3, 8)) / gains, depth_multiplier=1
    )
    block = layer(Op.CONV_2D, block, "project", rng.normal(0, 0.3, (8, 1, 1, 8)))
    if residual:
        block = graph.op(Op.ADD, [block, stem], name="sum")
    return graph.model(layer(Op.CONV_2D, block, "head", rng.normal(0, 0.1, (16, 3, 3, 8))))


def masked_attention(table=Op.EMBEDDING_LOOKUP):
    """One channel of the embeddings is an outlier, and padded tokens are masked with -inf."""
    graph, rng, gains = GraphBuilder(), np.random.default_rng(0), np.r_[30, np.ones(WIDTH - 1)]
    ids, is_real = (
        graph.input((TOKENS,), DType.INT32, name="ids"),
        graph.input((1, TOKENS), DType.BOOL, name="mask"),
    )
    rows = graph.constant(rng.normal(size=(VOCABULARY, WIDTH)).astype(np.float32), name="table")
    inputs = [ids, rows] if table is Op.EMBEDDING_LOOKUP else [rows, ids]
    tokens = graph.op(table, inputs, (TOKENS, WIDTH), DType.FLOAT32, name="embedding")
    tokens = graph.op(Op.MUL, [tokens, graph.constant(gains.astype(np.float32))], name="scaled")

    def dense(source, name, gains=1):
        weights = graph.constant(
            (rng.normal(0, 0.15, (WIDTH, WIDTH)) / gains).astype(np.float32), name=f"{name}/w"
        )
        return graph.op(Op.FULLY_CONNECTED, [source, weights, None], name=name)

    query, key, value = (dense(tokens, name, gains) for name in ("query", "key", "value"))
    scores = graph.op(Op.BATCH_MATMUL, [query, key], (TOKENS, TOKENS), name="scores", adj_y=True)
    ends = [graph.constant([each]) for each in (0.0, -np.inf)]
    mask = graph.op(Op.SELECT_V2, [is_real, *ends], dtype=DType.FLOAT32, name="bias")
    weights = graph.op(
        Op.SOFTMAX, [graph.op(Op.ADD, [scores, mask], name="masked")], name="weights", beta=1.0
    )
    return graph.model(
        dense(graph.op(Op.BATCH_MATMUL, [weights, value], (TOKENS, WIDTH), name="mixed"), "out")
    )


def outputs(model, samples, backend="xnnpack"):
    """Of the real runtime, in real values: for each sample, a list."""
    graph = model.subgraphs[0]
    with db.Session(model, db.load_config(backend), engine="litert") as session:
        found = (session.run(list(map(to_stored, sample, graph.inputs))) for sample in samples)
        return [list(map(to_real, each, graph.outputs)) for each in found]


def error(model, original, samples, backend="xnnpack"):
    """The first output's squared error, as a share of its squares."""
    got, want = (
        np.array([each[0] for each in outputs(side, samples, backend)]) for side in (model, original)
    )
    return float(np.square(got - want).sum() / np.square(want).sum())


def quantizer(model, samples, *, is_whole=False, compensates=False, **methods):
    graph = model.subgraphs[0]
    units = Units(graph, is_whole)
    shown = [each for each in units.watched if each not in graph.inputs]
    seen = dict(zip(shown, zip(*outputs(with_outputs(model, 0, shown), samples), strict=True), strict=True))
    seen |= zip(graph.inputs, zip(*samples, strict=True), strict=True)
    values = {each.index: Values(each.shape[-1], keeps_rows=True) for each in units.watched}
    covariances = {each: Covariance(each) for each in units.layers if compensates and each.mixes_channels}
    for tensor in units.watched:
        for value in seen[tensor]:
            values[tensor.index].add(value)
    for layer, covariance in covariances.items():
        for value in seen[layer.source]:
            covariance.add(value)
    return Quantizer(model, units, values, covariances, **methods)
