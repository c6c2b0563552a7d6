"""`coverage`: where each node runs, for many models and configs."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import Unpack

from delegatebench.backends.registry import default_backends
from delegatebench.commands.request import EntryKeywords, Request, as_list
from delegatebench.config.binding import Binding
from delegatebench.config.overrides import ConfigSource
from delegatebench.config.schema import Config
from delegatebench.errors import DelegateBenchError, UsageError
from delegatebench.evaluate.subject import Subject
from delegatebench.model import Model
from delegatebench.model.loader import ModelSource, bundle_members, label_of, load_model
from delegatebench.notices import Notice
from delegatebench.partitioning.planner import predict
from delegatebench.results.building import result_of
from delegatebench.results.report import ModelInfo, Report, Result, distinct
from delegatebench.search.offer import offer_fixes
from delegatebench.targets.host import environment


def coverage(
    model: ModelSource | Sequence[ModelSource],
    config: ConfigSource | Sequence[ConfigSource] = (),
    **keywords: Unpack[EntryKeywords],
) -> Report:
    """Without a config, the default backends side by side. One bad model does not stop the others."""
    with Request(keywords, EntryKeywords.__annotations__) as request:
        sources = as_list(config) if config else [backend.name for backend in default_backends()]
        configs = list(map(request.overrides.config, sources))
        if not (given := as_list(model)):
            raise UsageError("the list of models is empty.")
        once = {each if isinstance(each, str | os.PathLike) else id(each): each for each in given}
        models = [member for each in once.values() for member in bundle_members(each) or [each]]
        results = tuple(
            result
            for number, each in enumerate(models, 1)
            for result in _cover(
                each, configs, request, number if len(models) > 1 else None, is_survey=not config
            )
        )
    notices = dict.fromkeys((r.model.path, notice) for r in results for notice in r.placement_warnings)
    placed = {result.model.path for result in results}
    everywhere = {notice for _, notice in notices if all((path, notice) in notices for path in placed)}
    warnings = (n if n in everywhere else Notice(n.code, f"{path}: {n.message}") for path, n in notices)
    return Report(command="coverage", results=results, environment=environment(), warnings=distinct(warnings))


def _cover(
    source: ModelSource, configs: Sequence[Config], request: Request, number: int | None, *, is_survey: bool
) -> Iterator[Result]:
    try:
        model = load_model(source)
    except DelegateBenchError as error:
        return iter([Result.failed(ModelInfo(path=label_of(source)), config, error) for config in configs])
    by_config = [list(_placed(model, config, request, is_survey=is_survey)) for config in configs]
    placed = list(filter(None, chain.from_iterable(zip_longest(*by_config))))
    offers = offer_fixes(
        [(binding, result.placement) for binding, result in placed if binding],
        is_survey=is_survey,
        number=number,
    )
    return (result.with_offer(offers.get(binding)) if binding else result for binding, result in placed)


def _placed(
    model: Model, config: Config, request: Request, *, is_survey: bool
) -> Iterator[tuple[Binding | None, Result]]:
    try:
        for binding in (Binding(model, each) for each in request.configs(model, config)):
            if request.target.allow_library and not is_survey:
                plan = Subject(request.target, binding).plan()
            else:
                plan = predict(binding, ask_compiler=not is_survey)
            yield binding, result_of(binding, plan)
    except DelegateBenchError as error:
        yield None, Result.failed(ModelInfo.of(model), config, error)
