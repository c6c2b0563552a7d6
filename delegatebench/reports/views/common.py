"""Parts that several commands' reports share."""

from collections.abc import Iterator, Sequence

from delegatebench import codes
from delegatebench.backends.registry import backend_names, get_backend
from delegatebench.notices import Notice
from delegatebench.reports.blocks import Block, Heading, Item, Items, Paragraph, Span
from delegatebench.reports.views.placement import later_failure_text
from delegatebench.results.report import Failure, Result


def backend_title(name: str) -> str:
    return get_backend(name).title if name in backend_names() else name


def title(result: Result, detail: str = "") -> Heading:
    return Heading.of(result.subject, backend_title(result.backend) + detail, level=1)


def failure(error: Failure) -> Paragraph:
    return Paragraph([Span("error: ", "bad"), error.message])


def warnings(notices: Sequence[Notice]) -> Iterator[Block]:
    if rest := [notice for notice in notices if notice.code not in codes.LEADING]:
        yield Heading(Span("Warnings", "warn"))
        yield Items([Item(notice.message) for notice in rest])


def fix_hint(results: Sequence[Result]) -> Iterator[Block]:
    """The first command stands for the others."""
    if curable := [result for result in results if result.fix_command]:
        backends = ", ".join(dict.fromkeys(result.backend for result in curable))
        yield Heading.of("A rewrite applies", f"for {backends}")
        yield Paragraph(str(curable[0].fix_command), is_command=True)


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
