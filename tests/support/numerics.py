"""Small layers, and running them as a delegate would."""

import numpy as np

import delegatebench as db
from delegatebench.model import Activation, DType, Op, Padding
from delegatebench.model.builder import GraphBuilder

_SAME = {"stride_h": 1, "stride_w": 1, "padding": Padding.SAME}
_STRIDED = _SAME | {"stride_h": 2, "stride_w": 2}
_RELU6 = {"fused_activation_function": Activation.RELU6}
_IMAGE = (2, 9, 8, 6)

# The op, the shapes of its operands and of its output, and its options.
LAYERS = {
    "conv": (Op.CONV_2D, [_IMAGE, (5, 3, 3, 6), (5,)], (2, 5, 4, 5), _STRIDED | _RELU6),
    "grouped": (Op.CONV_2D, [_IMAGE, (4, 3, 3, 3), (4,)], (2, 9, 8, 4), _SAME | {"dilation_h_factor": 2}),
    "depthwise": (
        Op.DEPTHWISE_CONV_2D,
        [_IMAGE, (1, 3, 3, 6), (6,)],
        _IMAGE,
        _SAME | {"depth_multiplier": 1},
    ),
    "depthwise_5x5": (
        Op.DEPTHWISE_CONV_2D,
        [_IMAGE, (1, 5, 5, 6), (6,)],
        (2, 5, 4, 6),
        _STRIDED | _RELU6 | {"depth_multiplier": 1},
    ),
    "depthwise_7x7": (
        Op.DEPTHWISE_CONV_2D,
        [_IMAGE, (1, 7, 7, 6), (6,)],
        _IMAGE,
        _SAME | {"depth_multiplier": 1},
    ),
    "multiplier": (
        Op.DEPTHWISE_CONV_2D,
        [(1, 9, 8, 1), (1, 3, 3, 4), (4,)],
        (1, 9, 8, 4),
        _SAME | {"depth_multiplier": 4},
    ),
    "transposed": (Op.TRANSPOSE_CONV, [_IMAGE, (4, 3, 3, 6), (4,)], (2, 18, 16, 4), _STRIDED),
    "dense": (Op.FULLY_CONNECTED, [(8, 130), (32, 130), (32,)], (8, 32), {}),
    "matmul": (Op.BATCH_MATMUL, [(2, 8, 30), (2, 16, 30)], (2, 8, 16), {"adj_y": True}),
    "pool": (Op.AVERAGE_POOL_2D, [_IMAGE], (2, 5, 4, 6), _STRIDED | {"filter_height": 5, "filter_width": 4}),
    "mul": (Op.MUL, [_IMAGE, (6,)], _IMAGE, {}),
}


def layer(name, draw):
    """The model and its inputs. `draw` gives values for a shape."""
    op, shapes, shape, options = LAYERS[name]
    graph, values = GraphBuilder(), [np.float32(draw(extents)) for extents in shapes]
    given = 2 if op is Op.BATCH_MATMUL else 1
    operands = [*map(graph.input, shapes[:given]), *map(graph.constant, values[given:])]
    if op is Op.TRANSPOSE_CONV:
        operands[:2] = graph.constant(shape), operands[1], operands[0]
    return graph.model(graph.op(op, operands, shape, DType.FLOAT32, **options)), values[:given]


def sum_model(shape=(1, 112, 112, 4), times=None):
    graph = GraphBuilder()
    total = graph.op(Op.SUM, [graph.input(shape), graph.constant([1, 2])], [1, 1, 1, 4], keep_dims=True)
    return graph.model(total if times is None else graph.op(Op.MUL, [total, graph.constant([times])]))


def dot_model(weights):
    graph = GraphBuilder()
    operands = [graph.input([1, len(weights)]), graph.constant(np.float32([weights])), None]
    return graph.model(graph.op(Op.FULLY_CONNECTED, operands, [1, 1]))


def output_of(model, inputs, backend, engine="numpy", partitioning=None, **options):
    config = db.load_config({"backend": backend, "options": options, "partitioning": partitioning or {}})
    with db.Session(model, config, engine=engine) as session:
        return session.run(inputs)[0]
