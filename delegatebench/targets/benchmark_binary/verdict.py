"""Whether a run of benchmark_model timed what it was asked to."""

import re

from delegatebench.backends.backend import CPU, DEFAULT_DELEGATE
from delegatebench.config.binding import Binding
from delegatebench.errors import EngineCrashError, EngineError, InputError, OptionNotAppliedError
from delegatebench.model.compiled import compiled_for
from delegatebench.partitioning.planner import predict
from delegatebench.results.device_log import LoggedRun
from delegatebench.targets.benchmark_binary.program import BenchmarkBinary
from delegatebench.targets.devices.remote_worker import AFTER_A_CRASH, as_signal
from delegatebench.targets.devices.shell import Reply, quoted
from delegatebench.targets.process import crash_text
from delegatebench.upstream.device_log.failures import LIBRARIES_STEP
from delegatebench.upstream.device_log.importer import fits
from delegatebench.upstream.device_log.names import NPU_SWITCH
from delegatebench.upstream.device_log.parser import parse_log

_UNCONSUMED = re.compile(r"Unconsumed cmdline flags: (.*)")
_COMPLAINT = re.compile(r"^(?:ERROR|WARN\w*): (?!Tensor #)(.+)|^(Could not create .+)", re.MULTILINE)


def checked_run(program: BenchmarkBinary, binding: Binding, reply: Reply) -> LoggedRun:
    """Raises unless the time in the log is that of the config's delegate."""
    if (status := as_signal(reply.status)) < 0:
        raise EngineCrashError(
            crash_text(f"{program.name} on the device", status, reply.text), fix=AFTER_A_CRASH
        )
    if ignored := _UNCONSUMED.search(reply.text):
        names = ", ".join(re.findall(r"(?<!\S)--[\w-]+", ignored[1])[:10])
        problem = f"this {program.name} has no {names}, and would measure another config."
        raise OptionNotAppliedError(problem, fix="Use a newer build, or remove that setting.")
    try:
        run = parse_log(reply.text)[-1]
    except InputError:
        raise EngineError(f"{program.name} gave no timings on the device{quoted(reply.text)}.") from None
    if run.failure or status or not run.has_summary or not run.runs:
        raise EngineError(run.failure or f"{program.name} failed on the device{quoted(reply.text)}.")
    if why := _why_not_its_time(program, binding, run, reply.text):
        raise EngineError(f"{why}, so the time would not be its own.", fix=_next_step(run, binding))
    return run


def _why_not_its_time(program: BenchmarkBinary, binding: Binding, run: LoggedRun, log: str) -> str | None:
    backend = binding.config.backend
    if backend == CPU:
        return f"{run.delegates[0].backend} ran in place of the builtin kernels" if run.delegates else None
    if NPU_SWITCH in binding.config.delegate.upstream.switches and compiled_for(binding.model):
        return None  # Nothing else can run its ops, and only Android builds name the delegate that does.
    if not run.delegates and program.is_litert and backend == DEFAULT_DELEGATE:  # It need not say so.
        is_idle = not predict(binding, advise=False).coverage.delegated_nodes
        return f"{backend} is predicted to take no node" if is_idle else None
    if not run.delegates or not fits(run, backend):
        complaints = [*run.not_loaded.values(), *("".join(each) for each in _COMPLAINT.findall(log))]
        return f"{backend} did not load on the device{quoted(next(filter(None, complaints), ''))}"
    delegate, graphs = run.delegates[0], binding.model.reachable_from(binding.entry.subgraph.index)
    counted = [delegate.counts_in(graph.index) for graph in graphs]
    if not any(each.delegated_nodes or each.partitions for each in counted) and any(
        each.partitions == 0 for each in counted
    ):
        return f"{backend} took no node on the device"
    return None


def _next_step(run: LoggedRun, binding: Binding) -> str:
    if run.delegates and fits(run, binding.config.backend):
        return "`delegatebench coverage` says why."
    return LIBRARIES_STEP
