"""Which engines a command uses."""

from collections.abc import Sequence
from typing import NamedTuple

from delegatebench import codes
from delegatebench.analysis.memory import peak_activation_bytes
from delegatebench.backends.backend import Attachment
from delegatebench.config.binding import Binding
from delegatebench.config.schema import Config
from delegatebench.engines.numpy.memory import required_bytes
from delegatebench.engines.registry import why_not_applied
from delegatebench.errors import EngineUnavailableError, MemoryLimitError, OptionNotAppliedError, UsageError
from delegatebench.kernels.allocation import available_bytes
from delegatebench.notices import Notice
from delegatebench.targets.accelerator import why_no_hardware
from delegatebench.targets.host import MB
from delegatebench.targets.target import Target

REAL_ENGINE = "litert"


def named_engine(target: Target) -> str | None:
    if len(set(target.engines)) > 1:
        raise UsageError("give one --engine: one engine's time is never compared with another's.")
    return next(iter(target.engines), None)


def checking_engine(target: Target, config: Config) -> str:
    """The engine that the user named; else the real one; else numpy, where that can emulate the delegate."""
    engine = _most_real_engine(target, config)
    if engine == "numpy" and (reason := why_not_applied(engine, config)):
        raise reason
    return engine


def _why_unavailable(target: Target, engine: str, config: Config) -> EngineUnavailableError | None:
    """An engine or a device that the user named finds out about its hardware as it starts."""
    reason = target.why_unavailable(engine, config)
    if reason or target.engines or config.delegate.attachment is not Attachment.ACCELERATOR:
        return reason
    return why_no_hardware(target, engine, config.backend)


def _most_real_engine(target: Target, config: Config) -> str:
    named = named_engine(target) or config.delegate.own_engine
    reason = _why_unavailable(target, named or REAL_ENGINE, config)
    if reason and (named or config.delegate.observed_only or isinstance(reason, OptionNotAppliedError)):
        raise reason
    return "numpy" if reason else named or REAL_ENGINE


def timing_engine(target: Target, config: Config) -> str:
    """The engine that the user named, or else the real one. numpy's time never stands in for it."""
    if config.delegate.own_engine:
        raise EngineUnavailableError(
            f"this host cannot time {config.backend}: its time here would be no microcontroller's."
        )
    engine = named_engine(target) or REAL_ENGINE
    if reason := _why_unavailable(target, engine, config):
        if isinstance(reason, OptionNotAppliedError):
            raise reason
        why = str(reason)
        if REAL_ENGINE not in config.delegate.engines and not target.engines:
            why = "it needs its own hardware. Use --device for Linux or Android, or else `import-log`."
        place = "the device" if target.is_device else "this host"
        raise EngineUnavailableError(f"{place} cannot time {config.backend}: {why}")
    return engine


class RunEngines(NamedTuple):
    names: list[str]
    adds_reference: bool  # Their outputs are checked even if numpy does not run as one of them.
    notices: Sequence[Notice] = ()  # On one that was left out.


def run_engines(target: Target, config: Config) -> RunEngines:
    """Those that the user named, or else numpy and the real one."""
    for engine in target.engines:
        if reason := _why_unavailable(target, engine, config):
            raise reason
    if target.engines:
        return RunEngines(
            list(dict.fromkeys(target.engines)), target.is_device or bool(config.delegate.own_engine)
        )
    if config.delegate.own_engine:
        return RunEngines([_most_real_engine(target, config)], True)
    wanted = [engine for engine in ("numpy", REAL_ENGINE) if engine in config.delegate.engines]
    if _most_real_engine(target, config) == REAL_ENGINE or REAL_ENGINE not in wanted:
        return RunEngines(wanted, target.is_device or "numpy" not in wanted)
    skipped = f"Skipped {REAL_ENGINE}: {_why_unavailable(target, REAL_ENGINE, config)}"
    return RunEngines(["numpy"], False, [Notice(codes.ENGINE_SKIPPED, skipped)])


def check_room(engine: str, binding: Binding) -> None:
    """An engine that nobody asked for must leave half of the free memory alone."""
    if engine == "numpy":
        needed = required_bytes(binding)
    else:
        graph = binding.prepared.model.subgraphs[binding.entry.subgraph.index]
        needed = binding.model.source.size + peak_activation_bytes(graph)
    if needed > (free := available_bytes()) / 2:
        raise MemoryLimitError(
            f"it would need about {needed / MB:,.0f} MB, over half of the {free / MB:,.0f} MB that are free. "
            f"--engine {engine} runs it regardless."
        )
