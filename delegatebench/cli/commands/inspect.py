import click

from delegatebench.cli import flags as shared


@click.command("inspect")
@click.argument("path", metavar="MODEL", type=shared.READABLE)
@shared.entry_options
@shared.output_options(shared.LISTING_FORMATS)
@shared.pass_flags
def command(flags: shared.Flags, path: str) -> None:
    """Show a model's signatures, tensors, ops and costs.

    \b
    Examples:
      delegatebench inspect model.tflite
      delegatebench inspect model.tflite --signature decode --shape tokens=1,128
    """
    from delegatebench.bench.inspection import inspect_model
    from delegatebench.config.binding import Binding
    from delegatebench.model.loader import load_model

    model = load_model(path)
    flags.finish(inspect_model(Binding(model, flags.for_model(flags.config("cpu"), model))))
