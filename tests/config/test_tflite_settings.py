import pytest
from flatbuffers import number_types
from flatbuffers.table import Table

from delegatebench.config.tflite_settings import encode_settings, load_settings, parse_settings
from delegatebench.errors import ConfigError

RELAXED = """
// As people write it for flatc.
{
  delegate: 4, /* XNNPACK */
  "xnnpack_settings": {
    flags: "TFLITE_XNNPACK_DELEGATE_FLAG_QS8 TFLITE_XNNPACK_DELEGATE_FLAG_FORCE_FP16",
    num_threads: 0x10,
    weight_cache_file_path: "a//b \\"c\\" \\u00e9",
    runtime_flags: null,
  },
  mtk_neuron_settings: {
    optimization_hints: [OPTIMIZATION_LOW_LATENCY, "OPTIMIZATION_DEEP_FUSION",], use_ahwb: true
  },
}
"""


def test_reads_relaxed_json_in_any_encoding(tmp_path):
    (path := tmp_path / "settings.json").write_text(RELAXED, encoding="utf-16", newline="\r\n")
    assert load_settings(path) == {
        "delegate": "XNNPACK",
        "xnnpack_settings": {"flags": 5, "num_threads": 16, "weight_cache_file_path": 'a//b "c" é'},
        "mtk_neuron_settings": {
            "optimization_hints": ["OPTIMIZATION_LOW_LATENCY", "OPTIMIZATION_DEEP_FUSION"],
            "use_ahwb": True,
        },
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "s.json:1: expected .* the end of the file"),
        ("{\n\nxnnpackSettings: {}}", 's.json:3: unknown field .* Did you mean "xnnpack_settings"'),
        ("{delegate: XNNPAK}", 'Did you mean "XNNPACK"'),
        ("{delegate: GPU, delegate: GPU}", "duplicate"),
        ("{delegate: GPU disable_default_delegates: true}", 'expected ","'),
        ("{max_delegated_partitions: 4294967296}", "whole number"),
        ("{disable_default_delegates: yes}", "true or false"),
        ("{armnn_settings: {backends: CpuAcc}}", "in quotes"),
        ('{armnn_settings: {backends: "C:\\data"}}', "bad escape"),
        ('{armnn_settings: {backends: "open', "expected a value"),
        ("{cpu_settings: {", "the end of the file"),
        ("{} {}", "after the settings"),
    ],
)
def test_errors_give_the_line_and_the_fix(text, message):
    with pytest.raises(ConfigError, match=message):
        parse_settings(text, "s.json")


def test_encodes_at_upstreams_offsets():
    settings = {
        "delegate": "MTK_NEURON",
        "google_edgetpu_settings": {"extension_data": [1, 2, 255]},
        "mtk_neuron_settings": {
            "use_cacheable_buffer": False,
            "optimization_hints": ["OPTIMIZATION_DEEP_FUSION", 3],
        },
    }
    encoded = encode_settings(settings)
    root = Table(encoded, int.from_bytes(encoded[:4], "little"))
    edgetpu, neuron = (Table(encoded, root.Indirect(root.Pos + root.Offset(offset))) for offset in (30, 36))
    assert root.GetSlot(4, 0, number_types.Int32Flags) == 9
    assert edgetpu.GetVectorAsNumpy(number_types.Uint8Flags, edgetpu.Offset(10)).tolist() == [1, 2, 255]
    assert neuron.GetVectorAsNumpy(number_types.Int32Flags, neuron.Offset(8)).tolist() == [2, 3]
    assert neuron.GetSlot(16, True, number_types.BoolFlags) is False  # Upstream's default is true.
