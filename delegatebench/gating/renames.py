"""Which of the models that vanished since the baseline a new one used to be."""

from collections.abc import Mapping
from pathlib import PurePath

from delegatebench.errors import UsageError
from delegatebench.results.report import ModelInfo
from delegatebench.verify.interface_changes import interface_changes


def renamed_from(model: ModelInfo, vanished: Mapping[str, ModelInfo]) -> str | None:
    """The one with its content, or else its file name, or else its interface."""
    if identical := [path for path, old in vanished.items() if model.sha256 and old.sha256 == model.sha256]:
        return identical[0]
    namesakes = [path for path in vanished if PurePath(path).name == PurePath(model.path).name]
    twins = [path for path, old in vanished.items() if _has_the_same_interface(old, model)]
    found = [path for path in namesakes if path in twins] or namesakes or twins
    if len({vanished[path].sha256 for path in found}) > 1:
        raise UsageError(
            f"{model.path} is new, and could be a rename of {' or '.join(found)}, which are gone. "
            "Commit the rename apart from any change to the model, or rename it in the baseline too."
        )
    return next(iter(found), None)


def _has_the_same_interface(old: ModelInfo, new: ModelInfo) -> bool:
    if old.interface is None or new.interface is None:
        return False
    # A renamed model that has also lost its metadata must be found, so that its gate can fail.
    bare = [each.model_copy(update={"metadata": None}) for each in old.interface]
    return not any(change.breaks for change in interface_changes(bare, new.interface))
