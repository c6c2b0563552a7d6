"""Limits on what a vendor's compiler estimates. They never vary, and are never called measurements."""

from collections.abc import Iterator

from delegatebench.backends.estimate import FIGURES
from delegatebench.gating.limits import LIMITS, GateLimits
from delegatebench.gating.placement_checks import MOST_NODES
from delegatebench.partitioning.plan import Plan
from delegatebench.results.changes import describe, undelegated_count
from delegatebench.results.gate import Check
from delegatebench.verify.changes import reference

_PER_INFERENCE = ("cycles", "spill_bytes")  # Each trip of a loop adds to these.


def estimate_checks(plan: Plan | None, limits: GateLimits) -> Iterator[Check]:
    for name in limits.of_family("estimate"):
        yield _check(name, plan, getattr(limits, name))


def _check(name: str, plan: Plan | None, limit: float) -> Check:
    on = LIMITS[name].estimated
    assert on
    if plan and on.figure == "arena_bytes" and plan.later_failures() and undelegated_count(plan):
        return Check(name=name, status="fail", message="the model does not run, in any arena", limit=limit)
    if (
        plan
        and plan.source == "observed"
        and plan.later_failures()
        and not (plan.estimate and plan.estimate.figures)
    ):
        return Check(name=name, status="fail", message="the model fails, so its compiler gives no estimate")
    if on.figure == "arena_bytes" and not (plan and plan.backend == "micro"):
        return Check.impossible(name, "only TFLite Micro has an arena. Use --config micro")
    if not plan or not (estimate := plan.estimate):
        why = "only a backend that compiles the model here has an estimate; `delegatebench rules` lists those"
        return Check.impossible(name, why)
    if not plan.coverage.delegated_nodes:
        return Check.impossible(name, f"{estimate.compiler} leaves the whole model on the CPU")
    if on.figure not in estimate.figures:
        return Check.impossible(name, f"{estimate.compiler} gives no figure for {FIGURES[on.figure].title}")
    total, unit = estimate.figures[on.figure] / on.per_unit, on.unit
    parts = {
        (node.subgraph, node.index): getattr(node, on.figure, 0) / on.per_unit for node in estimate.nodes
    }
    message = f"{estimate.origin} is {_amount(total)} {unit}; the maximum is {_amount(limit)}"
    if total > limit:
        largest = sorted(filter(parts.__getitem__, parts), key=parts.__getitem__, reverse=True)[:MOST_NODES]
        nodes = tuple(reference(graph, plan.subgraphs[graph].nodes[index]) for graph, index in largest)
        details = tuple(f"{describe(n)}: {_amount(parts[n.subgraph, n.index])} {unit}" for n in nodes)
        return Check(
            name=name, status="fail", message=message, details=details, nodes=nodes, value=total, limit=limit
        )
    if on.figure in _PER_INFERENCE and total and estimate.has_loop:
        return Check.impossible(name, f"{estimate.compiler} counts the body of a loop only once")
    if left := undelegated_count(plan):
        message += f". It leaves out what the CPU needs for its nodes, {left} of {plan.coverage.total_nodes}"
    return Check(name=name, status="pass", message=message, value=total, limit=limit)


def _amount(value: float) -> str:
    return f"{value:,.3f}".rstrip("0").rstrip(".")
