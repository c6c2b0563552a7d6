"""Finding a case's former self in a saved result, a model, a directory or a git revision."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from delegatebench import codes
from delegatebench.config.document import MAX_FILE_BYTES, Document
from delegatebench.config.overrides import Overrides
from delegatebench.config.schema import Config
from delegatebench.config.signatures import signature_configs
from delegatebench.errors import ConfigError, ModelError, UsageError
from delegatebench.evaluate.sides import Side, live_sides, saved_sides
from delegatebench.file_kinds import is_c_source
from delegatebench.files import expanded, read_text
from delegatebench.gating.git import PREFIX, Revision
from delegatebench.gating.renames import renamed_from
from delegatebench.gating.suite import Suite, SuiteCase, baseline_files
from delegatebench.inputs.data.dataset import DataSource
from delegatebench.model import Model
from delegatebench.model.external import weight_files
from delegatebench.model.loader import MEMBER_MARK, load_model, map_model, split_member
from delegatebench.notices import Notice
from delegatebench.results.report import ModelInfo
from delegatebench.results.saved import is_saved_result, load_report
from delegatebench.targets.target import Target
from delegatebench.verify.changes import config_changes


@dataclass(frozen=True)
class GateContext:
    """The command line's flags, which go over both sides alike."""

    overrides: Overrides
    target: Target
    arrays: Mapping[str, DataSource] = field(default_factory=dict)  # Data and labels that have no file.

    def sides(self, model: Model, config: Config) -> list[Side]:
        return live_sides(
            self.target, model, signature_configs(model, config, self.overrides, all_by_default=True)
        )

    def config_of(self, case: SuiteCase) -> Config:
        """To run a baseline model under. A saved result knows its own, or at least its backend."""
        if not case.saved or case.source:
            return case.config
        return self.overrides.config(Document(case.saved.result.config, case.path).validate(Config))


@dataclass(frozen=True)
class Former:
    sides: Sequence[Side]  # One for each signature.
    notices: tuple[Notice, ...] = ()

    def renamed(self, old: str, case: SuiteCase) -> "Former":
        message = f"The baseline has no {case.model_path}, so it is compared with {old}, which is gone."
        return Former(self.sides, (Notice(codes.RENAMED, message), *self.notices))


Finder = Callable[[SuiteCase], Former | None]


@contextmanager
def open_baseline(name: str, suite: Suite, context: GateContext) -> Iterator[Finder]:
    """A baseline that is missing as a whole is raised here. One that lacks a case finds None."""
    if model := suite.baseline_model:
        yield lambda case: Former(context.sides(model, context.config_of(case)))
        return
    if not name.startswith(PREFIX):
        yield _Files(name, suite, context).find
        return
    with TemporaryDirectory(prefix="delegatebench-", ignore_cleanup_errors=True) as scratch:
        yield _History(name.removeprefix(PREFIX), suite, context, Path(scratch)).find


@dataclass
class _Files:
    name: str
    suite: Suite
    context: GateContext
    models: list[str] = field(default_factory=list)
    sides: list[Side] = field(default_factory=list)

    def __post_init__(self) -> None:
        file, _ = split_member(self.name)
        self.is_folder = os.path.isdir(expanded(self.name))
        if not os.path.exists(expanded(file)):
            raise UsageError(
                f"the baseline {self.name} does not exist. Give a result, a model, a directory or git:REF."
            )
        if not self.is_folder and is_saved_result(self.name):
            self.sides = saved_sides(load_report(self.name))
        elif not self.is_folder:
            self.models = [load_model(self.name).source.label]
        else:
            own = {os.path.realpath(case.path) for case in self.suite.cases}
            files = [path for path in baseline_files(self.name) if os.path.realpath(path) not in own]
            # Most C files hold no model, so only those count that are named as one of the suite's.
            names = {PurePath(case.path).name for case in self.suite.cases}
            self.models = [
                path
                for path in files
                if path.lower().endswith(".tflite") or (is_c_source(path) and PurePath(path).name in names)
            ]
            results = (load_report(path) for path in files if path.lower().endswith(".json"))
            self.sides = [side for report in results for side in saved_sides(report)]
        if not self.models and not self.sides:
            raise UsageError(f"the baseline {self.name} holds no other .tflite model and no saved result.")

    def find(self, case: SuiteCase) -> Former | None:
        """A model comes before a saved result of it, since it can be timed side by side."""
        is_only_model = not self.is_folder and len(self.suite.model_paths) == 1
        models = self.models if is_only_model else _same_model(case, self.models, self.suite)
        if len(models) > 1:
            raise UsageError(
                f"the baseline of {case.model_path} could be {models[0]} or {models[1]}. Keep one."
            )
        if models:
            return self._live(case, models[0])
        former = _among_saved(case, self.sides, self.suite, self.name, any_name=is_only_model)
        return former if former or self.suite.is_single else self._renamed(case)

    def _live(self, case: SuiteCase, path: str) -> Former:
        return Former(self.context.sides(load_model(path), self.context.config_of(case)))

    def _renamed(self, case: SuiteCase) -> Former | None:
        if _same_model(case, self._paths, self.suite) or not self._vanished:
            return None
        model = case.saved.result.model if case.saved else ModelInfo.of(case.open())
        if not (old := renamed_from(model, self._vanished)):
            return None
        if old in self.models:
            return self._live(case, old).renamed(old, case)
        sides = [side for side in self.sides if side.result.model.path == old]
        former = _among_saved(case, sides, self.suite, self.name, any_name=True)
        return former and former.renamed(old, case)

    @cached_property
    def _paths(self) -> list[str]:
        return list(dict.fromkeys([*self.models, *(side.result.model.path for side in self.sides)]))

    @cached_property
    def _vanished(self) -> dict[str, ModelInfo]:
        """The baseline's models that no case of the suite has the name of."""
        cases = {case.model_path: case for case in self.suite.cases}.values()
        saved = {side.result.model.path: side.result.model for side in self.sides}
        kept = {
            path
            for case in cases
            for paths in (self.models, list(saved))
            for path in _same_model(case, paths, self.suite)
        }
        return {
            path: ModelInfo.of(load_model(path)) if path in self.models else saved[path]
            for path in self._paths
            if path not in kept
        }


def _same_model(case: SuiteCase, paths: Sequence[str], suite: Suite) -> list[str]:
    """The paths with the case's file name and most of its directories, unless they fit another better."""

    def likeness(one: str, other: str) -> int:
        pairs = zip(
            *(reversed(PurePath(path.replace("\\", "/")).parts) for path in (one, other)), strict=False
        )
        return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    scores = {path: likeness(case.model_path, path) for path in paths}
    best = max([1, *scores.values()])
    return [
        path
        for path, score in scores.items()
        if score == best and all(likeness(rival, path) <= best for rival in suite.model_paths)
    ]


def _among_saved(
    case: SuiteCase, sides: Sequence[Side], suite: Suite, label: str, *, any_name: bool
) -> Former | None:
    paths = list(dict.fromkeys(side.result.model.path for side in sides))
    if not (any_name and len(paths) == 1):
        paths = _same_model(case, paths, suite)
    found = [side for side in sides if side.result.model.path in paths]
    # One device run against another: if the delegate no longer loads, that is a change and not a new model.
    is_only_run = case.saved and sum(each.model_path == case.model_path for each in suite.cases) == 1
    if not (is_only_run and len(found) == 1):
        found = [side for side in found if side.result.backend == case.backend]
    keys = dict.fromkeys(side.result.signature_key for side in found)
    groups = ([side for side in found if side.result.signature_key == key] for key in keys)
    return Former([_best_fit(case, group, label) for group in groups]) if found else None


def _best_fit(case: SuiteCase, found: list[Side], label: str) -> Side:
    config = case.saved.result.config if case.saved else case.config.to_dict()
    config = config | {"signature": found[0].result.config.get("signature")}
    preferences: list[Callable[[Side], bool]] = [
        lambda side: PurePath(getattr(side.result, "label", "")).name == PurePath(case.config_name).name,
        lambda side: not config_changes(side.result.config, config),
        lambda side: bool(side.result.measurements),
    ]
    for is_preferred in preferences:
        found = list(filter(is_preferred, found)) or found
    if len({(side.result.model.sha256, str(side.result.config)) for side in found}) > 1:
        raise UsageError(
            f"{label} has {len(found)} different results for {case.model_path} on {case.backend}. "
            "Keep one, or save the baseline with `gate`, which records each config's name."
        )
    return found[0]


@dataclass
class _History:
    ref: str
    suite: Suite
    context: GateContext
    scratch: Path
    copies: dict[str, Path | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        folders = {_folder(case.path) for case in self.suite.cases}
        self.revisions = {folder: Revision.resolve(self.ref, folder) for folder in sorted(folders)}

    def find(self, case: SuiteCase) -> Former | None:
        revision = self.revisions[_folder(case.path)]
        path, member = split_member(case.path)
        if former := self._at(case, revision, path, member):
            return former
        if self._copy(revision, path) or not (
            old := revision.former_name(path) or self._twin(case, revision)
        ):
            return None
        former = self._at(case, revision, old, member)
        return former and former.renamed(old, case)

    def _twin(self, case: SuiteCase, revision: Revision) -> str | None:
        """For a move that git does not see, because the model changed too much or is not yet added."""
        if case.saved:
            return None
        path, member = split_member(case.path)
        vanished = {}
        for old in revision.vanished(PurePath(path).suffix):
            if copy := self._copy(revision, old):
                with suppress(ModelError):  # Then it was never this model.
                    vanished[old] = ModelInfo.of(map_model(str(copy), old, member))
        return renamed_from(ModelInfo.of(case.open()), vanished) if vanished else None

    def _at(self, case: SuiteCase, revision: Revision, path: str, member: str | None) -> Former | None:
        if not (copy := self._copy(revision, path)):
            return None
        label = f"{self.ref}:{path}" if member is None else f"{self.ref}:{path}{MEMBER_MARK}{member}"
        if case.saved:
            sides = saved_sides(load_report(copy, label))
            return _among_saved(case, sides, self.suite, label, any_name=self.suite.is_single)
        for weights in weight_files(str(copy)):
            if not (target := copy.parent / weights).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                revision.extract(str(Path(path).parent / weights), target)
        model, file = map_model(str(copy), label, member), case.config_file
        if file and (
            old := self._copy(revision, file) or self._copy(revision, revision.former_name(file) or file)
        ):
            # Its relative paths resolve where today's do, so that only real changes show.
            text = read_text(old, max_bytes=MAX_FILE_BYTES, error=ConfigError)
            document = Document.parse(text, f"{self.ref}:{file}", expanded(file).absolute().parent)
            return Former(self.context.sides(model, self.context.overrides.config(document.validate(Config))))
        absent = Notice(codes.CONFIG_NOT_IN_BASELINE, f"{self.ref} has no {file}, so both sides use today's.")
        return Former(self.context.sides(model, case.config), (absent,) if file else ())

    def _copy(self, revision: Revision, path: str) -> Path | None:
        if path not in self.copies:
            (folder := self.scratch / str(len(self.copies))).mkdir(exist_ok=True)
            target = folder / "copy"  # A model's weights go beside it.
            self.copies[path] = target if revision.extract(path, target) else None
        return self.copies[path]


def _folder(path: str) -> Path:
    """The nearest one that exists, so that a missing model is reported as that."""
    return next(filter(os.path.isdir, Path(os.path.abspath(os.path.expanduser(path))).parents))
