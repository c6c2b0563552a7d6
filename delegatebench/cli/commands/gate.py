from functools import cached_property
from typing import Any

import click

from delegatebench.cli import flags as shared
from delegatebench.cli import gate_flags
from delegatebench.cli.help import HeadedOption, Subcommand
from delegatebench.cli.output import progress
from delegatebench.cli.paths import InputPath

TOPIC = "Catch regressions"


def _joined(ctx: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> str | None:
    return ",".join(lists) if lists else None


class _Gate(Subcommand):
    """Its limits' flags come from their declarations, which `delegatebench --help` need not import."""

    @cached_property
    def _limit_flags(self) -> list[click.Parameter]:
        from delegatebench.gating.limits import LIMITS, GateLimits

        def flag(name: str, heading: str, metavar: str | None) -> HeadedOption:
            kind: dict[str, Any] = {"metavar": metavar} if metavar else {"is_flag": True, "default": None}
            if metavar and metavar.endswith("..."):
                kind |= {"multiple": True, "callback": _joined}
            text = GateLimits.model_fields[name].description
            return HeadedOption([f"--{name.replace('_', '-')}"], heading=heading, help=text, **kind)

        limits = (
            flag(
                name, "Limits against the baseline" if limit.needs_baseline else "Fixed limits", limit.metavar
            )
            for name, limit in LIMITS.items()
        )
        return [*limits, flag("accept", "Options", "CHECK,...")]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*super().get_params(ctx), *self._limit_flags]


@click.command("gate", cls=_Gate)
@click.argument("target", metavar="MODEL|GATES.yaml|RESULT.json", type=InputPath())
@shared.config_option(multiple=True)
@click.option("--baseline", metavar="B", type=InputPath(), help="F.json, F.tflite, a directory or git:REF.")
@shared.data_options
@click.option("--strict", is_flag=True, help="Fail on an inconclusive check.")
@click.option("--shard", metavar="I/N", default="1/1", help="Check one part; `report` merges.")
@gate_flags.run_noise_option
@gate_flags.timing_options
@shared.pass_flags
def command(flags: shared.Flags, /, target: str, sources: tuple[str, ...], **own: Any) -> None:
    """Fail if a model breaks a limit, or is worse than its baseline.

    Against a baseline, every signature is checked. These fail: a changed interface, outputs that broke or
    moved far, lost accuracy, a node newly left behind, an added partition, and more latency, start-up time or
    memory. Your own limit on a figure replaces its default.

    \b
    Examples:
      delegatebench gate model.tflite --baseline git:main
      delegatebench gate model.tflite --config hexagon --min-coverage 95%
      delegatebench gate gates.yaml --shard 1/3 --output shard-1.json
      delegatebench gate phone.json --baseline phone-last-week.json
    """
    from delegatebench.commands.gate import gate

    with progress():
        report = gate(target, sources, **own, **flags.keywords)
    flags.finish(report)
