"""Parts that several commands' reports share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from delegatebench import codes
from delegatebench.backends.registry import backend_names, get_backend
from delegatebench.notices import Notice
from delegatebench.reports.blocks import Block, Facts, Heading, Item, Items, Paragraph, Span
from delegatebench.reports.units import count, percent
from delegatebench.reports.views.placement import later_failure_text
from delegatebench.results.report import Failure, Offer, Result


def backend_title(name: str) -> str:
    return get_backend(name).title if name in backend_names() else name


def title(result: Result, detail: str = "") -> Heading:
    return Heading.of(result.subject, backend_title(result.backend) + detail, level=1)


def failure(error: Failure) -> Paragraph:
    return Paragraph([Span("error: ", "bad"), error.message])


def warnings(notices: Sequence[Notice]) -> Iterator[Block]:
    if rest := [notice for notice in notices if notice.code not in codes.LEADING]:
        yield Heading(Span("Warnings", "warn"), is_apart=True)
        yield Items([Item(notice.message) for notice in rest])


def fix_hint(results: Sequence[Result]) -> Iterator[Block]:
    """For each model, the first command stands for those of its other backends."""
    curable = [result for result in results if result.fix_command]
    if curable:
        yield replace(Heading.of("A rewrite applies", "predicted"), is_apart=True)
    for path in dict.fromkeys(result.model.path for result in curable):
        own = [result for result in curable if result.model.path == path]
        if gains := [(result.backend, _gain(result, result.offer)) for result in own if result.offer]:
            yield Facts(list(dict.fromkeys(gains)))
        yield Paragraph(str(own[0].fix_command), is_command=True)


def _gain(result: Result, offer: Offer) -> str:
    cure = ", with no node that fails later" if result.placement and result.placement.later_failures() else ""
    share = percent(offer.macs)
    return f"{'about ' * share[0].isdigit()}{share} of MACs in {count(offer.partitions, 'partition')}{cure}"


def summary_row(result: Result) -> dict[str, object]:
    """The CSV columns that name a result and give its coverage."""
    plan = result.placement
    counts = ("delegated_nodes", "total_nodes", "partitions", "boundary_bytes")
    return {
        "model": result.model.path,
        "backend": result.backend,
        "placement_source": plan and plan.basis,
        "node_coverage": plan and plan.coverage.nodes,
        "mac_coverage": plan and plan.coverage.macs,
        "weight_coverage": plan and plan.coverage.weight_bytes,
        **{name: plan and getattr(plan.coverage, name) for name in counts},
        "error": result.error and result.error.message,
        "signature": result.signature,
        "later_failure": plan and later_failure_text(plan),
    }
