"""How a command runs engines, beyond what the config says."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.engine import EngineRequest
from delegatebench.targets.worker import Worker


@dataclass(frozen=True)
class RunSettings:
    engines: tuple[str, ...] = ()  # Those that the user named; empty lets the command choose.
    timeout: float | None = None
    allow_library: bool = False
    progress: Callable[[str], None] = lambda activity: None

    def worker(self, engine: str, config: Config) -> Worker[Any]:
        name, descriptors = f"the {engine} engine", _cache_descriptors(config)
        return Worker(name, threads=config.threads, timeout=self.timeout, descriptors=descriptors)

    def request(self, binding: Binding, *, profile: bool = False) -> EngineRequest:
        return EngineRequest(binding, self.allow_library, profile)


def _cache_descriptors(config: Config) -> list[int]:
    """The weight cache's, if it is open here. The engine warns about one that is not."""
    descriptor = config.options.get("weight_cache_file_descriptor", -1)
    return [descriptor] if os.name == "posix" and descriptor > 2 and os.path.isfile(descriptor) else []
