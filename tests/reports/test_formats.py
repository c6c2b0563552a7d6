"""Names from a model and paths from a user stay text in every format."""

import csv
import io

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from delegatebench.reports import units
from tests.support.cli import cli, cli_json, saved
from tests.support.field_cases import custom_op

NAME = "[red]a[/red]<b>|*c*`d`\x1b[2J\n_e_"
SHOWN = "[red]a[/red]<b>|*c*`d`\\x1b[2J\\n_e_"


@pytest.fixture
def coverage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(custom_op("<i>&\x01", NAME), tmp_path, "=1+1.tflite")
    return lambda *flags, status=0: (
        cli("coverage", "=1+1.tflite", *flags, "-c", "xnnpack", status=status).stdout
    )


def test_terminal(coverage):
    assert SHOWN in coverage()
    assert "\x1b" not in coverage()


def test_markdown(coverage):
    tokens = MarkdownIt("commonmark").enable("table").parse(coverage("--format", "markdown"))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} <= {"text", "strong_open", "strong_close"}
    assert any(SHOWN in child.content for child in inline)


def test_csv(coverage):
    (row,) = csv.DictReader(io.StringIO(coverage("--format", "csv")))
    assert (row["model"], row["node_coverage"], row["mac_coverage"]) == ("'=1+1.tflite", "0.5", "")


def test_junit(coverage):
    suites = JUnitXml.fromstring(coverage("<\x01>.tflite", "--format", "junit", status=2).encode())
    assert [(suite.name, suite.errors) for suite in suites] == [("=1+1.tflite", 0), ("<\\x01>.tflite", 1)]


def test_json(coverage):
    assert (
        cli_json("coverage", "=1+1.tflite")["results"][0]["placement"]["subgraphs"][0]["nodes"][1]["name"]
        == NAME
    )


def test_the_suffix_chooses_the_format(coverage, tmp_path):
    assert coverage("--output", "report.md") == ""
    assert (tmp_path / "report.md").read_text() == coverage("--format", "markdown")


@pytest.mark.parametrize(
    ("share", "text"),
    [(1, "100%"), (0.99999, ">99.9%"), (0.995, "99.5%"), (1e-9, "<0.1%"), (0, "0%"), (None, "unknown")],
)
def test_a_part_never_reads_as_all_or_nothing(share, text):
    assert units.percent(share) == text
