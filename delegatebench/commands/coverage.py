"""`coverage`: predicted placement for many models and configs, with nothing run."""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest

from delegatebench.config.binding import Binding
from delegatebench.config.overrides import NO_OVERRIDES, Overrides
from delegatebench.config.schema import Config
from delegatebench.config.signatures import signature_configs
from delegatebench.errors import DelegateBenchError
from delegatebench.model import Model
from delegatebench.model.loader import MEMBER_MARK, SeveralModelsError, load_model
from delegatebench.notices import Notice
from delegatebench.partitioning.planner import predict
from delegatebench.results.building import result_of
from delegatebench.results.report import ModelInfo, Report, Result, distinct
from delegatebench.search.hint import fix_command
from delegatebench.targets.host import environment


def coverage(paths: Sequence[str], configs: Sequence[Config], overrides: Overrides = NO_OVERRIDES) -> Report:
    """One bad model does not stop the others."""
    results = tuple(result for path in dict.fromkeys(paths) for result in _cover(path, configs, overrides))
    notices = dict.fromkeys((r.model.path, notice) for r in results for notice in r.placement_warnings)
    placed = {result.model.path for result in results}
    everywhere = {notice for _, notice in notices if all((path, notice) in notices for path in placed)}
    warnings = (n if n in everywhere else Notice(n.code, f"{path}: {n.message}") for path, n in notices)
    return Report(command="coverage", results=results, environment=environment(), warnings=distinct(warnings))


def _cover(path: str, configs: Sequence[Config], overrides: Overrides) -> Iterator[Result]:
    try:
        model = load_model(path)
    except SeveralModelsError as bundle:
        yield from (
            result
            for name in bundle.sizes
            for result in _cover(f"{path}{MEMBER_MARK}{name}", configs, overrides)
        )
        return
    except DelegateBenchError as error:
        yield from (Result.failed(ModelInfo(path=path), config, error) for config in configs)
        return
    by_config = [list(_signatures(model, config, overrides)) for config in configs]
    yield from filter(None, chain.from_iterable(zip_longest(*by_config)))


def _signatures(model: Model, config: Config, overrides: Overrides) -> Iterator[Result]:
    try:
        for each in signature_configs(model, config, overrides):
            binding = Binding(model, each)
            plan = predict(binding)
            yield result_of(binding, plan, fix_command=fix_command(binding, plan))
    except DelegateBenchError as error:
        yield Result.failed(ModelInfo.of(model), config, error)
