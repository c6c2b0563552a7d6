from dataclasses import replace

import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import progress
from delegatebench.errors import UsageError


@click.command("demo", cls=Subcommand)
@shared.config_option()
@click.option("--fix", "shows_fix", is_flag=True, help="Show `fix` instead of `run`. Nothing is written.")
@click.option(
    "--optimize", "shows_optimize", is_flag=True, help="Show `optimize`, which likewise writes nothing."
)
@shared.sampling_options
@shared.output_options()
@shared.pass_flags
def command(flags: shared.Flags, source: str | None, shows_fix: bool, shows_optimize: bool) -> None:
    """Run a generated sample model; needs no file and no network.

    \b
    Examples:
      delegatebench demo
      delegatebench demo --config hexagon
      delegatebench demo --fix
      delegatebench demo --optimize
    """
    from delegatebench.model.samples import SAMPLES
    from delegatebench.results.report import Envelope

    if shows_fix and shows_optimize:
        raise UsageError("give --fix or --optimize, not both.")
    name = "upsampler" if shows_fix or shows_optimize else "tiny_cnn_int8"
    model = SAMPLES[name]()
    model = replace(model, source=replace(model.source, label=f"{name} (generated)"))
    with progress():
        if shows_fix:
            from delegatebench.commands.fix import fix

            report: Envelope = fix(model, source, **flags.keywords).report
        elif shows_optimize:
            from delegatebench.commands.optimize import optimize

            report = optimize(model, source, **flags.keywords).report
        else:
            from delegatebench.commands.run import run

            report, _ = run(model, source, **flags.keywords)
    flags.finish(report)
