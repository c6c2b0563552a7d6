from typing import Any

import click

from delegatebench.cli import flags as shared
from delegatebench.cli import gate_flags
from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import progress
from delegatebench.cli.paths import InputPath
from delegatebench.errors import UsageError

TOPIC = "Catch regressions"


@click.command("compare", cls=Subcommand)
@click.argument("paths", metavar="A [B]", nargs=-1, required=True, type=InputPath())
@shared.config_option(multiple=True, help="Once for both sides, or twice: A's, then B's.  [default: xnnpack]")
@gate_flags.threshold_option
@gate_flags.run_noise_option
@shared.data_options
@gate_flags.timing_options
@shared.pass_flags
def command(flags: shared.Flags, /, paths: tuple[str, ...], sources: tuple[str, ...], **margins: Any) -> None:
    """Tell whether B is slower than A, and what else changed.

    A and B are models or saved results. Models are timed in turns, in fresh pairs of processes, until the
    verdict is clear. The exit status is 0 whatever the verdict; `gate` is the command that fails.

    \b
    Examples:
      delegatebench compare old.tflite new.tflite
      delegatebench compare model.tflite --config cpu --config xnnpack
      delegatebench compare monday.json friday.json
    """
    from delegatebench.commands.compare import COMPARE_TAKES, compare

    if len(paths) > 2:
        raise UsageError(COMPARE_TAKES)
    with progress():
        report = compare(paths[0], paths[1] if paths[1:] else None, sources, **margins, **flags.keywords)
    flags.finish(report)
