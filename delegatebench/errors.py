"""The typed errors. Each has a code for the JSON and an exit status for the command line."""

from collections.abc import Iterable
from difflib import get_close_matches


class DelegateBenchError(Exception):
    """`fix` is the next step, where something shows it apart from the problem."""

    code = "error"
    exit_status = 2

    def __init__(self, problem: str = "", *, fix: str | None = None) -> None:
        super().__init__(f"{problem} {fix}" if fix else problem)
        self.problem, self.fix = problem, fix


class UsageError(DelegateBenchError):
    """The request itself makes no sense."""

    code = "usage"


class ModelError(DelegateBenchError):
    """The model cannot be read, or contradicts itself or the requested shapes."""

    code = "model"


class ConfigError(DelegateBenchError):
    code = "config"


class InputError(DelegateBenchError):
    """Input data does not fit the model."""

    code = "input"


class EngineError(DelegateBenchError):
    """An engine could not prepare or run the model."""

    code = "engine_failed"
    exit_status = 3


class EngineUnavailableError(EngineError):
    """This host cannot run the backend on the engine."""

    code = "engine_unavailable"


class OptionNotAppliedError(EngineUnavailableError):
    """The engine has no way to apply part of the config, so what it measured would be another config's."""

    code = "option_not_applied"


class UnsupportedOpError(EngineError):
    """The engine lacks an op, or a type of it, that the model uses."""

    code = "unsupported_op"


class MemoryLimitError(EngineError):
    """Running the model would exhaust memory."""

    code = "out_of_memory"


class EngineCrashError(EngineError):
    code = "engine_crashed"


class EngineTimeoutError(EngineError):
    code = "engine_timeout"


class NoOutputsError(EngineError):
    """The program that ran the model can time it, but cannot hand its outputs over."""

    code = "no_outputs"


class ThermalError(EngineError):
    """A device's thermal state kept changing, so its times cannot be set against each other."""

    code = "thermal_change"


class DeviceError(Exception):
    """A device cannot be reached or used. It ends the command, so nothing that handles our errors sees it.

    Never being part of a result, it may quote ssh and adb, who name the device.
    """

    exit_status = 3


# After either, the worker is gone, and nothing more can be tried in it.
WORKER_LOST = (EngineCrashError, EngineTimeoutError)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The sentence that ends an error about an unknown name: the nearest choice, or a short list."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_lowercase, n=1):
        return f'Did you mean "{by_lowercase[close[0]]}"?'
    names = list(by_lowercase.values())
    if not names:
        return "There are none to choose from."
    return f"Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else '.'}"


def error_type(code: str) -> type[DelegateBenchError]:
    """The class behind a code that was stored in a result."""
    kinds: list[type[DelegateBenchError]] = [DelegateBenchError]
    for kind in kinds:
        kinds.extend(kind.__subclasses__())
    return next((kind for kind in kinds if kind.code == code), EngineError)
