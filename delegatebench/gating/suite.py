"""From a model or a gate file, and the flags, to the list of what will be checked."""

import glob
import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath

from delegatebench.backends.registry import backend_names
from delegatebench.config.document import Document
from delegatebench.config.overrides import ConfigSource, Overrides
from delegatebench.config.schema import Config
from delegatebench.errors import ConfigError, DelegateBenchError, UsageError
from delegatebench.evaluate.sides import Side, saved_sides
from delegatebench.file_kinds import is_c_source
from delegatebench.files import expanded
from delegatebench.gating.git import PREFIX
from delegatebench.gating.limits import DATA_KEYS, Gate, GateFile, GateLimits
from delegatebench.model import Model
from delegatebench.model.loader import ModelSource, label_of, load_model
from delegatebench.notices import Notice
from delegatebench.results.saved import is_saved_result, load_report

MAX_CASES = 10_000
CHECKS_NOTHING = "checks nothing. Give it a --baseline, or a limit such as --min-coverage."


@dataclass(frozen=True)
class SuiteCase:
    """One line of a suite: a file that is not yet opened, the config for it, and the limits."""

    path: str
    source: str | None  # The config's file or backend; None if none was named.
    config: Config
    limits: GateLimits
    saved: Side | None = None
    notices: tuple[Notice, ...] = ()  # That were saved with it.
    model: Model | None = None  # If it was given in memory.

    def open(self) -> Model:
        return self.model or load_model(self.path)

    @property
    def model_path(self) -> str:
        return self.saved.result.model.path if self.saved else self.path

    @property
    def backend(self) -> str:
        return self.saved.result.backend if self.saved else self.config.backend

    @property
    def config_file(self) -> str | None:
        return self.source if self.source and self.source.lower() not in backend_names() else None

    @property
    def files(self) -> tuple[str | None, ...]:
        return self.path, self.config_file, self.limits.data, self.limits.labels

    @property
    def config_name(self) -> str:
        return self.config_file if self.config_file and not self.saved else self.backend


@dataclass(frozen=True)
class Suite:
    cases: tuple[SuiteCase, ...]
    baseline: str | None
    strict: bool
    is_file: bool
    baseline_model: Model | None = None
    is_bare: bool = False  # It has no limit or baseline, so it can find a later failure but cannot pass.

    @property
    def is_single(self) -> bool:
        return not self.is_file and len(self.cases) == 1

    @cached_property
    def model_paths(self) -> set[str]:
        return {case.model_path for case in self.cases}

    @property
    def has_only_saved_results(self) -> bool:
        """Whether nothing will be predicted or run. A directory or a revision may hold models."""
        is_saved = not self.baseline or (not self.baseline_model and is_saved_result(self.baseline))
        return is_saved and all(case.saved for case in self.cases)

    def files(self) -> Iterator[str]:
        """Every file that the gate reads."""
        yield from (name for each in self.cases for name in each.files if name)
        if self.baseline:
            yield from (self.baseline, *baseline_files(self.baseline))

    def positions(self, part: int, count: int) -> list[int]:
        """Dealt out config by config, so that the ones that are timed spread over the shards."""
        order = sorted(range(len(self.cases)), key=lambda position: self.cases[position].backend)
        return sorted(order[part - 1 :: count])

    def digest(self) -> str:
        """Free of directories, which differ between the machines of a CI matrix."""
        facts = [
            (PurePath(case.model_path).name, PurePath(case.config_name).name, _without_folders(case.limits))
            for case in self.cases
        ]
        return hashlib.sha256(ascii([facts, bool(self.baseline), self.strict]).encode()).hexdigest()[:16]


def _without_folders(limits: GateLimits) -> dict[str, object]:
    values = limits.to_dict()
    return values | {key: values[key] and PurePath(values[key]).name for key in DATA_KEYS}


def baseline_files(folder: str) -> list[str]:
    found = map(str, sorted(expanded(folder).rglob("*"))) if os.path.isdir(expanded(folder)) else ()
    return [path for path in found if path.lower().endswith((".tflite", ".json")) or is_c_source(path)]


def open_suite(
    target: ModelSource,
    sources: Sequence[ConfigSource],
    overrides: Overrides,
    limits: GateLimits,
    former: ModelSource | None,
    strict: bool,
) -> Suite:
    """Flags beat the file."""
    if isinstance(former, str) and not former.strip():
        raise UsageError("the baseline is empty. Name one, or leave it out. Is a variable unset?")
    path, baseline = label_of(target), None if former is None else label_of(former)
    model, baseline_model = (
        None if isinstance(each, str | os.PathLike | None) else load_model(each) for each in (target, former)
    )
    if model or not path.lower().endswith((".yaml", ".yml")):
        own = tuple(_cases([path], sources, overrides, limits, model))
        problem = _why_pointless(limits, baseline, own)
        if problem and problem != CHECKS_NOTHING:
            raise UsageError(f"this gate {problem}")
        return Suite(own, baseline, strict, False, baseline_model, is_bare=bool(problem))
    document = Document.read(Path(path))
    if document.data is None:
        raise ConfigError(f'{path}: the gate file is empty, so it checks nothing. Start with "models:".')
    file, folder = document.validate(GateFile), os.path.dirname(os.path.expanduser(path))
    if not baseline and file.baseline:
        baseline = file.baseline if file.baseline.startswith(PREFIX) else _beside(folder, file.baseline)
    cases: list[SuiteCase] = []
    for number, gate in enumerate(file.gates or [Gate()]):
        at = ("gates", number) if file.gates else ()
        in_force = limits.over(gate.over(file))
        paths = _models(
            document, (*at, "models") if gate.models else ("models",), gate.models or file.models, folder
        )
        configs = sources or [_config_source(folder, name) for name in gate.configs or file.configs]
        try:
            cases += (own := tuple(_cases(paths, configs, overrides, in_force)))
        except DelegateBenchError as error:
            raise document.error((*at, "configs") if gate.configs else ("configs",), str(error)) from error
        if problem := _why_pointless(in_force, baseline, own):
            raise document.error(at, f"this gate {problem}")
        if len(cases) > MAX_CASES:
            raise document.error(at, f"the suite is past the limit of {MAX_CASES:,} models x configs.")
    return Suite(tuple(cases), baseline, strict or file.strict, True, baseline_model)


def _why_pointless(limits: GateLimits, baseline: str | None, cases: Sequence[SuiteCase]) -> str | None:
    if not limits.data and (limits.labels or "max_accuracy_drop" in limits.in_force):
        return f"has {'labels' if limits.labels else 'max_accuracy_drop'}, but no samples. Give --data."
    if baseline:
        return None
    if limits.labels:
        return "has labels, but no baseline to compare its accuracy with. Give --baseline."
    if limits.relative:
        return f"has {limits.relative[0]}, but no baseline to compare with. Give --baseline."
    if limits.in_force or all(
        case.config.delegate.own_engine for case in cases
    ):  # That the model runs there.
        return None
    return CHECKS_NOTHING


def _beside(folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, os.path.expanduser(name)))


def _config_source(folder: str, name: str) -> str:
    """A misspelt backend stays a bare word, which gets a suggestion."""
    is_word = name.lower() in backend_names() or (
        name.isidentifier() and not os.path.isfile(_beside(folder, name))
    )
    return name if is_word else _beside(folder, name)


def _models(document: Document, at: Sequence[str | int], patterns: Sequence[str], folder: str) -> list[str]:
    """A missing file is that model's own error; a pattern that matches nothing is the gate file's."""
    if not patterns:
        raise document.error(at, 'a gate names no model, so it checks nothing. Add "models:".')
    paths = []
    for number, pattern in enumerate(patterns):
        if os.path.lexists(literal := _beside(folder, pattern)) or not glob.has_magic(pattern):
            paths.append(literal)
        elif found := glob.glob(os.path.expanduser(pattern), root_dir=folder or None, recursive=True):
            paths.extend(sorted(_beside(folder, name) for name in found))
        else:
            raise document.error(
                [*at, number], f'"{pattern}" matches no file. Paths are relative to this file.'
            )
    return list(dict.fromkeys(paths))


def _cases(
    paths: Sequence[str],
    sources: Sequence[ConfigSource],
    overrides: Overrides,
    limits: GateLimits,
    model: Model | None = None,
) -> Iterator[SuiteCase]:
    """Configs pick among a saved file's results by backend."""
    configs: list[tuple[str | None, Config]] = []
    for given in sources or [None]:
        config = overrides.config(given)
        source = (
            os.fspath(given) if isinstance(given, str | os.PathLike) else config.backend if given else None
        )
        configs += [] if (source, config) in configs else [(source, config)]
    for path in paths:
        if model or not is_saved_result(path):
            yield from (SuiteCase(path, source, config, limits, model=model) for source, config in configs)
            continue
        report = load_report(path)
        sides = saved_sides(report)
        notices = report.warnings if len(sides) == 1 else ()
        for source, config in configs:
            chosen = [side for side in sides if source is None or side.result.backend == config.backend]
            if not chosen:
                wanted = f"result for {config.backend}" if source else "result"
                raise UsageError(f"{path} has no {wanted} to check.")
            yield from (SuiteCase(path, source, config, limits, side, notices) for side in chosen)
