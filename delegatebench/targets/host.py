"""Facts about this machine and this process."""

import platform
import re
import subprocess
import sys
import time
from dataclasses import dataclass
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


def linux_cpu_name(cpuinfo: str) -> str:
    """An Arm kernel gives no name, or one that many chips share, so the kinds of its cores count too."""
    names = re.findall(r"^(?:model name|Hardware|Model)\s*: (.+)", cpuinfo, re.MULTILINE)
    cores = re.findall(r"^CPU implementer\s*: (\S+).*?^CPU part\s*: (\S+)", cpuinfo, re.MULTILINE | re.DOTALL)
    parts = [*names, *(f"core {maker}:{part}" for maker, part in cores)]
    return ", ".join(dict.fromkeys(parts)) or platform.machine()


def peak_rss_mb() -> float:
    if sys.platform == "win32":
        return float(psutil.Process().memory_info().peak_wset) / MB
    # On Linux getrusage would start from the parent's peak, which survives exec.
    if sys.platform == "linux" and (
        peak := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    ):
        return int(peak[1]) * 1024 / MB
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB


@dataclass(frozen=True)
class CpuClock:
    """Two readings tell how much CPU other processes used in between."""

    wall: float
    others: float

    @classmethod
    def read(cls) -> "CpuClock":
        times = psutil.cpu_times()
        busy = sum(getattr(times, kind, 0.0) for kind in ("user", "nice", "system", "steal"))
        return cls(time.perf_counter(), busy - time.process_time())

    def other_cores_since(self, start: "CpuClock") -> float | None:
        """None when the interval is too short for the kernel's 10 ms accounting."""
        elapsed = self.wall - start.wall
        return max(0.0, self.others - start.others) / elapsed if elapsed >= 0.25 else None
