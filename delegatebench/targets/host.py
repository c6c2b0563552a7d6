"""Facts about this machine and this process."""

import hashlib
import platform
import re
import sys
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

MB = 1e6


def environment() -> dict[str, Any]:
    cpu = _cpu_name()
    return {
        "delegatebench": version("delegatebench"),
        "ai_edge_litert": version("ai-edge-litert"),
        "numpy": version("numpy"),
        "python": platform.python_version(),
        "os": f"{platform.system()} {platform.release()}",
        "machine": platform.machine(),
        "cpu": cpu,
        "cores": psutil.cpu_count(),
        # Tells hosts apart without publishing their names.
        "host": hashlib.sha256(f"{platform.node()} {cpu}".encode()).hexdigest()[:12],
    }


def _cpu_name() -> str:
    if sys.platform == "linux" and (
        named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    ):
        return named[1]
    return platform.processor() or platform.machine()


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
