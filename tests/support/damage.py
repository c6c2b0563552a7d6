"""A quantized model with one layer damaged at random."""

import numpy as np

from delegatebench.model import Op
from tests.support.quantizing import SCALE_KEEPERS, WEIGHTED, quantized


def damaged(model, ranges, rng):
    """The model, the node's index, and the cause that is true of it."""
    nodes = model.subgraphs[0].nodes
    cause = str(rng.choice(["clipping", "coarse_scale", "weights"]))
    if cause == "weights":
        node, share = rng.choice([node for node in nodes if node.op in WEIGHTED]), rng.uniform(0.2, 1)

        def noisy(weights):
            return weights + rng.normal(0, share * weights.std(), weights.shape).astype(np.float32)

        return quantized(model, ranges, rename=True, change_weights={node.index: noisy}), node.index, cause
    node = rng.choice([node for node in nodes if node.op not in (*SCALE_KEEPERS, Op.SOFTMAX)])
    factor = 1 / rng.uniform(4, 16) if cause == "clipping" else rng.uniform(16, 64)
    scaled = tuple(end * factor for end in ranges[node.output.index])
    return quantized(model, ranges | {node.output.index: scaled}, rename=True), node.index, cause
