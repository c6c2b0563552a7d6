from typing import TYPE_CHECKING

import click

from delegatebench.cli.flags import TIMEOUT
from delegatebench.cli.output import tell
from delegatebench.cli.paths import OutputPath
from delegatebench.errors import DelegateBenchError
from delegatebench.file_kinds import FileKind, refuse_another_kind
from delegatebench.files import refuse_to_overwrite
from delegatebench.text import printable

if TYPE_CHECKING:
    from delegatebench.upstream.benchmark_flags import CommandLine

TOPIC = "Work with upstream's tools"


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click would refuse upstream's --help=true, and would find a -h in -graph=MODEL."""
        spellings = {
            "--help=true": ["--help"],
            "--help=1": ["--help"],
            "-h": ["--help"],
            "--help=false": [],
            "--help=0": [],
        }
        return super().parse_args(ctx, [word for arg in args for word in spellings.get(arg, [arg])])


@click.command(
    "benchmark-model",
    cls=_Command,
    context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]},
)
@click.argument("arguments", metavar="--graph=MODEL [--NAME=VALUE]...", nargs=-1, type=click.UNPROCESSED)
@click.option("--allow-library", is_flag=True, help="Load the library that a settings file names.")
@click.option(
    "--timeout",
    type=TIMEOUT,
    metavar="S",
    help="Stop the engine when one step takes this long.  [default: 120, plus max_secs while timing]",
)
def command(arguments: tuple[str, ...], allow_library: bool, timeout: float | None) -> None:
    """Stand in for upstream's benchmark_model.

    It takes upstream's flags and defaults, runs the real LiteRT, and prints upstream's log lines. A flag that
    it cannot honour is refused by name; docs/reference/benchmark-flags.md lists them all.

    \b
    Examples:
      delegatebench benchmark-model --graph=model.tflite --num_threads=4
      delegatebench benchmark-model --graph=model.tflite --enable_op_profiling=true
      delegatebench benchmark-model --graph=model.tflite --use_gpu=true
    """
    from delegatebench.upstream.benchmark_flags import parse_flags

    try:
        _run(parse_flags(arguments), allow_library, timeout)
    except DelegateBenchError as error:
        tell(f"ERROR: {error}")
        tell("ERROR: Benchmarking failed.")
        raise click.exceptions.Exit(error.exit_status) from error


def _run(flags: "CommandLine", allow_library: bool, timeout: float | None) -> None:
    from delegatebench.commands.benchmark_model.steps import Profiled, benchmark_steps
    from delegatebench.files import write_text
    from delegatebench.reports.upstream_log import opening_lines, step_lines
    from delegatebench.reports.upstream_profile import profile_lines

    for line in opening_lines(flags):
        click.echo(printable(line))
    name = flags["profiling_output_csv_file"] or flags["op_profiling_output_file"]
    as_csv = bool(flags["profiling_output_csv_file"]) or flags["op_profiling_output_mode"] == "csv"
    file = OutputPath().convert(name, None, None) if name and flags["enable_op_profiling"] else None
    if file:
        values = (entry.rpartition(":")[2] for entry in flags["input_layer_value_files"].split(","))
        refuse_to_overwrite([file], [flags["graph"], flags["stable_delegate_settings_file"], *values])
        refuse_another_kind(file, FileKind.TEXT)
    for step in benchmark_steps(flags, allow_library=allow_library, timeout=timeout):
        if not isinstance(step, Profiled):
            for line in step_lines(step, flags):
                click.echo(printable(line))
        elif file:
            write_text(file, "\n".join([*profile_lines(step, as_csv=as_csv), ""]))
        else:
            click.echo("INFO: " + "\n".join(profile_lines(step, as_csv=as_csv)))
