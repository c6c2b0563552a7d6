"""What a check on placement is worth when the plan is only an upper bound."""

from delegatebench.gating.limits import UPPER_BOUND, GateLimits
from delegatebench.partitioning.plan import Plan
from delegatebench.results.gate import Check

_OPEN = "The device may take fewer nodes, so meeting the limit proves nothing"
_NEXT_STEP = f"To fail only where the bound breaks a limit: --accept {UPPER_BOUND}"


def allowing_for_bound(check: Check, plan: Plan | None, limits: GateLimits) -> Check:
    """A failure stands. A pass stands only if it would hold however many more nodes the device refused."""
    if not plan or not plan.upper_bound or check.status != "pass" or _holds_anyway(check, plan, limits):
        return check
    message = f"{check.message}. {_OPEN}"
    if check.name in limits.in_force and UPPER_BOUND not in limits.accept:
        return Check.impossible(check.name, message, (_NEXT_STEP,))
    return Check(**dict(check) | {"status": "inconclusive", "message": message})


def _holds_anyway(check: Check, plan: Plan, limits: GateLimits) -> bool:
    if check.name == "must_delegate":
        return all(node.op not in limits.must_delegate for _, node in plan.counted_nodes())
    if check.name.startswith("min_"):
        return check.limit == 0
    return check.name == "must_not_delegate"
