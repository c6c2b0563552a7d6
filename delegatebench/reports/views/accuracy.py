"""The report of `accuracy`."""

from collections.abc import Iterator, Sequence

from delegatebench import codes
from delegatebench.model.names import shortened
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
    Paragraph,
    Span,
    Table,
    plain,
)
from delegatebench.reports.units import count, ranges
from delegatebench.reports.views import common
from delegatebench.reports.views.diff import checked_on, output_table
from delegatebench.reports.views.scores import accuracy_line, data_line, error_text, is_lower, sequence_facts
from delegatebench.results.accuracy import AccuracyOutput, AccuracyReport, Layer
from delegatebench.results.scores import least_alike

SHOWN_LAYERS, EXPLAINED_LAYERS, SHOWN_SAMPLES = 8, 3, 5
MOST_PAGE_LAYERS = 300
_CAUSES = {"coarse_scale": "coarse scale", None: "-"}
_DIAGNOSES = {  # The heading, and the test case that fails.
    "calibration": ("Calibration is to blame", "the calibration fits the data"),
    "recipe": ("Another recipe suits this model better", "the recipe suits the model"),
}


def blocks(report: AccuracyReport) -> Iterator[Block]:
    yield common.title(report.results[0])
    yield Facts(list(_facts(report)))
    if found := report.diagnosis:
        yield Heading(Span(_DIAGNOSES[found.kind][0], "bad"))
        yield Facts([("Found", found.message), ("Fix", _words(found.fix, found.commands))])
        yield from _commands(found.commands)
    yield output_table(report.outputs)
    yield Facts([(shortened(each.name, 18), _output_line(each)) for each in report.outputs[:8]])
    yield from _worst_samples(report)
    yield from _layers(report)
    yield from common.warnings(report.warnings)
    if report.optimize_command:
        yield Heading("To have each layer's precision chosen by measurement")
        yield Paragraph(report.optimize_command, is_command=True)


def outcome(report: AccuracyReport) -> str:
    worst = least_alike(report.similarities)
    parts = [
        f"top-1 {report.accuracy.model:.1%}, against {report.accuracy.reference:.1%}"
        if report.accuracy
        else "",
        worst.summary if worst else "",
        _DIAGNOSES[report.diagnosis.kind][0].lower() if report.diagnosis else "",
        *(notice.message.rstrip(".") for notice in report.warnings if notice.code == codes.EMULATED),
    ]
    return "; ".join(filter(None, parts))


def rows(report: AccuracyReport) -> Iterator[dict[str, object]]:
    """One for each layer, worst first."""
    top1, top5 = report.accuracy, report.top5
    shared: dict[str, object] = {
        "model": report.results[0].model.path,
        "reference": report.reference.path,
        "backend": report.results[0].backend,
        "samples": report.data.samples,
        "top1": top1 and top1.model,
        "reference_top1": top1 and top1.reference,
        "top5": top5 and top5.model,
        "reference_top5": top5 and top5.reference,
        "agreement": report.agreement,
        "similarity": report.similarity,
        **(report.sequence.to_dict() if report.sequence else {}),
    }
    left_out = {"quantized", "seen", "histogram", "commands"}
    yield from [shared | layer.model_dump(exclude=left_out) for layer in report.layers] or [shared]


def cases(report: AccuracyReport) -> Iterator[Case]:
    path = report.results[0].model.path
    if top1 := report.accuracy:
        yield Case(
            path, "top-1 is no lower", "failure" if is_lower(top1) else "pass", plain(accuracy_line(top1))
        )
    else:
        yield Case(path, "top-1 is no lower", "skipped", "There are no labels.")
    if found := report.diagnosis:
        yield Case(path, _DIAGNOSES[found.kind][1], "failure", f"{found.message} {found.fix}")
    for output in report.outputs:
        name, message = f"{output.name} is intact", plain(_output_line(output))
        yield Case(path, name, "failure" if output.collapse or output.mismatch else "pass", message)


def _layer_row(layer: Layer, plan: Plan | None) -> list[Line]:
    cause = _CAUSES.get(layer.cause, str(layer.cause))
    if layer.cause == "clipping" and layer.clipped:
        cause = f"{error_text(layer.clipped)} clipped"
    own = Span(error_text(layer.own_error), "warn" if layer.fix else "plain")
    return [
        Span(str(layer.node), link=Link(plan, [(layer.subgraph, layer.node)]) if plan else None),
        layer.op,
        own,
        error_text(layer.total_error),
        cause,
        shortened(layer.name, 32, layer.op),
    ]


def _method_text(report: AccuracyReport) -> str:
    assert report.blame
    unpaired = report.blame.unpaired_nodes
    rest = f" The reference has no counterpart for {count(unpaired, 'node')}." if unpaired else ""
    return (
        f"Relative L2 errors over {count(report.blame.samples, 'sample')}. Own: the node alone, in our "
        f"kernels, on the reference's inputs. Total: with all that it inherits.{rest}"
    )


def _facts(report: AccuracyReport) -> Iterator[tuple[str, Line]]:
    yield "Reference", report.reference.path
    yield from (("Run on", checked_on(measurement)) for measurement in report.results[0].measurements)
    yield "Data", data_line(report.data)
    if worst := least_alike(report.similarities):
        yield "Outputs", worst.summary
    for label, accuracy in (("Top-1", report.accuracy), ("Top-5", report.top5)):
        if accuracy:
            which = f', by "{accuracy.output}"' if len(report.outputs) > 1 else ""
            yield label, [*accuracy_line(accuracy), which]
    if report.sequence:
        yield from sequence_facts(report.sequence)
    elif report.agreement is not None:
        yield "Agreement", f"both have the same top-1 for {report.agreement:.1%} of the samples"


def _output_line(output: AccuracyOutput) -> Line:
    if output.mismatch:
        return Span(f"is {output.mismatch}", "bad")
    if not (collapse := output.collapse):
        if output.error is None:
            return "differs" if output.max_abs_error else "is identical"
        return f"{error_text(output.error)} from the reference's over all samples (relative L2)"
    low, high = collapse.reference_range
    found = "It has one value"
    if collapse.axis is not None:
        found = f"Along axis {collapse.axis}, {ranges(collapse.channels)} are flat or nearly so"
    text = f" {found}, where the reference's values span {low:.3g}..{high:.3g}."
    if collapse.step and collapse.axis is not None and collapse.step * 4 >= high - low:
        text += (
            f" They share a step of {collapse.step:.3g} with much larger values. Make them an output "
            "of their own, or scale the others, such as box coordinates, to 0..1 before they are joined."
        )
    return [Span("Collapsed.", "bad"), text]


def _worst_samples(report: AccuracyReport) -> Iterator[Block]:
    if report.data.path is None or not (samples := report.worst_samples[:SHOWN_SAMPLES]):
        return
    figures = {
        ">Label": [sample.label for sample in samples],
        ">Reference": [sample.reference for sample in samples],
        ">Model": [sample.model for sample in samples],
    }
    known = {title: classes for title, classes in figures.items() if None not in classes}
    yield Table(
        ["Worst samples", ">Error", *known],
        [
            [sample.name, error_text(sample.error), *(str(classes[at]) for classes in known.values())]
            for at, sample in enumerate(samples)
        ],
    )


def _layers(report: AccuracyReport) -> Iterator[Block]:
    if not report.blame:
        return
    if not (layers := [layer for layer in report.layers[:MOST_PAGE_LAYERS] if layer.cause]):
        yield Paragraph(
            "No layer adds an error of its own." if report.layers else "No layer could be paired."
        )
        return
    yield Heading("Layers, worst first")
    rows = [_layer_row(layer, report.results[0].placement) for layer in layers]
    yield Table([">Node", "Op", ">Own", ">Total", "Cause", "Name"], rows, SHOWN_LAYERS)
    yield Paragraph(Span(_method_text(report), "dim"))
    blamed = [layer for layer in report.layers if layer.fix]
    for layer in blamed[:EXPLAINED_LAYERS]:
        details = [] if report.diagnosis else [_words(layer.fix or "", layer.commands)]
        yield Items([Item([Span(f"Node {layer.node}. ", "strong"), layer.message or ""], details)])
        yield from _commands(layer.commands if details else ())
    if report.diagnosis and report.diagnosis.kind == "recipe":
        yield Paragraph(Span("To keep this recipe, --format json has a fix for each layer.", "dim"))
    elif not report.diagnosis and (more := len(blamed[EXPLAINED_LAYERS:])):
        yield Paragraph(Span(f"--format json has a fix for {count(more, 'more layer')}.", "dim"))


def _words(fix: str, commands: Sequence[str]) -> str:
    return fix.removesuffix("; ".join(commands)).rstrip()


def _commands(commands: Sequence[str]) -> Iterator[Block]:
    return (Paragraph(command, is_command=True) for command in commands)
