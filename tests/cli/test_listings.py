import subprocess
import sys

import pytest

from tests.support import field_cases as cases
from tests.support.cli import cli, cli_json, saved, unwrapped

SAMPLE = "models/tiny_cnn_int8.tflite"


def test_coverage_shows_the_delegates_side_by_side():
    results = cli_json("coverage", SAMPLE)["results"]
    shown = [result["placement"]["backend"] for result in results]
    assert shown[:7] == ["xnnpack", "hexagon", "metal", "neuron", "ynnpack", "gpu", "android-gpu"]
    lines = cli("coverage", SAMPLE).stdout.splitlines()
    assert all(len(line) <= 80 for line in lines if not line.startswith("delegatebench "))
    assert "Deprecated    hexagon" in lines
    assert any(line.startswith("Current") and "gpu, android-gpu" in line for line in lines)
    assert all(result["measurements"] == [] for result in results)


def test_one_bad_model_does_not_stop_the_others(tmp_path):
    bad, good = cli_json("coverage", tmp_path / "absent.tflite", SAMPLE, "-c", "metal", status=2)["results"]
    assert (bad["error"]["code"], good["placement"]["coverage"]["nodes"]) == ("model", 1)


def test_coverage_in_depth_gives_limits_reasons_and_advice(tmp_path):
    text = unwrapped(
        cli("coverage", saved(cases.islands(4, 2, 6, 3, 5, 1), tmp_path), "-c", "hexagon").stdout
    )
    for phrase in (
        "at most 4 partitions, at least 2 nodes each",
        "2 ADD dropped",
        "fix 5 nodes (ZEROS_LIKE)",
        "QNN",
    ):
        assert phrase in text


def test_a_backend_without_rules_is_not_predicted():
    assert "--allow-library" in cli("coverage", SAMPLE, "-c", "external", status=2).stderr


def test_inspect_counts_what_is_in_the_model(tmp_path):
    path = saved(cases.ten_row_gather(), tmp_path)
    overview = cli_json("inspect", path, "--shape", "0=1,8")["overview"]
    assert (overview["parameters"], overview["peak_activation_bytes"]) == (40, 8 * 4 + 8 * 4 * 4)
    assert "float32 [1,64,4]" in unwrapped(cli("inspect", path).stdout)


def test_rules_explains_a_rule_and_suggests_for_a_typo():
    assert "at most 4" in cli("rules", "hexagon.rank").stdout
    assert "hexagon.rank" in cli("rules", "Hexagon").stdout
    assert "limit.min_nodes" in cli("rules").stdout
    assert 'Did you mean "hexagon.rank"?' in cli("rules", "hexagon.rnak", status=2).stderr


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_does_not_load_numpy(flag):
    command = [sys.executable, "-X", "importtime", "-m", "delegatebench", flag]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "delegatebench" in done.stdout
    assert "numpy" not in done.stderr


def test_doctor_says_what_works_and_why_the_rest_does_not():
    text = unwrapped(cli("doctor").stdout)
    assert "xnnpack litert yes ai-edge-litert" in text
    assert "external on litert" in text.partition("Why not")[2]
