"""`doctor`: what works on this host."""

from typing import Any

from delegatebench.bench.host import environment
from delegatebench.bench.results import Envelope
from delegatebench.engines.doctor import Finding, diagnose


class Checkup(Envelope):
    command: str = "doctor"
    findings: tuple[Finding, ...]
    environment: dict[str, Any]


def check_host() -> Checkup:
    return Checkup(findings=tuple(diagnose()), environment=environment())
