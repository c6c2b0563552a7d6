"""The report of `fix`: before and after, what was rewritten, and what remains."""

from collections.abc import Iterator, Sequence

from delegatebench.partitioning.plan import Plan
from delegatebench.reports.blocks import (
    Block,
    Case,
    Facts,
    Heading,
    Item,
    Items,
    Line,
    Link,
    NodeId,
    Span,
    Table,
    Tone,
    plain,
)
from delegatebench.reports.lineage import Lineage
from delegatebench.reports.units import count, number, percent, ranges, scaled
from delegatebench.reports.views import common, comparison, placement
from delegatebench.reports.views.measurement import measurement_row, origin
from delegatebench.results.fix import FixReport, NearMissed, UsedRewrite
from delegatebench.results.report import Result

MOST_NEAR_MISSES = 5
_TONES: dict[str, Tone] = {"exact": "good", "rounding": "good", "step": "warn", "lossy": "bad"}


def blocks(report: FixReport) -> Iterator[Block]:
    before, after = report.results
    yield common.title(before)
    if report.is_changed:
        old, new = figures(before), figures(after)
        yield Table(
            ["", ">Before", ">After"], [[name, old.get(name, "-"), new.get(name, "-")] for name in old | new]
        )
    yield Facts(list(_facts(report)))
    yield from changes(report)
    yield from remains(report)
    yield from common.warnings(report.warnings)


def changes(report: FixReport) -> Iterator[Block]:
    if report.rewrites:
        yield Heading("Rewrites")
        yield Items(list(_rewrites(report)))
    if report.rolled_back:
        yield Heading(Span("Rolled back", "warn"))
        yield Items(
            [
                Item(f"{each.id}{f' on {each.op}' if each.op else ''}: {each.why}")
                for each in report.rolled_back
            ]
        )


def remains(report: FixReport) -> Iterator[Block]:
    after = report.results[1]
    if plan := after.placement:
        yield from placement.left_behind(plan, most_groups=4, most_names=1)
        yield from placement.advice(plan, most=2)
    if report.near_misses:
        yield Heading("Nearly cured")
        yield Items(
            [
                Item([_nodes(after.placement, _places(each)), f": {each.id} would apply, but {each.why}"])
                for each in report.near_misses[:MOST_NEAR_MISSES]
            ]
        )


def figures(result: Result) -> dict[str, Line]:
    found: dict[str, Line] = {}
    if plan := result.placement:
        found |= {
            "MACs delegated": placement.mac_share(plan),
            "Nodes delegated": f"{plan.coverage.delegated_nodes}/{plan.coverage.total_nodes}",
            "Partitions": comparison.partitions(plan),
            "MACs in all": scaled(macs(result)),
        }
    if (measurement := result.headline) and measurement.latency_ms:
        found["Median ms"] = number(measurement.latency_ms.median)
    return found | {"File size": scaled(result.model.size_bytes, "B")}


def macs(result: Result) -> int:
    return sum(node.macs or 0 for _, node in result.placement.counted_nodes()) if result.placement else 0


def _facts(report: FixReport) -> Iterator[tuple[str, Line]]:
    after = report.results[1]
    if not report.is_changed:
        yield "Result", _unchanged(report)
        if after.placement:
            yield "Coverage", placement.coverage_line(after.placement)
    else:
        is_observed = after.headline and after.headline.placement
        if after.placement and after.placement.source == "observed":
            yield "Placement", placement.origin_text(after.placement)
        else:
            yield "Placement", "predicted, and checked in the real delegate" if is_observed else "predicted"
        yield "Outputs", outputs(report)
        yield "Speed", _speed(report)
    yield from placement.numbering_facts(after.placement)
    if report.raised_versions:
        yield "Now needs", Span("; ".join(report.raised_versions), "warn")
    for each in report.prospects:
        partitions = count(each.partitions, "partition")
        size = f", with a file of {scaled(each.size_bytes, 'B')}" if each.size_bytes else ""
        gain = f"could reach {percent(each.macs)} of MACs in {partitions}{size} (not yet proven)"
        is_option = each.flag.startswith("--set")
        yield ("Or, as it is", f"{each.flag} {gain}") if is_option else (each.flag, gain)


def _unchanged(report: FixReport) -> Line:
    why = "no rewrite gains anything"
    if any(each.size_bytes for each in report.prospects):
        why += " within the limit on growth"
    return Span(f"unchanged: {'every gain was rolled back' if report.rolled_back else why}", "strong")


def outputs(report: FixReport) -> Line:
    if not (proof := report.proof):
        return "this signature was left as it is"
    own = f", {proof.data_samples} of them on your data" if proof.data_samples else ""
    loss = f"; relative L2 error {proof.relative_l2:.2g}" if proof.is_loss else ""
    return [
        Span(proof.difference + loss, "warn" if loss else "good"),
        f" over {proof.calls - proof.stress_calls} calls{own} ({proof.engine} kernels)",
        f". {proof.stress_calls} more were made to break it, and did not" if proof.stress_calls else "",
        f". No worse on {', '.join(proof.no_worse_on)}" if proof.no_worse_on else "",
    ]


def _speed(report: FixReport) -> Line:
    if (ratio := report.ratio) and (measurement := report.results[1].headline):
        interval = comparison.interval(ratio, places=2)
        return f"{ratio.estimate:.2f} times as long ({interval}); {origin(measurement)}"
    added = macs(report.results[1]) - macs(report.results[0])
    arithmetic = f" The rewrites add {scaled(added)} MACs." if added > 0 else ""
    return [
        Span("not measured", "warn"),
        f": the gain is in placement.{arithmetic} ",
        Span(_sentence(report.why_not_timed), "dim"),
    ]


def _sentence(text: str | None) -> str:
    return text[0].upper() + text[1:] if text else ""


def _places(used: UsedRewrite | NearMissed) -> list[NodeId]:
    return [(used.subgraph, index) for index in used.nodes]


def _nodes(plan: Plan | None, nodes: Sequence[NodeId], most: int = 6) -> Span:
    """They are all of one subgraph."""
    text = f"{'node' if len(nodes) == 1 else 'nodes'} {ranges((index for _, index in nodes), most)}"
    where = f" of subgraph {nodes[0][0]}" if nodes[0][0] else ""
    return Span(text + where, link=Link(plan, nodes) if plan else None)


def _rewrites(report: FixReport) -> Iterator[Item]:
    before, after = (result.placement for result in report.results)
    lineage = Lineage.between(before, after, report.rewrites) if before and after else None
    for used in report.rewrites:
        place: list[str | Span] = ["the inputs", f" of subgraph {used.subgraph}" * bool(used.subgraph)]
        if used.nodes:
            place = ["the original's ", _nodes(before, _places(used), 3)]
        if made := lineage and lineage.made_by(used):
            place += [", now ", _nodes(after, made, 3)]
        yield Item(
            [Span(used.id, "strong"), " ", Span(used.exactness, _TONES[used.exactness]), ": ", *place],
            [Span(used.replacement, "dim")],
        )


def outcome(report: FixReport) -> str:
    if not report.is_changed:
        return plain(_unchanged(report))
    shares = (placement.brief_share(result.placement) for result in report.results if result.placement)
    return f"rewritten: {', and now '.join(shares)}"


def rows(report: FixReport) -> Iterator[dict[str, object]]:
    for side, result in zip(("before", "after"), report.results, strict=True):
        outcome = comparison.ratio_row(report.ratio) | {
            "rewrites": " ".join(each.id for each in report.rewrites)
        }
        timed = measurement_row(result.headline) if result.headline else {}
        yield {"side": side} | common.summary_row(result) | timed | (outcome if side == "after" else {})


def cases(report: FixReport) -> Iterator[Case]:
    before = report.results[0]
    yield Case(
        before.subject,
        before.backend,
        "pass",
        plain(outputs(report) if report.is_changed else _unchanged(report)),
    )
