"""The `delegatebench` command: finds the subcommands, and turns every failure into one line."""

import importlib
import io
import os
import pkgutil
import sys
from typing import Any

import click

from delegatebench.cli import commands
from delegatebench.cli.output import complain
from delegatebench.errors import DelegateBenchError

INTERRUPTED = 130
INTERNAL_ERROR = 3


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(
            f"{commands.__name__}.{cmd_name.replace('-', '_')}"
        ).command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except DelegateBenchError as error:
            complain(str(error))
            ctx.exit(error.exit_status)
        except KeyboardInterrupt:
            complain("interrupted.")
            ctx.exit(INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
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
      delegatebench run model.tflite --config xnn.yaml
      delegatebench gate model.tflite --baseline git:main

    Exit status: 0 done; 1 a gate or a diff failed; 2 bad usage, config or model; 3 an engine is unavailable,
    crashed or timed out.
    """
