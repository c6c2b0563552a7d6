import click

from delegatebench.cli import flags as shared
from delegatebench.cli.output import progress
from delegatebench.cli.paths import InputPath


@click.command("accuracy")
@click.argument("path", metavar="MODEL", type=InputPath())
@click.option(
    "--reference",
    required=True,
    type=InputPath(),
    metavar="FLOAT.tflite",
    help="The model that this one was quantized from.",
)
@shared.data_options
@click.option(
    "--samples",
    type=click.IntRange(1),
    metavar="N",
    help="Use this many, evenly spread.  [default: all of --data, else 16 generated]",
)
@click.option("--layers/--no-layers", default=True, help="Find the layers to blame.  [default: on]")
@shared.config_option()
@shared.engine_options
@shared.config_options
@shared.input_options
@shared.output_options()
@shared.pass_flags
def command(
    flags: shared.Flags, path: str, reference: str, source: str | None, samples: int | None, layers: bool
) -> None:
    """Measure what quantization costs, and find the layers to blame.

    \b
    Examples:
      delegatebench accuracy int8.tflite --reference f32.tflite --data x.npy --labels y.npy
      delegatebench accuracy int8.tflite --reference f32.tflite --data photos/ -o report.html
    """
    from delegatebench.commands.accuracy import measure_accuracy
    from delegatebench.inputs.data.dataset import open_data
    from delegatebench.inputs.llm.opening import load_language_model

    model, original = load_language_model(path), load_language_model(reference)
    config = flags.config(source, model)
    flags.protect(config.files)
    with open_data(flags.data, flags.labels) as dataset, progress():
        report = measure_accuracy(
            model, original, config, flags.target, dataset, samples=samples, layers=layers
        )
    flags.finish(report)
