"""Commands and flags under headings, and the rule that a flag holds one value."""

import copy
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import click

from delegatebench.cli.paths import Command
from delegatebench.errors import UsageError

_OWN = "Options"
_SHARED = ("Config", "Inputs", "Timing", "Engine", "Device", "Output")


class HeadedOption(click.Option):
    def __init__(self, *args: Any, heading: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading = heading


def option(heading: str, *names: str, **attributes: Any) -> Callable[[Command], Command]:
    return click.option(*names, cls=HeadedOption, heading=heading, **attributes)


class Subcommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict[str, list[tuple[str, str]]](list)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections[getattr(parameter, "heading", _OWN)].append(record)
        for heading in sorted(sections, key=lambda name: _SHARED.index(name) + 1 if name in _SHARED else 0):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            self._refuse_two_values(ctx, list(args))
        return super().parse_args(ctx, args)

    def _refuse_two_values(self, ctx: click.Context, args: list[str]) -> None:
        """click would keep the last in silence."""
        parameters = list(map(copy.copy, self.get_params(ctx)))
        single = [
            each
            for each in parameters
            if isinstance(each, click.Option) and not (each.multiple or each.is_flag)
        ]
        for each in single:
            each.multiple = True
        given, _, _ = (
            click.Command(None, params=parameters, add_help_option=False).make_parser(ctx).parse_args(args)
        )
        for each in single:
            if len(values := list(dict.fromkeys(given.get(each.name or "", ())))) > 1:
                raise UsageError(
                    f'{each.opts[0]} takes one value, and got "{values[0]}" and "{values[1]}". Give it once.'
                )
