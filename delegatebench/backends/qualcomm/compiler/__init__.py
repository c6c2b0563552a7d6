"""Asking Qualcomm's SDK through LiteRT's plugin: first which nodes it takes, then whether those compile."""

import signal
from collections.abc import Iterator
from dataclasses import replace

from delegatebench.backends.compiler import Compilation, CompiledStep, Compiler
from delegatebench.backends.compiler_process import Finished, folder_with
from delegatebench.backends.estimate import Estimate, PartitionEstimate
from delegatebench.backends.options import OptionValues
from delegatebench.backends.rules import Scope, Verdict, Violation
from delegatebench.backends.tags import tag_of, tagged, untagged
from delegatebench.errors import ConfigError, EngineCrashError, EngineError
from delegatebench.model import Model

from ..ops import CPU_CALL, RULES
from ..policy import KEPT_ON_CPU, bodies_of, fatal_nodes
from . import log
from .output import check_dispatches, read_output
from .partitions import NodeId, Partitioning
from .reasons import COMPILER_RULES, COMPILES, verdict_on
from .tool import TITLE, installed_revision, run_tool, soc_of


def partition_model(model: Model, options: OptionValues) -> Compilation:
    with folder_with(tagged(model)) as folder:
        done = run_tool("partition", folder, options, "error")
        if done.status:
            return _given_up(model, options, done)
        output = read_output(folder)
    if (count := log.partition_count(done.stdout)) is None:
        raise EngineError(f"{TITLE} did not say how many partitions it made.")
    found = Partitioning(model)
    found.read(output, count)
    steps = [list(found.steps(graph)) for graph in model.subgraphs]
    return Compilation(
        steps, dict(_verdicts(found, options, done.stdout)), _estimate(options), partitions=found.owners
    )


def _verdicts(found: Partitioning, options: OptionValues, said: str) -> Iterator[tuple[NodeId, Verdict]]:
    model = found.model
    refusals, unplaced, kept = log.refusals(said), log.plugin_errors(said), bodies_of(model, CPU_CALL)
    for graph in model.subgraphs:
        scope = Scope(model, graph, options)
        for node in (node for node in graph.nodes if (graph.index, node.index) not in found.taken):
            if graph.index in kept or node.composite == CPU_CALL:
                verdict = Verdict((KEPT_ON_CPU,))
            else:
                refusal = refusals.get(tag_of(graph, node.output)) if node.outputs else None
                verdict = verdict_on(node, scope, refusal, unplaced)
            yield (graph.index, node.index), verdict


def compile_partitions(model: Model, options: OptionValues, placed: Compilation) -> Compilation:
    if not placed.partitions:
        return placed
    with folder_with(tagged(model)) as folder:
        done = run_tool("apply", folder, options, "info")
        logs = log.by_partition(done.stdout)
        if done.status and logs and done.status != -signal.SIGKILL:  # That one is for lack of memory.
            words = untagged(log.last_words(replace(done, stdout=logs[-1])), model)
            found = f"partition {len(logs)} of {len(placed.partitions)} fails for {soc_of(options)}: {words}"
            return replace(placed, failure=COMPILES.reason(Violation(found)))
        if done.status:
            raise _error(done, model)
        check_dispatches(read_output(folder), model, len(placed.partitions))
    figures = [dict(log.traffic(each)) for each in logs]
    if len(figures) != len(placed.partitions):
        figures = [{} for _ in placed.partitions]
    parts = (
        PartitionEstimate(subgraph=owner, **each)
        for owner, each in zip(placed.partitions, figures, strict=True)
    )
    return replace(placed, estimate=_estimate(options, *parts))


def _estimate(options: OptionValues, *parts: PartitionEstimate) -> Estimate:
    return Estimate(compiler="QNN", accelerator=soc_of(options), partitions=parts)


def _given_up(model: Model, options: OptionValues, done: Finished) -> Compilation:
    """LiteRT takes nothing of a model that has one tensor which it cannot describe."""
    if done.crash or not (fault := log.fault_in_model(done.stdout)):
        raise _error(done, model)
    scopes = [Scope(model, graph, options) for graph in model.subgraphs]
    said = f"LiteRT says: {untagged(fault, model)}"
    failure = COMPILES.reason(Violation(said))
    for _, _, cause in fatal_nodes(scopes[0])[:1]:
        failure = replace(failure, message=f"{failure.message} {cause.message}", fix=cause.fix)
    return Compilation(
        [[CompiledStep(tuple(range(len(graph.nodes))), False)] for graph in model.subgraphs],
        {(s.subgraph.index, node.index): RULES.judge(node, s) for s in scopes for node in s.subgraph.nodes},
        _estimate(options),
        failure=failure,
        is_blocked=True,
    )


def _error(done: Finished, model: Model) -> ConfigError | EngineError:
    words = untagged(log.last_words(done), model)
    if done.crash:
        return EngineCrashError(
            f"{TITLE} crashed on this model: {done.crash}.",
            fix="Leave out the ops that it may not know, with partitioning.exclude_ops.",
        )
    if "Unexpected SoC model" in words:
        return ConfigError(f"{words}. options.soc_model takes a chip's code, such as SM8650 or QCS6490.")
    return EngineError(f"{TITLE} failed: {words}.")


COMPILER = Compiler(installed_revision, partition_model, COMPILER_RULES, compile_partitions)
