"""`inspect`: what is in a model."""

from collections.abc import Mapping
from typing import Self

from delegatebench.analysis.overview import ModelOverview, overview
from delegatebench.config.binding import Binding
from delegatebench.model.loader import MEMBER_MARK
from delegatebench.notices import Notice
from delegatebench.results.report import Envelope, ModelInfo, PerSignature


class Inspection(PerSignature):
    command: str = "inspect"
    model: ModelInfo
    overview: ModelOverview
    warnings: tuple[Notice, ...] = ()


class BundleListing(Envelope):
    command: str = "bundle"
    path: str
    models: tuple[ModelInfo, ...]

    @classmethod
    def of(cls, path: str, sizes: Mapping[str, int]) -> Self:
        models = (
            ModelInfo(path=f"{path}{MEMBER_MARK}{name}", size_bytes=size) for name, size in sizes.items()
        )
        return cls(path=path, models=tuple(models))


def inspect_model(binding: Binding) -> Inspection:
    summary = overview(binding.prepared, binding.entry)
    return Inspection(model=ModelInfo.of(binding.model), overview=summary, warnings=binding.prepared.notices)
