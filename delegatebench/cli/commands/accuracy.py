import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import progress
from delegatebench.cli.paths import InputPath

TOPIC = "Check its outputs"


@click.command("accuracy", cls=Subcommand)
@click.argument("path", metavar="MODEL", type=InputPath())
@click.option(
    "--reference",
    required=True,
    type=InputPath(),
    metavar="FLOAT.tflite",
    help="The model that this one was quantized from.",
)
@shared.data_options
@click.option(
    "--samples",
    type=click.IntRange(1),
    metavar="N",
    help="Use this many, evenly spread.  [default: all of --data, else 16 generated]",
)
@click.option("--layers/--no-layers", default=True, help="Find the layers to blame.  [default: on]")
@shared.config_option()
@shared.engine_options
@shared.config_options
@shared.input_options
@shared.output_options()
@shared.pass_flags
def command(
    flags: shared.Flags, path: str, reference: str, source: str | None, samples: int | None, layers: bool
) -> None:
    """Measure what quantization costs, and find the layers to blame.

    \b
    Examples:
      delegatebench accuracy int8.tflite --reference f32.tflite --data x.npy --labels y.npy
      delegatebench accuracy int8.tflite --reference f32.tflite --data photos/ -o report.html
    """
    from delegatebench.commands.accuracy import accuracy

    with progress():
        report = accuracy(path, source, reference=reference, samples=samples, layers=layers, **flags.keywords)
    flags.finish(report)
