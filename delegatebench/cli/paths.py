"""Paths on the command line, checked before any work is done so that neither work nor a file is lost."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from delegatebench.errors import UsageError
from delegatebench.file_kinds import FileKind, refuse_another_kind
from delegatebench.files import expanded, is_stream

Command = TypeVar("Command", bound=Callable[..., Any])


class InputPath(click.ParamType):  # type: ignore[type-arg]  # It takes no subscript before click 8.4.
    """Stays text, since it may also be a name. The product opens it, and its errors say more than click's."""

    name = "path"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return _not_empty(value, param)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        return click.Path().shell_complete(ctx, param, incomplete)


class OutputPath(click.ParamType):  # type: ignore[type-arg]
    name = "file"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if value == "-":
            raise UsageError('"-" names no file to write. Without --output, the result goes to stdout.')
        path = expanded(_not_empty(value, param))
        if os.path.isdir(path):
            raise UsageError(f"cannot write {path}: it is a directory.")
        if not os.path.isdir(path.parent):
            raise UsageError(f"cannot write {path}: there is no directory {path.parent}.")
        folder = os.path.dirname(os.path.realpath(path))  # An atomic write makes a new file there.
        needed = (
            [path] if is_stream(path) else [each for each in (path, Path(folder)) if os.path.exists(each)]
        )
        if not all(os.access(each, os.W_OK) for each in needed):
            raise UsageError(f"cannot write {path}: permission denied.")
        return path

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        return click.Path().shell_complete(ctx, param, incomplete)


def file_option(name: str, kind: FileKind | None, **attributes: Any) -> Callable[[Command], Command]:
    """An option that names one file to write. Without a kind, the command checks what it would replace."""

    def only(ctx: click.Context, param: click.Parameter, paths: tuple[Path, ...]) -> Path | None:
        if len(paths) > 1:
            raise UsageError(f"{name} is given {len(paths)} times, and writes one file. Give it once.")
        if paths and kind:
            refuse_another_kind(paths[0], kind)
        return next(iter(paths), None)

    return click.option(name, type=OutputPath(), multiple=True, callback=only, **attributes)


def _not_empty(value: Any, param: click.Parameter | None) -> str:
    """As when a script's variable is not set."""
    if value == "":
        name = param.opts[0] if isinstance(param, click.Option) else "an argument"
        raise UsageError(f"{name} is empty. Give it a file's name.")
    return str(value)
