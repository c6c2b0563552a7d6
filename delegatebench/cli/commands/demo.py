from dataclasses import replace

import click

from delegatebench.cli import flags as shared
from delegatebench.cli.output import progress


@click.command("demo")
@shared.config_option()
@shared.sampling_options
@shared.output_options()
@shared.pass_flags
def command(flags: shared.Flags, source: str | None) -> None:
    """Run a generated sample model; needs no file and no network.

    \b
    Examples:
      delegatebench demo
      delegatebench demo --config hexagon
    """
    from delegatebench.commands.run import run_model
    from delegatebench.model.samples import tiny_cnn

    model = tiny_cnn(quantized=True)
    model = replace(model, source=replace(model.source, label="tiny_cnn_int8 (generated)"))
    with progress():
        run = run_model(model, flags.config(source), flags.target)
    flags.finish(run.report)
