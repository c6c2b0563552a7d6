"""A profile as a Chrome trace, which Perfetto opens."""

import json
from collections.abc import Iterator
from typing import Any

from delegatebench.partitioning.plan import Plan
from delegatebench.reports.views.measurement import origin
from delegatebench.reports.views.profile import row_op
from delegatebench.results.report import Measurement, Report


def render(report: Report) -> str:
    profiles = [(m, result.placement) for result in report.results for m in result.measurements if m.profile]
    events = [event for track, profile in enumerate(profiles, 1) for event in _events(track, *profile)]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}) + "\n"


def _events(track: int, measurement: Measurement, plan: Plan | None) -> Iterator[dict[str, Any]]:
    """One typical inference: each row's time, laid end to end in execution order."""
    where = {"pid": track, "tid": track}
    title = f"{measurement.engine}: {origin(measurement)}"
    yield {"ph": "M", "name": "process_name", **where, "args": {"name": title}}
    yield {"ph": "M", "name": "thread_name", **where, "args": {"name": "typical times, end to end"}}
    start_ns = 0
    for row in measurement.profile or ():
        duration_ns = round(row.ms * 1e6)
        timing = {"ts": start_ns / 1e3, "dur": duration_ns / 1e3}
        name = row_op(row, plan)
        yield {"ph": "X", "name": name, "cat": row.backend or "", **where, **timing, "args": row.to_dict()}
        start_ns += duration_ns
