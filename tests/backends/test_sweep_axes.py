import pytest

import delegatebench as db
from delegatebench.backends.gpu import options as gpu
from delegatebench.backends.xnnpack import options as xnnpack


@pytest.mark.parametrize("flags", [["qs8"], ["qs8", "force_fp16"]])
def test_xnnpack_tries_fp16_on_a_float_model_and_keeps_the_other_flags(flags):
    options = db.load_config({"backend": "xnnpack", "options": {"flags": flags}}).options
    assert xnnpack.sweep_axes(options, True) == {"flags": [0x1, 0x5]}
    assert xnnpack.sweep_axes(options, False) == {}


@pytest.mark.parametrize("is_float", [True, False])
def test_gpu_tries_both_precisions_on_any_model(is_float):
    assert gpu.sweep_axes(db.load_config("gpu").options, is_float) == {"precision": ["fp32", "fp16"]}
