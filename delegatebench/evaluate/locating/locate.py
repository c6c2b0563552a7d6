"""From a failing sample to the node, the smallest failing model, the cause and a setting that cures it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from delegatebench import codes
from delegatebench.backends.options import Effect
from delegatebench.config.binding import Binding
from delegatebench.config.loader import parse_setting, with_values
from delegatebench.errors import DelegateBenchError, EngineError
from delegatebench.evaluate.bindings import without_caches
from delegatebench.evaluate.checker import Checker
from delegatebench.evaluate.locating.bisection import earliest_failure
from delegatebench.evaluate.locating.causes import explain
from delegatebench.evaluate.locating.remedies import other_settings
from delegatebench.evaluate.locating.setting_cost import setting_cost
from delegatebench.evaluate.locating.shrinking import Failing, smallest_failing
from delegatebench.evaluate.locating.trials import Trials
from delegatebench.inputs.calls import call_inputs
from delegatebench.notices import Notice
from delegatebench.progress import announce
from delegatebench.results.diff import Cause, Divergence
from delegatebench.targets.target import Target
from delegatebench.verify.agreement import Judged, uses_fp16

_NO_CUT_FAILS = Notice(
    codes.NOT_LOCATED,
    "No cut-down model was seen to fail. Those run without the config's caches, so try without them; "
    "otherwise the fault is in how state is kept, or the engine's results vary from run to run.",
)


@dataclass(frozen=True)
class Located:
    divergence: Divergence | None = None
    smallest: Failing | None = None
    notices: Sequence[Notice] = ()


def locate(target: Target, engine: str, binding: Binding, samples: Sequence[int], call: int) -> Located:
    """`samples` starts with one that fails, on that call. A crash is a warning beside what was found."""
    checks: dict[int, Judged] = {}
    found = smallest = cause = None
    notices = []

    def fails(cut: int) -> bool | None:
        announce(f"Running the model cut after node {cut}")
        if (check := trials.check_cut(cut)) is None:
            return None
        checks[cut] = check
        return not check.ok

    try:
        with target.start(engine, binding.config) as worker:
            trials = Trials(engine, Checker(worker, binding, call_inputs(binding, samples[0])), call)
            if not (found := earliest_failure(trials.cut_points(), fails, trials.suspect())):
                return Located(notices=[_NO_CUT_FAILS])
            announce("Shrinking the model")
            smallest = smallest_failing(trials, found.cut)
            why = explain(trials, found.cut, smallest.part.nodes if smallest else ())
        cause = Cause(**asdict(why))
        if setting := _working_setting(target, engine, binding, samples):
            cost = setting_cost(target, engine, _with_settings(binding), _with_settings(binding, setting))
            cause = Cause(**asdict(why), setting=setting, setting_cost=cost)
    except EngineError as error:
        notices.append(Notice(codes.SEARCH_STOPPED, f"The search for the fault ended early: {error}"))
    if found is None:
        return Located(notices=notices)
    graph = binding.entry.subgraph
    divergence = Divergence(
        subgraph=graph.index,
        node=found.cut,
        op=graph.nodes[found.cut].op_name,
        composite=graph.nodes[found.cut].composite,
        name=graph.nodes[found.cut].name,
        difference=str(checks[found.cut].difference),
        earlier_cuts=found.earlier,
        earlier_cuts_passed=found.earlier_passed,
        cause=cause,
    )
    return Located(divergence, smallest, notices)


def _working_setting(target: Target, engine: str, binding: Binding, samples: Sequence[int]) -> str | None:
    pending = list(other_settings(binding.config, Effect.NUMERICS, engine))
    while pending:  # A setting that the engine cannot take may leave the worker dead.
        with target.start(engine, binding.config) as worker, suppress(DelegateBenchError):
            while pending:
                setting = pending.pop(0)
                announce(f"Trying {setting}")
                changed = _with_settings(binding, setting)
                if uses_fp16(changed) and not uses_fp16(binding):
                    continue  # It would pass by widening the tolerance.
                if all(Checker(worker, changed, call_inputs(changed, n)).check(engine).ok for n in samples):
                    return setting
    return None


def _with_settings(binding: Binding, *settings: str) -> Binding:
    config = with_values(binding.config, dict(map(parse_setting, settings)), "--set")
    return replace(binding, config=without_caches(config))
