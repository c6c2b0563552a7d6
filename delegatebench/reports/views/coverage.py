"""The report of `coverage`: several configs side by side, or one in depth."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from delegatebench.backends.backend import Lifecycle
from delegatebench.backends.registry import backend_names, default_backends, get_backend, ranked_backends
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
    Span,
    Table,
    plain,
)
from delegatebench.reports.units import scaled
from delegatebench.reports.views import common, estimate, placement
from delegatebench.results.report import Report, Result

MOST_ADVICE = 6


def blocks(report: Report) -> Iterator[Block]:
    for _, group in groupby(report.results, key=lambda result: result.subject):
        results = list(group)
        yield from _in_depth(results[0]) if len(results) == 1 else _side_by_side(results)
    yield from common.warnings(report.warnings)
    yield from common.fix_hint(report.results)


def _in_depth(result: Result) -> Iterator[Block]:
    yield common.title(result)
    if result.error:
        yield common.failure(result.error)
    if not (plan := result.placement):
        return
    facts: list[tuple[str, Line]] = [
        ("Model", placement.model_line(plan, result.model.size_bytes)),
        ("Coverage", placement.coverage_line(plan)),
        (
            "Partitions",
            f"{plan.coverage.partitions}{placement.partitions_place(plan)}, with "
            f"{scaled(plan.coverage.boundary_bytes, 'B')} crossing over",
        ),
        ("Limits", placement.limits_text(plan)),
        ("Placement", placement.origin_text(plan)),
    ]
    yield Facts([fact for fact in facts if fact[1]])
    yield from estimate.blocks(plan)
    yield from placement.partition_table(plan)
    yield from placement.left_behind(plan)
    yield from placement.advice(plan, most=MOST_ADVICE)


def _side_by_side(results: Sequence[Result]) -> Iterator[Block]:
    model = results[0].model
    plans = [result.placement for result in results]
    first = next(filter(None, plans), None)
    detail = f"  {placement.model_line(first, model.size_bytes)}" if first else ""
    yield Heading([results[0].subject, Span(detail, "dim")], level=1)
    backends = [result.backend for result in results]
    labels = [f"{name} #{n}" if backends.count(name) > 1 else name for n, name in enumerate(backends, 1)]
    placed = [(label, plan) for label, plan in zip(labels, plans, strict=True) if plan]
    if placed:
        is_predicted = all(plan.source == "predicted" for _, plan in placed)
        titles = [
            "Predicted for" if is_predicted else "Backend",
            ">Nodes",
            ">",
            ">MACs",
            ">Weights",
            ">Partitions",
            ">Crossing",
            "+Execution order (delegate tall)",
        ]
        yield Table(titles, [_side_by_side_row(label, plan) for label, plan in placed])
        yield Facts(list(_lifecycles(backends)))
    if any(plan.coverage.macs is None and plan.coverage.known_macs is not None for _, plan in placed):
        yield Facts([("?", Span("a share of the MACs that are known", "dim"))])
    if any(plan.upper_bound and plan.coverage.delegated_nodes for _, plan in placed):
        yield Facts([("<=", Span("its shares are upper bounds: the device may take less", "dim"))])
    if observed := [
        (label, placement.origin_text(plan)) for label, plan in placed if plan.source == "observed"
    ]:
        yield Facts(observed)
    if failing := [
        (label, Span(text, "bad")) for label, plan in placed if (text := placement.later_failure_text(plan))
    ]:
        yield Facts(failing)
    if best := [
        Item([Span(label, "strong", placement.advice_link(plan, entry)), f": {entry.summary}"])
        for label, plan in placed
        for entry in placement.worthwhile(plan)[:1]
    ]:
        yield Heading(["Best fix for each", Span("  --config BACKEND gives the reasons", "dim")])
        yield Items(best)
    yield from map(common.failure, dict.fromkeys(result.error for result in results if result.error))


def _lifecycles(backends: Sequence[str]) -> Iterator[tuple[str, Line]]:
    known = [get_backend(name) for name in dict.fromkeys(backends) if name in backend_names()]
    for lifecycle in Lifecycle:
        if names := [
            backend.name
            for backend in known
            if (backend.rules or backend.compiler) and backend.lifecycle is lifecycle
        ]:
            yield lifecycle.capitalize(), ", ".join(names)
    others = [each.name for each in ranked_backends() if each.only_when_named]
    if others and set(backends) == {each.name for each in default_backends()}:
        yield "Also", Span(f"--config {' or '.join(others)}", "dim")


def _side_by_side_row(label: str, plan: Plan) -> list[Line]:
    coverage = plan.coverage
    return [
        Span(label, link=Link(plan)),
        f"{coverage.delegated_nodes}/{coverage.total_nodes}",
        placement.share_text(plan, coverage.nodes),
        placement.mac_share(plan),
        "-" if coverage.weight_bytes is None else placement.share_text(plan, coverage.weight_bytes),
        str(coverage.partitions),
        scaled(coverage.boundary_bytes, "B"),
        Span("", bar=list(_execution_order(plan))),
    ]


def _execution_order(plan: Plan) -> Iterator[tuple[str, float]]:
    """The partitions that coverage counts, a subgraph at a time, each as wide as its share of the nodes."""
    counted = {(subgraph, node.index) for subgraph, node in plan.counted_nodes()}
    for graph in plan.subgraphs:
        for partition in graph.partitions:
            if members := sum((graph.index, index) in counted for index in partition.nodes):
                role = {plan.backend: "delegate", "cpu": "cpu"}.get(partition.backend, "fallback")
                fails = any(graph.nodes[index].later_failures for index in partition.nodes)
                yield "fails" if fails else role, members / len(counted)


def outcome(report: Report) -> str:
    plans = [result.placement for result in report.results if result.placement]
    if len(plans) < 2:
        return "".join(f"{plan.backend}: {placement.brief_share(plan)}" for plan in plans)
    failing = sum(bool(plan.later_failures()) for plan in plans)
    whole = sum(
        plan.coverage.nodes == 1 and not (plan.upper_bound or plan.later_failures()) for plan in plans
    )
    return f"{whole} of {len(plans)} placements take every node" + f", and {failing} would fail" * bool(
        failing
    )


def rows(report: Report) -> Iterator[dict[str, object]]:
    for result in report.results:
        advice = placement.worthwhile(result.placement) if result.placement else ()
        best_fix = advice[0].summary if advice else None
        yield common.summary_row(result) | {"best_fix": best_fix} | estimate.columns(result.placement)


def cases(report: Report) -> Iterator[Case]:
    for result in report.results:
        if result.error:
            yield Case(result.subject, result.backend, "error", result.error.message)
        elif (plan := result.placement) and plan.later_failures():
            yield from placement.later_failure_cases(result.model.path, plan)
        elif plan:
            text = plain(placement.coverage_line(plan))
            yield Case(result.subject, result.backend, "pass", f"{plan.basis}: {text}")
