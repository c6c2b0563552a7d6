"""Logged runs as results, each set beside our prediction where the model is at hand."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from delegatebench import codes
from delegatebench.backends.backend import CPU, DEFAULT_DELEGATE
from delegatebench.backends.registry import backend_names, get_backend
from delegatebench.config.binding import Binding
from delegatebench.config.loader import load_config
from delegatebench.config.overrides import NO_OVERRIDES, Overrides
from delegatebench.config.schema import MAX_THREADS, Config
from delegatebench.engines.engine import ProfileRow
from delegatebench.errors import EngineError, UsageError
from delegatebench.model import Model, Op
from delegatebench.notices import Notice
from delegatebench.partitioning.plan import Coverage, Plan
from delegatebench.partitioning.planner import predict
from delegatebench.results.device import DEVICE_ENGINE, Device
from delegatebench.results.device_log import (
    APP,
    TIMED,
    Evidence,
    LoggedDelegate,
    LoggedOp,
    LoggedRun,
    LogReport,
    NodeCounts,
    differences,
)
from delegatebench.results.report import Failure, Latency, Measurement, ModelInfo, Result, distinct
from delegatebench.runtime.usage import MB
from delegatebench.upstream.claims import ANY_LIBRARY
from delegatebench.upstream.device_log.failures import LIBRARIES_STEP, MANIFEST_STEP, lacks_opencl
from delegatebench.upstream.device_log.names import ANY_NPU, NPU_SWITCH, family, title_of

UNKNOWN_BACKEND = "unknown"
MISSING_ROWS = "missing from the log"
_SLOW_FIRST_MS, _SLOW_FIRST_RATIO = 1000, 10


def import_runs(
    runs: Sequence[LoggedRun],
    label: str,
    *,
    model: Model | None = None,
    config: Config | None = None,
    device: str | None = None,
    overrides: Overrides = NO_OVERRIDES,
) -> LogReport:
    """The config goes only with the runs of its backend: another delegate's time never passes for its own."""
    fitting = [config is not None and fits(run, config.backend) for run in runs]
    if config and not any(fitting):
        found = " and ".join(dict.fromkeys(map(_logged_backend, runs)))
        raise UsageError(
            f"{label} shows a run on {found}, and the config is for {config.backend}. "
            "If the delegate did not load on the device, the log says why; otherwise change --config."
        )
    importer = _Importer(label, device, overrides)
    own = [model is not None and _may_be(model, run) for run in runs]  # A log may hold several models.
    pairs = [
        importer.result(run, model if is_own or not any(own) else None, config if is_fitting else None)
        for run, is_own, is_fitting in zip(runs, own, fitting, strict=True)
    ]
    name = " ".join((device or "").split()).casefold()
    host = f"device-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:12]}" if name else None
    return LogReport(
        results=tuple(result for result, _ in pairs),
        evidence=tuple(evidence for _, evidence in pairs),
        environment={"host": host, "device": device, "imported_from": label},
        warnings=distinct(importer.notices),
    )


def plan_counts(plan: Plan) -> NodeCounts:
    """Counted as the runtime's log does, for the chosen subgraph."""
    graph = plan.subgraphs[plan.subgraph]
    is_ours = [graph.nodes[partition.nodes[0]].status == "delegated" for partition in graph.partitions]
    return NodeCounts(
        delegated_nodes=sum(node.status == "delegated" for node in graph.nodes),
        total_nodes=len(graph.nodes),
        partitions=sum(is_ours),
        all_partitions=sum(is_ours) + sum(not ours for ours, _ in groupby(is_ours)),
    )


@dataclass
class _Importer:
    label: str
    device: str | None
    overrides: Overrides
    notices: list[Notice] = field(default_factory=list)

    def result(self, run: LoggedRun, model: Model | None, named: Config | None) -> tuple[Result, Evidence]:
        if missing := _never_applied(run):
            self.notices.extend(_doubts(run, missing[0], named, NodeCounts()))
            run = _without(missing[0], run)
        backend = named.backend if named else _logged_backend(run)
        binding = self._binding(run, model, named or _config_of(run, backend))
        config = binding.config if binding else named
        predicted = predict(binding, advise=False) if binding and binding.config.delegate.rules else None
        subgraph = binding.entry.subgraph.index if binding else 0
        counts = run.delegates[0].counts_in(subgraph) if run.delegates else NodeCounts()
        if not binding and run.signature not in (None, "serving_default") and _has_several_subgraphs(run):
            counts = NodeCounts()
            self.notices.append(
                Notice(codes.NO_COUNTS, f"Only --model tells which counts are {run.signature}'s.")
            )
        evidence = Evidence(log=run, device=counts, predicted=predicted and _comparable(predicted, counts))
        if binding and _has_size_of(binding.model, run):
            counts = _unfolded(counts, len(binding.entry.subgraph.nodes))
        is_partial = any(delegate.is_partial for delegate in run.delegates[:1])
        info = ModelInfo(path=run.graph or self.label)
        observed = _observed(backend, subgraph, counts, is_partial=is_partial)
        objections = [] if run.failure else [*_disagreement(evidence)]
        if model and _has_size_of(model, run):
            info = ModelInfo.of(model)
        elif model:
            sizes = f"{run.model_size_mb:g} MB and {model.source.label} {model.source.size / MB:g} MB"
            objections.append(
                Notice(codes.OTHER_MODEL, f"The logged model has {sizes}, so they are not one file.")
            )
        self.notices.extend([*objections, *_doubts(run, backend, named, counts)])
        logged_config = {"backend": backend, "threads": run.threads, "signature": run.signature}
        measurement = _measurement(run, self.device, observed)
        result = Result(
            model=info,
            config=config.to_dict() if config else logged_config,
            # Gates judge this one, so the device has the last word.
            placement=observed if objections or run.failure or not predicted else predicted,
            measurements=(measurement,),
            error=measurement.error,  # Counts from before a failure must not pass a gate.
        )
        return result, evidence

    def _binding(self, run: LoggedRun, model: Model | None, config: Config | None) -> Binding | None:
        if not (model and config):
            return None
        if run.signature in [signature.key for signature in model.signatures] and not config.signature:
            config = Config(**dict(config) | {"signature": run.signature})
        return Binding(model, self.overrides.for_model(config, model))


def _never_applied(run: LoggedRun) -> list[str]:
    """The backends that were asked for, where the log shows that the run went on without them."""
    applied = {name for d in run.delegates for name in (d.backend, family(d.backend))}
    not_loaded = {accelerator.lower() for accelerator in run.not_loaded}

    def is_missing(backend: str) -> bool:
        is_npu = backend in backend_names() and NPU_SWITCH in get_backend(backend).upstream.switches
        names = {backend, ANY_NPU.backend} if is_npu else {backend}
        if names & applied or (backend == ANY_LIBRARY and not applied <= {DEFAULT_DELEGATE}):
            return False
        return run.shows_initialization or bool(names & not_loaded)

    return [] if run.failure else list(filter(is_missing, run.requested))


def _without(backend: str, run: LoggedRun) -> LoggedRun:
    """The run as a failure of that backend, so that its fallback's counts and time pass no gate."""
    absent = LoggedDelegate(backend=backend, title=title_of(backend), is_undone=True)
    failure = f"{backend} was asked for and never applied on the device, so it ran no node. {LIBRARIES_STEP}"
    return run.model_copy(
        update={**dict.fromkeys(TIMED), "delegates": (absent, *run.delegates), "failure": failure}
    )


def _comparable(plan: Plan, logged: NodeCounts) -> NodeCounts:
    ours = plan_counts(plan)
    if logged.cpu_nodes is None:
        return ours
    return ours.model_copy(update={"cpu_nodes": (ours.total_nodes or 0) - (ours.delegated_nodes or 0)})


def _unfolded(counts: NodeCounts, nodes: int) -> NodeCounts:
    """The nodes that an NPU's plugin did not leave, it took."""
    if counts.cpu_nodes is None or counts.total_nodes is not None or counts.cpu_nodes > nodes:
        return counts
    return counts.model_copy(update={"delegated_nodes": nodes - counts.cpu_nodes, "total_nodes": nodes})


def _config_of(run: LoggedRun, backend: str) -> Config | None:
    if backend not in backend_names():
        return None
    return load_config({"backend": backend, "threads": min(run.threads or 1, MAX_THREADS)})


def _may_be(model: Model, run: LoggedRun) -> bool:
    if run.tool == APP:  # An app logs no file, so only the number of nodes tells its models apart.
        return all(
            d.counts_in(0).total_nodes in (None, len(model.subgraphs[0].nodes)) for d in run.delegates[:1]
        )
    return _has_size_of(model, run)


def _has_size_of(model: Model, run: LoggedRun) -> bool:
    """The log gives the file's size to six digits."""
    size = model.source.size / MB
    return run.model_size_mb is None or abs(size - run.model_size_mb) <= 1e-5 * size


def _disagreement(evidence: Evidence) -> Iterator[Notice]:
    if differing := differences(evidence):
        found = "; ".join(f"{key.replace('_', ' ')} {a}, not {b}" for key, (a, b) in differing.items())
        hint = "Check that the config has the device's options; its runtime may be another version."
        yield Notice(codes.PLACEMENT_DIFFERS, f"The device differs from our prediction: {found}. {hint}")


def _has_several_subgraphs(run: LoggedRun) -> bool:
    return any(index for delegate in run.delegates for index in delegate.subgraphs)


def _logged_backend(run: LoggedRun) -> str:
    if run.delegates:
        return run.delegates[0].backend
    if run.failure and run.requested:
        return run.requested[0]
    return CPU if run.shows_initialization and not run.requested else UNKNOWN_BACKEND


def fits(run: LoggedRun, backend: str) -> bool:
    logged = _logged_backend(run)
    if logged == UNKNOWN_BACKEND:  # Either a fragment, or a delegate that was asked for and never applied.
        return not run.shows_initialization or backend in (CPU, DEFAULT_DELEGATE)
    if backend == ANY_LIBRARY:  # A library can call itself anything.
        return ANY_LIBRARY in (logged, *run.requested) and logged != DEFAULT_DELEGATE
    if (logged, backend) == (CPU, DEFAULT_DELEGATE):  # It announces itself only on stderr.
        return not run.is_default_delegate_off
    if logged == ANY_NPU.backend and backend in backend_names():
        return NPU_SWITCH in get_backend(backend).upstream.switches
    first = next(iter(run.delegates), None)
    is_named = first is not None and (first.title if logged == ANY_LIBRARY else first.name) is not None
    return logged == backend or (family(logged) == family(backend) and not is_named)


def _observed(backend: str, subgraph: int, counts: NodeCounts, *, is_partial: bool) -> Plan | None:
    """A log has counts, but never says which nodes. It has a share of MACs only if that is all or none."""
    known = counts.model_dump(include={"delegated_nodes", "total_nodes", "partitions"}, exclude_none=True)
    share = None
    if counts.delegated_nodes is not None and counts.total_nodes:
        share = min(1.0, counts.delegated_nodes / counts.total_nodes)
    elif counts.partitions is not None and counts.partitions in (0, counts.all_partitions):
        share = float(counts.partitions > 0)
    elif counts.cpu_nodes == 0:
        share = 1.0
    if share is None and (is_partial or counts.cpu_nodes or (counts.all_partitions or 0) > 1):
        known["leaves_nodes"] = True
    coverage = Coverage(nodes=share, macs=share if share in (0, 1) else None, **known)
    plan = Plan(backend=backend, source="observed", subgraph=subgraph, coverage=coverage, subgraphs=())
    return plan if known else None


def _measurement(run: LoggedRun, device: str | None, observed: Plan | None) -> Measurement:
    latency = Latency(median=run.median_ms, mean=run.mean_ms, min=run.min_ms, max=run.max_ms, std=run.std_ms)
    profile = list(map(_profile_row, run.profile))
    if run.profile_missing_ms:
        profile.append(
            ProfileRow(subgraph=profile[0].subgraph, nodes=(), op=MISSING_ROWS, ms=run.profile_missing_ms)
        )
    return Measurement(
        engine=DEVICE_ENGINE,
        runtime=run.tool,
        device=Device(kind="log", model=device),
        adapter=run.adapter,
        placement=observed,
        init_ms=run.init_ms,
        first_ms=run.first_ms,
        peak_rss_mb=run.peak_memory_mib * 2**20 / MB if run.peak_memory_mib else None,
        runs=run.runs,
        latency_ms=None if run.mean_ms is None else latency,
        profile=tuple(profile) or None,
        error=Failure.of(EngineError(run.failure)) if run.failure else None,
    )


def _profile_row(row: LoggedOp) -> ProfileRow:
    """Only a builtin's index is the file's; a delegate numbers its kernels and operators itself."""
    is_node = row.op != "DELEGATE" and row.op.partition("/")[0] in Op.__members__
    nodes = (row.index,) if is_node and row.index is not None else ()
    return ProfileRow(subgraph=row.subgraph, nodes=nodes, op=row.op, ms=row.ms)


def _on_opengl(reason: str, *, is_app: bool) -> str:
    because = f": {reason.rstrip('.')}" if reason else ""
    said = f"The GPU delegate fell back from OpenCL to OpenGL, which is usually slower{because}."
    return f"{said} {MANIFEST_STEP}" if is_app and (not reason or lacks_opencl(reason)) else said


def _doubts(run: LoggedRun, backend: str, config: Config | None, counts: NodeCounts) -> Iterator[Notice]:
    if run.failure:
        return
    for accelerator, why in run.not_loaded.items():
        if run.tool == APP or accelerator.lower() in run.requested:  # The runtime tries them all, unasked.
            cause = f": {why}" if why else ""
            yield Notice(codes.ACCELERATOR_NOT_LOADED, f"The {accelerator} accelerator did not load{cause}.")
    if run.is_software_adapter:
        message = f"The device's adapter, {run.adapter}, is software, so its times say nothing about a GPU."
        yield Notice(codes.SOFTWARE_ADAPTER, message)
    if (reason := run.opengl_fallback) is not None:
        yield Notice(codes.OPENGL_FALLBACK, _on_opengl(reason, is_app=run.tool == APP))
    for missing in _never_applied(run):
        yield Notice(
            codes.DELEGATE_NOT_APPLIED, f"{missing} was asked for, but the log does not show it applied."
        )
    if not (run.delegates or run.requested or run.is_default_delegate_off):
        title = get_backend(DEFAULT_DELEGATE).title
        advice = f"{title} announces itself on stderr, so save the log with 2>&1."
        yield Notice(
            codes.NO_DELEGATE_NAMED, f"The log names no delegate, and the result says {backend}. {advice}"
        )
    if counts.partitions == 0:
        yield Notice(
            codes.NOTHING_DELEGATED, f"{backend} took no node on the device, so the time is not its own."
        )
    if config and run.threads and run.threads != config.threads:
        message = f"The device ran {run.threads} threads, and the config says {config.threads}."
        yield Notice(codes.THREADS_DIFFER, message)
    if run.first_ms and run.mean_ms and run.first_ms > max(_SLOW_FIRST_MS, _SLOW_FIRST_RATIO * run.mean_ms):
        yield Notice(
            codes.SLOW_FIRST_INFERENCE,
            f"The first inference took {run.first_ms / 1000:,.1f} s, {run.first_ms / run.mean_ms:,.0f} times "
            "as long as a later one. Delegates often compile the model then. Unless the delegate's cache is "
            "on, an app waits that long at every start.",
        )
    if run.profile_missing_ms:
        yield Notice(
            codes.PROFILE_CUT_SHORT,
            "The log has lost some of the profile's rows; logcat cuts a message at 1,023 bytes. "
            "Save the output of benchmark_model itself, through adb shell.",
        )
    if not run.has_summary and run.tool != APP:
        yield Notice(
            codes.LOG_CUT_SHORT, "The log ends before its summary, so a later failure would not show."
        )
