"""The page as a file: what it holds, for every command, without a browser."""

import base64
import hashlib
import json
import re
from html.parser import HTMLParser
from itertools import chain
from pathlib import Path

import numpy as np
import pytest

from delegatebench.backends.registry import default_backends
from delegatebench.commands.report import merge
from delegatebench.reports import views
from delegatebench.reports.blocks import (
    Facts,
    Folded,
    Heading,
    Items,
    Paragraph,
    Point,
    Scatter,
    Table,
    plain,
)
from delegatebench.reports.html import render
from delegatebench.reports.html.entries import entries_of
from delegatebench.reports.html.latency import latency_charts
from delegatebench.reports.markdown import render_blocks
from delegatebench.results.compare import CompareReport, Ratio
from delegatebench.results.fix import FixReport
from delegatebench.results.report import Latency, Measurement, Report
from delegatebench.results.saved import parse_report
from delegatebench.results.sweep import Standing, SweepReport
from tests.support.cli import QUICK, cli, cli_json, saved, unwrapped
from tests.support.control_flow import counted_loop
from tests.support.faults import run_in_process
from tests.support.field_cases import custom_op, islands, side_branch
from tests.support.llm import Llama

FIXTURES = Path(__file__).parents[2] / "fixtures"
SHOWN = len(default_backends())


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.contents = source, [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.contents.append((self.cdata_elem, text))

    def inside(self, tag):
        return [text for owner, text in self.contents if owner == tag]

    @property
    def text(self):
        return unwrapped("".join(self.inside(None)))

    @property
    def data(self):
        return json.loads(self.inside("script")[0])


@pytest.fixture
def model(tmp_path):
    return saved(side_branch(), tmp_path)


@pytest.fixture
def covered(model):
    return parse_report(cli_json("coverage", model, "-c", "xnnpack"), "coverage").results[0]


def timed(result, *measurements):
    return result.model_copy(update={"measurements": measurements})


def measured(samples, engine="litert", **fields):
    latency = Latency(median=float(np.median(samples)))
    return Measurement(engine=engine, samples_ms=tuple(samples), latency_ms=latency, **fields)


def charts(report):
    return latency_charts(entries_of(report), has_graph=True)


def test_the_policy_allows_only_the_page_s_own_style_and_script(model):
    page = Page(cli("coverage", model, "--format", "html").stdout)
    (policy,) = (given["content"] for _, given in page.tags if "http-equiv" in given)
    digests = [hashlib.sha256(page.inside(tag)[-1].encode()).digest() for tag in ("style", "script")]
    style, script = (base64.b64encode(digest).decode() for digest in digests)
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}';")
    links = [given[name] for _, given in page.tags for name in ("src", "href") if name in given]
    assert all(link.startswith(("#", "data:")) for link in links)


def test_names_and_paths_add_no_markup(tmp_path):
    def page(text, file_name):
        path = saved(custom_op(text, text), tmp_path, file_name)
        return Page(cli("coverage", path, "--format", "html").stdout)

    benign = page("plain", "plain.tflite")
    hostile = page("</script><!--<script>\x01\u2028\u202e<b>", "&lt;'{{x}}.tflite")
    assert [tag for tag, _ in hostile.tags] == [tag for tag, _ in benign.tags]
    assert not re.search("[<\x01\u2028\u202e]", hostile.inside("script")[0])
    assert "</script><!--<script>\\x01\\u2028\\u202e<b>" in hostile.data["shared"]
    assert "&lt;'{{x}}.tflite" in hostile.text


def texts(blocks):
    """Every string of these blocks, in the order of reading."""
    for block in blocks:
        match block:
            case Heading() | Paragraph():
                yield block.text
            case Facts():
                yield from chain(*block.rows)
            case Table():
                yield from chain((title for title, _ in block.columns), *block.rows)
            case Items():
                yield from chain(*((item.text, *item.details) for item in block.items))
            case Folded():
                yield from (block.title, *texts(block.blocks))
            case _:
                yield from (block.y_title, *(point.label for point in block.points), block.x_title)


def assert_holds_every_block(report):
    rest = Page(render(report)).text
    for text in (unwrapped(plain(line)) for line in texts(views.blocks(report))):
        assert text in rest
        rest = rest[rest.index(text) + len(text) :]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.json")), ids=lambda path: path.stem)
def test_the_page_holds_every_block_of_every_command_in_order(path):
    assert_holds_every_block(parse_report(json.loads(path.read_text("utf-8")), path.name))


@pytest.mark.parametrize("flags", [("-c", "hexagon"), ("-c", "hexagon", "-c", "xnnpack")])
def test_the_page_holds_every_block_of_coverage(flags, tmp_path):
    report = cli_json("coverage", saved(islands(3, 3, 3), tmp_path), *flags)
    assert_holds_every_block(parse_report(report, "coverage"))


@pytest.mark.parametrize(
    "arguments", [("llm", "--prompt-tokens", 4, "--decode-tokens", 2, "--runs", 1), ("run", *QUICK)]
)
def test_a_language_model_s_time_by_part_is_on_the_page(arguments, tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    path = saved(Llama(layers=1).model(), tmp_path)
    report = parse_report(cli_json(arguments[0], path, *arguments[1:], "--profile"), "profile")
    assert "PartmsShare" in Page(render(report)).text.replace(" ", "")
    assert_holds_every_block(report)


def test_each_signature_has_its_own_labelled_table(tmp_path):
    arguments = ("coverage", saved(Llama(layers=1).model(), tmp_path), "--signature", "all")
    arguments += ("-c", "xnnpack", "-c", "cpu")
    signatures = {result["signature"] for result in cli_json(*arguments)["results"]}
    page = Page(cli(*arguments, "--format", "html").stdout)
    assert [tag for tag, _ in page.tags].count("table") == len(signatures) > 1
    assert all(
        f"model.tflite ({key})" in page.source.partition('id="explorer"')[0].partition("<main>")[2]
        for key in signatures
    )


def test_a_kind_of_fix_report_has_both_graphs():
    class Tuned(FixReport):
        pass

    report = Tuned.model_validate_json((FIXTURES / "v1" / "fix.json").read_text("utf-8"))
    assert [entry.label.split()[0] for entry in entries_of(report)] == ["Before:", "After:"]
    assert all(result["marks"] for result in Page(render(report)).data["results"])


def test_text_leaves_out_what_only_the_page_can_draw():
    table = Table(["a", "+b", ">c"], [["1", "2", "3"], ["4", "5", "6"]], most=1)
    blocks = [Scatter("x", "y", [Point(1, 2, "p")]), table, Folded("more", [table])]
    assert render_blocks(blocks) == "| a | c |\n| --- | --: |\n| 1 | 3 |\n"


def test_fifty_results_share_one_graph(tmp_path):
    report = parse_report(cli_json("coverage", saved(islands(*[9] * 20), tmp_path), "-c", "hexagon"), "one")
    one, fifty = (
        Page(render(report.model_copy(update={"results": report.results * n}))).data for n in (1, 50)
    )
    assert len(fifty["results"]) == 50
    assert fifty["shared"] == one["shared"]


def test_a_model_that_cannot_be_read_gives_its_error(model, tmp_path):
    missing = tmp_path / "missing.tflite"
    alone = Page(cli("coverage", missing, "--format", "html", status=2).stdout)
    assert "error:" in alone.text
    assert not alone.inside("script")
    assert Page(cli("coverage", missing, model, "--format", "html", status=2).stdout).data["start"] == SHOWN


def test_an_observation_that_differs_is_drawn_apart(model, covered):
    other = cli_json("coverage", model, "-c", "xnnpack", "--set", "partitioning.exclude_nodes=[0]")

    def plans(seen):
        observed = measured([1, 2], placement=seen.placement.model_copy(update={"source": "observed"}))
        return Page(render(Report(results=(timed(covered, observed),)))).data["results"][0]["plans"]

    (same,) = plans(covered)
    assert "observed the same" in same["note"]
    predicted, observed = plans(parse_report(other, "other").results[0])
    assert (predicted["source"], observed["source"]) == ("predicted", "observed")
    assert "differently" in predicted["note"]


def test_a_placement_without_nodes_has_no_graph(covered):
    counts = covered.placement.model_copy(update={"subgraphs": (), "advice": ()})
    result = timed(covered.model_copy(update={"placement": None}), measured([1, 2], placement=counts))
    page = Page(render(Report(results=(result,))))
    assert "Distribution" in page.text
    assert not page.inside("script")


def test_a_device_s_profile_is_shown_once(model, tmp_path):
    quick = ("--num_runs=2", "--min_secs=0", "--warmup_min_secs=0")
    log = cli("benchmark-model", f"--graph={model}", "--enable_op_profiling=true", *quick).output
    (tmp_path / "run.log").write_text(log, "utf-8")
    page = Page(cli("import-log", tmp_path / "run.log", "--model", model, "--format", "html").stdout)
    assert page.text.count("Profile") == 1
    (result,) = page.data["results"]
    assert "only counts were observed" in result["plans"][0]["note"]
    assert "imported" in result["figures"][0]["origin"]


def test_the_strip_shows_the_delegate_s_share_of_called_subgraphs_too(tmp_path):
    arguments = ("coverage", saved(counted_loop(), tmp_path), "-c", "xnnpack", "-c", "cpu")
    page = Page(cli(*arguments, "--format", "html").stdout)
    (path,) = (given["d"] for _, given in page.tags if given.get("class") == "delegate")
    share = cli_json(*arguments)["results"][0]["placement"]["coverage"]["nodes"]
    assert sum(map(float, re.findall(r"h([\d.]+)", path))) == pytest.approx(100 * share, abs=0.1)


def test_numpy_time_is_labelled_and_on_its_own_axis(covered):
    result = timed(covered, measured([50, 60], "numpy", emulated=True), measured([1, 2]))
    report = CompareReport(results=(result, result), ratio=Ratio(estimate=1), verdict="inconclusive")
    real, stand_in, *_ = charts(report)
    assert float(real.ticks[-1]) < 3
    assert float(stand_in.ticks[0]) > 40
    assert "numpy host time of our kernels, not the delegate's" in Page(render(report)).text


@pytest.mark.parametrize(("ratio", "is_shared"), [(Ratio(estimate=3), True), (None, False)])
def test_only_times_that_were_compared_share_an_axis(covered, ratio, is_shared):
    results = timed(covered, measured([1, 2])), timed(covered, measured([4, 5]))
    a, b = charts(CompareReport(results=results, ratio=ratio, verdict="inconclusive"))
    assert (a.ticks == b.ticks) == is_shared


def test_an_outlier_is_told_of_and_leaves_the_scale_alone(covered):
    samples = [*np.linspace(1, 1.2, 9999), 500]
    (chart,) = charts(Report(results=(timed(covered, measured(samples, runs=20_000)),)))
    assert float(chart.ticks[-1]) < 2
    assert "1 slower sample off the scale, up to 500 ms" in chart.distribution_note
    assert "among 20,000 runs" in chart.course_note
    assert len(chart.line.split()) == 200


@pytest.mark.parametrize("samples", [[0, 0], [3, 3, 3], [0, 1], [1e-6, 1e3]])
def test_any_samples_stay_inside_their_chart(covered, samples):
    (chart,) = charts(Report(results=(timed(covered, measured(samples)),)))
    assert chart.bars
    assert all(0 <= float(at) <= 100 for at in [chart.median, *re.split("[ ,]", chart.line)])


def test_a_sweep_is_listed_as_it_is_ranked(covered):
    ranking = (
        Standing(result=1, variant="threads=2", status="best", rank=1),
        Standing(result=0, variant="threads=1", status="slower", rank=2),
    )
    results = timed(covered, measured([90, 99])), timed(covered, measured([1, 2]))
    best, slower = charts(SweepReport(results=results, ranking=ranking, threshold=0.05))
    assert (best.label, slower.label) == ("threads=2", "threads=1")
    assert best.median < slower.median
    assert "log scale" in best.distribution_note


def test_a_merged_report_keeps_each_part_and_opens_on_a_failure(model):
    gate = cli_json("gate", model, "-c", "hexagon", "--min-coverage", "90%", status=1)
    page = Page(render(merge([parse_report(part, "part") for part in (cli_json("coverage", model), gate)])))
    assert "Gate: fail" in page.text
    chosen = {given["data-choose"] for _, given in page.tags if "data-choose" in given}
    assert chosen == set(map(str, range(SHOWN)))
    assert page.data["start"] == SHOWN
