"""The result of a model that was predicted or run here."""

from collections.abc import Iterator, Sequence

from delegatebench.config.binding import Binding
from delegatebench.notices import Notice
from delegatebench.partitioning.observed import mismatch
from delegatebench.partitioning.plan import Plan
from delegatebench.results.report import Failure, Measurement, ModelInfo, Result


def result_of(
    binding: Binding,
    predicted: Plan | None,
    measurements: Sequence[Measurement] = (),
    error: Failure | None = None,
) -> Result:
    """Without a prediction, its placement is the one that was observed."""
    binding.model.source.check_intact()
    observed = (measurement.placement for measurement in measurements if measurement.placement)
    return Result(
        model=ModelInfo.of(binding.model),
        config=binding.config.to_dict(),
        signature=binding.entry.key,
        placement=predicted or next(observed, None),
        measurements=tuple(measurements),
        error=error,
    )


def mismatches(binding: Binding, result: Result) -> Iterator[Notice]:
    """Where a real delegate did not do what was predicted."""
    if result.placement and result.placement.source == "predicted":
        for observed in filter(None, (measurement.placement for measurement in result.measurements)):
            if notice := mismatch(binding, result.placement, observed):
                yield notice
