"""The `delegatebench` command: finds the subcommands, and turns every failure into one line."""

import atexit
import errno
import gc
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import click

from delegatebench.cli import commands
from delegatebench.cli.output import complain
from delegatebench.errors import DelegateBenchError, DeviceError, MemoryLimitError, UsageError, suggest
from delegatebench.termination import cleaning_up_if_terminated
from delegatebench.text import printable

INTERRUPTED, READER_LEFT = 130, 141  # As a shell reports SIGINT and SIGPIPE.
INTERNAL_ERROR = 3
CHECKING_OUTPUTS = ("run", "gate", "diff", "sweep", "fix")  # These begin on the numpy engine.


_TOPICS = (
    "Look at a model",
    "Check its outputs",
    "Make it better",
    "Catch regressions",
    "Work with upstream's tools",
)


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each under its module's TOPIC, with the whole of its first line."""
        sections: dict[str, list[tuple[str, str]]] = {topic: [] for topic in _TOPICS}
        for name in self.list_commands(ctx):
            module = _module(name)
            summary = module.command.help.partition("\n")[0]
            sections.setdefault(getattr(module, "TOPIC", "More"), []).append((name.ljust(15), summary))
        for topic, rows in sections.items():
            with formatter.section(topic):
                formatter.write_dl(rows)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = _module(cmd_name).command
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        names = self.list_commands(ctx)
        if args[0] not in names and not ctx.resilient_parsing:
            ctx.fail(f'there is no command "{printable(args[0])}". {suggest(args[0], names)}')
        has_imports_ahead = "numpy" not in sys.modules and not ctx.resilient_parsing
        if has_imports_ahead:  # The process is ours.
            _collect_garbage_seldom()
        if args[0] in CHECKING_OUTPUTS and has_imports_ahead and (os.cpu_count() or 1) > 1:
            from delegatebench.targets.process import numpy_head_start

            ctx.with_resource(numpy_head_start())
        return super().resolve_command(ctx, args)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
            if getattr(sys, name) is None:  # The caller closed it.
                _discard(name, mode)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        with _one_line_errors(ctx):  # --help and --version print from here.
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with cleaning_up_if_terminated(), _one_line_errors(ctx):
            return super().invoke(ctx)


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{commands.__name__}.{name.replace('-', '_')}")


def _collect_garbage_seldom() -> None:
    """Modules, graphs and plans are many small objects that live on, and searching them is slow."""
    gc.set_threshold(20_000, 2, 5)
    atexit.register(gc.freeze)


def _discard(stream: str, mode: str = "w") -> None:
    setattr(sys, stream, open(os.devnull, mode))  # noqa: SIM115


@contextmanager
def _one_line_errors(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except (DelegateBenchError, DeviceError) as error:
        complain(str(error))
        ctx.exit(error.exit_status)
    except MemoryError:
        complain("this ran out of memory. If you gave a --shape, try a smaller one.")
        ctx.exit(MemoryLimitError.exit_status)
    except KeyboardInterrupt:
        complain("interrupted.")
        ctx.exit(INTERRUPTED)
    except BrokenPipeError:
        _discard("stdout")  # Or Python would flush it again as it exits.
        ctx.exit(READER_LEFT)
    except (click.ClickException, click.exceptions.Exit, click.Abort):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            _discard("stdout")
            complain(f"cannot write the output: {error.strerror}.")
            ctx.exit(UsageError.exit_status)
        if os.environ.get("DELEGATEBENCH_DEBUG"):
            raise
        complain(f"a fault in delegatebench: {error!r}. DELEGATEBENCH_DEBUG=1 shows where.")
        ctx.exit(INTERNAL_ERROR)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="delegatebench")
def main() -> None:
    """Predict, run and gate LiteRT (TensorFlow Lite) delegates.

    \b
    Examples:
      delegatebench demo
      delegatebench coverage model.tflite
      delegatebench fix model.tflite --config gpu --save fixed.tflite
      delegatebench run model.tflite --config xnn.yaml
      delegatebench gate model.tflite --baseline git:main

    Exit status: 0 done; 1 a gate or a diff failed; 2 bad usage, config or model; 3 an engine or a device is
    unavailable, crashed or timed out.
    """
