"""Short names that tell a report's results apart."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from delegatebench.bench.results import Report
from delegatebench.reports.blocks import printable
from delegatebench.reports.views.common import backend_title


@dataclass(frozen=True)
class Label:
    config: str  # Among the results of one model.
    full: str  # Among all of them.


def result_labels(report: Report) -> list[Label]:
    """The backend, and the settings in which a result differs from others of that model and backend."""
    results = report.results
    settings = [dict(_flattened(result.config)) for result in results]
    peers = defaultdict(list)
    for result, own in zip(results, settings, strict=True):
        peers[result.model.path, result.backend].append(own)
    names = []
    for result, own in zip(results, settings, strict=True):
        others = peers[result.model.path, result.backend]
        differing = [f"{k}={v}" for k, v in own.items() if any(other.get(k) != v for other in others)]
        names.append((result.model.path, ", ".join([backend_title(result.backend), *differing])))
    uses, has_several_models = Counter(names), len({path for path, _ in names}) > 1
    labels = []
    for position, (path, config) in enumerate(names):
        side = f"{'AB'[position]}: " if report.command == "compare" else ""
        if uses[path, config] > 1 and not side:
            config += f" #{position + 1}"
        labels.append(Label(printable(config), printable(side + f"{path} · " * has_several_models + config)))
    return labels


def _flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)
