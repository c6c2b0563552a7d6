from pathlib import Path
from typing import Any

import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import progress, tell
from delegatebench.cli.paths import InputPath, file_option

TOPIC = "Make it better"


@click.command("optimize", cls=Subcommand)
@click.argument("path", metavar="MODEL", type=InputPath())
@shared.config_option()
@file_option(
    "--save", None, metavar="FAST.tflite", help="Write the result. Without it, optimize only reports."
)
@click.option("--min-similarity", metavar="S", help="To the original, on held-out samples.  [default: 0.999]")
@click.option("--max-accuracy-drop", metavar="P%|off", help="Points of top-1, with labels.  [default: 1%]")
@click.option(
    "--io", metavar="float32|int8|uint8", help="The type of the inputs and outputs.  [default: unchanged]"
)
@shared.rewriting_options
@shared.data_options
@shared.engine_options
@shared.config_options
@shared.input_options
@shared.sampling_options
@shared.output_options()
@shared.pass_flags
def command(flags: shared.Flags, /, path: str, source: str | None, save: Path | None, **own: Any) -> None:
    """Write the fastest model that gives the same answers.

    Without data, it applies the rewrites that keep the outputs and are measured to be faster. With data, it
    also chooses float or int8 for each layer.

    \b
    Examples:
      delegatebench optimize model.tflite --save fast.tflite
      delegatebench optimize model.tflite --data photos/ --save fast.tflite
      delegatebench optimize model.tflite -c ethos-u --data photos/ --io int8 --save npu.tflite
    """
    from delegatebench.commands.optimize import optimize

    with progress():
        report = optimize(path, source, save=save, **own, **flags.keywords).report
    if report.missed:
        tell("Nothing was written.")
    elif save:
        tell(f"Wrote {save}")
    elif report.is_changed:
        tell("Nothing was written. Add --save FAST.tflite to keep the result.")
    flags.finish(report)
