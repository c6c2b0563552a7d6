"""A sweep over several signatures: each has its own ranking, and one config must serve them all."""

from collections.abc import Sequence
from pathlib import Path

from delegatebench.config.schema import Config
from delegatebench.evaluate.ranking import Sweep, sweep
from delegatebench.model import Model
from delegatebench.results.report import skipped_signature
from delegatebench.results.sweep import SweepReport
from delegatebench.targets.target import Target


def sweep_signatures(
    model: Model,
    configs: Sequence[Config],
    vary: Sequence[str],
    target: Target,
    threshold: float,
    writes: Sequence[Path] = (),
) -> Sweep:
    sweeps = [sweep(model, config, vary, target, threshold, writes) for config in configs]
    reports = [each.report for each in sweeps if not _needs_flex(each.report)]
    if len(sweeps) == 1 or not reports:
        return sweeps[0]
    skipped = [
        skipped_signature(each.report.results[0].signature, "it has Flex ops.")
        for each in sweeps
        if _needs_flex(each.report)
    ]
    return Sweep(
        SweepReport.gather(sorted(reports, key=lambda report: -report.exit_status), skipped),
        _best_for_all(reports),
    )


def _needs_flex(report: SweepReport) -> bool:
    return any(result.placement and result.placement.needs_flex for result in report.results)


def _best_for_all(reports: Sequence[SweepReport]) -> Config | None:
    """The one whose worst signature loses least against that signature's own best."""
    losses = [
        {each.result: each.ratio.estimate if each.ratio else 1.0 for each in report.ranking if each.rank}
        for report in reports
    ]
    everywhere = [variant for variant in losses[0] if all(variant in loss for loss in losses)]
    if not everywhere:
        return None
    best = min(everywhere, key=lambda variant: max(loss[variant] for loss in losses))
    return Config.model_validate(reports[0].results[best].config | {"signature": None})
