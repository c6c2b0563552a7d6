import numpy as np
import pytest

import delegatebench as db
from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from tests.backends.qualcomm.cases import WIDE_BIAS, beside_a_string, composite
from tests.support.cli import cli, unwrapped
from tests.support.nodes import f32, node
from tests.support.verdicts import islands, placement, reshaped_at_run_time


def test_a_refused_node_on_a_side_branch_splits_a_partition():
    graph = GraphBuilder()
    source = f32.add_to(graph)
    first, side = graph.op(Op.ABS, [source]), graph.op(Op.ZEROS_LIKE, [source])
    model = graph.model(graph.op(Op.NEG, [first]), side)
    assert placement(model, "qualcomm")[0] == [[0], [2]]
    assert placement(model, "xnnpack")[0] == [[0, 2]]


def test_every_partition_is_kept_and_dynamic_shapes_block_nothing():
    assert len(placement(islands([1] * 20, Op.ABS, Op.ZEROS_LIKE, f32), "qualcomm")[0]) == 20
    assert placement(reshaped_at_run_time(Op.ABS, f32), "qualcomm")[0] == [[0, 1, 2, 3]]


def test_one_string_tensor_blocks_the_model_and_advice_names_its_node():
    plan = db.partition(beside_a_string(), db.load_config("qualcomm"))
    first = plan.subgraphs[0].nodes[0]
    assert first.status == "blocked"
    assert "node 1 (Tokenize" in first.reasons[0].message
    assert [ref.index for ref in plan.advice[0].nodes] == [1]


@pytest.mark.parametrize(
    ("name", "body", "partitions"),
    [
        ("odml.rms_norm", Op.ZEROS_LIKE, [[0, 1, 2]]),
        ("odml.other", Op.ABS, [[0, 1, 2]]),
        ("odml.other", Op.ZEROS_LIKE, [[0], [2]]),
        ("odml.cpu_call", Op.ABS, [[0], [2]]),
        ("odml.npu_call", Op.ZEROS_LIKE, [[0], [1], [2]]),
    ],
)
def test_composites(name, body, partitions):
    model = composite(name, body)
    assert placement(model, "qualcomm", fallback="cpu")[0] == partitions
    plan = db.partition(model, db.load_config("qualcomm"))
    assert (plan.subgraphs[1].nodes[0].status == "delegated") == any(1 in each for each in partitions)


@pytest.mark.option("qualcomm.use_int64_bias_as_int32")
def test_a_wide_bias_is_refused_only_when_it_is_narrowed():
    model = node(Op.FULLY_CONNECTED, WIDE_BIAS).model()
    assert placement(model, "qualcomm", options={"use_int64_bias_as_int32": False})[0] == [[0]]
    plan = db.partition(model, db.load_config("qualcomm"))
    assert plan.advice[0].setting == "options.use_int64_bias_as_int32=false"


def test_float_nodes_overflow_as_fp16_does():
    model = node(Op.MUL, [f32(1), f32(1).holding([1000.0])]).model()
    with db.Session(model, db.load_config("qualcomm"), engine="numpy") as session:
        (output,) = session.run([np.float32([100])])
    assert np.isinf(output).all()


def test_flags_go_out_and_come_back():
    exported = cli("config", "export", "qualcomm", "--set", "options.htp_performance_mode=burst").stdout
    assert "--use_npu=true --qualcomm_htp_performance_mode=burst" in exported
    assert (
        cli("config", "import", exported).stdout
        == "backend: qualcomm\noptions: {htp_performance_mode: burst}\n"
    )
    assert "whichever NPU" in unwrapped(cli("config", "import", "benchmark_model --use_npu=true").stderr)
