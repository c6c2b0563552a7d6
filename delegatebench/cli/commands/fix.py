from pathlib import Path

import click

from delegatebench.cli import flags as shared
from delegatebench.cli.kinds import Kind, refuse_another_kind
from delegatebench.cli.output import progress, tell
from delegatebench.cli.paths import InputPath, file_option


@click.command("fix")
@click.argument("path", metavar="MODEL", type=InputPath())
@shared.config_option()
@file_option("--save", None, metavar="FIXED.tflite", help="Write the result. Without it, fix only reports.")
@click.option("--freeze", is_flag=True, help="Fix open dimensions at their stored size, or at --shape.")
@click.option(
    "--lossy", is_flag=True, help="Also use rewrites that change the outputs, and report by how much."
)
@shared.data_option
@shared.engine_options
@shared.config_options
@shared.input_options
@shared.sampling_options
@shared.output_options()
@shared.pass_flags
def command(
    flags: shared.Flags, path: str, source: str | None, save: Path | None, freeze: bool, lossy: bool
) -> None:
    """Rewrite a model so that a delegate takes it.

    The result is checked against the original on every signature, and timed where the delegate runs here.

    \b
    Examples:
      delegatebench fix model.tflite --config gpu --save fixed.tflite
      delegatebench fix model.tflite --config hexagon --freeze --save fixed.tflite
      delegatebench fix face.task#detector.tflite --save face-fixed.task
    """
    from delegatebench.commands.fix import every_signature, fix_model
    from delegatebench.config.binding import Binding
    from delegatebench.inputs.data.dataset import open_data
    from delegatebench.inputs.values import refuse_placeholders
    from delegatebench.model.loader import load_model

    model = load_model(path)
    configs = every_signature(model, flags.configs(source, model, all_by_default=True))
    if save:
        is_bundle = model.source.bundled_as and save.suffix.lower() != ".tflite"
        refuse_another_kind(save, Kind.BINARY if is_bundle else Kind.MODEL)
    for config in configs if freeze or flags.shape else ():
        refuse_placeholders(Binding(model, config))
    with open_data(flags.data) as dataset, progress():
        fixed = fix_model(
            model, configs, flags.target, freeze=freeze, lossy=lossy, dataset=dataset, label=save
        )
    if save:
        fixed.save(save)
        tell(f"Wrote {save}")
    elif fixed.report.is_changed:
        tell("Nothing was written. Add --save FIXED.tflite to keep the result.")
    flags.finish(fixed.report)
