"""No view and no gate takes an upper bound for the placement itself."""

import pytest

from delegatebench.model import Op
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.nodes import f32
from tests.support.verdicts import islands

BOUNDED = ("--config", "qualcomm")


@pytest.fixture
def model(tmp_path):
    """The plugin refuses one node of its five."""
    return saved(islands([2, 2], Op.ABS, Op.ZEROS_LIKE, f32), tmp_path)


def statuses(report):
    return {check["name"]: check["status"] for check in report["checks"]}


@pytest.mark.parametrize("format", ["table", "markdown", "csv", "junit", "html"])
def test_every_format_says_so(model, format):
    assert "upper bound" in unwrapped(cli("coverage", model, *BOUNDED, "--format", format).stdout)
    assert "upper bound" not in cli("coverage", model, "--config", "metal", "--format", format).stdout


def test_every_command_says_so(model):
    assert cli_json("coverage", model, *BOUNDED)["results"][0]["placement"]["upper_bound"] is True
    assert "<=" in next(line for line in cli("coverage", model).stdout.splitlines() if "qualcomm" in line)
    for command in (("run", model, *QUICK), ("diff", model)):
        assert "at most 80% of nodes" in unwrapped(cli(*command, *BOUNDED).stdout)


@pytest.mark.parametrize(
    "limit", ["--min-node-coverage=90%", "--must-delegate=ZEROS_LIKE", "--max-partitions=1"]
)
def test_a_limit_that_the_bound_breaks_fails(model, limit):
    assert cli_json("gate", model, *BOUNDED, limit, "--accept=upper_bound", status=1)["verdict"] == "fail"


@pytest.mark.parametrize(
    "limit", ["--min-node-coverage=50%", "--min-coverage=50%", "--must-delegate=ABS", "--max-partitions=2"]
)
def test_a_limit_that_it_meets_is_no_pass(model, limit):
    assert [*statuses(cli_json("gate", model, *BOUNDED, limit, status=2)).values()] == ["error"]
    report = cli_json("gate", model, *BOUNDED, limit, "--accept=upper_bound")
    assert report["verdict"] == "inconclusive"
    assert "placement" in report["not_checked"]
    cli("gate", model, *BOUNDED, limit, "--accept=upper_bound", "--strict", status=1)


def test_a_refusal_is_certain(model):
    assert cli_json("gate", model, *BOUNDED, "--must-not-delegate=ZEROS_LIKE")["verdict"] == "pass"


def test_a_baseline_catches_a_new_refusal_and_proves_nothing_else(model, tmp_path):
    same = cli_json("gate", model, *BOUNDED, "--baseline", model)
    assert same["verdict"] == "pass"
    better = saved(islands([5], Op.ABS, Op.ZEROS_LIKE, f32), tmp_path, "better.tflite")
    changed = cli_json("gate", better, *BOUNDED, "--baseline", model)
    assert statuses(changed)["max_new_undelegated"] == "inconclusive"
    cli("coverage", better, *BOUNDED, "--output", tmp_path / "old.json")
    cli("coverage", model, *BOUNDED, "--output", tmp_path / "new.json")
    worse = cli_json("gate", tmp_path / "new.json", "--baseline", tmp_path / "old.json", status=1)
    assert statuses(worse)["max_new_undelegated"] == "fail"
    cli("gate", tmp_path / "new.json", "--min-node-coverage=50%", status=2)
