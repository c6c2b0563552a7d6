import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import progress
from delegatebench.progress import announce


@click.command("doctor", cls=Subcommand)
@shared.device_options
@shared.output_options(shared.LISTING_FORMATS)
@shared.pass_flags
def command(flags: shared.Flags) -> None:
    """Show what works on this host or a device, and what to install.

    It runs a small model on each backend and engine, and loads no delegate library.

    \b
    Examples:
      delegatebench doctor
      delegatebench doctor --format json
      delegatebench doctor --device ssh:pi
    """
    from delegatebench.commands.doctor import check_host

    with progress():
        announce("Trying each engine")
        checkup = check_host(flags.request.target)
    flags.finish(checkup)
