"""From a failing sample to the node, the smallest failing model, the cause and a setting that cures it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeAlias

from delegatebench.config.binding import Binding
from delegatebench.config.loader import parse_setting, with_values
from delegatebench.errors import DelegateBenchError, EngineError
from delegatebench.model import Array
from delegatebench.notices import Notice
from delegatebench.results.diff import Divergence
from delegatebench.results.report import Agreement
from delegatebench.targets.target import RunSettings
from delegatebench.targets.worker import Worker
from delegatebench.verify.agreement import on_other_model, uses_fp16
from delegatebench.verify.causes import explain
from delegatebench.verify.remedies import candidate_settings
from delegatebench.verify.search import earliest_failure
from delegatebench.verify.shrinking import Failing, smallest_failing
from delegatebench.verify.trials import Trials, judge

Samples: TypeAlias = Callable[[], Iterator[list[Array]]]  # Every sample's inputs, a failing one's first.

_NO_CUT_FAILS = Notice(
    "not_located",
    "No cut-down model was seen to fail. Those run without the config's caches, so try without them; "
    "otherwise the engine's results may vary from run to run.",
)


@dataclass
class Located:
    divergence: Divergence | None = None
    smallest: Failing | None = None
    notices: list[Notice] = field(default_factory=list)


def locate(engine: str, binding: Binding, samples: Samples, settings: RunSettings) -> Located:
    """The verdict stands whatever happens here, so a crash is a warning beside what was found by then."""
    located = Located()
    worker: Worker[Trials]
    try:
        with settings.worker(engine, binding.config) as worker:
            worker.create(Trials, engine, settings.request(binding), next(samples()))
            located.divergence = divergence = _first_divergence(worker, binding, settings)
            if divergence is None:
                return Located(notices=[_NO_CUT_FAILS])
            settings.progress("Shrinking the model")
            located.smallest = smallest = worker.call(smallest_failing, divergence.node)
            cause = worker.call(explain, divergence.node, smallest.part.nodes if smallest else ())
        cause = cause.model_copy(update={"setting": _working_setting(engine, binding, samples, settings)})
        located.divergence = divergence.model_copy(update={"cause": cause})
    except EngineError as error:
        located.notices.append(Notice("search_stopped", f"The search for the fault ended early: {error}"))
    return located


def _first_divergence(worker: Worker[Trials], binding: Binding, settings: RunSettings) -> Divergence | None:
    verdicts: dict[int, Agreement] = {}

    def fails(cut: int) -> bool | None:
        settings.progress(f"Running the model cut after node {cut}")
        if (verdict := worker.call(Trials.check_cut, cut)) is None:
            return None
        verdicts[cut] = verdict
        return not verdict.ok

    found = earliest_failure(worker.call(Trials.cut_points), fails, worker.call(Trials.suspect))
    if found is None:
        return None
    graph = binding.entry.subgraph
    return Divergence(
        subgraph=graph.index,
        node=found.cut,
        op=graph.nodes[found.cut].op_name,
        name=graph.nodes[found.cut].name,
        difference=verdicts[found.cut].difference,
        earlier_cuts=found.earlier,
        earlier_cuts_passed=found.earlier_passed,
    )


def _working_setting(engine: str, binding: Binding, samples: Samples, settings: RunSettings) -> str | None:
    pending = list(candidate_settings(binding.config, engine))
    while pending:  # A setting that the engine cannot take may leave the worker dead.
        with settings.worker(engine, binding.config) as worker, suppress(DelegateBenchError):
            while pending:
                setting = pending.pop(0)
                settings.progress(f"Trying {setting}")
                config = with_values(binding.config, dict([parse_setting(setting)]), "--set")
                request = on_other_model(settings.request(Binding(binding.model, config)), binding.model)
                if uses_fp16(request.binding) and not uses_fp16(binding):
                    continue  # It would pass by widening the tolerance.
                if all(worker.run(judge, engine, request, inputs).agreement.ok for inputs in samples()):
                    return setting
    return None
