"""Small float networks: a CNN that has learnt to tell shapes apart, and a transformer block."""

from functools import cache

import numpy as np

import delegatebench as db
from delegatebench.model import Activation, Op, Padding
from delegatebench.model.builder import GraphBuilder

SHAPES = ("bar", "box", "cross", "pole", "saltire", "slope")
SIDE, TOKENS, WIDTH = 16, 8, 32


def shapes(count, seed=0):
    """Noisy grey images in 0..1, and their classes."""
    rng = np.random.default_rng(seed)
    labels, images = np.arange(count) % len(SHAPES), []
    for label in labels:
        y, x = np.indices((SIDE, SIDE)) - rng.integers(6, 10, (2, 1, 1))
        reach = np.maximum(abs(x), abs(y))
        lines = [y == 0, reach == 3, (x == 0) | (y == 0), x == 0, abs(x) == abs(y), x == y][label]
        images.append((lines & (reach <= 4)) * rng.uniform(0.3, 0.7) + rng.uniform(0, 0.3, (SIDE, SIDE)))
    return np.array(images, np.float32)[..., None], labels


def sequences(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, TOKENS, WIDTH)).astype(np.float32)


def _weighted(graph, rng, op, source, name, weights_shape, shape, **options):
    fan_in = 9 if op is Op.DEPTHWISE_CONV_2D else np.prod(weights_shape[1:])
    weights = graph.constant(rng.normal(0, (1.5 / fan_in) ** 0.5, weights_shape).astype(np.float32))
    bias = graph.constant(rng.normal(0, 0.05, shape[-1]).astype(np.float32))
    return graph.op(op, [source, weights, bias], shape, name=name, **options)


@cache
def cnn(seed=0):
    """Its convolutions are random, and its last layer is fitted by ridge regression."""
    graph, rng = GraphBuilder(), np.random.default_rng(seed)
    window = {"padding": Padding.SAME, "stride_h": 1, "stride_w": 1}

    def conv(source, name, filters, size, activation=Activation.RELU):
        shape, kernel = (*source.shape[:3], filters), (filters, size, size, source.shape[3])
        return _weighted(
            graph,
            rng,
            Op.CONV_2D,
            source,
            name,
            kernel,
            shape,
            fused_activation_function=activation,
            **window,
        )

    def pool(source, name, size):
        side = source.shape[1] // size
        sizes = {"stride_h": size, "stride_w": size, "filter_height": size, "filter_width": size}
        return graph.op(Op.MAX_POOL_2D, [source], (1, side, side, source.shape[3]), name=name, **sizes)

    stem = pool(conv(graph.input((1, SIDE, SIDE, 1), name="image"), "stem", 24, 3), "stem/pool", 2)
    block = _weighted(
        graph,
        rng,
        Op.DEPTHWISE_CONV_2D,
        stem,
        "block/depthwise",
        (1, 3, 3, 24),
        stem.shape,
        depth_multiplier=1,
        **window,
    )
    joined = graph.op(Op.ADD, [stem, conv(block, "block/project", 24, 1, Activation.NONE)], name="block/add")
    pooled = pool(conv(joined, "head/conv", 64, 3), "head/pool", 8)
    features = graph.op(Op.RESHAPE, [pooled, graph.constant([1, 64])], (1, 64), name="head/flatten")
    images, labels = shapes(300, seed=99)
    with db.Session(graph.model(features), db.load_config("cpu")) as session:
        seen = np.concatenate([session.run([image[None]])[0] for image in images]).astype(np.float64)
    centred, wanted = seen - seen.mean(0), 8 * (np.eye(len(SHAPES))[labels] - 1 / len(SHAPES))
    weights = np.linalg.solve(centred.T @ centred + np.eye(64), centred.T @ wanted).T
    fitted = [graph.constant(part.astype(np.float32)) for part in (weights, -weights @ seen.mean(0))]
    logits = graph.op(Op.FULLY_CONNECTED, [features, *fitted], (1, len(SHAPES)), name="head/logits")
    return graph.model(graph.op(Op.SOFTMAX, [logits], name="scores", beta=1.0))


@cache
def transformer(seed=0):
    graph, rng = GraphBuilder(), np.random.default_rng(seed)

    def dense(source, name, width=WIDTH):
        kernel, shape = (width, source.shape[2]), (1, TOKENS, width)
        return _weighted(graph, rng, Op.FULLY_CONNECTED, source, name, kernel, shape, keep_num_dims=True)

    def norm(source, name):
        def mean(values, part):
            axis = graph.constant([2])
            return graph.op(Op.MEAN, [values, axis], (1, TOKENS, 1), name=f"{name}/{part}", keep_dims=True)

        centred = graph.op(Op.SUB, [source, mean(source, "mean")], name=f"{name}/centred")
        variance = mean(graph.op(Op.MUL, [centred, centred], name=f"{name}/square"), "variance")
        gain = graph.op(Op.RSQRT, [variance], name=f"{name}/gain")
        return graph.op(Op.MUL, [centred, gain], name=name)

    tokens = graph.input((1, TOKENS, WIDTH), name="tokens")
    query, key, value = (dense(tokens, name) for name in ("query", "key", "value"))
    scores = graph.op(Op.BATCH_MATMUL, [query, key], (1, TOKENS, TOKENS), name="scores", adj_y=True)
    attention = graph.op(Op.SOFTMAX, [scores], name="attention", beta=WIDTH**-0.5)
    mixed = dense(graph.op(Op.BATCH_MATMUL, [attention, value], tokens.shape, name="mixed"), "out")
    hidden = norm(graph.op(Op.ADD, [tokens, mixed], name="residual"), "norm")
    wide = graph.op(Op.GELU, [dense(hidden, "up", 2 * WIDTH)], name="gelu")
    return graph.model(graph.op(Op.ADD, [hidden, dense(wide, "down")], name="result"))
