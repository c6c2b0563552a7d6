"""CSV, for a spreadsheet. An unknown figure is an empty cell."""

import csv
import io

from delegatebench.reports import views
from delegatebench.results.report import Envelope
from delegatebench.text import printable


def render(report: Envelope) -> str:
    rows = views.rows(report)
    stream = io.StringIO()
    writer = csv.DictWriter(
        stream, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n"
    )
    writer.writeheader()
    writer.writerows({key: spreadsheet_cell(value) for key, value in row.items()} for row in rows)
    return stream.getvalue()


def spreadsheet_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
