"""Which machine a result was measured on. Times are compared only within one kind of machine."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from delegatebench.results.report import Report


def hardware_id(facts: Mapping[str, Any]) -> str:
    """Not by host name: CI runners change theirs, and different boards share one."""
    return hashlib.sha256(
        ascii([facts.get(key) for key in ("machine", "cpu", "cores")]).encode()
    ).hexdigest()[:12]


def hosts_of(report: Report) -> list[str | None]:
    """For each result. Release 0.1.0 stored a hash of the host's name, beside the facts of its hardware."""
    facts = report.environment
    hosts = facts.get("hosts")
    if isinstance(hosts, list) and len(hosts) == len(report.results):
        return [str(host) if host else None for host in hosts]
    host = str(facts["host"]) if facts.get("host") else None
    if host and "cpu" in facts and "host_is" not in facts and not host.startswith("device-"):
        host = hardware_id(facts)
    return [host] * len(report.results)


def with_hosts(facts: dict[str, Any], hosts: Sequence[str | None]) -> dict[str, Any]:
    """An environment that still says where each result was measured, when it is saved and read again."""
    rest = {key: value for key, value in facts.items() if key != "hosts"}
    if len(set(hosts)) > 1:
        return rest | {"host": None, "hosts": list(hosts)}
    return rest | {"host": hosts[0]} if hosts else rest
