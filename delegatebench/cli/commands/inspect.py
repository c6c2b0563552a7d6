import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.paths import InputPath

TOPIC = "Look at a model"


@click.command("inspect", cls=Subcommand)
@click.argument("path", metavar="MODEL", type=InputPath())
@shared.entry_options
@shared.output_options(shared.LISTING_FORMATS)
@shared.pass_flags
def command(flags: shared.Flags, path: str) -> None:
    """Show a model's signatures, tensors, ops and costs.

    \b
    Examples:
      delegatebench inspect model.tflite
      delegatebench inspect model.tflite --signature decode --shape tokens=1,128
      delegatebench inspect face.task                      (lists its models)
      delegatebench inspect face.task#face_detector.tflite
    """
    from delegatebench.commands.inspect import inspect

    flags.finish(inspect(path, **flags.keywords))
