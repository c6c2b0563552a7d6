import pytest

from delegatebench.backends.neuron import BACKEND
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from tests.backends.neuron.cases import CONV, DENSE, RANK_5
from tests.support.nodes import f32, i8, i16, i32, ints, node
from tests.support.verdicts import judge, verdict


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        (node(Op.CONV_2D, [f32, *CONV[1:]], version=5), "dynamic-range"),
        (node(Op.CONV_2D, [i16, *CONV[1:]], version=4), "int16"),
        (node(Op.TRANSPOSE, [RANK_5, i32(5).stored], version=4), "Merge"),
        (node(Op.FULLY_CONNECTED, DENSE, version=6), "bias"),
        (node(Op.SUM, [i8, ints([1])], version=2), "float32"),
    ],
)
def test_version_fix_names_what_raised_the_version(case, advice):
    (reason,) = verdict(BACKEND, case).refusals
    assert advice in reason.fix


def test_version_raised_by_another_node_names_that_node():
    graph = GraphBuilder()
    for operand in (f32, RANK_5):
        graph.op(
            Op.TRANSPOSE, [operand.add_to(graph), i32(len(operand.shape)).stored.add_to(graph)], version=4
        )
    (reason,) = judge(BACKEND, graph)[0].refusals
    assert "node 1" in reason.message
    assert "Merge neighbouring axes" in reason.fix
