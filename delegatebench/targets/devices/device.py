"""A board or a phone as a target. The numpy engine and the reference stay on this host."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from delegatebench import codes
from delegatebench.config.schema import Config
from delegatebench.errors import DeviceError
from delegatebench.notices import Notice
from delegatebench.progress import announce
from delegatebench.results.device import Device, Thermal
from delegatebench.results.hosts import hardware_id
from delegatebench.targets.devices.hardware import ALL, BIG, Hardware, read_hardware
from delegatebench.targets.devices.shell import quoted
from delegatebench.targets.devices.thermal import read_thermal
from delegatebench.targets.devices.workspace import Workspace
from delegatebench.targets.host import environment
from delegatebench.targets.target import Target

COOLING_SECS = 120.0
COOLING_POLL_SECS = 3.0


class Board:
    """A device whose turn we have."""

    def __init__(self, workspace: Workspace, cores: str | tuple[int, ...]) -> None:
        self.workspace, self.shell = workspace, workspace.shell
        self.hardware: Hardware = read_hardware(self.shell)
        self.running = threading.RLock()  # For a program whose runs share the folder.
        self._is_default = cores == BIG
        self._cores = cores if isinstance(cores, tuple) else () if cores == ALL else self.hardware.big_cores
        self._why_not_pinned = ""
        self._tolerated = 0  # The status that waiting did not get it below.
        if self._cores and (refusal := self.shell.run(f"taskset {mask(self._cores)} true")).status:
            self._why_not_pinned = f"taskset cannot pin to cores {_listed(self._cores)}{quoted(refusal.text)}"
            if not self._is_default:
                raise DeviceError(f"{self._why_not_pinned}. Change --device-cores.")
            self._cores = ()

    def cores_for(self, config: Config) -> tuple[int, ...]:
        """Empty for all of them, as when there are more threads than big cores."""
        return () if self._is_default and config.threads > len(self._cores) else self._cores

    def thermal(self) -> Thermal:
        return read_thermal(self.shell, self.hardware.is_android)

    def cooled(self, secs: float) -> Thermal:
        """One that stays throttled is not waited for again, unless it gets worse."""
        deadline = time.monotonic() + secs
        while (status := (now := self.thermal()).status or 0) > self._tolerated:
            if (left := deadline - time.monotonic()) <= 0:
                self._tolerated = status
                break
            announce(f"The device is throttled (thermal status {status}). Waiting up to {left:.0f} s")
            time.sleep(min(left, COOLING_POLL_SECS))
        return now

    def notices(self, config: Config) -> Iterator[Notice]:
        if self._why_not_pinned:
            yield Notice(
                codes.NOT_PINNED, f"Any core may have run it, the slow ones too: {self._why_not_pinned}."
            )
        elif self._cores and not self.cores_for(config):
            message = f"{config.threads} threads do not fit on the big cores, so all cores were used."
            yield Notice(codes.NOT_PINNED, message)


@dataclass(frozen=True, kw_only=True)
class DeviceTarget(Target):
    """Its real engine counts as named, so nothing on this host ever stands in for it."""

    board: Board
    software: dict[str, str] = field(default_factory=dict)  # What runs the model there, for the environment.

    is_device = True

    @property
    def core_count(self) -> int:
        return self.board.hardware.core_count

    def environment(self) -> dict[str, Any]:
        found = self.board.hardware
        hardware = {"machine": found.machine, "cpu": found.cpu, "cores": found.core_count}
        return {
            "delegatebench": environment()["delegatebench"],
            **self.software,
            "os": found.os,
            **hardware,
            "host": hardware_id(hardware),
            "host_is": "hardware",
        }

    def device(self, engine: str, config: Config) -> Device | None:
        if engine == "numpy":
            return None
        found, cores = self.board.hardware, self.board.cores_for(config)
        return Device(
            kind=self.board.shell.kind,
            model=found.model,
            soc=found.soc,
            os=found.os,
            governor=found.governor(cores),
            pinned_cores=cores or None,
        )

    def thermal(self, engine: str, *, cooled: bool = False) -> Thermal | None:
        if engine == "numpy":
            return None
        return self.board.cooled(self.timeout or COOLING_SECS) if cooled else self.board.thermal()

    def notices(self, engine: str, config: Config) -> list[Notice]:
        return [] if engine == "numpy" else list(self.board.notices(config))

    def flags(self, engine: str) -> list[str]:
        return [*super().flags(engine), "--device", "ssh:HOST" if self.board.shell.kind == "ssh" else "adb"]


def mask(cores: tuple[int, ...]) -> str:
    """As every taskset takes it."""
    return f"{sum(1 << core for core in cores):x}"


def _listed(cores: tuple[int, ...]) -> str:
    return ",".join(map(str, cores))
