"""What this process and the others use of the machine. A device runs Linux, where psutil is not needed."""

import os
import re
import sys
import time
from typing import NamedTuple

MB = 1e6


def peak_rss_mb() -> float:
    if sys.platform == "win32":
        import psutil

        return float(psutil.Process().memory_info().peak_wset) / MB
    # On Linux getrusage would start from the parent's peak, which survives exec.
    if sys.platform == "linux" and (peak := re.search(rb"VmHWM:\s*(\d+)", _read("/proc/self/status"))):
        return int(peak[1]) * 1024 / MB
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / MB


class CpuClock(NamedTuple):
    """Two readings tell how much CPU other processes used in between."""

    wall: float
    others: float

    @classmethod
    def read(cls) -> "CpuClock":
        return cls(time.perf_counter(), _busy_secs() - time.process_time())

    def other_cores_since(self, start: "CpuClock") -> float | None:
        """None when the interval is too short for the kernel's 10 ms accounting."""
        elapsed = self.wall - start.wall
        return max(0.0, self.others - start.others) / elapsed if elapsed >= 0.25 else None


def _busy_secs() -> float:
    if sys.platform == "linux":
        user, nice, system, *_, steal = map(int, _read("/proc/stat").split()[1:9])
        return (user + nice + system + steal) / os.sysconf("SC_CLK_TCK")
    import psutil

    times = psutil.cpu_times()
    return sum(getattr(times, kind, 0.0) for kind in ("user", "nice", "system"))


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(4096)
