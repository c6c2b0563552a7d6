import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand


@click.command("rules", cls=Subcommand)
@click.argument("subject", metavar="[BACKEND|RULE_ID|rewrites]", required=False)
@shared.output_options(shared.LISTING_FORMATS)
@shared.pass_flags
def command(flags: shared.Flags, subject: str | None) -> None:
    """List and explain the delegates' rules and options, and fix's rewrites.

    \b
    Examples:
      delegatebench rules
      delegatebench rules hexagon
      delegatebench rules hexagon.rank
      delegatebench rules rewrites
    """
    from delegatebench.commands.rules import catalog

    flags.finish(catalog(subject))
