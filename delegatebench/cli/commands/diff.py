from pathlib import Path

import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import progress, tell
from delegatebench.cli.paths import InputPath, file_option
from delegatebench.errors import UsageError
from delegatebench.file_kinds import FileKind

MAX_SAMPLES = 1000

TOPIC = "Check its outputs"


@click.command("diff", cls=Subcommand)
@click.argument("paths", metavar="MODEL", nargs=-1, required=True, type=InputPath())
@shared.config_option()
@shared.engine_options
@click.option(
    "--samples",
    type=click.IntRange(1, MAX_SAMPLES),
    metavar="N",
    help="Sets of inputs.  [default: all of --data, else 3 generated]",
)
@click.option("--actual", type=InputPath(), metavar="F.npz", help="Check outputs captured on a device.")
@file_option(
    "--extract",
    FileKind.MODEL,
    metavar="F.tflite",
    help="Write the smallest model that still fails, and its inputs as F.npz.",
)
@shared.data_options
@shared.config_options
@shared.input_options
@shared.output_options()
@shared.pass_flags
def command(
    flags: shared.Flags,
    paths: tuple[str, ...],
    source: str | None,
    samples: int | None,
    actual: str | None,
    extract: Path | None,
) -> None:
    """Check a delegate's outputs, and find the node that changes them.

    \b
    Examples:
      delegatebench diff model.tflite --config xnnpack --set options.flags=7
      delegatebench diff model.tflite --config metal.yaml --extract bug.tflite
      delegatebench diff model.tflite -c hexagon --input in.npz --actual out.npz
    """
    if len(paths) > 1:
        raise UsageError(
            "diff checks one model on a delegate against the reference. For two models, "
            "use `compare A B`, or for a quantized one `accuracy A --reference B`."
        )
    from delegatebench.commands.diff import diff

    with progress():
        report = diff(paths[0], source, samples=samples, actual=actual, extract=extract, **flags.keywords)
    if report.extracted:  # On one line, which a report would wrap.
        tell(f"Wrote {extract}. To reproduce the failure:")
        tell(f"  {report.extracted.command}")
    flags.finish(report)
