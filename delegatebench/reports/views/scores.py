"""The lines on data and accuracy that several commands' reports share."""

from delegatebench.reports.blocks import Span, Tone
from delegatebench.reports.units import count
from delegatebench.results.scores import Accuracy, DataInfo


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
