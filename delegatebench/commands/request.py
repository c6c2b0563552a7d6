"""The keywords that commands share, and what they come to: a config's changes, a target and data."""

import json
import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias, TypedDict, TypeVar

import numpy as np

from delegatebench import codes
from delegatebench.config.overrides import ConfigSource, Overrides
from delegatebench.config.schema import Config
from delegatebench.config.signatures import signature_configs
from delegatebench.engines.registry import refuse_unknown_engine
from delegatebench.errors import UsageError, suggest
from delegatebench.evaluate.subject import Subject
from delegatebench.files import refuse_to_overwrite
from delegatebench.inputs.data.dataset import Dataset, DataSource, open_data
from delegatebench.model import Model
from delegatebench.model.loader import ModelSource, load_model
from delegatebench.notices import Notice
from delegatebench.results.report import Report
from delegatebench.targets import MAX_TIMEOUT_SECS
from delegatebench.targets.target import Target

Assignments: TypeAlias = Mapping[str, Any] | Sequence[str] | str  # By name, or as the flag's NAME=VALUE.
Reported = TypeVar("Reported", bound=Report)
_CONFIG_KEYS = ("threads", "signature", "runs", "warmup", "min_secs", "max_secs", "seed")


class SettingKeywords(TypedDict, total=False):
    set: Assignments
    threads: int | str
    engine: str | Sequence[str]
    timeout: float | None
    allow_library: bool
    writes: Sequence[Path]  # Files that the caller is going to write, and so the command must not read.


class EntryKeywords(SettingKeywords, total=False):
    signature: str
    shape: Assignments


class DeviceKeywords(SettingKeywords, total=False):
    device: str
    device_python: str
    device_binary: str
    device_cores: str
    seed: int | str


class DurationKeywords(DeviceKeywords, total=False):
    min_secs: float | str
    max_secs: float | str


class InputKeywords(EntryKeywords, DeviceKeywords, total=False):
    input: Assignments
    range: Assignments
    data: DataSource


class LabelledKeywords(InputKeywords, total=False):
    labels: DataSource


class TimingKeywords(InputKeywords, DurationKeywords, total=False):
    runs: int | str
    warmup: int | str


class ComparingKeywords(TimingKeywords, LabelledKeywords, total=False):
    pass


class Request(ExitStack):
    """One call of a command. Its device, its data and its scratch files last until the block ends."""

    def __init__(
        self, keywords: Mapping[str, Any], known: Collection[str], writes: Iterable[Path | None] = ()
    ) -> None:
        super().__init__()
        if keywords.keys() & ({"output", "format"} - set(known)):
            raise UsageError("a call returns its report. For the text, use its render(format).")
        if unknown := keywords.keys() - set(known):
            raise UsageError(f'there is no keyword "{min(unknown)}". {suggest(min(unknown), known)}')
        self._given = {name: value for name, value in keywords.items() if value is not None}
        self.writes = [*self._given.get("writes", ()), *filter(None, writes)]
        self.protect(self._given.get(name) for name in ("data", "labels"))

    def protect(self, sources: Iterable[object]) -> None:
        refuse_to_overwrite(
            self.writes, (os.fspath(each) for each in sources if isinstance(each, str | Path))
        )

    def model(self, source: ModelSource) -> Model:
        model = load_model(source)
        self.protect([model.source.file, *(model.source.bundled_as or ())[:1]])
        self.protect(each.file for each in model.source.made_from)
        return model

    @cached_property
    def overrides(self) -> Overrides:
        given = self._given
        return Overrides(
            as_assignments(given.get("set", ()), as_yaml),
            {name: given[name] for name in _CONFIG_KEYS if name in given},
            as_assignments(given.get("input", ()), self._as_file),
            as_assignments(given.get("shape", ()), _as_numbers),
            as_assignments(given.get("range", ()), _as_numbers),
            self.writes,
        )

    def configs(self, model: Model, source: ConfigSource, *, all_by_default: bool = False) -> list[Config]:
        """A config for each signature that the command covers."""
        config = self.overrides.config(source)
        configs = signature_configs(model, config, self.overrides, all_by_default=all_by_default)
        self.protect([source, *(file for each in configs for file in each.files)])
        return configs

    def subjects(
        self, model: ModelSource, config: ConfigSource, *, all_by_default: bool = False
    ) -> list[Subject]:
        """A subject for each signature. The data is for the first."""
        loaded = self.model(model)
        configs = self.configs(loaded, config, all_by_default=all_by_default)
        subjects = [Subject.of(self.target, loaded, each) for each in configs]
        return [each.fed(self.dataset, takes_samples=each is subjects[0]) for each in subjects]

    @cached_property
    def dataset(self) -> Dataset | None:
        return self.enter_context(open_data(self._given.get("data"), self._given.get("labels")))

    @cached_property
    def target(self) -> Target:
        given = self._given
        engines = (named,) if isinstance(named := given.get("engine", ()), str) else tuple(named)
        if (timeout := given.get("timeout")) is not None and not (
            isinstance(timeout, int | float) and 0 < timeout <= MAX_TIMEOUT_SECS
        ):
            raise UsageError(
                f"timeout is {timeout!r}. Give seconds above 0, up to {MAX_TIMEOUT_SECS:,}, or None."
            )
        for engine in engines:
            refuse_unknown_engine(engine)
        is_loop_set = bool(given.keys() & {"runs", "warmup", "min_secs", "max_secs"})
        here = Target(engines, timeout, bool(given.get("allow_library")), is_loop_set)
        there = [given.get(f"device_{name}") for name in ("python", "binary", "cores")]
        if "device" not in given:
            if any(there):
                raise UsageError("--device-python, --device-binary and --device-cores need --device.")
            return here
        from delegatebench.targets.connecting import DeviceRequest, connect, device_target

        device = DeviceRequest(
            given["device"], there[0], there[1], there[2], engines, timeout, here.allow_library
        )
        found = self.enter_context(device_target(self.enter_context(closing(connect(device))), device))
        return replace(found, is_loop_set=is_loop_set)

    def noting_unused(self, report: Reported) -> Reported:
        """For a command that had only saved results: the report, with a warning if flags asked for more."""
        if not (given := self.overrides.given_flags):
            return report
        message = f"{', '.join(given)} had no effect: saved results are not run again. Give the model."
        return report.model_copy(update={"warnings": (Notice(codes.FLAG_UNUSED, message), *report.warnings)})

    def _as_file(self, value: Any) -> str:
        if isinstance(value, str | os.PathLike):
            return str(os.fspath(value))
        path = Path(self.enter_context(TemporaryDirectory(prefix="delegatebench-")), "input.npy")
        array = np.asarray(value)
        np.save(path, array.astype(bytes) if array.dtype == object else array)
        return str(path)


def as_assignments(given: Assignments, spell: Callable[[Any], str]) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{name}={spell(value)}" for name, value in given.items()]
    if isinstance(given, str):
        return [given]
    is_text = isinstance(given, Sequence) and all(isinstance(each, str) for each in given)
    return list(given) if is_text else [spell(given)]


def as_yaml(value: Any) -> str:
    return value if isinstance(value, str) and value.isidentifier() else json.dumps(value, default=os.fspath)


def refuse_count(name: str, count: int | None, most: float = math.inf) -> None:
    if count is not None and not (isinstance(count, Integral) and 1 <= count <= most):
        limit = "" if math.isinf(most) else f" to {most:,}"
        raise UsageError(f"{name} is {count!r}. Give a whole number from 1{limit}.")


def as_list(given: object) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _as_numbers(values: Any) -> str:
    return values if isinstance(values, str) else ",".join(map(str, np.ravel(np.array(values, object))))
