from dataclasses import replace

import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import progress


@click.command("demo", cls=Subcommand)
@shared.config_option()
@click.option("--fix", "shows_fix", is_flag=True, help="Show `fix` instead of `run`. Nothing is written.")
@shared.sampling_options
@shared.output_options()
@shared.pass_flags
def command(flags: shared.Flags, source: str | None, shows_fix: bool) -> None:
    """Run a generated sample model; needs no file and no network.

    \b
    Examples:
      delegatebench demo
      delegatebench demo --config hexagon
      delegatebench demo --fix
    """
    from delegatebench.model.samples import SAMPLES
    from delegatebench.results.report import Envelope

    name = "upsampler" if shows_fix else "tiny_cnn_int8"
    model = SAMPLES[name]()
    model = replace(model, source=replace(model.source, label=f"{name} (generated)"))
    with progress():
        if shows_fix:
            from delegatebench.commands.fix import fix

            report: Envelope = fix(model, source, **flags.keywords).report
        else:
            from delegatebench.commands.run import run

            report, _ = run(model, source, **flags.keywords)
    flags.finish(report)
