import pytest

from delegatebench.backends.hexagon import BACKEND
from delegatebench.backends.policy import Limits
from delegatebench.model import Op
from tests.support.verdicts import islands, notices, placement, reshaped_at_run_time

BATCHED = {
    "enable_dynamic_batch_size": True,
    "max_batch_size": 8,
    "input_batch_dimensions": [0],
    "output_batch_dimensions": [0],
}


def chain(*sizes):
    return islands(sizes, Op.HARD_SWISH, Op.ABS)


@pytest.mark.parametrize(
    ("requested", "in_force"),
    [
        (Limits(), Limits(4, 2)),
        (Limits(0, 0), Limits(4, 2)),
        (Limits(16, 1), Limits(16, 1)),
        (Limits(17, 30), Limits(16, 30)),
    ],
)
def test_limits_default_and_cap_as_upstream(requested, in_force):
    assert BACKEND.policy.limits(requested) == in_force


def test_four_largest_partitions_are_kept():
    partitions, nodes = placement(chain(4, 2, 6, 3, 5, 1), "hexagon")
    assert [len(partition) for partition in partitions] == [4, 6, 3, 5]
    assert [node["index"] for node in nodes if node["status"] == "dropped"] == [5, 6, 25]


def test_lone_node_stays_on_the_cpu_until_the_minimum_is_lowered():
    assert placement(chain(1), "hexagon")[0] == []
    assert placement(chain(1), "hexagon", partitioning={"min_nodes_per_partition": 1})[0] == [[0]]


@pytest.mark.option("hexagon.enable_dynamic_batch_size")
def test_dynamic_batch_lifts_the_block_on_dynamic_tensors():
    model = reshaped_at_run_time(Op.HARD_SWISH)
    assert {node["status"] for node in placement(model, "hexagon")[1]} == {"blocked"}
    assert placement(model, "hexagon", options=BATCHED)[0] == [[0, 1, 2, 3]]


def test_report_says_these_are_not_qnns_rules():
    (message,) = notices(BACKEND, chain(2)).values()
    assert "QNN" in message


def test_valid_dynamic_batch_only_warns_that_it_needs_the_whole_graph():
    assert set(notices(BACKEND, chain(2), **BATCHED)) == {
        "hexagon.deprecated",
        "hexagon.dynamic_batch.whole_graph",
    }


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"max_batch_size": 0}, "max_batch_size"),
        ({"input_batch_dimensions": []}, "one entry for each input"),
        ({"output_batch_dimensions": [0, 0]}, "one entry for each output"),
        ({"input_batch_dimensions": [-1]}, "no input a batch axis"),
        ({"input_batch_dimensions": [4]}, "rank 4"),
        ({"output_batch_dimensions": [1]}, "only on axis 0"),
    ],
)
def test_dynamic_batch_is_checked_against_the_model(change, complaint):
    assert complaint in notices(BACKEND, chain(2), **BATCHED | change)["hexagon.dynamic_batch.invalid"]


def test_batch_options_without_the_switch_are_called_out():
    assert "max_batch_size" in notices(BACKEND, chain(2), max_batch_size=4)["hexagon.dynamic_batch.off"]
