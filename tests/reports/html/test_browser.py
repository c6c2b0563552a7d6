"""The page in headless Chromium, with the network off. Every test also fails on anything in the console."""

import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from delegatebench.model import Op
from delegatebench.model.builder import GraphBuilder
from delegatebench.model.samples import tiny_cnn
from delegatebench.reports import views
from delegatebench.reports.blocks import Point, Scatter
from delegatebench.reports.html import render
from delegatebench.results.diff import DiffReport, Divergence
from delegatebench.results.report import Report
from delegatebench.results.saved import parse_report
from tests.support import gates
from tests.support.accuracy import write_example
from tests.support.browser import CHROMIUM, DRIVER, chromium
from tests.support.cli import QUICK, cli, cli_json, saved
from tests.support.control_flow import counted_loop
from tests.support.field_cases import custom_op, islands, side_branch

pytestmark = pytest.mark.skipif(
    not (CHROMIUM and DRIVER) and "CI" not in os.environ, reason="needs chromium and chromedriver on PATH"
)
WIDTHS = pytest.mark.parametrize("width", [1280, 390])


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    def shown(model, *flags, command="coverage", **screen):
        cli(command, saved(model, tmp_path), *flags, "--output", tmp_path / "report.html")
        browser.open(tmp_path / "report.html", **screen)
        return browser

    yield shown
    browser.settle()
    assert browser.console() == []


def indices(page, selector=".node"):
    page.settle()
    script = "return [...document.querySelectorAll(arguments[0])].map((node) => +node.dataset.index)"
    return sorted(page.driver.execute_script(script, selector))


def node(page, index):
    return page.find(f'.node[data-index="{index}"]')


def tangle(size, reach):
    """Each node reads one or two of the `reach` tensors before it. The last but one is refused."""
    chance, graph = random.Random(0), GraphBuilder()
    values = [graph.input((1, 4))]
    for index in range(size - 2):
        sources = chance.choices(values[-reach:], k=chance.choice((1, 2)))
        values.append(graph.op(Op.ADD if len(sources) == 2 else Op.ABS, sources, name=f"layer{index}"))
    return graph.model(graph.op(Op.NEG, [graph.op("Mystery", [values[-1]], name="needle")]))


def test_a_click_on_a_refused_node_gives_its_reason_and_fix(show, tmp_path):
    page = show(side_branch(), "-c", "xnnpack")
    assert page.driver.execute_script("return navigator.onLine") is False
    plan = cli_json("coverage", tmp_path / "model.tflite", "-c", "xnnpack")["results"][0]["placement"]
    (reason,) = plan["subgraphs"][0]["nodes"][1]["reasons"]
    assert page.find("#node").text == ""
    assert "unsupported → cpu" in node(page, 1).text
    node(page, 1).click()
    details = page.find("#node").text
    assert all(text in details for text in ("#1 CUMSUM", "float32[1,16]", *reason.values()))
    assert "not observed" in page.find("#origin").text


def test_a_hostile_name_stays_text(show):
    name = "</script><!--<img src=x onerror=console.error(1)>\x1b{{7*7}}"
    page = show(custom_op("<b>op</b>", name))
    node(page, 1).click()
    assert page.find("#node .name").get_property("textContent") == name.replace("\x1b", "\\x1b")
    assert page.find("#node h3").text == "#1 <b>op</b>"
    assert not page.find_all("img, h3 b")


def test_six_thousand_nodes(show):
    page = show(tangle(6000, reach=40), "-c", "xnnpack")
    assert sum(path.get_attribute("d").count("M") for path in page.find_all(".blocks")) == 6000
    page.find("#search").send_keys("needle", Keys.ENTER)
    assert "#5998 Mystery" in page.find("#node").text
    assert 5998 in indices(page)
    assert len(indices(page)) < 200


def test_no_nodes_overlap(show):
    page = show(tangle(60, reach=6), "-c", "xnnpack")
    assert indices(page) == list(range(60))
    assert not overlaps(boxes(page, ".node rect"))


def test_advice_and_reasons_highlight_their_nodes(show):
    page = show(islands(3, 3, 3), "-c", "hexagon")
    for entry in ("#advice .entry", "#reasons .entry"):
        page.find(entry).click()
        assert indices(page, ".node:not(.faded)") == [3, 7]
    page.find("#reasons .entry").click()
    assert indices(page, ".faded") == []


def test_a_delegate_s_row_switches_the_graph_and_keeps_the_node(show):
    page = show(side_branch(), "-c", "xnnpack", "-c", "hexagon")
    node(page, 0).click()
    assert "✓ delegated" in page.find("#node").text
    page.find('[data-choose="1"]').click()
    assert "hexagon." in page.find("#node").text
    assert indices(page, ".node.fallback") == [0, 2]


def test_the_keyboard_reaches_every_node(show):
    page = show(side_branch(), "-c", "xnnpack")
    for key, index in (("n", 0), (Keys.ARROW_DOWN, 2), (Keys.ARROW_UP, 0), ("n", 1), ("p", 0)):
        page.find("#graph").send_keys(key)
        assert page.find("#node h3").text.startswith(f"#{index} ")
    page.find("#graph").send_keys(Keys.ESCAPE)
    assert page.find("#node").text == ""


@pytest.mark.parametrize(("query", "found"), [("zeros", [2]), ("#3", [3]), ("T5", [4]), ("absent", [])])
def test_search(show, query, found):
    page = show(islands(2, 2), "-c", "hexagon")
    page.find("#search").send_keys(query)
    assert indices(page, ".node:not(.faded)") == found


def test_zoom_pan_and_fit(show):
    page = show(islands(20), "-c", "hexagon")
    page.find("#fit").click()
    fitted = node(page, 3).rect
    page.find("#zoom-in").click()
    zoomed = node(page, 3).rect
    assert zoomed["width"] == pytest.approx(1.6 * fitted["width"], abs=2)
    ActionChains(page.driver).drag_and_drop_by_offset(page.find("#graph"), 0, 30).perform()
    assert node(page, 3).rect["y"] == pytest.approx(zoomed["y"] + 30, abs=1)
    assert page.find("#node").text == ""
    page.find("#fit").click()
    assert node(page, 3).rect == fitted


def test_subgraphs(show):
    page = show(counted_loop(work=lambda body, x: body.op("Mystery", [x])), "-c", "xnnpack")
    assert "WHILE" in node(page, 0).text
    Select(page.find("#subgraph")).select_by_index(1)
    assert "LESS" in node(page, 0).text
    next(entry for entry in page.find_all("#reasons .entry") if "Mystery" in entry.text).click()
    assert "Mystery" in page.find(".node:not(.faded)").text


def test_nodes_that_unpack_constants_are_not_drawn(show):
    graph = GraphBuilder()
    source = graph.input((1, 4))
    weights = graph.op(Op.DEQUANTIZE, [graph.constant(np.ones((1, 4), np.float16))], dtype=source.dtype)
    page = show(graph.model(graph.op(Op.ADD, [source, weights])), "-c", "xnnpack")
    assert indices(page) == [1]
    assert "Not drawn: 1 node" in page.find("#legend").text


def test_a_profile_row_leads_to_its_node_on_a_dark_phone(show):
    flags = ("--profile", "--engine", "numpy", *QUICK)
    page = show(side_branch(), *flags, command="run", width=390, height=800, scheme="dark")
    assert page.driver.execute_script("return document.documentElement.scrollWidth") == 390
    assert "not the delegate's" in page.find("#latency h3").text
    next(link for link in page.find_all("#summary td a") if link.text == "2").click()
    assert page.find("#node h3").text == "#2 NEG"
    assert "numpy: host time of our kernels, not the delegate's" in page.find("#node").text
    Select(page.find("#colouring")).select_by_value("time")
    assert "not the delegate's" in page.find("#legend").text


def test_the_first_divergence_is_marked_and_in_view(browser, tmp_path):
    covered = parse_report(cli_json("coverage", saved(islands(400), tmp_path), "-c", "hexagon"), "coverage")
    first = Divergence(
        subgraph=0, node=321, op="ADD", name="t322", difference="", earlier_cuts=0, earlier_cuts_passed=0
    )
    (tmp_path / "diff.html").write_text(
        render(DiffReport(results=covered.results, first_divergence=first)), "utf-8"
    )
    browser.open(tmp_path / "diff.html")
    assert browser.find(".flag").text == "first divergence"
    ring, box = browser.find(".ring.blamed").rect, node(browser, 321).rect
    assert 0 < box["x"] - ring["x"] < 10
    assert 0 < box["y"] - ring["y"] < 10
    assert browser.console() == []


def test_the_policy_refuses_a_script_that_is_not_ours(show):
    page = show(side_branch())
    inject = "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))"
    page.driver.execute_script(inject)
    assert page.driver.execute_script("return window.ran") is None
    assert "Content Security Policy" in " ".join(page.console())


def test_a_layer_s_values_are_shown_when_it_is_chosen(browser, tmp_path):
    example = write_example(tmp_path, count=6)
    files = ("--reference", example / "shapes_f32.tflite", "--data", example / "images.npy")
    cli("accuracy", example / "shapes_badcal.tflite", *files, "--output", tmp_path / "report.html")
    browser.open(tmp_path / "report.html", width=390)

    def shown():
        return [panel.get_attribute("data-panel") for panel in browser.find_all(".layer:not([hidden])")]

    browser.find('#layers g[data-layer="3"]').click()
    assert shown() == ["3"]
    Select(browser.find("#layers select")).select_by_visible_text("Node 1, MAX_POOL_2D")
    assert shown() == ["1"]
    assert browser.find(".layer:not([hidden]) .band").is_displayed()
    assert browser.driver.execute_script("return document.documentElement.scrollWidth") == 390
    assert browser.console() == []


def loop_with_a_mystery():
    return counted_loop(work=lambda body, x: body.op("Mystery", [x]))


def open_subgraph(page):
    return Select(page.find("#subgraph")).first_selected_option.text.split()[1].rstrip(":")


def test_search_looks_in_every_subgraph(show):
    page = show(loop_with_a_mystery(), "-c", "xnnpack")
    page.find("#search").send_keys("mystery")
    assert page.find("#match-count").text == "1 node"
    assert "Mystery" in page.find(".node:not(.faded)").text
    page.find("#search").send_keys(Keys.ESCAPE)
    page.find("#search").send_keys("#0")
    assert page.find("#match-count").text == "3 nodes in 3 subgraphs"
    visited = []
    for _ in range(3):
        page.find("#search").send_keys(Keys.ENTER)
        visited.append(open_subgraph(page))
    assert visited == ["2", "0", "1"]


def test_a_node_leads_to_its_subgraphs_and_back(show):
    page = show(loop_with_a_mystery(), "-c", "xnnpack")
    node(page, 0).click()
    next(link for link in page.find_all("#node .link") if link.text.startswith("subgraph 2")).click()
    assert any("Mystery" in each.text for each in page.find_all(".node"))
    page.find("#callers .link").click()
    assert (open_subgraph(page), page.find("#node h3").text) == ("0", "#0 WHILE")


def test_no_model_hides_in_an_inner_box(show, tmp_path):
    others = [saved(islands(size), tmp_path, f"{size}.tflite") for size in (2, 3)]
    page = show(side_branch(), *others, height=700)
    box = page.find("#summary .scroll")
    assert box.get_property("scrollHeight") == box.get_property("clientHeight")


def chain(refused=None):
    graph = GraphBuilder()
    value = graph.input((1, 4))
    for index in range(60):
        value = graph.op(Op.ZEROS_LIKE if index == refused else Op.ABS, [value], name=f"layer{index}")
    return graph.model(value)


@pytest.mark.parametrize(
    ("arguments", "status", "flag"),
    [
        (("compare", "old.json", "new.json"), 0, "newly left behind"),
        (("gate", "new.json", "--baseline", "old.json"), 1, "newly left behind"),
        (("gate", "new.json", "--max-partitions", "1"), 1, "fails the gate"),
    ],
)
def test_blamed_nodes_are_marked(browser, tmp_path, monkeypatch, arguments, status, flag):
    monkeypatch.chdir(tmp_path)
    for name, model in (("old", chain()), ("new", chain(refused=41))):
        cli("coverage", saved(model, tmp_path), "-c", "xnnpack", "--output", f"{name}.json")
    cli(*arguments, "--output", "report.html", status=status)
    browser.open(tmp_path / "report.html")
    assert browser.find("#node h3").text == "#41 ZEROS_LIKE"
    assert [each.text for each in browser.find_all(".flag")] == [flag]
    assert "blamed 1" in browser.find("#legend").text
    assert browser.console() == []


def test_zoom_keeps_the_selected_node(show):
    page = show(chain(), "-c", "xnnpack")
    node(page, 59).click()
    for _ in range(4):
        page.find("#zoom-in").click()
    frame, box = page.find("#graph").rect, node(page, 59).rect
    assert box["width"] > 250
    for start, size in (("x", "width"), ("y", "height")):
        assert frame[start] <= box[start] <= frame[start] + frame[size] - box[size]


def test_keys_work_wherever_the_focus_is(show):
    page = show(islands(3, 3, 3), "-c", "hexagon")
    page.find("#reasons .entry").click()
    ActionChains(page.driver).send_keys("nn").perform()
    assert page.find("#node h3").text.startswith("#7 ")
    ActionChains(page.driver).send_keys(Keys.ESCAPE, Keys.ESCAPE).perform()
    assert (page.find("#node").text, indices(page, ".faded")) == ("", [])
    page.find("#search").send_keys("n0")
    assert page.find("#search").get_property("value") == "n0"


def boxes(page, selector):
    """The left, top, right and bottom of each, from the window's corner."""
    script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.getBoundingClientRect())"
    page.settle()
    found = page.driver.execute_script(script, selector)
    return np.array([[box[side] for side in ("left", "top", "right", "bottom")] for box in found])


def overlaps(found):
    low, high = found[:, :2], found[:, 2:]
    return ((low[:, None] < high) & (high[:, None] > low)).all(axis=-1).sum() - len(found)


@pytest.mark.parametrize(
    ("command", "flags", "title"),
    [
        ("coverage", (), "MACs"),
        ("run", ("--profile", "--engine", "litert", *QUICK), "GFLOP/s"),
        (
            "sweep",
            ("--vary", "options.flags=[qs8,qu8,dynamic_fully_connected]", "--max-secs", "1", *QUICK),
            "Median",
        ),
    ],
)
def test_a_phone_shows_every_column(show, command, flags, title):
    page = show(tiny_cnn(quantized=False), *flags, command=command, width=390)
    assert page.find(f'td[data-title="{title}"]').is_displayed()
    assert boxes(page, "#summary td")[:, 2].max() <= boxes(page, "#summary .scroll")[:, 2].max() + 1


@WIDTHS
@pytest.mark.parametrize(
    "places",
    [
        [(12.5, 1), (8, 0.9995), (5.2, 0.9912)],
        [(5 + n / 50, 0.999) for n in range(5)] + [(40, 0.2)],
        [(3, 1)],
    ],
)
def test_a_scatter_plot_can_be_read(browser, tmp_path, monkeypatch, width, places):
    points = [Point(x, y, f"<b>recipe {n}", is_chosen=not n) for n, (x, y) in enumerate(places)]
    monkeypatch.setattr(views, "blocks", lambda _: [Scatter("Median ms", "Similarity", points)])
    (tmp_path / "plot.html").write_text(render(Report(results=())), "utf-8")
    browser.open(tmp_path / "plot.html", width=width)
    text = browser.find(".scatter").text
    assert all(each in text for each in ["Median ms", "Similarity", *(point.label for point in points)])
    assert "<b>recipe 0 (chosen)" in text
    labels, dots = boxes(browser, ".scatter text"), boxes(browser, ".scatter circle")
    assert not overlaps(labels)
    assert 0 < labels[:, 0].min() < labels[:, 2].max() < width
    drawn = np.roll((dots[:, :2] + dots[:, 2:]) / 2, 1, axis=0)  # The chosen one is drawn last.
    assert (np.sign((drawn - drawn[0]).round(1)) == np.sign((np.array(places) - places[0]) * (1, -1))).all()
    assert browser.console() == []


def opened(browser, folder, report, width):
    """From its JSON, in a window that is lower than the page."""
    (folder / "report.html").write_text(render(parse_report(report, "report")), "utf-8")
    browser.open(folder / "report.html", width=width, height=800)
    return browser


def is_on_screen(page, selector):
    ((left, top, right, bottom),) = boxes(page, selector)
    width, height = page.driver.execute_script("return [innerWidth, innerHeight]")
    return left >= 0 and top >= -1 and right <= width and bottom <= height + 1


def shows_node(page, index):
    (frame,), (box,) = boxes(page, "#graph"), boxes(page, f'.node[data-index="{index}"] rect')
    is_in_frame = (frame[:2] <= box[:2]).all() and (box[2:] <= frame[2:]).all()
    return is_in_frame and is_on_screen(page, "#graph")


def stored(command):
    return json.loads((Path(__file__).parents[2] / "fixtures" / "v1" / f"{command}.json").read_text("utf-8"))


def two_broadcasts():
    """Metal refuses nodes 20 and 41, and a rewrite makes several of each."""
    graph = GraphBuilder()
    value, other = graph.input((1, 6, 8)), graph.input((6, 8))
    for index in range(60):
        operands = [value, other] if index in (20, 41) else [value]
        value = graph.op(Op.ADD if operands[1:] else Op.ABS, operands, name=f"layer{index}")
    return graph.model(value)


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fix")
    return cli_json(
        "fix", saved(two_broadcasts(), folder), "-c", "metal", "--freeze", "--save", folder / "fixed.tflite"
    )


@WIDTHS
def test_a_rewrite_leads_to_its_nodes_in_both_graphs(browser, tmp_path, fixed, width):
    page = opened(browser, tmp_path, fixed, width)
    after = fixed["results"][1]["placement"]["subgraphs"][0]["nodes"]
    added = [each for each in after if each["op"] != "ABS"]
    made = [each["index"] for each in added if "fix_size" not in each["name"]]  # A guard is no rewrite's.
    old, new = page.find_all("#summary li a")[:2]
    for link, side, nodes, kind in ((old, "Before", [20, 41], "removed"), (new, "After", made, "added")):
        link.click()
        assert Select(page.find("#result")).first_selected_option.text.startswith(side)
        assert page.find("#match-count").text == f"1 of {len(nodes)} nodes"
        assert f"{kind.capitalize()} by rank.elementwise" in page.find("#node").text
        assert f"{kind} {len(added if link is new else nodes)}" in page.find("#legend").text
        assert page.find_all(f".ring.{kind}") and shows_node(page, nodes[0])
        page.driver.execute_script("scrollTo(0, 0)")
    assert page.console() == []


@WIDTHS
def test_switching_between_before_and_after_keeps_the_place(browser, tmp_path, fixed, width):
    page = opened(browser, tmp_path, fixed, width)
    (moved,) = (
        n for n in fixed["results"][1]["placement"]["subgraphs"][0]["nodes"] if n["name"] == "layer50"
    )
    page.find("#search").send_keys("layer50", Keys.ENTER)
    for side, index in ((0, 50), (1, moved["index"])):
        Select(page.find("#result")).select_by_index(side)
        assert page.find("#node h3").text == f"#{index} ABS"
        assert shows_node(page, index)
    assert moved["index"] > 50
    assert page.console() == []


@WIDTHS
def test_a_search_result_and_a_chosen_node_come_into_view(show, width):
    page = show(chain(refused=41), "-c", "xnnpack", width=width, height=800)

    def show_only_the_top(selector):
        page.driver.execute_script("arguments[0].scrollIntoView({block: 'end'})", page.find(selector))
        assert not is_on_screen(page, "#graph")

    show_only_the_top("#search")
    page.find("#search").send_keys("layer57")
    assert shows_node(page, 57)
    show_only_the_top('.node[data-index="57"]')
    node(page, 57).click()
    assert shows_node(page, 57) and is_on_screen(page, "#node h3")


@WIDTHS
def test_what_makes_the_rest_moot_comes_first(show, width):
    page = show(gates.chain("ABS", "edgetpu-custom-op"), "-c", "xnnpack", "-c", "metal", width=width)
    assert "compiled" in page.find("main > :first-child > :first-child").text
    assert is_on_screen(page, "main > :first-child > :first-child")


@WIDTHS
def test_a_gate_s_failures_are_above_its_passes(browser, tmp_path, width):
    limits = ("-c", "xnnpack", "--min-coverage", "1%", "--must-delegate", "CUMSUM")
    page = opened(
        browser, tmp_path, cli_json("gate", saved(side_branch(), tmp_path), *limits, status=1), width
    )
    assert [item.text.split()[0] for item in page.find_all("#summary li")[:2]] == ["fail", "pass"]


@WIDTHS
def test_each_model_has_its_fix_command(show, tmp_path, width):
    page = show(
        two_broadcasts(), saved(two_broadcasts(), tmp_path, "other.tflite"), "-c", "metal", width=width
    )
    assert [Path(each.text.split()[2]).name for each in page.find_all(".pasted")] == [
        "model.tflite",
        "other.tflite",
    ]
    assert boxes(page, ".pasted")[:, 2].max() < width


@WIDTHS
def test_the_graph_has_each_layer_s_error(browser, tmp_path, width):
    report = stored("accuracy")
    page, worst = opened(browser, tmp_path, report, width), report["layers"][0]
    page.find('td[data-title="Node"] a').click()
    assert shows_node(page, worst["node"])
    assert f"{worst['own_error']:.1%} own" in node(page, worst["node"]).text
    assert f"{worst['total_error']:.1%} total" in page.find("#node").text
    assert "own error" in page.find("#legend").text
    assert page.console() == []


@WIDTHS
@pytest.mark.parametrize("seen", [(0, 0.01), (-3, 9000), (2, 2)])
def test_a_histogram_is_wide_whatever_the_quantized_range(browser, tmp_path, width, seen):
    report = stored("accuracy")
    counts = [5] * 40 if seen[0] != seen[1] else [5]
    report["layers"][0] |= {"seen": seen, "quantized": (-255, 255), "step": 2, "histogram": counts}
    page = opened(browser, tmp_path, report, width)
    (frame,) = boxes(page, ".layer:not([hidden]) svg")
    bars = boxes(page, ".layer:not([hidden]) :is(.bars, .clipped)[d^=M]")
    assert (bars[:, 2].max() - bars[:, 0].min()) / (frame[2] - frame[0]) > (0.49 if counts[1:] else 0.009)
    assert "-255 to 255, in steps of 2" in page.find(".layer:not([hidden])").text


@WIDTHS
def test_the_graph_has_a_node_s_cycles_and_sram(browser, tmp_path, width):
    report = cli_json("coverage", saved(side_branch(), tmp_path), "-c", "xnnpack")
    costs = [{"subgraph": 0, "index": 2, "cycles": 1500, "sram_bytes": 2048}]
    estimate = {"compiler": "Vela", "accelerator": "u55", "cycles": 2000, "nodes": costs}
    report["results"][0]["placement"]["estimate"] = estimate
    page = opened(browser, tmp_path, report, width)
    Select(page.find("#colouring")).select_by_value("cycles")
    assert indices(page, ".node.heat-0") == [2]
    node(page, 2).click()
    assert all(text in page.find("#node").text for text in ("1,500, 75%", "2.0 KiB", "Vela's estimate"))
    assert page.console() == []
