"""The options that several commands share, and what they do to a config."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, ParamSpec

import click

from delegatebench.cli import output
from delegatebench.cli.help import option
from delegatebench.cli.paths import Command, InputPath, OutputPath
from delegatebench.errors import UsageError
from delegatebench.file_kinds import kind_of_format, refuse_another_kind
from delegatebench.files import refuse_to_overwrite
from delegatebench.reports.formats import FORMATS, format_for
from delegatebench.targets import MAX_TIMEOUT_SECS

if TYPE_CHECKING:
    from delegatebench.commands.request import Request
    from delegatebench.results.report import Envelope

DEFAULT_CONFIG = "xnnpack"
ENGINES = ("numpy", "litert", "tflite-runtime", "tflite-micro")
LISTING_FORMATS = ("table", "json", "markdown", "csv")

Arguments = ParamSpec("Arguments")


class _Seconds(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if math.isnan(seconds := float(super().convert(value, param, ctx))):  # No range excludes it.
            self.fail(f"{value} is not a number.", param, ctx)
        return seconds


TIMEOUT = _Seconds(0, MAX_TIMEOUT_SECS, min_open=True)


@dataclass
class Flags:
    """The shared flags that were given."""

    given: dict[str, Any] = field(default_factory=dict)
    format: str | None = None
    outputs: Sequence[Path] = ()
    writes: Sequence[Path] = ()  # Every file that the command was asked to write.

    @property
    def keywords(self) -> dict[str, Any]:
        return self.given | {"writes": self.outputs}

    def protect(self, sources: Iterable[str]) -> None:
        refuse_to_overwrite(self.writes, sources)

    @cached_property
    def request(self) -> "Request":
        """For a command that is no call of the Python API."""
        from delegatebench.commands.request import Request

        return click.get_current_context().with_resource(Request(self.given, self.given, self.writes))

    def finish(self, report: "Envelope") -> NoReturn:
        output.finish(report, self.format, self.output_formats)

    @property
    def output_formats(self) -> dict[Path, str]:
        """--format beats the suffix of a lone file. Of several, it is for those whose suffix names none."""
        if self.format and len(self.outputs) == 1:
            return {self.outputs[0]: self.format}
        return {path: format_for(path, self.format or "table") for path in self.outputs}


def pass_flags(function: Callable[Concatenate[Flags, Arguments], None]) -> Callable[Arguments, None]:
    @wraps(function)
    def with_flags(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        flags = click.get_current_context().ensure_object(Flags)
        values = [item for value in kwargs.values() for item in (value if type(value) is tuple else [value])]
        flags.writes = [value for value in (*values, *flags.outputs) if isinstance(value, Path)]
        flags.protect(value for value in values if isinstance(value, str))
        flags.protect(filter(None, map(flags.given.get, ("data", "labels", "device_binary"))))
        # NAME= is optional, and both a name and a path may hold "=".
        inputs = flags.given.get("input", ())
        flags.protect(text.split("=", cut)[-1] for text in inputs for cut in range(text.count("=") + 1))
        for path, name in flags.output_formats.items():
            refuse_another_kind(path, kind_of_format(name))
        function(flags, *args, **kwargs)

    return with_flags


def _shared(heading: str, *names: str, **attributes: Any) -> Callable[[Command], Command]:
    def keep(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
        if value is not None and value is not False and value != ():
            ctx.ensure_object(Flags).given[str(parameter.name)] = value

    return option(heading, *names, callback=keep, expose_value=False, **attributes)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def config_option(**attributes: Any) -> Callable[[Command], Command]:
    """Passed to the command as `source`, or as `sources` with multiple=True."""
    name = "sources" if attributes.get("multiple") else "source"
    attributes.setdefault("help", f"A YAML file or a backend's name.  [default: {DEFAULT_CONFIG}]")
    return option("Config", "--config", "-c", name, type=InputPath(), metavar="C", **attributes)


def output_options(formats: Sequence[str] = FORMATS) -> Callable[[Command], Command]:
    def checked(ctx: click.Context, parameter: click.Parameter, paths: tuple[Path, ...]) -> None:
        flags = ctx.ensure_object(Flags)
        flags.outputs = paths
        for name in flags.output_formats.values():
            if name not in formats:
                raise UsageError(
                    f"this command cannot write {name}. Choose a --format: {', '.join(formats)}."
                )

    return together(
        option(
            "Output",
            "--format",
            callback=lambda ctx, _, name: setattr(ctx.ensure_object(Flags), "format", name),
            expose_value=False,
            type=click.Choice(formats, case_sensitive=False),
            is_eager=True,
            help="[default: by --output's suffix, else table]",
        ),
        option(
            "Output",
            "--output",
            "-o",
            type=OutputPath(),
            multiple=True,
            callback=checked,
            expose_value=False,
            help="Write here, not to stdout. Repeat it for more formats.",
        ),
    )


entry_options = together(
    _shared(
        "Config",
        "--signature",
        metavar="KEY|all",
        help="The one to work on.  [default: all for gate, compare, diff and fix; else subgraph 0]",
    ),
    _shared("Inputs", "--shape", multiple=True, metavar="NAME=1,224,224,3", help="Resize an input."),
)
setting_options = together(
    _shared(
        "Config", "--set", multiple=True, metavar="KEY=VALUE", help="Change the config: options.flags=7."
    ),
    _shared("Config", "--threads", metavar="N", help="Threads for every engine.  [default: 1]"),
)
config_options = together(setting_options, entry_options)
seed_option = _shared("Inputs", "--seed", metavar="N", help="Seed for generated inputs.  [default: 0]")
input_options = together(
    _shared(
        "Inputs",
        "--input",
        multiple=True,
        metavar="NAME=FILE",
        help="Read an input from .npy, .npz, an image, a WAV or raw bytes.",
    ),
    _shared(
        "Inputs",
        "--range",
        multiple=True,
        metavar="NAME=LO,HI",
        help="Generate an input between these stored values.",
    ),
    seed_option,
)
data_option = _shared(
    "Inputs",
    "--data",
    type=InputPath(),
    help="Samples in real values: an .npy, an .npz, or a folder of images, WAVs or arrays.",
)
data_options = together(
    data_option,
    _shared(
        "Inputs",
        "--labels",
        type=InputPath(),
        metavar="FILE",
        help="Their classes, as .npy, text or CSV.  [default: the subfolders]",
    ),
)
duration_options = together(
    _shared(
        "Timing",
        "--min-secs",
        metavar="S",
        help="Time for at least this long.  [default: 1; a local run, from 0.25 if its median has settled]",
    ),
    _shared("Timing", "--max-secs", metavar="S", help="Start no run after this long.  [default: 150]"),
)
sampling_options = together(
    _shared("Timing", "--runs", metavar="N", help="Time at least this many runs.  [default: 50]"),
    _shared("Timing", "--warmup", metavar="N", help="Untimed runs after the first inference.  [default: 1]"),
    duration_options,
)
device_options = together(
    _shared(
        "Device",
        "--device",
        metavar="ssh:HOST|adb[:SERIAL]",
        help="Run the real engine on this board or phone.",
    ),
    _shared(
        "Device",
        "--device-python",
        metavar="PATH",
        help="Its Python, with numpy and a runtime.  [default: python3]",
    ),
    _shared(
        "Device",
        "--device-binary",
        metavar="PATH",
        help="Use this benchmark_model instead: a file here, or there.",
    ),
    _shared(
        "Device", "--device-cores", metavar="big|all|4-7", help="The cores to use there.  [default: big]"
    ),
)
library_option = _shared(
    "Engine",
    "--allow-library",
    is_flag=True,
    help="Load the delegate library that the config names; this runs its code.",
)
engine_options = together(
    _shared(
        "Engine",
        "--engine",
        multiple=True,
        type=click.Choice(ENGINES, case_sensitive=False),
        help="Use only this engine.",
    ),
    _shared(
        "Engine",
        "--timeout",
        type=TIMEOUT,
        metavar="S",
        help="Stop an engine when one step takes this long.  [default: 120, plus --max-secs while timing]",
    ),
    library_option,
    device_options,
)
rewriting_options = together(
    click.option("--freeze", is_flag=True, help="Fix open dimensions at their stored size, or at --shape."),
    click.option(
        "--max-growth", metavar="P%|off", help="Of the file. 1 MB is always allowed.  [default: 25%]"
    ),
    click.option(
        "--skip", multiple=True, metavar="REWRITE", help="Never use this one; `rules rewrites` lists them."
    ),
)
