import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.paths import InputPath

TOPIC = "Look at a model"


@click.command("coverage", cls=Subcommand)
@click.argument("paths", metavar="MODEL...", nargs=-1, required=True, type=InputPath())
@shared.config_option(multiple=True, help="A YAML file or a backend's name.  [default: all, side by side]")
@shared.config_options
@shared.library_option
@shared.output_options()
@shared.pass_flags
def command(flags: shared.Flags, paths: tuple[str, ...], sources: tuple[str, ...]) -> None:
    """Predict what each delegate takes, and why not the rest.

    Nothing is run, and no hardware is needed. With one --config you get its reasons and advice in depth.

    \b
    Examples:
      delegatebench coverage model.tflite
      delegatebench coverage model.tflite --config hexagon
      delegatebench coverage models/*.tflite --format csv
    """
    from delegatebench.commands.coverage import coverage

    flags.finish(coverage(paths, sources, **flags.keywords))
