"""`compare`: two models, two configs or two saved results."""

from collections.abc import Sequence
from typing import Unpack

from delegatebench.commands.request import ComparingKeywords, Request, as_list
from delegatebench.config.margins import Margins
from delegatebench.config.overrides import ConfigSource
from delegatebench.config.schema import Config
from delegatebench.errors import UsageError
from delegatebench.evaluate.comparing import compare_sides
from delegatebench.evaluate.sides import Side, live_sides, saved_sides, with_data
from delegatebench.inputs.data.dataset import Dataset
from delegatebench.model.loader import ModelSource, label_of
from delegatebench.results.compare import CompareReport
from delegatebench.results.saved import is_saved_result, load_report
from delegatebench.targets.devices.hardware import ALL

COMPARE_TAKES = "compare takes two models or saved results, or one model and --config twice."


def compare(
    a: ModelSource,
    b: ModelSource | None = None,
    config: ConfigSource | Sequence[ConfigSource] = None,
    *,
    threshold: str | float | None = None,
    run_noise: str | float | None = None,
    **keywords: Unpack[ComparingKeywords],
) -> CompareReport:
    """One model or one config serves both sides. For a saved file, the config picks among its results."""
    margins, sources = (
        Margins.from_flags({"threshold": threshold, "run_noise": run_noise}),
        as_list(config or None),
    )
    if len(sources) > 2 or (b is None and len(sources) < 2):
        raise UsageError(COMPARE_TAKES)
    with Request(keywords, ComparingKeywords.__annotations__) as request:

        def sides(model: ModelSource, source: ConfigSource, dataset: Dataset | None) -> list[Side]:
            if is_saved_result(label_of(model)):
                return _pick(label_of(model), request.overrides.config(source), is_named=source is not None)
            loaded = request.model(model)
            configs = request.configs(loaded, source, all_by_default=True)
            return with_data(live_sides(request.target, loaded, configs), dataset)

        olds, news = sides(a, sources[0], None), sides(a if b is None else b, sources[-1], request.dataset)
        if not news[0].subject:
            olds = with_data(olds, request.dataset)
        report = compare_sides(olds, news, request.target, margins)
        return report if olds[0].subject or news[0].subject else request.noting_unused(report)


def _pick(path: str, config: Config, *, is_named: bool) -> list[Side]:
    """One result for each signature."""
    chosen = sides = saved_sides(load_report(path))
    if is_named or len({side.result.backend for side in sides}) > 1:
        chosen = [side for side in sides if side.result.backend == config.backend]
    if len(chosen) > 1 and config.signature not in (None, ALL):
        chosen = [side for side in chosen if side.result.signature_key == config.signature]
    if not chosen or len(chosen) > len({side.result.signature_key for side in chosen}):
        backends = ", ".join(dict.fromkeys(side.result.backend for side in sides)) or "none"
        raise UsageError(
            f"{path} has {len(chosen)} results for {config.backend}, and compare takes one. --config picks "
            f"among its backends ({backends}); `gate --baseline` compares many models."
        )
    return chosen
