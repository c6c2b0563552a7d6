"""The report of `diff`."""

from collections.abc import Iterator, Sequence

from delegatebench.model.names import readable, shortened
from delegatebench.reports.blocks import (
    Block,
    Case,
    Facts,
    Heading,
    Line,
    Paragraph,
    Span,
    Table,
    plain,
    spans,
)
from delegatebench.reports.units import count, first_few, percent, ranges
from delegatebench.reports.views import common, placement
from delegatebench.reports.views.measurement import agreement_line, brief_check, origin
from delegatebench.reports.views.scores import accuracy_line, data_line, sequence_facts
from delegatebench.results.diff import CAPTURED, DiffReport, Divergence, OutputFigures, SettingCost
from delegatebench.results.report import Agreement, Measurement


def blocks(report: DiffReport) -> Iterator[Block]:
    for result in report.results:
        yield common.title(result)
        for measurement in result.measurements:
            plan = measurement.placement or result.placement
            facts: list[tuple[str, Line]] = [("Checked", checked_on(measurement))]
            if plan and not plan.subgraphs:
                facts.append(("Observed", placement.counts_line(plan)))
            elif plan and plan.backend != "cpu":
                facts.append((f"Coverage ({plan.basis})", placement.coverage_line(plan)))
                facts += placement.numbering_facts(plan) if report.first_divergence else ()
            if measurement.agreement:
                facts += _data_facts(report)
                facts += [("Samples", _samples(report)), ("Verdict", _verdict(report, measurement.agreement))]
            yield Facts(facts)
        yield from map(common.failure, result.failures)
    if report.outputs:
        yield output_table(report.outputs)
    if beyond := [output for output in report.outputs if not output.within_tolerance]:
        yield Facts([("" if n else "End to end", _would_pass(output)) for n, output in enumerate(beyond)])
    if divergence := report.first_divergence:
        yield Heading(["First divergence: ", Span(_node(divergence), "bad")])
        yield Facts([*_divergence_facts(divergence), *_extracted_facts(report)])
    if command := report.results[0].fix_command:
        yield Heading("A rewrite can scale those values to fit")
        yield Paragraph(command, is_command=True)
    yield from common.warnings(report.warnings)


def outcome(report: DiffReport) -> str:
    result, divergence = report.results[0], report.first_divergence
    if not (measurement := result.headline) or not measurement.agreement:
        return ""
    where = f", first at {_node(divergence)}" if divergence else ""
    return f"{result.backend} {brief_check(measurement)}{where}"


def rows(report: DiffReport) -> Iterator[dict[str, object]]:
    divergence = report.first_divergence
    for result in report.results:
        for measurement in result.measurements:
            shared = {
                "model": result.model.path,
                "backend": result.backend,
                "signature": result.signature,
                "engine": measurement.engine,
                "emulated": measurement.emulated,
                "samples": report.samples,
                "agrees": measurement.agreement and measurement.agreement.ok,
                "first_divergence": divergence and _node(divergence),
                "cause": divergence and divergence.cause and divergence.cause.kind,
                "error": measurement.error and measurement.error.message,
            }
            yield from [shared | output.to_dict() for output in report.outputs] or [shared]


def cases(report: DiffReport) -> Iterator[Case]:
    for result in report.results:
        for measurement in result.measurements:
            name = f"{result.backend} on {measurement.engine} agrees"
            if measurement.error:
                yield Case(result.subject, name, "error", measurement.error.message)
            elif agreement := measurement.agreement:
                parts = [f"{plain(agreement_line(agreement))}."]
                if divergence := report.first_divergence:
                    parts.append(f"First divergence: {_node(divergence)}.")
                    parts += [divergence.cause.message, divergence.cause.fix] if divergence.cause else []
                parts += [notice.message for notice in report.warnings]
                yield Case(result.subject, name, "pass" if agreement.ok else "failure", " ".join(parts))


def checked_on(measurement: Measurement) -> str:
    if measurement.engine == CAPTURED:
        return "captured outputs"
    if measurement.engine == "numpy":
        return "numpy: our kernels" + ", emulating the delegate" * measurement.emulated
    return ": ".join(filter(None, [measurement.engine, origin(measurement)]))


def _verdict(report: DiffReport, agreement: Agreement) -> Line:
    line, found = spans(agreement_line(agreement)), report.sequence
    if agreement.ok and found and found.same_token < 1:
        other = round((1 - found.same_token) * found.steps)
        return [
            *line,
            f". Along the sequence, magnified rounding changes {other} of {found.steps} next tokens",
        ]
    return line


def _data_facts(report: DiffReport) -> Iterator[tuple[str, Line]]:
    if report.data:
        yield "Data", data_line(report.data)
    if report.sequence:
        yield from sequence_facts(report.sequence)
    if report.accuracy:
        yield "Top-1", accuracy_line(report.accuracy)


def _samples(report: DiffReport) -> str:
    if report.data:
        failed = f"; these failed: {first_few(report.failed_names, 3)}" if report.failed_names else ""
        return f"each figure below is the worst of all; the {report.samples} furthest off decide{failed}"
    failed = f", of which {len(report.failed_samples)} failed" if report.failed_samples else ""
    if report.sequence:
        steps = f"{report.samples} of those steps, from the reference's cache{failed}"
        return f"{steps}; each figure below is the worst"
    return f"{report.samples}{failed}; each figure below is the worst" if report.samples > 1 else "1"


def output_table(outputs: Sequence[OutputFigures]) -> Table:
    titles = [
        "Output",
        ">Max abs",
        ">Max rel",
        ">Steps",
        ">Cosine",
        ">Same best",
        ">Same 5 best",
        ">NaN",
        ">Inf",
    ]
    return Table(titles, [_output_row(output) for output in outputs])


def _output_row(output: OutputFigures) -> list[Line]:
    errors = (output.max_abs_error, output.max_rel_error, output.steps)
    return [
        Span(shortened(output.name, 18), "plain" if output.within_tolerance else "warn"),
        *("-" if error is None else f"{error:.3g}" for error in errors),
        "-" if output.cosine is None else f"{output.cosine:.5f}",
        *("-" if share is None else percent(share) for share in (output.top1, output.top5)),
        Span(f"{output.nan:,}", "bad" if output.nan != output.reference_nan else "plain"),
        Span(f"{output.inf:,}", "bad" if output.inf != output.reference_inf else "plain"),
    ]


def _would_pass(output: OutputFigures) -> str:
    if output.passing_tolerance:
        return f'"{output.name}" would pass at {output.passing_tolerance}'
    return f'"{output.name}" would pass at no tolerance'


def _node(divergence: Divergence) -> str:
    place = f" of subgraph {divergence.subgraph}" if divergence.subgraph else ""
    return f'node {divergence.node} ({divergence.label} "{readable(divergence.name, divergence.op)}"){place}'


def _divergence_facts(divergence: Divergence) -> Iterator[tuple[str, Line]]:
    passed, earlier = divergence.earlier_cuts_passed, divergence.earlier_cuts
    others = " Every earlier cut passes." if earlier else ""
    if passed < earlier:
        others = f" {passed:,} of {count(earlier, 'earlier cut')} ran, and those pass."
    yield "Found", f"The model cut after it fails: it is {divergence.difference}.{others}"
    if cause := divergence.cause:
        yield "Cause", [Span(f"{cause.kind.replace('_', ' ')}. ", "strong"), cause.message]
        if cause.setting:
            yield "Fix", [Span(f"--set {cause.setting}", "strong"), " (tried: the whole model then agrees)"]
        if cause.setting_cost:
            yield "It costs", _cost(cause.setting_cost)
        yield "Or" if cause.setting else "Fix", cause.fix


def _cost(cost: SettingCost) -> str:
    shares = [("nodes", cost.before.nodes, cost.after.nodes), ("MACs", cost.before.macs, cost.after.macs)]
    changes = [f"from {percent(old)} to {percent(new)} of {unit}" for unit, old, new in shares if old != new]
    coverage = f"Coverage goes {' and '.join(changes)}" if changes else "Coverage stays the same"
    time = "The delegate's time cannot be measured on this host."
    if cost.time_ratio is not None:
        time = f"An inference takes about {cost.time_ratio:,.1f} times as long here."
    basis = f"{cost.source} upper bound" if cost.upper_bound else cost.source
    return f"{coverage} ({basis}). {time}"


def _extracted_facts(report: DiffReport) -> Iterator[tuple[str, Line]]:
    if extracted := report.extracted:
        nodes = f"node{'s' * (len(extracted.nodes) > 1)} {ranges(extracted.nodes)}"
        inputs = f", with its inputs in {extracted.inputs}" if extracted.inputs else ""
        yield "Extracted", f"{nodes} as {extracted.model}{inputs}. It was run, and still fails."
        yield "Reproduce", extracted.command
