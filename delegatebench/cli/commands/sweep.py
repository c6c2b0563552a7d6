from pathlib import Path

import click

from delegatebench.cli import flags as shared
from delegatebench.cli import gate_flags
from delegatebench.cli.kinds import Kind
from delegatebench.cli.output import progress, save
from delegatebench.cli.paths import InputPath, file_option


@click.command("sweep")
@click.argument("path", metavar="MODEL", type=InputPath())
@shared.config_option()
@click.option(
    "--vary",
    multiple=True,
    metavar="KEY=V1,V2",
    help="Try each value of a config key.  [default: threads, and fp16 for a float model]",
)
@file_option("--save-best", Kind.CONFIG, help="Write the best config as YAML.")
@gate_flags.threshold_option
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
    from delegatebench.commands.sweep import sweep_signatures
    from delegatebench.config.loader import to_yaml
    from delegatebench.config.margins import Margins
    from delegatebench.model.loader import load_model

    margins = Margins.from_flags({"threshold": threshold})
    model = load_model(path)
    configs = flags.configs(source, model)
    with progress():
        found = sweep_signatures(model, configs, vary, flags.target, margins.threshold, flags.writes)
    if save_best and found.best:
        save(save_best, to_yaml(found.best, save_best))
    flags.finish(found.report)
