import re

import click

from delegatebench.cli import flags as shared
from delegatebench.cli import gate_flags
from delegatebench.cli.output import progress
from delegatebench.cli.paths import InputPath


def _shard(ctx: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f'"{text}" should be I/N with I from 1 to N, such as 2/3.')
    return int(match[1]), int(match[2])


def _joined(ctx: click.Context, parameter: click.Parameter, lists: tuple[str, ...]) -> str | None:
    return ",".join(lists) if lists else None


@click.command("gate")
@click.argument("target", metavar="MODEL|GATES.yaml|RESULT.json", type=InputPath())
@shared.config_option(multiple=True)
@click.option("--baseline", metavar="B", type=InputPath(), help="F.json, F.tflite, a directory or git:REF.")
@click.option("--min-coverage", metavar="P%", help="The least share of MACs that is delegated.")
@click.option("--min-node-coverage", metavar="P%", help="The least share of nodes that is delegated.")
@click.option("--max-partitions", metavar="N", help="The most delegated partitions.")
@click.option(
    "--must-delegate", metavar="OP,...", multiple=True, callback=_joined, help="All nodes of these."
)
@click.option(
    "--must-not-delegate", metavar="OP,...", multiple=True, callback=_joined, help="No node of these."
)
@click.option(
    "--max-new-undelegated", metavar="N", help="Nodes left behind since the baseline.  [default: 0]"
)
@click.option("--max-new-partitions", metavar="N", help="Partitions added since the baseline.  [default: 0]")
@click.option("--max-slowdown", metavar="P%|off", help="Against the baseline.  [default: 5%]")
@click.option(
    "--max-startup-slowdown", metavar="P%|off", help="Init and the first inference.  [default: 50%]"
)
@click.option("--max-memory-growth", metavar="P%|off", help="Peak RSS, against the baseline.  [default: 10%]")
@click.option("--max-accuracy-drop", metavar="P%|off", help="Points of top-1, with labels.  [default: 1%]")
@shared.data_options
@click.option("--max-latency-ms", metavar="MS", help="A budget for the median inference.")
@click.option("--min-prefill-tokens-per-s", metavar="N", help="For each prefill signature, when it is full.")
@click.option("--min-decode-tokens-per-s", metavar="N", help="For a language model's decode signature.")
@click.option("--max-init-ms", metavar="MS", help="A budget for loading and delegating.")
@click.option("--max-memory-mb", metavar="MB", help="A budget for the process's peak RSS.")
@click.option("--max-size-mb", metavar="MB", help="A budget for the model file.")
@click.option("--max-npu-cycles", metavar="N", help="A budget for the NPU compiler's estimate.")
@click.option("--max-sram-kib", metavar="KIB", help="A budget for the NPU compiler's estimate.")
@click.option("--outputs-agree", is_flag=True, default=None, help="The outputs agree with the reference.")
@click.option(
    "--accept",
    metavar="CHECK,...",
    multiple=True,
    callback=_joined,
    help="Let a default check fail: interface, outputs_valid, outputs_agree, outputs_close or later_failure. "
    "upper_bound makes a limit that only an upper bound meets inconclusive, and no error.",
)
@click.option("--strict", is_flag=True, help="Fail on an inconclusive check.")
@click.option(
    "--shard", metavar="I/N", default="1/1", callback=_shard, help="Check one part; `report` merges."
)
@gate_flags.run_noise_option
@gate_flags.timing_options
@shared.pass_flags
def command(
    flags: shared.Flags,
    /,
    target: str,
    sources: tuple[str, ...],
    baseline: str | None,
    strict: bool,
    shard: tuple[int, int],
    **limits: object,
) -> None:
    """Fail if a model breaks a limit, or is worse than its baseline.

    Against a baseline, every signature is checked. These fail: a changed interface, outputs that broke or
    moved far, lost accuracy, a node newly left behind, an added partition, and more latency, start-up time or
    memory. Your own limit on a figure replaces its default.

    \b
    Examples:
      delegatebench gate model.tflite --baseline git:main
      delegatebench gate model.tflite --config hexagon --min-coverage 95%
      delegatebench gate gates.yaml --shard 1/3 --output shard-1.json
      delegatebench gate phone.json --baseline phone-last-week.json
    """
    from delegatebench.gating.baselines import Context
    from delegatebench.gating.judge import run_gate
    from delegatebench.gating.limits import GateLimits
    from delegatebench.gating.suite import open_suite

    limits |= {"data": flags.data, "labels": flags.labels}
    suite = open_suite(target, sources, flags.overrides, GateLimits.from_flags(limits), baseline, strict)
    flags.protect(suite.files())
    with progress():
        context = Context(flags.overrides, flags.target)
        report = run_gate(suite, context, *shard)
    flags.finish(flags.without_effect(report) if suite.has_only_saved_results else report)
