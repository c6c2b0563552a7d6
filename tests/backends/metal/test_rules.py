import pytest

from delegatebench.backends.metal import BACKEND
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.backends.metal.cases import STEP, UNQUANTIZED
from tests.support.nodes import f16, f32, i8, i32
from tests.support.verdicts import broken, judge, verdict


@pytest.mark.option("metal.enable_quantization")
@pytest.mark.parametrize(("breaks", "case"), UNQUANTIZED)
def test_without_quantization_only_stored_tensors_may_be_8_bit(breaks, case):
    assert not verdict(BACKEND, case).refusals
    assert broken(verdict(BACKEND, case.under(enable_quantization=False))) == breaks.split()


def test_one_tensor_as_both_operands_fails_later_except_in_add_and_mul():
    graph = GraphBuilder()
    image = f32.add_to(graph)
    for op in (Op.ADD, Op.MUL, Op.SUB):
        graph.op(op, [image, image])
    assert list(map(broken, judge(BACKEND, graph))) == [[], [], ["!parse.same_operand"]]


@pytest.mark.parametrize(
    ("readers", "breaks"),
    [
        ([(Op.CAST, DType.FLOAT32, 1)], []),
        ([(Op.CAST, DType.INT32, 1)], ["comparison.reader"]),
        ([(Op.LOGICAL_AND, DType.BOOL, 1)], ["comparison.reader"]),
        ([(Op.CAST, DType.FLOAT32, 1)] * 2, ["comparison.reader"]),
        ([(Op.SELECT_V2, DType.FLOAT32, 1)], []),
        ([(Op.SELECT_V2, DType.FLOAT32, 2)], ["comparison.reader"]),
    ],
)
def test_comparison_needs_one_read_that_gives_floats(readers, breaks):
    graph = GraphBuilder()
    mask = graph.op(Op.GREATER, [f32.add_to(graph), f32.add_to(graph)], dtype=DType.BOOL)
    for op, dtype, reads in readers:
        graph.op(op, [mask] * reads, dtype=dtype)
    assert broken(judge(BACKEND, graph)[0]) == breaks


@pytest.mark.parametrize(("readers", "breaks"), [(0, ["cast.from_bool"]), (1, []), (2, ["cast.from_bool"])])
def test_cast_of_a_mask_needs_one_reader(readers, breaks):
    graph = GraphBuilder()
    mask = graph.op(Op.GREATER, [f32.add_to(graph), f32.add_to(graph)], dtype=DType.BOOL)
    weights = graph.op(Op.CAST, [mask], dtype=DType.FLOAT32)
    for _ in range(readers):
        graph.op(Op.ABS, [weights])
    assert broken(judge(BACKEND, graph)[1]) == breaks


def test_only_arena_tensors_have_their_type_checked():
    graph = GraphBuilder()
    size = i32(1).add_to(graph)
    doubled = graph.op(Op.ADD, [size, size])
    assert broken(judge(BACKEND, graph)[0]) == ["type"]
    assert broken(judge(BACKEND, graph, persistent=[size, doubled])[0]) == []


@pytest.mark.parametrize(("weights", "breaks"), [(f16, []), (i8, ["runtime_inputs.one_or_two"])])
def test_dequantized_float16_weights_count_as_constants(weights, breaks):
    graph = GraphBuilder()
    stored = [weights(*shape).stored.add_to(graph) for shape in ((4, 3, 3, 4), (4,))]
    widened = [graph.op(Op.DEQUANTIZE, [tensor], dtype=DType.FLOAT32) for tensor in stored]
    graph.op(Op.CONV_2D, [f32.add_to(graph), *widened], **STEP)
    assert broken(judge(BACKEND, graph)[2]) == breaks


@pytest.mark.parametrize(
    ("op", "shape", "output", "options", "fails"),
    [
        (Op.BATCH_MATMUL, (1, 8, 8), (1, 8, 8), {"adj_y": True}, True),
        (Op.FULLY_CONNECTED, (8, 8), (8, 8), {}, True),
        (Op.CONCATENATION, (1, 4, 4, 2), (1, 4, 4, 4), {"axis": 3}, False),
        (Op.PACK, (1, 4, 2), (1, 2, 4, 2), {"axis": 1, "values_count": 2}, True),
        (Op.PACK, (1, 4, 3), (1, 4, 3, 2), {"axis": 3, "values_count": 2}, False),  # Each is reshaped first.
    ],
)
def test_a_repeated_operand_fails_unless_the_parser_copies_it(op, shape, output, options, fails):
    graph = GraphBuilder()
    value = graph.input(shape)
    graph.op(op, [value, value], output, **options)
    assert list(map(broken, judge(BACKEND, graph))) == [["!parse.same_operand"] if fails else []]
