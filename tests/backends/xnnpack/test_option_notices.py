import pytest

import delegatebench as db
from delegatebench.backends.xnnpack.options import notices
from delegatebench.model import DType, Op, Quantization
from delegatebench.model.builder import GraphBuilder


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, []),
        ({"flags": ["qs8"]}, []),  # The model has no uint8.
        ({"flags": "TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16"}, ["drop qs8"]),
        ({"flags": 0x93}, ["variable_operators does nothing", "enable_subgraph_reshaping does nothing"]),
        ({"handle_variable_ops": True}, ["handle_variable_ops does nothing"]),
        ({"weights_cache_finalize": "hard"}, ["without weights_cache"]),
        ({"weight_cache_lock_memory": True}, ["without a cache file"]),
        ({"weight_cache_file_descriptor": 0, "weight_cache_file_path": "a"}, []),
        ({"weight_cache_file_descriptor": 9, "weight_cache_file_path": "a"}, ["file_path is ignored"]),
        ({"weights_cache": "a", "weight_cache_provider": "b"}, ["weight_cache_provider is ignored"]),
    ],
)
def test_traps_in_option_values(options, expected):
    graph = GraphBuilder()
    model = graph.model(graph.op(Op.ABS, [graph.input([4], DType.INT8, Quantization.of(0.5))]))
    found = notices(model, db.load_config({"backend": "xnnpack", "options": options}).options)
    for notice, words in zip(found, expected, strict=True):
        assert words in notice.message
