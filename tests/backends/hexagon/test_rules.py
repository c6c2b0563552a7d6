import pytest

from delegatebench.backends.hexagon import BACKEND
from delegatebench.model import BlockQuantization, DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.backends.hexagon.cases import BIAS, RANK_5, UPCONV
from tests.support.nodes import f32, i8, node
from tests.support.verdicts import broken, judge, verdict


def test_rank_reason_names_the_rank_and_the_limit():
    (reason,) = verdict(BACKEND, node(Op.ADD, [RANK_5, RANK_5])).refusals
    assert "at most 4" in reason.message
    assert "rank 5" in reason.message


def test_blockwise_dense_weights_are_refused():
    graph = GraphBuilder()
    weights = graph.tensor((4, 4), DType.INT8, block_quantization=BlockQuantization(0, -1, 2))
    graph.op(Op.FULLY_CONNECTED, [i8(1, 4).add_to(graph), weights, None])
    assert broken(judge(BACKEND, graph)[0]) == ["fully_connected.per_tensor"]


@pytest.mark.parametrize(
    ("case", "advice"),
    [
        (node(Op.QUANTIZE, [f32], i8), "inference_input_type"),
        (node(Op.CONV_2D, [i8, i8(4, 3, 3, 2).stored, BIAS], version=6), "grouped"),
        (node(Op.MUL, [i8, i8], i8.scaled(0.1), version=3), "output's scale"),
        (node(Op.TRANSPOSE_CONV, UPCONV, i8, version=4, fused_activation_function=1), "activation"),
        (node(Op.SQUEEZE, [i8]), "RESHAPE"),
    ],
)
def test_fix_addresses_the_cause(case, advice):
    (reason,) = verdict(BACKEND, case).refusals
    assert advice in reason.fix
