"""The report of `rules`. The pages under docs/reference/backends/ are drawn from the same blocks."""

import json
from collections.abc import Iterable, Iterator

from delegatebench.backends.rules import WRONG_RESULT
from delegatebench.commands.rules import BackendEntry, Catalog, OptionEntry, RewriteEntry, RuleEntry
from delegatebench.reports.blocks import Block, Facts, Heading, Item, Items, Paragraph, Span, Table


def blocks(report: Catalog) -> Iterator[Block]:
    if len(report.backends) == 1:
        yield from _backend(report.backends[0])
    elif report.backends:
        yield from _overview(report)
    elif report.rewrites:
        yield Heading("Rewrites of fix", level=1)
        yield _rewrites(each for each in report.rewrites if not each.optimize_only)
        yield Heading("Rewrites that only optimize uses")
        yield _rewrites(each for each in report.rewrites if each.optimize_only)
    else:
        for rule in report.rules:
            yield Heading(rule.id, level=1)
            yield Facts(
                [
                    ("Ops", _ops(rule)),
                    ("Requires", _requirement(rule)),
                    ("Fix", rule.fix),
                    ("Upstream", rule.upstream),
                ]
            )


def _overview(report: Catalog) -> Iterator[Block]:
    yield Table(
        ["Backend", "Placement", "Engines", ">Ops", ">Rules", ">Options"],
        [
            [
                backend.name,
                backend.placement,
                ", ".join(backend.engines),
                *(str(len(items) or "-") for items in (backend.ops, backend.rules, backend.options)),
            ]
            for backend in report.backends
        ],
    )
    yield Heading("Rules for every delegate")
    yield Items([_rule_item(rule) for rule in report.rules])
    yield Heading("Rewrites of fix")
    yield Paragraph(", ".join(each.id for each in report.rewrites))
    more = "`delegatebench rules BACKEND` lists its options and rules. `rules rewrites` explains these."
    yield Paragraph(Span(more, "dim"))


def _rewrites(entries: Iterable[RewriteEntry]) -> Table:
    rows = [[each.id, each.exactness, each.pattern, each.replacement] for each in entries]
    return Table(["Rewrite", "Exactness", "Pattern", "Becomes"], rows)


def _backend(backend: BackendEntry) -> Iterator[Block]:
    yield Heading(backend.title, level=1)
    facts = {
        "Backend": backend.name,
        "Placement": backend.placement,
        "Engines": ", ".join(backend.engines),
        "Rules from": backend.revision,
        "Ops": ", ".join(backend.ops),
    }
    yield Facts([(label, value) for label, value in facts.items() if value])
    if backend.options:
        yield Heading("Options")
        yield Items([_option_item(option) for option in backend.options])
    if backend.rules:
        yield Heading("Rules")
        yield Items([_rule_item(rule) for rule in backend.rules])


def _option_item(option: OptionEntry) -> Item:
    effect = f"Changes {', '.join(option.changes)}; " if option.changes else ""
    where = f"acts on {', '.join(option.acts_on)}." if option.acts_on else "acts only on the device."
    return Item(
        [Span(option.name, "strong"), f": {option.doc}"],
        [
            f"Takes {option.values}. Default: {option.default_flags or json.dumps(option.default)}.",
            effect + where if effect else "Upstream accepts it and ignores it.",
            Span(f"Upstream: {option.upstream}", "dim"),
        ],
    )


def _rule_item(rule: RuleEntry) -> Item:
    ops = [f"Ops: {_ops(rule)}"] if rule.ops else []
    return Item(
        [Span(rule.id, "strong"), f": requires {_requirement(rule)}"],
        [*ops, f"Fix: {rule.fix}", Span(f"Upstream: {rule.upstream}", "dim")],
    )


def _requirement(rule: RuleEntry) -> str:
    outcome = "its result is wrong" if f".{WRONG_RESULT}." in rule.id else "the model fails later"
    otherwise = f" Otherwise {outcome}." if rule.fails_later else ""
    return f"that {rule.requires}.{otherwise}"


def _ops(rule: RuleEntry) -> str:
    return ", ".join(rule.ops) if rule.ops else "any"


def rows(report: Catalog) -> Iterator[dict[str, object]]:
    for rule in (*report.rules, *(rule for backend in report.backends for rule in backend.rules)):
        yield rule.to_dict() | {"ops": _ops(rule)}
