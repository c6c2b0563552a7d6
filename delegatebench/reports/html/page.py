"""Fills the template, and inlines the styles and scripts under a policy that allows nothing else."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files

import jinja2

from delegatebench.reports import views
from delegatebench.reports.blocks import Block, Heading, Link, spans
from delegatebench.reports.html.entries import PageEntry, entries_of
from delegatebench.reports.html.explorer import explorer_data, node_runs
from delegatebench.reports.html.latency import latency_charts
from delegatebench.reports.html.layers import layer_charts
from delegatebench.reports.html.scatter import plot
from delegatebench.reports.html.tables import bar_paths, is_wide
from delegatebench.reports.units import count
from delegatebench.results.report import Report
from delegatebench.text import printable

_SMALL_GRAPH = 24  # Nodes; so few get a lower frame.
_STYLES = ("page.css", "explorer.css", "charts.css", "layers.css")
_SCRIPTS = ("dom.js", "model.js", "layout.js", "drawing.js", "viewport.js", "panel.js", "explorer.js")


def render(report: Report) -> str:
    style, script = _joined("styles", _STYLES), _joined("scripts", _SCRIPTS)
    layers_script = _joined("scripts", ["layers.js"])
    entries = entries_of(report)
    parts = _result_parts(report, entries)
    scripts = [script, layers_script] if parts["layer_charts"] else [script]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(
        spans=spans,
        kind=lambda block: type(block).__name__,
        plot=plot,
        bar_paths=bar_paths,
        is_wide=is_wide,
        target=_targets(entries),
    )
    return environment.get_template("page.html").render(
        command=report.command,
        cards=_cards(views.blocks(report)),
        style=style,
        script=script,
        layers_script=layers_script,
        policy=f"default-src 'none'; style-src {_digest(style)}; "
        f"script-src {' '.join(map(_digest, scripts))}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
        **parts,
    )


def _result_parts(report: Report, entries: Sequence[PageEntry]) -> dict[str, object]:
    explorer = explorer_data(entries)
    plans = filter(None, (result.placement for result in report.results))
    paths = list(dict.fromkeys(printable(result.model.path) for result in report.results))
    return {
        "subject": ", ".join(paths) if len(paths) <= 2 else count(len(paths), "model"),
        "labels": [entry.label for entry in entries],
        "explorer": explorer,
        "is_small": all(plan.coverage.total_nodes <= _SMALL_GRAPH for plan in plans),
        "charts": latency_charts(entries, has_graph=bool(explorer)),
        "layer_charts": layer_charts(entries),
        "environment": {key: str(value) for key, value in report.environment.items() if value is not None},
    }


def _targets(entries: Sequence[PageEntry]) -> Callable[[Link | None], tuple[int, list[list[int]]] | None]:
    """Gives a link's result and nodes as the graph takes them, if the graph has them."""
    positions = {
        id(plan): entry.position
        for entry in entries
        for plan in (entry.result.placement, *(each.placement for each in entry.result.measurements))
        if plan and plan.subgraphs
    }
    return lambda link: (
        (positions[id(link.plan)], node_runs(link.nodes)) if link and id(link.plan) in positions else None
    )


def _cards(blocks: Iterable[Block]) -> list[list[Block]]:
    """Each title starts a card."""
    cards: list[list[Block]] = []
    for block in blocks:
        if not cards or (isinstance(block, Heading) and (block.level == 1 or block.is_apart)):
            cards.append([])
        cards[-1].append(block)
    return cards


def _joined(directory: str, names: Iterable[str]) -> str:
    return "\n".join((files(__package__) / directory / name).read_text("utf-8") for name in names)


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
