"""Facts about this machine and this process."""

import platform
import re
import subprocess
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from delegatebench.results.hosts import hardware_id

MB = 1e6


def environment() -> dict[str, Any]:
    hardware = {"machine": platform.machine(), "cpu": _cpu_name(), "cores": psutil.cpu_count()}
    return {
        "delegatebench": version("delegatebench"),
        "ai_edge_litert": version("ai-edge-litert"),
        "numpy": version("numpy"),
        "python": platform.python_version(),
        "os": f"{platform.system()} {platform.release()}",
        **hardware,
        "host": hardware_id(hardware),
        "host_is": "hardware",
    }


@cache
def _cpu_name() -> str:
    if sys.platform == "linux":
        return linux_cpu_name(Path("/proc/cpuinfo").read_text())
    if sys.platform == "darwin":  # There, platform.processor() is just "arm".
        return subprocess.check_output(
            ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"], text=True
        ).strip()
    return platform.processor() or platform.machine()


def linux_cpu_name(cpuinfo: str, machine: str = platform.machine()) -> str:
    """An Arm kernel gives no name, or one that many chips share, so the kinds of its cores count too."""
    names = re.findall(r"^(?:model name|Hardware|Model)\s*: (.+)", cpuinfo, re.MULTILINE)
    cores = re.findall(r"^CPU implementer\s*: (\S+).*?^CPU part\s*: (\S+)", cpuinfo, re.MULTILINE | re.DOTALL)
    parts = [*names, *(f"core {maker}:{part}" for maker, part in cores)]
    return ", ".join(dict.fromkeys(parts)) or machine
