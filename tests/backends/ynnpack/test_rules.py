import pytest

import delegatebench as db
from delegatebench.model import Op
from tests.backends.ynnpack.cases import ATTENTION
from tests.support.control_flow import composite
from tests.support.nodes import f32, node


@pytest.mark.parametrize(
    ("name", "inner", "status"),
    [
        (ATTENTION, Op.FLOOR_MOD, "delegated"),
        ("odml.rms_norm", Op.ADD, "delegated"),
        ("odml.rms_norm", Op.FLOOR_MOD, "unsupported"),
    ],
)
def test_a_composite_is_taken_by_name_or_for_what_is_inside(name, inner, status):
    model = composite(name, inner)
    assert db.partition(model, db.load_config("ynnpack")).subgraphs[0].nodes[0].status == status


def test_static_shape_says_what_the_prediction_assumes():
    config = db.load_config({"backend": "ynnpack", "options": {"static_shape": True}})
    model = node(Op.ABS, [f32]).model()
    assert [notice.code for notice in config.delegate.notices(model, config.options)] == [
        "static_shape_order"
    ]
