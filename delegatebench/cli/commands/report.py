import click

from delegatebench.cli import flags as shared
from delegatebench.cli import gate_flags
from delegatebench.cli.help import Subcommand
from delegatebench.cli.paths import InputPath

TOPIC = "Catch regressions"


@click.command("report", cls=Subcommand)
@click.argument("paths", metavar="RESULT.json...", nargs=-1, required=True, type=InputPath())
@gate_flags.output_options
@shared.pass_flags
def command(flags: shared.Flags, paths: tuple[str, ...]) -> None:
    """Show saved results in any format, and merge a gate's shards.

    The exit status is the highest that the results had. A missing shard is status 2.

    \b
    Examples:
      delegatebench report result.json --output result.html
      delegatebench report shard-*.json --format markdown >> "$GITHUB_STEP_SUMMARY"
      delegatebench report shard-*.json --output junit.xml
    """
    from delegatebench.commands.report import merge
    from delegatebench.results.saved import load_report

    flags.finish(merge([load_report(path) for path in paths]))
