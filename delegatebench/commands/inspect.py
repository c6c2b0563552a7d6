"""`inspect`: what is in a model."""

from typing import Unpack

from delegatebench.analysis.overview import ModelOverview, overview
from delegatebench.commands.request import EntryKeywords, Request
from delegatebench.config.binding import Binding
from delegatebench.model.loader import bundle_members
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


def inspect_model(binding: Binding) -> Inspection:
    summary = overview(binding.prepared, binding.entry)
    return Inspection(model=ModelInfo.of(binding.model), overview=summary, warnings=binding.prepared.notices)


def inspect(path: str, **keywords: Unpack[EntryKeywords]) -> Inspection | BundleListing:
    if members := bundle_members(path):
        return BundleListing(
            path=path, models=[ModelInfo(path=name, size_bytes=size) for name, size in members.items()]
        )
    with Request(keywords, EntryKeywords.__annotations__) as request:
        model = request.model(path)
        return Inspection.gather(
            [inspect_model(Binding(model, each)) for each in request.configs(model, "cpu")]
        )
