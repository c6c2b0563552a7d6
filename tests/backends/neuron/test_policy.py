import pytest

import delegatebench as db
from delegatebench.backends.neuron import BACKEND
from delegatebench.model import Op
from tests.support.nodes import f32, i8, i16, i32, node
from tests.support.verdicts import islands, notices, placement, reshaped_at_run_time

ABS = node(Op.ABS, [f32]).model()


def test_every_partition_is_kept():
    partitions, _ = placement(islands([1] * 20, Op.ABS, Op.SIN, f32), "neuron")
    assert partitions == [[index] for index in range(0, 40, 2)]


def test_dynamic_tensor_blocks_the_subgraph():
    assert {node["status"] for node in placement(reshaped_at_run_time(Op.ABS, f32), "neuron")[1]} == {
        "blocked"
    }


@pytest.mark.parametrize(
    "options", [{}, {"inference_deadline_ms": 65535}, {"cache_dir": "cache", "model_token": "a"}]
)
def test_sound_options_leave_only_the_runtime_version(options):
    assert notices(BACKEND, ABS, **options) == {
        "neuron.runtime_version": "Neuron's rules assume runtime version 8."
    }


@pytest.mark.parametrize(
    "model", [node(Op.CAST, [i32], f32).model(), node(Op.QUANTIZE, [i16.scaled(0.5, 3)], i8).model()]
)
def test_node_that_depends_on_the_runtime_version_is_named(model):
    assert "node 0" in notices(BACKEND, model)["neuron.runtime_version"]


def test_device_decides_on_detection_postprocess():
    assert (
        "node 0"
        in notices(BACKEND, node("TFLite_Detection_PostProcess", [f32]).model())[
            "neuron.detection_postprocess"
        ]
    )


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"operation_check_mode": "per_node_operation_check"}, "device_check", "upper bound"),
        ({"operation_check_mode": "pre_operation_check"}, "device_check", "upper bound"),
        ({"compile_options": ["--relax-fp32"]}, "compile_options", "compile_options"),
        ({"accelerator_names": ["mtk-mdla"]}, "compile_options", "accelerator_names"),
        ({"inference_deadline_ms": 70000}, "narrowed", "70000 becomes 4464"),
        ({"inference_abort_time_ms": 65536}, "narrowed", "65536 becomes 0"),
        ({"cache_dir": "cache"}, "cache_incomplete", "model_token"),
        ({"model_token": "a"}, "cache_incomplete", "cache_dir"),
    ],
)
def test_option_traps_are_called_out(options, code, words):
    assert words in notices(BACKEND, ABS, **options)[f"neuron.{code}"]


@pytest.mark.parametrize(
    ("option", "spelling", "value"),
    [
        ("execution_preference", "PREFERENCE_LOW_POWER", "low_power"),
        ("execution_preference", "kTurboBoost", "turbo_boost"),
        ("execution_priority", "PRIORITY_LOW", "low"),
        ("execution_priority", "kPriorityMedium", "medium"),
        (
            "optimization_hints",
            ["OPTIMIZATION_LOW_LATENCY", "kOptimizationDeepFusion"],
            ["low_latency", "deep_fusion"],
        ),
        ("operation_check_mode", "PRE_OPERATION_CHECK", "pre_operation_check"),
        ("operation_check_mode", "kPerNodeOperationCheck", "per_node_operation_check"),
    ],
)
def test_enums_take_upstreams_spellings(option, spelling, value):
    assert db.load_config({"backend": "neuron", "options": {option: spelling}}).options[option] == value
