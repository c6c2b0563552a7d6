"""The lines on data and accuracy that several commands' reports share."""

from collections.abc import Iterator

from delegatebench.reports.blocks import Line, Span, Tone
from delegatebench.reports.units import count, number
from delegatebench.results.scores import Accuracy, DataInfo, SequenceFigures


def data_line(data: DataInfo) -> str:
    if data.path is None:
        return count(data.samples, "generated sample") if data.generated else "the given input"
    labels = f"labels from {data.labels}" if data.labels else "no labels"
    return "; ".join([f"{count(data.samples, 'sample')} of {data.path}", labels, *data.readings])


def is_lower(accuracy: Accuracy) -> bool:
    return accuracy.interval[1] < 0


def accuracy_line(accuracy: Accuracy, other: str = "the reference") -> list[str | Span]:
    tone: Tone = "bad" if is_lower(accuracy) else "strong"
    return [
        Span(f"{accuracy.model:.1%}", tone),
        f" against {other}'s {accuracy.reference:.1%}: {accuracy.points}",
    ]


def error_text(error: float | None) -> str:
    """A relative error."""
    if error is None:
        return "-"
    return f"{error:.3g}x" if error >= 10 else f"{error:.1%}" if error >= 0.0005 or not error else "<0.1%"


def sequence_facts(found: SequenceFigures) -> Iterator[tuple[str, Line]]:
    steps = count(found.steps, "decode step")
    yield (
        "Sequence",
        f"{count(found.prompt_tokens, 'token')} prefilled, then {steps}; each side has its own cache",
    )
    if found.error is None or found.mean_kl is None or found.worst_kl is None:
        yield "Logits", Span("have NaN or Inf", "bad")
    else:
        divergence = f"KL {found.mean_kl:.2g} on average, and {found.worst_kl:.2g} at step {found.worst_step}"
        yield "Logits", f"{error_text(found.error)} apart (relative L2); {divergence}"
    yield "Next token", f"the same at {round(found.same_token * found.steps):,} of {found.steps:,} steps"
    if found.reference_perplexity:
        yield (
            "Perplexity",
            f"{number(found.perplexity)}, against the reference's {number(found.reference_perplexity)}",
        )
