"""Predict, run and gate LiteRT delegates. Only the names exported here are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from delegatebench.errors import (
    ConfigError,
    DelegateBenchError,
    EngineCrashError,
    EngineError,
    EngineTimeoutError,
    EngineUnavailableError,
    InputError,
    ModelError,
    UnsupportedOpError,
    UsageError,
)

if TYPE_CHECKING:
    from delegatebench.commands.accuracy import accuracy
    from delegatebench.commands.compare import compare
    from delegatebench.commands.coverage import coverage
    from delegatebench.commands.diff import diff
    from delegatebench.commands.fix import fix
    from delegatebench.commands.gate import gate
    from delegatebench.commands.llm import llm
    from delegatebench.commands.optimize import optimize
    from delegatebench.commands.run import benchmark
    from delegatebench.commands.sweep import sweep
    from delegatebench.config.loader import load_config
    from delegatebench.engines.session import Session
    from delegatebench.model.loader import load_model
    from delegatebench.partitioning.planner import partition

__all__ = [
    "ConfigError",
    "DelegateBenchError",
    "EngineCrashError",
    "EngineError",
    "EngineTimeoutError",
    "EngineUnavailableError",
    "InputError",
    "ModelError",
    "Session",
    "UnsupportedOpError",
    "UsageError",
    "accuracy",
    "benchmark",
    "compare",
    "coverage",
    "diff",
    "fix",
    "gate",
    "llm",
    "load_config",
    "load_model",
    "optimize",
    "partition",
    "sweep",
]

# Imported on first use, so that --help does not wait for numpy.
_HOMES = {
    "Session": "engines.session",
    "benchmark": "commands.run",
    **{
        name: f"commands.{name}"
        for name in ("accuracy", "compare", "coverage", "diff", "fix", "gate", "llm", "optimize", "sweep")
    },
    "load_config": "config.loader",
    "load_model": "model.loader",
    "partition": "partitioning.planner",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
