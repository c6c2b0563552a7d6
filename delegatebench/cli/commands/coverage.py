import click

from delegatebench.cli import flags as shared
from delegatebench.cli.paths import InputPath


@click.command("coverage")
@click.argument("paths", metavar="MODEL...", nargs=-1, required=True, type=InputPath())
@shared.config_option(multiple=True, help="A YAML file or a backend's name.  [default: all, side by side]")
@shared.config_options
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
    from delegatebench.backends.registry import default_backends
    from delegatebench.commands.coverage import coverage

    configs = [flags.config(source) for source in sources or [backend.name for backend in default_backends()]]
    flags.finish(coverage(paths, configs, flags.overrides))
