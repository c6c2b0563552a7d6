"""Reading a saved result back, whichever command wrote it."""

import json
import math
import os
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from delegatebench.errors import UsageError
from delegatebench.files import read_text
from delegatebench.partitioning.plan import Plan
from delegatebench.results.device import DEVICE_ENGINE
from delegatebench.results.report import Report, Result

MAX_RESULT_BYTES = 256 << 20
SCHEMA_VERSION = 1

# By `command`, in this package. Each is imported when a file needs it.
_TYPES = {
    "run": "report:Report",
    "coverage": "report:Report",
    "accuracy": "accuracy:AccuracyReport",
    "compare": "compare:CompareReport",
    "diff": "diff:DiffReport",
    "fix": "fix:FixReport",
    "gate": "gate:GateReport",
    "llm": "llm:LlmReport",
    "optimize": "optimize:OptimizeReport",
    "sweep": "sweep:SweepReport",
    "import-log": "device_log:LogReport",
    "report": "merged:MergedReport",
}
_WRITE_ONE = "Save one with --output result.json."


def load_report(path: str | os.PathLike[str], label: str | None = None) -> Report:
    """`label` is what errors call the file, where that is not its path."""
    label = label or os.fspath(path)
    text = read_text(Path(path), max_bytes=MAX_RESULT_BYTES)
    try:
        document = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError) as cause:
        if not text.lstrip().startswith("{"):
            raise UsageError(f"{label}: this is not a saved result, which is JSON. {_WRITE_ONE}") from cause
        raise UsageError(f"{label}: the JSON is damaged or cut short: {cause}. Save it again.") from cause
    return parse_report(document, label)


def parse_report(document: Any, label: str) -> Report:
    if not isinstance(document, dict) or not {"schema_version", "results"} <= document.keys():
        raise UsageError(
            f"{label}: this is not a saved result: it lacks schema_version or results. {_WRITE_ONE}"
        )
    version = document["schema_version"]
    if isinstance(version, int) and version > SCHEMA_VERSION:
        raise UsageError(
            f"{label}: schema_version is {version}, and we read {SCHEMA_VERSION}. Upgrade delegatebench."
        )
    command = str(document.get("command", "run"))
    if command not in _TYPES:
        raise UsageError(f'{label}: this delegatebench cannot read results of "{command[:40]}". Upgrade it.')
    try:
        report = _report_type(command).model_validate(document)
    except ValidationError as cause:
        problem = cause.errors()[0]
        raise _damaged(label, ".".join(map(str, problem["loc"])), problem["msg"].lower()) from cause
    for position, result in enumerate(report.results):
        if not all(map(_is_consistent, _plans(result))):
            raise _damaged(label, f"results.{position}", "a placement names a node or subgraph that it lacks")
        if any(
            plan.subgraphs and "total_nodes" not in plan.coverage.model_fields_set for plan in _plans(result)
        ):
            raise _damaged(label, f"results.{position}", "a placement lacks its counts")
    return report


def report_types() -> dict[str, type[Report]]:
    return {command: _report_type(command) for command in _TYPES}


def _report_type(command: str) -> type[Report]:
    kind: type[Report] = pkgutil.resolve_name(f"{__package__}.{_TYPES[command]}")
    return kind


def is_saved_result(path: str) -> bool:
    """By its suffix or its first character, so that a result saved under any name is known."""
    if path.lower().endswith(".json"):
        return True
    if not os.path.isfile(file := os.path.expanduser(path)) or not os.access(file, os.R_OK):
        return False
    with open(file, "rb") as stream:
        head = stream.read(64)
    return head[4:8] != b"TFL3" and head.decode(json.detect_encoding(head), "ignore").lstrip().startswith("{")


def _finite(text: str) -> float | None:
    return value if math.isfinite(value := float(text)) else None


def _damaged(label: str, where: str, what: str) -> UsageError:
    return UsageError(f"{label}: the result is damaged at {where or 'its top'}: {what}. Save it again.")


def _plans(result: Result) -> Iterator[Plan]:
    """A device's log gives counts without nodes, which leaves nothing to check."""
    is_imported = any(measurement.engine == DEVICE_ENGINE for measurement in result.measurements)
    for plan in (result.placement, *(measurement.placement for measurement in result.measurements)):
        if plan and (plan.subgraphs or not (is_imported or plan.source == "observed")):
            yield plan


def _is_consistent(plan: Plan) -> bool:
    """Views look subgraphs and nodes up by position."""
    graphs = dict(enumerate(plan.subgraphs))
    known = {(at, position) for at, graph in graphs.items() for position in range(len(graph.nodes))}
    declared = {(graph.index, node.index) for graph in plan.subgraphs for node in graph.nodes}
    groups = [(at, partition.nodes) for at, graph in graphs.items() for partition in graph.partitions]
    named = {(at, index) for at, nodes in groups for index in nodes}
    named |= {(node.subgraph, node.index) for advice in plan.advice for node in advice.nodes}
    return plan.subgraph in graphs and declared == known >= named and all(nodes for _, nodes in groups)
