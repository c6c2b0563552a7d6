"""The options that several commands share, and what they do to a config."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, ParamSpec, TypeVar

import click

from delegatebench import codes
from delegatebench.cli import output
from delegatebench.cli.kinds import kind_of_format, refuse_another_kind
from delegatebench.cli.paths import Command, InputPath, OutputPath
from delegatebench.errors import UsageError
from delegatebench.files import refuse_to_overwrite
from delegatebench.notices import Notice
from delegatebench.reports.formats import FORMATS, format_for
from delegatebench.targets import MAX_TIMEOUT_SECS

if TYPE_CHECKING:
    from delegatebench.config.overrides import Overrides
    from delegatebench.config.schema import Config
    from delegatebench.model import Model
    from delegatebench.results.report import Envelope, Report
    from delegatebench.targets.connecting import DeviceRequest
    from delegatebench.targets.devices.shell import Shell
    from delegatebench.targets.target import Target

DEFAULT_CONFIG = "xnnpack"
ENGINES = ("numpy", "litert", "tflite-runtime")
LISTING_FORMATS = ("table", "json", "markdown", "csv")

Reported = TypeVar("Reported", bound="Report")
Arguments = ParamSpec("Arguments")

_CONFIG_KEYS = ("threads", "signature", "runs", "warmup", "min_secs", "max_secs", "seed")


class _Seconds(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if math.isnan(seconds := float(super().convert(value, param, ctx))):  # No range excludes it.
            self.fail(f"{value} is not a number.", param, ctx)
        return seconds


TIMEOUT = _Seconds(0, MAX_TIMEOUT_SECS, min_open=True)


@dataclass
class Flags:
    """The shared flags, as they were typed."""

    settings: Sequence[str] = ()
    threads: str | None = None
    signature: str | None = None
    runs: str | None = None
    warmup: str | None = None
    min_secs: str | None = None
    max_secs: str | None = None
    seed: str | None = None
    input: Sequence[str] = ()
    shape: Sequence[str] = ()
    range: Sequence[str] = ()
    data: str | None = None
    labels: str | None = None
    engines: Sequence[str] = ()
    timeout: float | None = None
    allow_library: bool = False
    device: str | None = None
    device_python: str | None = None
    device_binary: str | None = None
    device_cores: str | None = None
    format: str | None = None
    outputs: Sequence[Path] = ()
    writes: Sequence[Path] = ()  # Every file that the command was asked to write.
    _shell: "Shell | None" = None
    _resources: ExitStack = field(default_factory=ExitStack)

    @property
    def sets_loop(self) -> bool:
        return any((self.runs, self.warmup, self.min_secs, self.max_secs))

    def protect(self, sources: Iterable[str]) -> None:
        refuse_to_overwrite(self.writes, sources)

    @property
    def overrides(self) -> "Overrides":
        from delegatebench.config.overrides import Overrides

        values = {name: value for name in _CONFIG_KEYS if (value := getattr(self, name)) is not None}
        return Overrides(self.settings, values, self.input, self.shape, self.range, self.writes)

    def config(self, source: str | None, model: "Model | None" = None) -> "Config":
        config = self.overrides.config(source)
        return self.overrides.for_model(config, model) if model else config

    def configs(self, source: str | None, model: "Model", *, all_by_default: bool = False) -> list["Config"]:
        """One for each signature that the command covers."""
        from delegatebench.config.signatures import signature_configs

        return signature_configs(model, self.config(source), self.overrides, all_by_default=all_by_default)

    @cached_property
    def target(self) -> "Target":
        """A device is ours from here until the command ends."""
        if self._shell:
            from delegatebench.targets.connecting import device_target

            return self._resources.enter_context(device_target(self._shell, self._device_request))
        from delegatebench.targets.target import Target

        return Target(tuple(self.engines), self.timeout, self.allow_library)

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Before any progress is shown, which would draw over a prompt of ssh's."""
        with self._resources:
            if self.device is not None:
                from delegatebench.targets.connecting import connect

                self._shell = self._resources.enter_context(closing(connect(self._device_request)))
            elif self.device_python or self.device_binary or self.device_cores:
                raise UsageError("--device-python, --device-binary and --device-cores need --device.")
            yield

    @property
    def _device_request(self) -> "DeviceRequest":
        from delegatebench.targets.connecting import DeviceRequest

        there = self.device_python, self.device_binary, self.device_cores
        return DeviceRequest(self.device or "", *there, self.engines, self.timeout, self.allow_library)

    def without_effect(self, report: Reported) -> Reported:
        """For a command that had only saved results: the report, with a warning if flags asked for more."""
        if not (given := self.overrides.given_flags):
            return report
        message = f"{', '.join(given)} had no effect: saved results are not run again. Give the model."
        return report.model_copy(update={"warnings": (Notice(codes.FLAG_UNUSED, message), *report.warnings)})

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
        flags.protect(filter(None, [flags.data, flags.labels, flags.device_binary]))
        # NAME= is optional, and both a name and a path may hold "=".
        flags.protect(text.split("=", cut)[-1] for text in flags.input for cut in range(text.count("=") + 1))
        for path, name in flags.output_formats.items():
            refuse_another_kind(path, kind_of_format(name))
        with flags.connected():
            function(flags, *args, **kwargs)

    return with_flags


def _shared(*names: str, **attributes: Any) -> Callable[[Command], Command]:
    def keep(ctx: click.Context, parameter: click.Parameter, value: object) -> None:
        setattr(ctx.ensure_object(Flags), str(parameter.name), value)

    return click.option(*names, callback=keep, expose_value=False, **attributes)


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
    return click.option("--config", "-c", name, type=InputPath(), metavar="C", **attributes)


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
        _shared(
            "--format",
            type=click.Choice(formats, case_sensitive=False),
            is_eager=True,
            help="[default: by --output's suffix, else table]",
        ),
        click.option(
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
        "--signature",
        metavar="KEY|all",
        help="[default: all for gate, compare, diff and fix; else subgraph 0]",
    ),
    _shared("--shape", multiple=True, metavar="NAME=1,224,224,3", help="Resize an input."),
)
setting_options = together(
    _shared(
        "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Change the config: options.flags=7."
    ),
    _shared("--threads", metavar="N", help="Threads for every engine.  [default: 1]"),
)
config_options = together(setting_options, entry_options)
seed_option = _shared("--seed", metavar="N", help="Seed for generated inputs.  [default: 0]")
input_options = together(
    _shared(
        "--input",
        multiple=True,
        metavar="NAME=FILE",
        help="Read an input from .npy, .npz, an image, a WAV or raw bytes.",
    ),
    _shared(
        "--range", multiple=True, metavar="NAME=LO,HI", help="Generate an input between these stored values."
    ),
    seed_option,
)
data_option = _shared(
    "--data",
    type=InputPath(),
    help="Samples in real values: an .npy, an .npz, or a folder of images, WAVs or arrays.",
)
data_options = together(
    data_option,
    _shared(
        "--labels",
        type=InputPath(),
        metavar="FILE",
        help="Their classes, as .npy, text or CSV.  [default: the subfolders]",
    ),
)
duration_options = together(
    _shared("--min-secs", metavar="S", help="Time for at least this long.  [default: 1]"),
    _shared("--max-secs", metavar="S", help="Start no run after this long.  [default: 150]"),
)
sampling_options = together(
    _shared("--runs", metavar="N", help="Time at least this many runs.  [default: 50]"),
    _shared("--warmup", metavar="N", help="Untimed runs after the first inference.  [default: 1]"),
    duration_options,
)
device_options = together(
    _shared("--device", metavar="ssh:HOST|adb[:SERIAL]", help="Run the real engine on this board or phone."),
    _shared(
        "--device-python", metavar="PATH", help="Its Python, with numpy and a runtime.  [default: python3]"
    ),
    _shared(
        "--device-binary", metavar="PATH", help="Use this benchmark_model instead: a file here, or there."
    ),
    _shared("--device-cores", metavar="big|all|4-7", help="The cores to use there.  [default: big]"),
)
engine_options = together(
    _shared(
        "--engine",
        "engines",
        multiple=True,
        type=click.Choice(ENGINES, case_sensitive=False),
        help="Use only this engine.",
    ),
    _shared(
        "--timeout",
        type=TIMEOUT,
        metavar="S",
        help="Stop an engine when one step takes this long.  [default: 120, plus --max-secs while timing]",
    ),
    _shared(
        "--allow-library",
        is_flag=True,
        help="Load the delegate library that the config names; this runs its code.",
    ),
    device_options,
)
