from pathlib import Path

import click

from delegatebench.cli import flags as shared
from delegatebench.cli.help import Subcommand
from delegatebench.cli.output import progress, save, tell
from delegatebench.cli.paths import InputPath, file_option
from delegatebench.file_kinds import FileKind

TOPIC = "Look at a model"


@click.command("run", cls=Subcommand)
@click.argument("path", metavar="MODEL", type=InputPath())
@shared.config_option()
@shared.engine_options
@click.option("--profile", is_flag=True, help="Time each node, in a pass of its own.")
@file_option("--trace", FileKind.TRACE, help="Profile, and write a Chrome trace that Perfetto opens.")
@file_option("--save-outputs", FileKind.ARRAYS, help="Save the headline engine's outputs as .npz.")
@shared.config_options
@shared.input_options
@shared.data_option
@shared.sampling_options
@shared.output_options()
@shared.pass_flags
def command(
    flags: shared.Flags,
    path: str,
    source: str | None,
    profile: bool,
    trace: Path | None,
    save_outputs: Path | None,
) -> None:
    """Partition a model, time it and check its outputs.

    \b
    Examples:
      delegatebench run model.tflite --config xnn.yaml
      delegatebench run model.tflite --engine litert --threads 4 --profile
      delegatebench run model.tflite --input image=cat.npy --output result.json
      delegatebench run model.tflite --device ssh:pi
    """
    from delegatebench.commands.run import run
    from delegatebench.inputs.files import save_arrays
    from delegatebench.reports import trace as chrome_trace

    with progress():
        report, outputs = run(
            path,
            source,
            profile=profile or bool(trace),
            for_one_signature=bool(save_outputs or trace),
            **flags.given,
            writes=flags.writes,
        )
    if save_outputs and outputs is not None:
        save_arrays(save_outputs, {f"output_{position}": value for position, value in enumerate(outputs)})
        tell(f"Wrote {save_outputs}")
    elif save_outputs:
        tell(f"{save_outputs} was not written, since there are no outputs.")
    if trace:
        save(trace, chrome_trace.render(report))
    flags.finish(report)
