import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import save, tell
from delegatebench.cli.paths import InputPath, OutputPath
from delegatebench.errors import ConfigError, UsageError
from delegatebench.file_kinds import FileKind, kind_of_file, refuse_another_kind
from delegatebench.files import atomic_writer, is_stream, read_text

if TYPE_CHECKING:
    from delegatebench.upstream.conversion import Imported, Loss

_output_options = shared.together(
    click.option(
        "--output", "-o", "outputs", multiple=True, type=OutputPath(), help="Write here, not to stdout."
    ),
    click.option("--force", is_flag=True, help="Replace the output file if it exists."),
)


@click.group("config")
def command() -> None:
    """Write, check and convert configs.

    \b
    Examples:
      delegatebench config init hexagon --output hexagon.yaml
      delegatebench config check hexagon.yaml
      delegatebench config export hexagon.yaml
      delegatebench config import settings.json
    """


@command.command("init", cls=Subcommand)
@click.argument("backend", default=shared.DEFAULT_CONFIG)
@_output_options
def init(backend: str, outputs: Sequence[Path], force: bool) -> None:
    """Write a commented config with a backend's defaults.

    \b
    Examples:
      delegatebench config init hexagon --output hexagon.yaml
    """
    from delegatebench.config.loader import load_config
    from delegatebench.config.template import template

    for output in _destinations(outputs, force):
        _write(template(load_config({"backend": backend})), output)


@command.command("check", cls=Subcommand)
@click.argument("sources", metavar="FILE...", nargs=-1, required=True, type=InputPath())
@click.option(
    "--baseline",
    metavar="B",
    type=InputPath(),
    help="For a gate file, the --baseline that `gate` will be given.",
)
@click.option(
    "--format", "format_name", type=click.Choice(["yaml", "json"], case_sensitive=False), default="yaml"
)
@shared.config_options
@shared.pass_flags
def check(flags: shared.Flags, sources: Sequence[str], baseline: str | None, format_name: str) -> None:
    """Validate configs and gate files, and show their resolved values.

    \b
    Examples:
      delegatebench config check xnn.yaml --set options.flags=7
      delegatebench config check gates.yaml
    """
    import yaml

    from delegatebench.commands.config_check import check_file

    _refuse_shapes(flags)
    checked = [check_file(source, flags.request.overrides, baseline) for source in sources]
    values = [file.values for file in checked]
    if format_name == "json":
        click.echo(json.dumps(values if len(values) > 1 else values[0], indent=2))
    else:
        click.echo(yaml.safe_dump_all(values, sort_keys=False, allow_unicode=True), nl=False)
    for source, file in zip(sources, checked, strict=True):
        tell(f"{source} is valid.")
        _tell_losses((), file.notes)


@command.command("export", cls=Subcommand)
@click.argument("source", metavar="C", type=InputPath())
@click.option(
    "--to",
    "target",
    type=click.Choice(["flags", "settings"], case_sensitive=False),
    help="An `adb shell` command, or a stable delegate's JSON.  [default: settings for .json, else flags]",
)
@click.option("--model", "model_path", type=InputPath(), metavar="M", help="Name it, and list its inputs.")
@click.option(
    "--save-model", type=OutputPath(), metavar="F.tflite", help="Write a bundle's model to a file of its own."
)
@click.option(
    "--device-dir",
    default="/data/local/tmp",
    show_default=True,
    metavar="DIR",
    help="Where the device has benchmark_model and the model.",
)
@shared.config_options
@_output_options
@shared.pass_flags
def export(
    flags: shared.Flags,
    source: str,
    target: str | None,
    model_path: str | None,
    save_model: Path | None,
    device_dir: str,
    outputs: Sequence[Path],
    force: bool,
) -> None:
    """Convert a config to benchmark_model's flags, or to settings JSON.

    What does not carry over is listed on stderr.

    \b
    Examples:
      delegatebench config export hexagon.yaml --model model.tflite
      delegatebench config export neuron.yaml --output settings.json
    """
    from delegatebench.model.loader import load_model
    from delegatebench.upstream.adb_command import export_command
    from delegatebench.upstream.settings import export_settings

    config, model = flags.request.overrides.config(source), load_model(model_path) if model_path else None
    if model:
        config = flags.request.overrides.for_model(config, model)
    elif save_model:
        raise UsageError("--save-model needs a model. Name it with --model.")
    else:
        _refuse_shapes(flags)
    if save_model:
        _check_replacing(save_model, force)
    for output in _destinations(outputs, force):
        is_settings = target == "settings" if target else bool(output and output.suffix.lower() == ".json")
        exported = (
            export_settings(config) if is_settings else export_command(config, model, device_dir, save_model)
        )
        _write(exported.text, output)
        _tell_losses(exported.losses, exported.notes)
    if model and save_model:
        with atomic_writer(save_model) as file:
            file.write(model.source.content)
        tell(f"Wrote {save_model}")


@command.command("import", context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar="FILE | --NAME=VALUE...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option(
    "--backend", metavar="NAME", help="Read it as this backend, where upstream's name is ambiguous."
)
@_output_options
def import_(words: Sequence[str], backend: str | None, outputs: Sequence[Path], force: bool) -> None:
    """Convert settings JSON or benchmark_model's flags to a config.

    FILE holds either of them, or the flags of upstream's Android or iOS benchmark app; - is standard input.
    What does not carry over is listed on stderr.

    \b
    Examples:
      delegatebench config import settings.json --output neuron.yaml
      delegatebench config import --use_hexagon=true --max_delegated_partitions=2
      delegatebench config import --use_gpu=true --backend metal
    """
    from delegatebench.config.loader import load_config, to_yaml

    imported = _imported(words, backend and load_config({"backend": backend}).backend)
    for output in _destinations(outputs, force):
        _write(to_yaml(imported.config, output), output)
    _tell_losses(imported.losses, imported.notes)


@command.command("schema", cls=Subcommand)
@click.argument("kind", type=click.Choice(["config", "gates", "result"], case_sensitive=False))
@_output_options
def schema(kind: str, outputs: Sequence[Path], force: bool) -> None:
    """Print a JSON Schema, with which editors complete and check a file.

    \b
    Examples:
      delegatebench config schema config --output config.schema.json
    """
    from delegatebench.commands.schemas import schema_files

    for output in _destinations(outputs, force):
        _write(schema_files()[f"{kind}.schema.json"], output)


def _imported(words: Sequence[str], backend: str | None) -> "Imported":
    from delegatebench.config.tflite_settings import MAX_SETTINGS_BYTES, parse_settings
    from delegatebench.upstream.adb_command import import_command, split_command
    from delegatebench.upstream.apps import ios_flags
    from delegatebench.upstream.settings import import_settings

    if len(words) > 1:
        return import_command(words, backend=backend)
    (text,), file = words, Path(os.path.expanduser(words[0]))
    is_file = os.path.exists(file) or not re.search(r"--\w+=|\{", text)
    label = text if is_file else "the argument"
    if is_file:
        text = read_text(file, max_bytes=MAX_SETTINGS_BYTES, error=ConfigError)
    if not (text.lstrip().startswith(("{", "//", "/*")) or (is_file and file.suffix.lower() == ".json")):
        return import_command(split_command(text), backend=backend)
    if (passed := ios_flags(text, label)) is not None:
        return import_command(passed, backend=backend, app="ios")
    kept = file if os.path.isfile(file) else None
    base = kept.parent if kept else Path()
    return import_settings(parse_settings(text, label), label, base, backend=backend, file=kept)


def _refuse_shapes(flags: shared.Flags) -> None:
    if "shape" in flags.given:
        raise UsageError("--shape needs a model. Use --set inputs.NAME.shape=[1,224,224,3].")


def _destinations(paths: Sequence[Path], force: bool) -> Sequence[Path | None]:
    """None is stdout. Not even --force replaces a model or other binary file."""
    for path in paths:
        if (kind := kind_of_file(path)) and kind.is_binary:
            refuse_another_kind(path, FileKind.TEXT)
        _check_replacing(path, force)
    return paths or [None]


def _check_replacing(path: Path, force: bool) -> None:
    if os.path.isfile(path) and not (force or is_stream(path)):
        raise UsageError(f"{path} exists. Pass --force to replace it.")


def _write(text: str, path: Path | None) -> None:
    if path:
        save(path, text)
    else:
        click.echo(text, nl=False)


def _tell_losses(losses: Sequence["Loss"], notes: Sequence[str]) -> None:
    for loss in losses:
        tell(f"does not carry over: {loss}")
    for note in notes:
        tell(f"note: {note}")
