import pytest

import delegatebench as db
from delegatebench.backends.metal import BACKEND
from delegatebench.model import DType, Op
from delegatebench.model.builder import GraphBuilder
from tests.support.nodes import f16, f32
from tests.support.verdicts import islands, notices, placement, reshaped_at_run_time


def with_fp16_weights(last):
    """DEQUANTIZE, ABS, ADD, then `last`."""
    graph = GraphBuilder()
    offsets = graph.op(Op.DEQUANTIZE, [f16(4).stored.add_to(graph)], dtype=DType.FLOAT32, version=3)
    image = graph.op(Op.ABS, [f32.add_to(graph)])
    return graph.model(graph.op(last, [graph.op(Op.ADD, [image, offsets])]))


def test_only_the_largest_partition_is_kept():
    partitions, nodes = placement(islands([2, 3, 1], Op.ABS, Op.CEIL, f32), "metal")
    assert partitions == [[3, 4, 5]]
    assert [node["index"] for node in nodes if node["status"] == "dropped"] == [0, 1, 7]


@pytest.mark.parametrize("quantization", [True, False])
def test_fp16_dequantize_goes_along_with_a_whole_graph(quantization):
    partitions, _ = placement(
        with_fp16_weights(Op.NEG), "metal", options={"enable_quantization": quantization}
    )
    assert partitions == [[0, 1, 2, 3]]


@pytest.mark.parametrize(("last", "excluded"), [(Op.CEIL, []), (Op.NEG, [3])])
def test_fp16_dequantize_stays_behind_when_any_node_does(last, excluded):
    partitions, nodes = placement(with_fp16_weights(last), "metal", partitioning={"exclude_nodes": excluded})
    assert partitions == [[1, 2]]
    assert nodes[0]["status"] == "unsupported"
    assert [reason["rule"] for reason in nodes[0]["reasons"]] == ["metal.fp16_dequantize"]


def test_dynamic_tensor_blocks_the_subgraph():
    assert {node["status"] for node in placement(reshaped_at_run_time(Op.ABS, f32), "metal")[1]} == {
        "blocked"
    }


@pytest.mark.parametrize(("platform", "points_to_gpu"), [("Darwin", True), ("Linux", False)])
def test_only_a_mac_is_pointed_to_the_real_gpu(monkeypatch, platform, points_to_gpu):
    model = with_fp16_weights(Op.NEG)
    monkeypatch.setattr("platform.system", lambda: platform)
    assert ("--config gpu" in " ".join(notices(BACKEND, model).values())) == points_to_gpu


@pytest.mark.parametrize("spelling", ["do_not_wait", "TFLGpuDelegateWaitTypeDoNotWait"])
def test_wait_type_takes_upstreams_spelling(spelling):
    config = db.load_config({"backend": "metal", "options": {"wait_type": spelling}})
    assert config.options["wait_type"] == "do_not_wait"
