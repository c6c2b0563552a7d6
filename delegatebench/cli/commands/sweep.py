from pathlib import Path

import click

from delegatebench.cli import flags as shared
from delegatebench.cli import gate_flags
from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import progress, tell
from delegatebench.cli.paths import InputPath, file_option
from delegatebench.file_kinds import FileKind

TOPIC = "Make it better"


@click.command("sweep", cls=Subcommand)
@click.argument("path", metavar="MODEL", type=InputPath())
@shared.config_option()
@click.option(
    "--vary",
    multiple=True,
    metavar="KEY=V1,V2",
    help="Try each value of a config key.  [default: threads, and fp16 for a float model]",
)
@file_option("--save-best", FileKind.CONFIG, help="Write the best config as YAML.")
@gate_flags.threshold_option
@shared.data_option
@gate_flags.timing_options
@shared.pass_flags
def command(
    flags: shared.Flags,
    path: str,
    source: str | None,
    vary: tuple[str, ...],
    save_best: Path | None,
    threshold: str | None,
) -> None:
    """Find the fastest config whose outputs are right.

    Every combination of the values is checked against the reference, then timed in turns with the others.

    \b
    Examples:
      delegatebench sweep model.tflite --save-best best.yaml
      delegatebench sweep model.tflite --vary threads=1,2,4 --vary backend=cpu,xnnpack
      delegatebench sweep model.tflite --vary 'options.flags=[qs8,qu8],[qs8,qu8,force_fp16]'
    """
    from delegatebench.commands.sweep import sweep

    with progress():
        report = sweep(path, source, vary=vary, threshold=threshold, save_best=save_best, **flags.keywords)
    if save_best and report.best:
        tell(f"Wrote {save_best}")
    flags.finish(report)
