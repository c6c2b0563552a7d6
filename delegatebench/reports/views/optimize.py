"""The report of `optimize`: before and after, each layer's precision, and what a looser budget would win."""

from collections import Counter
from collections.abc import Iterator

from delegatebench.backends.estimate import FIGURES
from delegatebench.model.names import shortened
from delegatebench.reports.blocks import (
    Block,
    Case,
    Facts,
    Folded,
    Heading,
    Line,
    Paragraph,
    Point,
    Scatter,
    Span,
    Table,
    plain,
)
from delegatebench.reports.units import count, percent, scaled
from delegatebench.reports.views import common, fix, scores
from delegatebench.reports.views.measurement import origin
from delegatebench.results.optimize import Attempt, OptimizeReport
from delegatebench.results.scores import least_alike, similarity_text

MOST_LAYERS = 8
NAME_WIDTH = 26
_WORTH_DATA = 1.1
_NEARLY_ALL = 0.99


def blocks(report: OptimizeReport) -> Iterator[Block]:
    yield common.title(report.results[0])
    if report.missed:
        yield Paragraph(Span(f"No result: {report.missed}", "bad"))
    if report.is_changed:
        yield _before_and_after(report)
    yield Facts(list(_facts(report)))
    yield from _layers(report)
    yield from _attempts(report)
    yield from fix.changes(report)
    plan = report.results[1].placement
    if plan and (
        plan.coverage.partitions != 1
        or (plan.coverage.known_macs or 0) < _NEARLY_ALL
        or plan.later_failures()
    ):
        yield from fix.remains(report)
    yield from common.warnings(report.warnings)


def _before_and_after(report: OptimizeReport) -> Table:
    old, new = map(fix.figures, report.results)
    for side, result in zip((old, new), report.results, strict=True):
        if found := result.placement and result.placement.estimate:
            side |= {
                f"{found.compiler}'s {FIGURES[name].title}": f"{value:,} {FIGURES[name].unit}".strip()
                for name, value in found.figures.items()
            }
    if report.similarity is not None:
        old["Similarity"], new["Similarity"] = "1", similarity_text(report.similarity)
    titles = ["", ">Before", ">Best attempt" if report.missed else ">After"]
    return Table(titles, [[name, old.get(name, "-"), new.get(name, "-")] for name in old | new])


def _facts(report: OptimizeReport) -> Iterator[tuple[str, Line]]:
    if not report.is_changed:
        yield "Result", Span(f"unchanged: {_why_unchanged(report)}", "strong")
        if report.why_not_timed:
            yield "Not timed", report.why_not_timed
    elif not report.missed and (report.proof or report.closeness):
        yield "Speed", _speed(report)
    if report.is_changed:
        yield from _outputs(report)
    if chosen := next((each for each in report.attempts if each.is_chosen), None):
        methods = f"; with {', '.join(chosen.methods)}" if chosen.methods else ""
        yield (
            "Precision",
            f"{_mix(chosen)}; {percent(chosen.int8_macs)} of the MACs are in int8 layers{methods}",
        )
    if report.later_rewrites:
        yield "Then rewritten", ", ".join(report.later_rewrites)
    if chosen and report.trade_off:
        yield "Trade-off", _trade_off(report.trade_off.min_similarity, report.trade_off.attempt, chosen)
    if report.most_speed_up:
        yield "With --data", _with_data(report.most_speed_up, report)
    if report.raised_versions:
        yield "Now needs", Span("; ".join(report.raised_versions), "warn")


def _why_unchanged(report: OptimizeReport) -> str:
    if report.rolled_back:
        return "every gain was rolled back"
    if any((each.speed_up or 0) > 1 for each in report.attempts):
        drop = report.max_accuracy_drop
        return "no faster candidate met the budget on the held-out samples" + (
            f", where top-1 may drop by {percent(drop)}" if drop else ""
        )
    return "no rewrite places it better or saves work" if report.why_not_timed else "nothing was faster"


def _speed(report: OptimizeReport) -> Line:
    if not ((ratio := report.ratio) and (measurement := report.results[1].headline)):
        plan = report.results[1].placement
        basis = (
            f"{plan.estimate.compiler}'s estimate"
            if plan and plan.estimate and plan.estimate.cycles
            else "the work and its placement"
        )
        why = report.why_not_timed or ""
        return [
            Span("no time was measured", "warn"),
            f", so go by {basis}. ",
            Span(why[:1].upper() + why[1:], "dim"),
        ]
    interval = f" ({1 / ratio.high:.2f} to {1 / ratio.low:.2f})" if ratio.low and ratio.high else ""
    interval += ", which does not rule out chance" * bool(ratio.high and ratio.high > 1 > ratio.estimate)
    place = f", on {cpu}" if not measurement.device and (cpu := report.environment.get("cpu")) else ""
    return [
        Span(f"{1 / ratio.estimate:.2f} times as fast", "strong"),
        f"{interval}; {origin(measurement)}{place}",
    ]


def _outputs(report: OptimizeReport) -> Iterator[tuple[str, Line]]:
    if (closeness := report.closeness) and report.min_similarity:
        worst, held = least_alike(closeness.outputs), "held out: " * bool(report.samples)
        interval = (
            f"; 95% interval {' to '.join(map(similarity_text, worst.interval))}"
            if worst and worst.interval
            else ""
        )
        yield (
            "Outputs",
            [
                Span(
                    worst.summary if worst and closeness.differs else "identical",
                    "bad" if report.missed else "good",
                ),
                f" ({held}{closeness.where}){interval}; the minimum is {report.min_similarity:g}",
            ],
        )
        if closeness.accuracy:
            yield "Top-1", scores.accuracy_line(closeness.accuracy, "the original")
        if samples := report.samples:
            again = f". {count(report.fall_backs, 'faster candidate')} missed on those" * bool(
                report.fall_backs
            )
            readings = "".join(f"; {each}" for each in closeness.data.readings)
            yield (
                "Samples",
                (
                    f"{samples.calibration} to calibrate, {samples.validation} to choose by, "
                    f"{samples.held_out} held out{again}{readings}"
                ),
            )
    if report.proof or not report.closeness:
        yield "Rewrites alone" if report.closeness else "Outputs", fix.outputs(report)


def _trade_off(min_similarity: float, other: Attempt, chosen: Attempt) -> str:
    flag = f"--min-similarity {min_similarity:g}"
    if other == chosen:
        return f"{flag} would win nothing more"
    gain = f"put {percent(other.int8_macs)} of the MACs in int8 layers"
    if other.speed_up and chosen.speed_up:
        gain = f"be about {other.speed_up / chosen.speed_up:.2f} times as fast as this"
    return f"{flag} would {gain}, in {scaled(other.size_bytes, 'B')}"


def _with_data(most_speed_up: float, report: OptimizeReport) -> str:
    now = 1 / report.ratio.estimate if report.ratio else 1
    if most_speed_up < _WORTH_DATA * now:
        return "int8 was measured to win little time here; it could still make the file smaller"
    return f"int8 could make it up to {most_speed_up:.1f} times as fast as the original, if the outputs allow"


def _mix(attempt: Attempt) -> str:
    return ", ".join(f"{amount} {precision}" for precision, amount in reversed(attempt.layers.items()))


def _layers(report: OptimizeReport) -> Iterator[Block]:
    """Those outside the commonest precision come first, since they are what a reader asks about."""
    if not report.layers or not report.is_changed:
        return
    usual, total = Counter(each.precision for each in report.layers), fix.macs(report.results[1])
    layers = sorted(
        report.layers, key=lambda each: (each.precision == usual.most_common(1)[0][0], -each.macs)
    )
    shown = f"{MOST_LAYERS} of {len(layers)}; the HTML and the JSON have all" * (len(layers) > MOST_LAYERS)
    yield Heading.of("Layers", shown)
    yield Table(
        ["Name", "+Op", ">MACs", "Precision", "Why"],
        [
            [
                shortened(each.name, NAME_WIDTH, each.op),
                each.op,
                percent(each.macs / (total or 1)),
                each.precision,
                each.reason,
            ]
            for each in layers
        ],
        MOST_LAYERS,
    )


def _attempts(report: OptimizeReport) -> Iterator[Block]:
    if not report.attempts:
        return
    numbered = list(enumerate(report.attempts, 1))
    is_timed = any(each.speed_up for each in report.attempts)
    points = [
        Point(each.similarity, each.speed_up or each.int8_macs, str(number), each.is_chosen)
        for number, each in numbered
        if each.speed_up or not is_timed
    ]
    gain = "Times as fast" if is_timed else "Share of MACs in int8"
    yield Scatter(
        "Similarity on the validation samples", gain, [Point(1, float(is_timed), "original"), *points]
    )
    rows: list[list[Line]] = [
        [
            Span(str(number), "strong" if each.is_chosen else "plain"),
            _mix(each),
            ", ".join(each.methods),
            similarity_text(each.similarity),
            f"{each.speed_up:.2f}" if each.speed_up else "not timed",
            scaled(each.size_bytes, "B"),
        ]
        for number, each in numbered
    ]
    titles = [">Candidate", "Layers", "Methods", ">Similarity", ">Times as fast", ">Size"]
    yield Folded(count(len(rows), "candidate"), [Table(titles, rows)])


def outcome(report: OptimizeReport) -> str:
    if report.missed:
        return f"no result: {report.missed}"
    if not report.is_changed:
        return "unchanged"
    return f"{1 / report.ratio.estimate:.2f} times as fast" if report.ratio else "changed, and not timed"


def rows(report: OptimizeReport) -> Iterator[dict[str, object]]:
    for row in fix.rows(report):
        yield row | {"similarity": report.similarity if row["side"] == "after" else None}


def cases(report: OptimizeReport) -> Iterator[Case]:
    before, facts = report.results[0], "; ".join(f"{name}: {plain(text)}" for name, text in _facts(report))
    yield Case(before.subject, before.backend, "failure" if report.missed else "pass", report.missed or facts)
