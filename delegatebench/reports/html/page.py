"""Fills the template, and inlines the styles and scripts under a policy that allows nothing else."""

import base64
import hashlib
from collections.abc import Iterable
from importlib.resources import files

import jinja2

from delegatebench.reports import views
from delegatebench.reports.blocks import Block, Heading, spans
from delegatebench.reports.html.entries import entries_of
from delegatebench.reports.html.explorer import explorer_data
from delegatebench.reports.html.latency import latency_charts
from delegatebench.reports.html.layers import layer_charts
from delegatebench.reports.html.profile import profiles
from delegatebench.reports.html.side_by_side import side_by_side
from delegatebench.reports.units import count
from delegatebench.results.report import Report
from delegatebench.text import printable

_SMALL_GRAPH = 24  # Nodes; so few get a lower frame.
_STYLES = ("page.css", "explorer.css", "charts.css", "layers.css")
_SCRIPTS = ("dom.js", "model.js", "layout.js", "drawing.js", "viewport.js", "panel.js", "explorer.js")


def render(report: Report) -> str:
    style, script = _joined("styles", _STYLES), _joined("scripts", _SCRIPTS)
    layers_script = _joined("scripts", ["layers.js"])
    parts = _result_parts(report)
    scripts = [script, layers_script] if parts["layer_charts"] else [script]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters.update(spans=spans, kind=lambda block: type(block).__name__)
    return environment.get_template("page.html").render(
        command=report.command,
        cards=_cards(block for block in views.blocks(report) if not block.is_excerpt),
        style=style,
        script=script,
        layers_script=layers_script,
        policy=f"default-src 'none'; style-src {_digest(style)}; "
        f"script-src {' '.join(map(_digest, scripts))}; "
        "img-src data:; base-uri 'none'; form-action 'none'",
        **parts,
    )


def _result_parts(report: Report) -> dict[str, object]:
    entries = entries_of(report)
    explorer = explorer_data(entries)
    plans = filter(None, (result.placement for result in report.results))
    paths = list(dict.fromkeys(printable(result.model.path) for result in report.results))
    return {
        "subject": ", ".join(paths) if len(paths) <= 2 else count(len(paths), "model"),
        "labels": [entry.label for entry in entries],
        "models": side_by_side(entries),
        "explorer": explorer,
        "is_small": all(plan.coverage.total_nodes <= _SMALL_GRAPH for plan in plans),
        "charts": latency_charts(entries, has_graph=bool(explorer)),
        "profiles": profiles(entries),
        "layer_charts": layer_charts(entries),
        "environment": {key: str(value) for key, value in report.environment.items() if value is not None},
    }


def _cards(blocks: Iterable[Block]) -> list[list[Block]]:
    """Each title starts a card."""
    cards: list[list[Block]] = []
    for block in blocks:
        if not cards or (isinstance(block, Heading) and block.level == 1):
            cards.append([])
        cards[-1].append(block)
    return cards


def _joined(directory: str, names: Iterable[str]) -> str:
    return "\n".join((files(__package__) / directory / name).read_text("utf-8") for name in names)


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
