"""A delegate that claims a node and then fails to prepare it never looks like a success."""

import pytest

from tests.support import field_cases as cases
from tests.support.cli import cli, cli_json, saved

NAMED = "fails to prepare node 0 (FULLY_CONNECTED)"


@pytest.fixture
def model(tmp_path):
    return saved(cases.rank7_dense(), tmp_path)


@pytest.mark.parametrize("backend", ["xnnpack", "hexagon"])
def test_the_node_is_marked_whether_the_backend_or_its_fallback_claims_it(model, backend):
    report = cli_json("coverage", model, "--config", backend)
    [node] = report["results"][0]["placement"]["subgraphs"][0]["nodes"]
    assert [reason["rule"].split(".")[0] for reason in node["later_failures"]] == ["xnnpack"]
    assert any(each["message"].startswith("XNNPACK claims node 0") for each in report["warnings"])


def test_a_node_that_stays_on_the_cpu_does_not_fail(model):
    report = cli_json("coverage", model, "--config", "xnnpack", "--set", "partitioning.exclude_nodes=0")
    assert report["results"][0]["placement"]["subgraphs"][0]["nodes"][0]["later_failures"] == []


@pytest.mark.parametrize("form", ["table", "markdown", "csv", "junit", "html"])
@pytest.mark.parametrize(
    "command",
    [
        ["coverage", "-c", "xnnpack", "-c", "hexagon"],
        ["coverage", "--config", "xnnpack"],
        ["run", "--engine", "numpy", "--runs", "1"],
    ],
)
def test_every_format_names_the_node(model, command, form):
    text = cli(*command, model, "--format", form).stdout
    assert NAMED in " ".join(text.replace("\\", "").split())
    assert 'class="good">100' not in text
    if form == "junit":
        assert "<failure" in text
    if form == "html":
        assert '"status":"fails"' in text


def test_a_gate_without_limits_fails_on_it(model):
    (check,) = cli_json("gate", model, "-c", "xnnpack", status=1)["checks"]
    assert (check["name"], check["status"]) == ("later_failure", "fail")


def test_the_fallback_is_blamed_for_its_own_failure(model):
    blame = f"its XNNPACK fallback {NAMED}"
    assert blame in " ".join(cli("coverage", model, "-c", "metal").stdout.split())
    gate = cli("gate", model, "-c", "metal", "--min-coverage", "0%", status=1)
    assert "its XNNPACK fallback fails to prepare node 0" in " ".join(gate.stdout.split())
    assert "XNNPACK fallback" not in cli("coverage", model, "-c", "xnnpack").stdout


def test_what_ends_a_failure_of_the_fallback_is_advised_first(model):
    fix, setting = cli_json("coverage", model, "-c", "metal")["results"][0]["placement"]["advice"]
    assert (fix["rules"], fix["ends_failure"]) == (["metal.rank"], True)
    (result,) = cli_json("coverage", model, "-c", "metal", "--set", setting["setting"])["results"]
    assert result["placement"]["subgraphs"][0]["nodes"][0]["later_failures"] == []
    page = cli("coverage", model, "-c", "metal", "-c", "xnnpack", "--format", "html").stdout
    assert fix["summary"] in page.partition("Best fix for each")[2].partition("</li>")[0]
