"""How a command runs engines, beyond what the config says."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from delegatebench.bench.worker import Worker
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import EngineRequest


@dataclass(frozen=True)
class RunSettings:
    engines: tuple[str, ...] = ()  # Those that the user named; empty lets the command choose.
    timeout: float | None = None
    allow_library: bool = False
    progress: Callable[[str], None] = lambda activity: None

    def worker(self, engine: str, config: Config) -> Worker[Any]:
        return Worker(f"the {engine} engine", threads=config.threads, timeout=self.timeout)

    def request(self, binding: Binding, *, profile: bool = False) -> EngineRequest:
        return EngineRequest(binding, self.allow_library, profile)
