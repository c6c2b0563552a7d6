"""Results go to stdout or a file; progress and errors go to stderr."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from delegatebench.files import write_text
from delegatebench.progress import ACTIVITIES
from delegatebench.reports.formats import render
from delegatebench.text import printable

if TYPE_CHECKING:
    from delegatebench.results.report import Envelope

LOG_INTERVAL_SECS = 15


def tell(message: str) -> None:
    click.echo(printable(message), err=True)


def complain(message: str) -> None:
    tell(f"error: {message}")


def save(path: Path, text: str) -> None:
    write_text(path, text)
    tell(f"Wrote {path}")


@contextmanager
def progress() -> Iterator[None]:
    """A status line on a terminal. A log gets a line now and then, once the work has proved long."""
    with _status_line() if sys.stderr.isatty() else _occasional_lines() as handler:
        ACTIVITIES.setLevel(logging.INFO)
        ACTIVITIES.addHandler(handler)
        try:
            yield
        finally:
            ACTIVITIES.removeHandler(handler)


@contextmanager
def _occasional_lines() -> Iterator[logging.Handler]:
    activity, is_done, began = "Starting", threading.Event(), time.monotonic()

    class Latest(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            nonlocal activity
            activity = record.getMessage()

    def report() -> None:
        with suppress(OSError):  # Nobody reads the log any more.
            while not is_done.wait(LOG_INTERVAL_SECS):
                tell(f"[{time.monotonic() - began:.0f} s] {activity}")

    (thread := threading.Thread(target=report, daemon=True)).start()
    try:
        yield Latest()
    finally:
        is_done.set()
        thread.join()


@contextmanager
def _status_line() -> Iterator[logging.Handler]:
    from rich.console import Console
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    class StatusLine(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            status.start()  # Not sooner, or it would draw over a prompt of ssh's.
            text = Text(record.getMessage())
            if (share := getattr(record, "share_done", None)) is None:
                status.update(text)
                return
            line = Table.grid(padding=(0, 1))
            line.add_row(ProgressBar(total=1, completed=share, width=24), text)
            status.update(line)

    # Slow redraws, since this process shares the machine with the one being timed.
    status = Console(stderr=True).status("", refresh_per_second=2)
    try:
        yield StatusLine()
    finally:
        status.stop()


def show(report: "Envelope", name: str) -> None:
    if name == "table":
        from rich.console import Console

        from delegatebench.reports import table

        # Through our own write, since rich answers a closed pipe with status 1, which is a failed gate's.
        console = Console()
        with console.capture() as captured:
            table.show(report, console)
        click.echo(captured.get(), nl=False, color=True)
    else:
        sys.stdout.buffer.write(render(report, name).encode(errors="backslashreplace"))
        sys.stdout.buffer.flush()


def finish(report: "Envelope", format_name: str | None, files: Mapping[Path, str]) -> NoReturn:
    """`files` has each one's format. Without any, the report goes to stdout."""
    for path, name in files.items():
        write_text(path, render(report, name))
    if files:
        from delegatebench.reports.views import outcome

        tell(". ".join(filter(None, [outcome(report), f"Wrote {', '.join(map(str, files))}"])))
    is_table = not files and format_name in (None, "table")
    is_shown = is_table and _streams_are_one()
    if not files and (is_shown or not (is_table and report.is_only_a_failure)):
        show(report, format_name or "table")
    for failure in () if is_shown else dict.fromkeys(report.failures):
        complain(failure.message)
    raise click.exceptions.Exit(report.exit_status)


def _streams_are_one() -> bool:
    """On a terminal, or in a log saved with 2>&1, an error in the table would be said twice."""
    try:
        return sys.stdout.isatty() or os.path.sameopenfile(sys.stdout.fileno(), sys.stderr.fileno())
    except OSError:  # A stream that is no file.
        return False
