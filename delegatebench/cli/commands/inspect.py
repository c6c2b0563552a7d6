import click

from delegatebench.cli import flags as shared
from delegatebench.cli.paths import InputPath


@click.command("inspect")
@click.argument("path", metavar="MODEL", type=InputPath())
@shared.entry_options
@shared.output_options(shared.LISTING_FORMATS)
@shared.pass_flags
def command(flags: shared.Flags, path: str) -> None:
    """Show a model's signatures, tensors, ops and costs.

    \b
    Examples:
      delegatebench inspect model.tflite
      delegatebench inspect model.tflite --signature decode --shape tokens=1,128
      delegatebench inspect face.task                      (lists its models)
      delegatebench inspect face.task#face_detector.tflite
    """
    from delegatebench.commands.inspect import BundleListing, Inspection, inspect_model
    from delegatebench.config.binding import Binding
    from delegatebench.model.loader import SeveralModelsError, load_model

    try:
        model = load_model(path)
    except SeveralModelsError as bundle:
        flags.finish(BundleListing.of(path, bundle.sizes))
    flags.finish(
        Inspection.gather([inspect_model(Binding(model, each)) for each in flags.configs("cpu", model)])
    )
