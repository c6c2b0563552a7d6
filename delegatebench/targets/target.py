"""This host as a place to run engines, with what the user allowed and asked for there."""

import os
from dataclasses import dataclass
from typing import Any, ClassVar

import psutil

from delegatebench.config.schema import Config
from delegatebench.engines.link import Link
from delegatebench.engines.registry import unapplied, why_unavailable
from delegatebench.errors import EngineUnavailableError
from delegatebench.notices import Notice
from delegatebench.results.device import Device, Thermal
from delegatebench.targets.driver import Driver
from delegatebench.targets.host import environment
from delegatebench.targets.process import local_process
from delegatebench.targets.service_drivers import NumpyDriver, RuntimeDriver
from delegatebench.targets.worker import Worker


@dataclass(frozen=True)
class Target:
    engines: tuple[str, ...] = ()  # Those that the user named; empty lets the command choose.
    timeout: float | None = None
    allow_library: bool = False
    is_loop_set: bool = False  # Flags gave the timing loop's settings, even if as their defaults.

    is_device: ClassVar[bool] = False

    @property
    def core_count(self) -> int:
        return psutil.cpu_count() or 1

    def environment(self) -> dict[str, Any]:
        """The facts that a report keeps of where its real engine ran."""
        return environment()

    def device(self, engine: str, config: Config) -> Device | None:
        return None

    def thermal(self, engine: str, *, cooled: bool = False) -> Thermal | None:
        """A device's. With `cooled`, one that is throttled is first waited for."""
        return None

    def notices(self, engine: str, config: Config) -> list[Notice]:
        """On how the config is timed here."""
        return []

    def flags(self, engine: str) -> list[str]:
        """For a command that is to run on the same engine."""
        return ["--engine", engine, *(["--allow-library"] if self.allow_library else [])]

    def why_unavailable(self, engine: str, config: Config) -> EngineUnavailableError | None:
        return why_unavailable(engine, config, self.allow_library)

    def unapplied(self, engine: str, config: Config) -> list[str]:
        """The config's keys that the engine cannot apply. A real engine with any is unavailable."""
        return unapplied(engine, config)

    def start(self, engine: str, config: Config) -> Worker:
        """A new worker, for the config's threads. It starts with this engine's process."""
        return Worker(self, engine, config)

    def start_driver(self, engine: str, config: Config) -> Driver:
        link = self.start_link(engine, config)
        return NumpyDriver(link) if engine == "numpy" else RuntimeDriver(link)

    def start_link(self, engine: str, config: Config) -> Link:
        return local_process(engine, config.threads, self.timeout, _descriptors(config))


def weight_cache_descriptor(config: Config) -> int | None:
    descriptor: int = config.options.get("weight_cache_file_descriptor", -1)
    return descriptor if descriptor > 2 else None


def _descriptors(config: Config) -> list[int]:
    """The weight cache's, if it is open here. The engine warns about one that is not."""
    descriptor = weight_cache_descriptor(config)
    return [descriptor] if os.name == "posix" and descriptor and os.path.isfile(descriptor) else []
