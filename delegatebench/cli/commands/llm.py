from typing import Any

import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import progress
from delegatebench.cli.paths import InputPath

_FITS = "[default: 256, or what the context holds]"

TOPIC = "Look at a model"


@click.command("llm", cls=Subcommand)
@click.argument("path", metavar="MODEL", type=InputPath())
@shared.config_option()
@click.option("--prompt-tokens", type=click.IntRange(1), metavar="N", help=f"To prefill.  {_FITS}")
@click.option("--decode-tokens", type=click.IntRange(1), metavar="N", help=f"To generate.  {_FITS}")
@click.option(
    "--context",
    type=click.IntRange(2),
    metavar="N",
    help="Tokens in the cache, where the export leaves that open.  [default: the bundle's, or 4096]",
)
@click.option("--embedder", type=InputPath(), metavar="MODEL", help="For a model that takes embeddings.")
@click.option("--profile", is_flag=True, help="Time attention, feed-forward, norms and the head.")
@shared.engine_options
@shared.setting_options
@click.option(
    "--runs",
    type=click.IntRange(1),
    default=3,
    metavar="N",
    help="Time at least this many generations.  [default: 3]",
)
@shared.duration_options
@shared.seed_option
@shared.output_options()
@shared.pass_flags
def command(flags: shared.Flags, /, path: str, source: str | None, **own: Any) -> None:
    """Measure a language model in tokens per second.

    MODEL is a .litertlm, a .task or a .tflite with prefill and decode signatures.

    \b
    Examples:
      delegatebench llm model.litertlm --threads 4
      delegatebench llm model.task --prompt-tokens 1024 --decode-tokens 64 --profile
    """
    from delegatebench.commands.llm import llm

    with progress():
        report = llm(path, source, **own, **flags.keywords)
    flags.finish(report)
