"""`inspect`: what is in a model."""

from delegatebench.analysis.overview import ModelOverview, overview
from delegatebench.bench.results import Envelope, ModelInfo
from delegatebench.config.binding import Binding
from delegatebench.notices import Notice


class Inspection(Envelope):
    command: str = "inspect"
    model: ModelInfo
    overview: ModelOverview
    warnings: tuple[Notice, ...] = ()


def inspect_model(binding: Binding) -> Inspection:
    summary = overview(binding.prepared, binding.entry)
    return Inspection(model=ModelInfo.of(binding.model), overview=summary, warnings=binding.prepared.notices)
