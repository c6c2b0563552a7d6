from pathlib import Path

import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.paths import InputPath
from delegatebench.errors import InputError, UsageError

TOPIC = "Work with upstream's tools"


@click.command("import-log", cls=Subcommand)
@click.argument("path", metavar="FILE", type=InputPath())
@click.option("--model", "model_path", type=InputPath(), metavar="M", help="The model that the device ran.")
@shared.config_option(help="A YAML file or a backend's name.  [default: the log's delegate]")
@click.option("--device", metavar="NAME", help="Label the result. Times from two devices are never compared.")
@click.option(
    "--run", "number", type=click.IntRange(1), metavar="N", help="Of several runs, keep only the Nth."
)
@shared.config_options
@shared.output_options()
@shared.pass_flags
def command(
    flags: shared.Flags,
    path: str,
    model_path: str | None,
    source: str | None,
    device: str | None,
    number: int | None,
) -> None:
    """Turn a device's benchmark_model log into a result.

    FILE is the output of benchmark_model or benchmark_litert_model, also as logcat saves it; - is standard
    input. An app's logcat gives the placement alone. With the model,
    the device's node counts are set beside our prediction.

    \b
    Examples:
      delegatebench import-log run.log --device "Pixel 8" --output pixel.json
      delegatebench import-log logcat.txt --model model.tflite --config hexagon
      delegatebench gate pixel.json --baseline last_release.json
    """
    from delegatebench.files import read_text
    from delegatebench.model.loader import load_model
    from delegatebench.upstream.device_log.importer import import_runs
    from delegatebench.upstream.device_log.logcat import MAX_LOG_BYTES
    from delegatebench.upstream.device_log.parser import parse_log

    if not source and flags.given.keys() & {"set", "threads", "signature"}:
        raise UsageError("--set, --threads and --signature change a config. Name one with --config.")
    if "shape" in flags.given and not model_path:
        raise UsageError("--shape resizes a model's input. Name the model with --model.")
    text = read_text(Path(path), max_bytes=MAX_LOG_BYTES, error=InputError, undecodable="replace")
    try:
        runs = parse_log(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if number and number > len(runs):
        raise UsageError(f"--run is {number}, and the last run in {path} is number {len(runs)}.")
    report = import_runs(
        [runs[number - 1]] if number else runs,
        path,
        model=load_model(model_path) if model_path else None,
        config=flags.request.overrides.config(source) if source else None,
        device=device,
        overrides=flags.request.overrides,
    )
    flags.finish(report)
