import textwrap

import click

from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import progress
from delegatebench.text import printable

_WIDTH = 80


@click.group("sdk")
def command() -> None:
    """Install, list and remove a vendor's SDK.

    With its SDK, a backend asks the vendor's own compiler. An SDK has a licence of its own, so nothing else
    installs one. They are kept in $XDG_CACHE_HOME/delegatebench/sdk, or in $DELEGATEBENCH_SDKS.

    \b
    Examples:
      delegatebench sdk list
    """


@command.command(cls=Subcommand)
@click.argument("name")
@click.option("--accept-license", is_flag=True, help="Accept the SDK's licence, and download it.")
def install(name: str, accept_license: bool) -> None:
    """Show an SDK's licence, and install it once you accept that."""
    from delegatebench.commands import sdk as sdks

    sdk = sdks.find_sdk(name)
    if sdk.is_installed:
        click.echo(printable(f"{sdk.title} is already in {sdk.folder}."))
        return
    click.echo(textwrap.fill(f"{sdk.title} is under {sdk.licence}. Among its terms:", _WIDTH))
    for term in sdk.terms:
        click.echo(textwrap.fill(term, _WIDTH, initial_indent="- ", subsequent_indent="  "))
    with progress():
        sdks.install(sdk, accept_license=accept_license)
    click.echo(printable(f"Installed {sdk.revision} in {sdk.folder}."))


@command.command("list", cls=Subcommand)
def list_all() -> None:
    """Show each SDK, and whether it is installed."""
    from delegatebench.commands.sdk import known_sdks

    for sdk in known_sdks():
        other = "other versions are installed, and not used" if sdk.folder.exists() else "not installed"
        state = f"installed in {sdk.folder}" if sdk.is_installed else f"{other}; see `{sdk.install_command}`"
        click.echo(f"{sdk.name}  {sdk.revision}")
        click.echo(printable(f"  {state}"))


@command.command(cls=Subcommand)
@click.argument("name")
def remove(name: str) -> None:
    """Delete an SDK. Its backend then goes by its rules again."""
    from delegatebench.commands import sdk as sdks

    sdk = sdks.find_sdk(name)
    click.echo(printable(f"Removed {sdk.folder}." if sdks.remove(sdk) else f"{sdk.title} is not installed."))
