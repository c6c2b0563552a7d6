from pathlib import Path

import click

from delegatebench.cli import flags as shared
from delegatebench.cli.kinds import Kind
from delegatebench.cli.output import progress, tell
from delegatebench.cli.paths import InputPath, OutputPath, file_option
from delegatebench.files import expanded

MAX_SAMPLES = 1000


@click.command("diff")
@click.argument("path", metavar="MODEL", type=InputPath())
@shared.config_option()
@shared.engine_options
@click.option(
    "--samples",
    type=click.IntRange(1, MAX_SAMPLES),
    metavar="N",
    help="Sets of inputs.  [default: all of --data, else 3 generated]",
)
@click.option("--actual", type=InputPath(), metavar="F.npz", help="Check outputs captured on a device.")
@file_option(
    "--extract",
    Kind.MODEL,
    metavar="F.tflite",
    help="Write the smallest model that still fails, and its inputs as F.npz.",
)
@shared.data_options
@shared.config_options
@shared.input_options
@shared.output_options()
@shared.pass_flags
def command(
    flags: shared.Flags,
    path: str,
    source: str | None,
    samples: int | None,
    actual: str | None,
    extract: Path | None,
) -> None:
    """Check a delegate's outputs, and find the node that changes them.

    \b
    Examples:
      delegatebench diff model.tflite --config xnnpack --set options.flags=7
      delegatebench diff model.tflite --config metal.yaml --extract bug.tflite
      delegatebench diff model.tflite -c hexagon --input in.npz --actual out.npz
    """
    from delegatebench.commands.diff import diff_signatures
    from delegatebench.evaluate.locating.extraction import inputs_path, refuse_to_lose_inputs
    from delegatebench.inputs.data.dataset import open_data
    from delegatebench.inputs.llm.opening import load_language_model

    if extract:
        beside = OutputPath().convert(inputs_path(extract), None, None)
        flags.writes = [*flags.writes, beside]
    model = load_language_model(path)
    configs = flags.configs(source, model, all_by_default=True)
    flags.protect(filter(None, [path, source, actual, *(file for each in configs for file in each.files)]))
    if extract:
        refuse_to_lose_inputs(extract)
    captured = expanded(actual) if actual else None
    with open_data(flags.data, flags.labels) as dataset, progress():
        report = diff_signatures(
            model, configs, flags.target, samples=samples, actual=captured, extract=extract, dataset=dataset
        )
    if report.extracted:  # On one line, which a report would wrap.
        tell(f"Wrote {extract}. To reproduce the failure:")
        tell(f"  {report.extracted.command}")
    flags.finish(report)
