import numpy as np
import pytest

from delegatebench.errors import UnsupportedOpError
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder, assemble
from tests.support.reference import assert_matches_reference, numpy_session, random_inputs

ARITHMETIC = [Op.STABLEHLO_ADD, Op.STABLEHLO_MULTIPLY, Op.STABLEHLO_MAXIMUM, Op.STABLEHLO_MINIMUM]


def with_body(graph, output, op):
    body = GraphBuilder("body")
    operands = [body.input((), output.dtype), body.input((), output.dtype)]
    result = operands[1] if op is None else body.op(op, operands)
    return assemble([graph.subgraph(output), body.subgraph(result, index=1)])


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *((op, dtype) for op in ARITHMETIC for dtype in (DType.FLOAT32, DType.INT8, DType.INT64)),
        (Op.STABLEHLO_AND, DType.BOOL),
        (Op.STABLEHLO_AND, DType.INT32),
        (Op.STABLEHLO_SHIFT_LEFT, DType.INT16),
    ],
)
def test_elementwise(op, dtype):
    graph = GraphBuilder()
    model = graph.model(graph.op(op, [graph.input((3, 4), dtype), graph.input((3, 4), dtype)]))
    a, b = random_inputs(np.random.default_rng(0), model)
    assert_matches_reference(model, [a, b % 16 if op is Op.STABLEHLO_SHIFT_LEFT else b])


@pytest.mark.parametrize("seed", range(20))
def test_pad(seed):
    graph, rng = GraphBuilder(), np.random.default_rng(seed)
    shape, interior, (low, high) = rng.integers(5, 8, 3), rng.integers(0, 3, 3), rng.integers(-2, 4, (2, 3))
    options = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": interior}
    padded = shape + (shape - 1) * interior + low + high
    model = graph.model(graph.op(Op.STABLEHLO_PAD, [graph.input(shape), graph.input(())], padded, **options))
    assert_matches_reference(model, random_inputs(rng, model))


def windowed(rng, body):
    graph = GraphBuilder()
    names = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
    options = {name: rng.integers(1, 3, 3) for name in names} | {"padding": rng.integers(-1, 3, 6)}
    inputs = [graph.input((5, 6, 7)), graph.input(())]
    return with_body(
        graph, graph.op(Op.STABLEHLO_REDUCE_WINDOW, inputs, body_subgraph_index=1, **options), body
    )


@pytest.mark.parametrize("seed", range(16))
def test_stablehlo_reduce_window(seed):
    rng = np.random.default_rng(seed)
    model = windowed(rng, ARITHMETIC[seed % 4])
    assert_matches_reference(model, random_inputs(rng, model))


def test_unknown_body_is_named():
    with pytest.raises(UnsupportedOpError, match="body of SUB"):
        numpy_session(windowed(np.random.default_rng(0), Op.SUB))


@pytest.mark.parametrize("function", range(1, 7))
def test_reduce_window(function):
    graph, rng, dtype = (
        GraphBuilder(),
        np.random.default_rng(function),
        DType.BOOL if function > 4 else DType.INT32,
    )
    inputs = [graph.input((6, 7), dtype), graph.constant(function != 6, dtype)]
    inputs += [graph.constant(rng.integers(1, 3, 2, np.int64)) for _ in range(3)]
    model = graph.model(graph.op(Op.REDUCE_WINDOW, inputs, reduce_function=function))
    assert_matches_reference(model, random_inputs(rng, model))


# Index shape, its vector axis, the operand axes it addresses, and the result's window axes.
LAYOUTS = [
    ((2, 3, 2), 2, (1, 0), (2, 3)),
    ((2, 4), 0, (0, 2), (1, 2)),
    ((5,), 1, (0,), (1, 2)),
    ((3, 2, 2), 1, (2, 0), (0, 2)),
]


@pytest.mark.parametrize(("index_shape", "vector_axis", "operand_axes", "window_axes"), LAYOUTS)
def test_gather_clamps_its_starts(index_shape, vector_axis, operand_axes, window_axes):
    graph, rng = GraphBuilder(), np.random.default_rng(0)
    output = graph.op(
        Op.STABLEHLO_GATHER,
        [graph.input((4, 5, 6)), graph.constant(rng.integers(-1, 7, index_shape))],
        [1] * (len(index_shape) + 1 + (vector_axis == len(index_shape))),  # The runtime trusts this rank.
        offset_dims=window_axes,
        collapsed_slice_dims=(0,),
        start_index_map=operand_axes,
        index_vector_dim=vector_axis,
        slice_sizes=(1, 2, 3),
    )
    model = graph.model(output)
    assert_matches_reference(model, random_inputs(rng, model))


@pytest.mark.parametrize("body", [None, *ARITHMETIC])
@pytest.mark.parametrize(("index_shape", "vector_axis", "operand_axes", "window_axes"), LAYOUTS)
def test_scatter_skips_what_falls_outside(index_shape, vector_axis, operand_axes, window_axes, body):
    graph, rng = GraphBuilder(), np.random.default_rng(0)
    update_shape = [extent for axis, extent in enumerate(index_shape) if axis != vector_axis]
    for axis in window_axes:
        update_shape.insert(axis, 3)
    output = graph.op(
        Op.STABLEHLO_SCATTER,
        [graph.input((3, 4, 4)), graph.constant(rng.integers(-1, 4, index_shape)), graph.input(update_shape)],
        update_window_dims=window_axes,
        inserted_window_dims=(0,),
        scatter_dims_to_operand_dims=operand_axes,
        index_vector_dim=vector_axis,
        update_computation_subgraph_index=1,
    )
    model = with_body(graph, output, body)
    assert_matches_reference(model, random_inputs(rng, model))
