"""Names from a model and paths from a user stay text in every format."""

import csv
import io
from xml.etree import ElementTree

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from delegatebench.reports import units
from delegatebench.reports.formats import render
from delegatebench.results.report import Failure, ModelInfo, Report, Result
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


def test_junit_counts_skipped_cases_only_on_a_suite(coverage):
    root = ElementTree.fromstring(coverage("--format", "junit"))
    assert set(root.attrib) == {"name", "tests", "failures", "errors"}
    assert all(suite.get("skipped") == "0" for suite in root)


def test_markdown_fits_a_job_summary_with_failures_first():
    passing = [
        Result(model=ModelInfo(path=f"{'é' * 2000}{n}"), config={"backend": "cpu"}) for n in range(300)
    ]
    error = Failure(code="model", message="the file is empty.")
    failing = Result(model=ModelInfo(path="last.tflite"), config={"backend": "cpu"}, error=error)
    text = render(Report(command="coverage", results=(*passing, failing)), "markdown")
    assert 990_000 < len(text.encode()) < 1 << 20
    assert text.startswith("**This report is cut short**")
    assert text.index("**last.tflite, cpu**: the file is empty.") < text.index("é")
    assert "cut short" not in render(Report(command="coverage", results=(passing[0], failing)), "markdown")
