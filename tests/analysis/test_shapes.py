"""Inferred shapes against the real interpreter's, on models whose stored output shapes are wrong."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from delegatebench.analysis.prepare import prepare
from delegatebench.errors import ModelError
from delegatebench.model import DType, Op, Padding
from delegatebench.model.builder import GraphBuilder
from tests.support.control_flow import counted_loop


def runtime_shapes(model, shape):
    """Every tensor's shape with input 0 resized, or None if the runtime refuses that."""
    interpreter = Interpreter(
        model_content=bytes(model.source.content),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.resize_tensor_input(model.subgraphs[0].inputs[0].index, shape)
    try:
        interpreter.allocate_tensors()
    except RuntimeError:
        return None
    shapes = {detail["index"]: tuple(detail["shape"]) for detail in interpreter.get_tensor_details()}
    return [shapes[tensor.index] for tensor in model.subgraphs[0].tensors]


def inferred_shapes(model, shape):
    return [tensor.shape for tensor in prepare(model, 0, {0: shape}).model.subgraphs[0].tensors]


def ones(*shape):
    return np.ones(shape, np.float32)


def cases(rng):
    """Op, operands ("x" is the input), options, and optionally the outputs' types."""

    def pick(low, high):
        return int(rng.integers(low, high, endpoint=True))

    window = {"padding": Padding(pick(0, 1)), "stride_h": pick(1, 3), "stride_w": pick(1, 3)}
    dilated = {**window, "dilation_h_factor": pick(1, 2), "dilation_w_factor": pick(1, 2)}
    axis, paddings = pick(-4, 3), rng.integers(0, 2, (4, 2)).tolist()
    floats = [DType.FLOAT32] * 2
    return [
        (Op.CONV_2D, ["x", ones(6, pick(1, 2), pick(1, 2), 2 * pick(1, 2)), ones(6)], dilated),
        (Op.DEPTHWISE_CONV_2D, ["x", ones(1, 2, 2, 8), ones(8)], {**dilated, "depth_multiplier": 2}),
        (Op.MAX_POOL_2D, ["x"], {**window, "filter_height": pick(1, 3), "filter_width": pick(1, 3)}),
        (Op.FULLY_CONNECTED, ["x", ones(5, 4), None], {"keep_num_dims": bool(pick(0, 1))}),
        (Op.BATCH_MATMUL, ["x", ones(7, 4)], {"adj_y": True}),
        (Op.BATCH_MATMUL, ["x", "x"], {"adj_x": True}),
        (Op.ADD, ["x", ones(pick(1, 2), 1, 1, 4)], {}),
        (Op.MEAN, ["x", [axis, pick(0, 3)]], {"keep_dims": bool(pick(0, 1))}),
        (Op.ARG_MAX, ["x", axis], {"output_type": int(DType.INT32)}, [DType.INT32]),
        (Op.RESHAPE, ["x", [pick(1, 5), -1]], {}),
        (Op.SQUEEZE, ["x"], {"squeeze_dims": [0] * pick(0, 1)}),
        (Op.EXPAND_DIMS, ["x", pick(-5, 4)], {}),
        (Op.TRANSPOSE, ["x", rng.permutation(4).tolist()], {}),
        (Op.CONCATENATION, ["x", "x"], {"axis": axis}),
        (Op.PACK, ["x", "x"], {"axis": pick(-5, 4), "values_count": 2}),
        (Op.UNPACK, ["x"], {"axis": -1, "num": 4}, floats * 2),
        (Op.SPLIT, [axis, "x"], {"num_splits": 2}, floats),
        (Op.SPLIT_V, ["x", [-1, 1], axis], {"num_splits": 2}, floats),
        (Op.SLICE, ["x", [0, 1, pick(0, 2), 0], [1, -1, 1, -1]], {}),
        (
            Op.STRIDED_SLICE,
            ["x", [0, pick(-3, 2), pick(-9, 9)], [1, pick(-9, 9), pick(-9, 9)], [1, pick(1, 3), -pick(1, 2)]],
            {
                "begin_mask": pick(0, 7),
                "end_mask": pick(0, 7),
                "ellipsis_mask": 2 * pick(0, 2),
                "new_axis_mask": 2 * pick(0, 3),
                "shrink_axis_mask": pick(0, 1),
            },
        ),
        (Op.PAD, ["x", paddings], {}),
        (Op.TILE, ["x", [1, pick(1, 3), 2, 1]], {}),
        (Op.GATHER, ["x", [[0, 0, 0]]], {"axis": axis}),
        (Op.GATHER_ND, ["x", [[0] * pick(1, 4)] * 3], {}),
        (Op.SPACE_TO_DEPTH, ["x"], {"block_size": 2}),
        (Op.DEPTH_TO_SPACE, ["x"], {"block_size": 2}),
        (Op.SPACE_TO_BATCH_ND, ["x", [2, 1], paddings[:2]], {}),
        (Op.BATCH_TO_SPACE_ND, ["x", [2, 1], paddings[:2]], {}),
        (Op.RESIZE_BILINEAR, ["x", [pick(1, 9), pick(1, 9)]], {}),
        (Op.TOPK_V2, ["x", pick(1, 5)], {}, [DType.FLOAT32, DType.INT32]),
        (Op.MATRIX_DIAG, ["x"], {}),
        (Op.RFFT2D, ["x", [4, 8]], {}, [DType.COMPLEX64]),
        (Op.BITCAST, ["x"], {}, [DType.INT8]),
        (Op.RANGE, [pick(0, 3), pick(3, 20), pick(1, 4)], {}, [DType.INT32]),
    ]


def single_op(op, operands, options, dtypes=(DType.FLOAT32,)):
    graph = GraphBuilder()
    x = graph.input([2, 6, 6, 4])
    inputs = [
        None if item is None else x if isinstance(item, str) else graph.constant(item) for item in operands
    ]
    outputs = [graph.tensor([], dtype) for dtype in dtypes]
    graph.node(op, inputs, outputs, **options)
    return graph.model(*outputs)


@pytest.mark.parametrize("seed", range(12))
def test_shapes_and_refusals_equal_the_runtimes(seed):
    rng = np.random.default_rng(seed)
    for case in cases(rng):
        model = single_op(*case)
        shape = (int(rng.integers(1, 4)), *rng.integers(3, 9, 2).tolist(), 4)
        expected = runtime_shapes(model, shape)
        if expected is None:
            try:
                assert prepare(model, 0, {0: shape}).notices, case  # The file itself is at fault.
            except ModelError as error:
                assert case[0].name in str(error)
        else:
            assert inferred_shapes(model, shape) == expected, (case, shape)


def test_shapes_follow_folded_values():
    graph = GraphBuilder()
    x = graph.input([2, 3, 4])
    shape = graph.op(Op.SHAPE, [x], [3], DType.INT32, out_type=int(DType.INT32))
    batch = graph.op(Op.STRIDED_SLICE, [shape, *(graph.constant([n]) for n in (0, 1, 1))], [1])
    target = graph.op(
        Op.CONCATENATION, [graph.op(Op.MUL, [batch, graph.constant([3])]), graph.constant([-1])], [2]
    )
    model = graph.model(graph.op(Op.RESHAPE, [x, target], [6, 4]))
    assert inferred_shapes(model, (5, 3, 7)) == runtime_shapes(model, (5, 3, 7))
    assert inferred_shapes(model, (5, 3, 7))[-1] == (15, 7)


def test_shapes_reach_loop_bodies():
    model = counted_loop()
    assert inferred_shapes(model, (7, 3)) == runtime_shapes(model, (7, 3))
    assert prepare(model, 0, {0: (7, 3)}).model.subgraphs[2].outputs[2].shape == (7, 3)


def test_transposed_convolution_has_a_fixed_size():
    model = single_op(
        Op.TRANSPOSE_CONV, [[2, 12, 12, 5], ones(5, 3, 3, 4), "x"], {"stride_h": 2, "stride_w": 2}
    )
    assert inferred_shapes(model, (2, 6, 6, 4)) == runtime_shapes(model, (2, 6, 6, 4))
    with pytest.raises(ModelError, match=r"TRANSPOSE_CONV.*\[6, 6\].*\[8, 6\]"):
        prepare(model, 0, {0: (2, 8, 6, 4)})
