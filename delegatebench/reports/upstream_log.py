"""The lines of benchmark_model's log, in the words that existing parsers look for."""

import math
from collections.abc import Iterator

from delegatebench.backends.backend import CPU
from delegatebench.backends.registry import get_backend
from delegatebench.commands.benchmark_model.steps import Delegated, Finished, Initialized, Loaded, Phase, Step
from delegatebench.model import Array, Model
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Plan
from delegatebench.runtime.timing import Budget
from delegatebench.upstream.benchmark_flags import FLAGS, SWITCHES, CommandLine
from delegatebench.upstream.claims import host_backend_of
from delegatebench.upstream.device_log.importer import plan_counts

_MIB = 2**20


def opening_lines(flags: CommandLine) -> Iterator[str]:
    yield "INFO: STARTING!"
    if flags.unconsumed:
        yield f"WARN: Unconsumed cmdline flags: {' '.join(flags.unconsumed)}"
    yield f"INFO: Log parameter values verbosely: [{flags['verbose']:d}]"
    for flag in FLAGS.values():
        if flag.label and (flags["verbose"] or flag.name in flags.given):
            value = flags[flag.name]
            text = (
                f"{value:g}" if isinstance(value, float) else value if isinstance(value, str) else int(value)
            )
            yield f"INFO: {flag.label}: [{text}]"


def step_lines(step: Step, flags: CommandLine) -> Iterator[str]:
    if isinstance(step, Notice):
        yield f"WARN: {step.message}"
    else:
        yield from (f"INFO: {message}" for message in _messages(step, flags))


def statistics_text(microseconds: Array) -> str:
    """Upstream's forms: a population deviation cut to a whole number, and no spread where there is none."""
    count = len(microseconds)
    if not count:
        return "count=0"
    first, last, low, high = microseconds[0], microseconds[-1], microseconds.min(), microseconds.max()
    if low == high:
        return f"count={count} curr={last}{'(all same)' if count > 1 else ''}"
    spread = f"avg={microseconds.mean():g} std={int(microseconds.std())}"
    return f"count={count} first={first} curr={last} min={low} max={high} {spread}"


def _messages(step: Step, flags: CommandLine) -> Iterator[str]:
    match step:
        case Loaded(model):
            yield f"Loaded model {flags['graph']}"
            yield from _signatures(model, flags)
        case Delegated(plan):
            yield from _delegation(plan, flags)
        case Initialized(model_bytes, init_ms):
            yield f"The input model file size (MB): {model_bytes / 1e6:g}"
            yield f"Initialized session in {round(init_ms, 3):g}ms."
        case Budget(runs, min_secs, max_secs):
            yield (
                f"Running benchmark for at least {runs} iterations and at least {min_secs:g} seconds "
                f"but terminate if exceeding {max_secs:g} seconds."
            )
        case Phase():
            yield _phase(_microseconds(step))
        case Finished():
            yield from _summary(step)


def _signatures(model: Model, flags: CommandLine) -> Iterator[str]:
    if flags["list_signatures"]:
        yield f"The Model contains {len(model.signatures)} signature key(s)."
        yield from (f"-> Signature Key: {signature.key}" for signature in model.signatures)


def _delegation(plan: Plan, flags: CommandLine) -> Iterator[str]:
    graph, counts = plan.subgraphs[plan.subgraph], plan_counts(plan)
    runners = [partition.backend for partition in graph.partitions]
    titles = {host_backend_of(switch): SWITCHES[switch] for switch in flags.delegates}
    for backend in dict.fromkeys([plan.backend, *titles, *runners]):
        upstream = get_backend(backend).upstream
        if upstream.announcement:
            yield f"{upstream.announcement}."
        if backend == plan.backend != CPU and counts.delegated_nodes:
            kernel = upstream.kernel or titles[backend]
            yield (
                f"Replacing {counts.delegated_nodes} out of {counts.total_nodes} node(s) with delegate "
                f"({kernel}) node, yielding {counts.all_partitions} partitions "
                f"for subgraph {graph.index} ({graph.name})."
            )
        if backend in titles:
            yield _applied(titles[backend], runners.count(backend), len(runners))


def _applied(title: str, kernels: int, steps: int) -> str:
    if not kernels:
        start = f"Though {title} delegate is explicitly applied, the model graph will"
        return f"{start} not be executed by the delegate."
    start = f"Explicitly applied {title} delegate, and the model graph will be"
    if steps == 1:
        return f"{start} completely executed by the delegate."
    return f"{start} partially executed by the delegate w/ {kernels} delegate kernels."


def _microseconds(phase: Phase) -> Array:
    """Rounded, so that the mean is not half a microsecond short."""
    rounded: Array = (phase.nanoseconds + 500) // 1000
    return rounded


def _phase(microseconds: Array) -> str:
    if not len(microseconds):
        return statistics_text(microseconds)
    ordered = sorted(microseconds.tolist())
    ranks = {"p5": 5, "median": 50, "p95": 95}
    percentiles = (f"{name}={ordered[len(ordered) * rank // 100]}" for name, rank in ranks.items())
    return " ".join([statistics_text(microseconds), *percentiles])


def _summary(step: Finished) -> Iterator[str]:
    warmup, timed = _microseconds(step.warmup), _microseconds(step.timed)
    first, mean = (warmup[0], warmup.mean()) if len(warmup) else (0, math.nan)
    yield (
        f"Inference timings in us: Init: {round(step.init_ms * 1000)}, First inference: {first}, "
        f"Warmup (avg): {mean:g}, Inference (avg): {timed.mean():g}"
    )
    yield (
        "Memory footprint delta from the start of the tool (MB): "
        f"init={step.init_memory / _MIB:g} overall={step.overall_memory / _MIB:g}"
    )
    if step.peak_memory:
        yield f"Overall peak memory footprint (MB) via periodic monitoring: {step.peak_memory / _MIB:g}"
