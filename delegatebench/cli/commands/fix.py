from pathlib import Path
from typing import Any

import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import progress, tell
from delegatebench.cli.paths import InputPath, file_option

TOPIC = "Make it better"


@click.command("fix", cls=Subcommand)
@click.argument("path", metavar="MODEL", type=InputPath())
@shared.config_option(
    multiple=True, help="A YAML file or a backend's name. Repeat it to serve several.  [default: xnnpack]"
)
@file_option("--save", None, metavar="FIXED.tflite", help="Write the result. Without it, fix only reports.")
@click.option(
    "--lossy", is_flag=True, help="Also use rewrites that change the outputs, and report by how much."
)
@shared.rewriting_options
@shared.data_option
@shared.engine_options
@shared.config_options
@shared.input_options
@shared.sampling_options
@shared.output_options()
@shared.pass_flags
def command(
    flags: shared.Flags, /, path: str, sources: tuple[str, ...], save: Path | None, **own: Any
) -> None:
    """Rewrite a model so that a delegate takes it.

    The result is checked against the original on every signature, and timed where the delegate runs here.

    \b
    Examples:
      delegatebench fix model.tflite --config gpu --save fixed.tflite
      delegatebench fix model.tflite -c gpu -c android-gpu -c xnnpack --save fixed.tflite
      delegatebench fix model.tflite --config hexagon --freeze --save fixed.tflite
      delegatebench fix face.task#detector.tflite --save face-fixed.task
    """
    from delegatebench.commands.fix import fix

    with progress():
        fixed = fix(path, sources, save=save, **own, **flags.keywords)
    if save:
        tell(f"Wrote {save}")
    elif fixed.report.is_changed:
        tell("Nothing was written. Add --save FIXED.tflite to keep the result.")
    flags.finish(fixed.report)
