import pytest

from delegatebench.backends.substitutes import substitute_among
from delegatebench.model import Op
from tests.support.nodes import f32, node


def advice(kind, ops):
    return substitute_among(ops)(node(kind, [f32]).model().subgraphs[0].nodes[0], None)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("FlexErf", "SELECT_TF_OPS"),
        ("edgetpu-custom-op", "Edge TPU"),
        ("TFLite_Detection_PostProcess", "last in the model"),
        ("MyOp", "custom op"),
        (Op.UNIDIRECTIONAL_SEQUENCE_LSTM, "unroll=True"),
        (Op.SHAPE, "fixed input shapes"),
        (Op.STABLEHLO_ABS, "builtin ops"),
    ],
)
def test_advice_suits_the_op(kind, words):
    assert words in advice(kind, [])


def test_an_equivalent_is_offered_only_by_a_delegate_that_has_all_of_it():
    assert "RESHAPE and CONCATENATION" in advice(Op.PACK, [Op.RESHAPE, Op.CONCATENATION])
    assert advice(Op.PACK, [Op.RESHAPE]) is None
