"""Our kernels imitate a delegate's arithmetic and not its faults, so their pass cannot outweigh one."""

from delegatebench.evaluate.sides import Side
from delegatebench.measure.observation import Observation
from delegatebench.partitioning.plan import Plan
from delegatebench.results.scores import Closeness


def unimitated_fault(observation: Observation, plan: Plan | None) -> str | None:
    """What is predicted to go wrong on the delegate, if our kernels stood in for it."""
    if not observation.is_emulated or not plan or not (failing := plan.later_failures()):
        return None
    _, node = failing[0]
    failure = plan.failure_at(node)
    where = f" node {node.index} ({node.label})" if failure.blames_a_node else ""
    return f"{plan.backend}: {failure.phrase}{where}, which our kernels do not imitate"


def weigh_prediction(observation: Observation, plan: Plan | None) -> None:
    """Every agreement that is reported goes through this. A disagreement says more, and stays."""
    agreement = observation.agreement
    if agreement and agreement.ok and (fault := unimitated_fault(observation, plan)):
        update = {"ok": False, "rule": "predicted_failure", "detail": fault}
        observation.agreement = agreement.model_copy(update=update)


def with_predicted_fault(closeness: Closeness, *sides: Side) -> Closeness:
    faults = (
        f"{side.result.model.path} on {fault}"
        for side in sides
        if side.subject and (fault := unimitated_fault(side.subject.observation(), side.result.placement))
    )
    return closeness.model_copy(update={"predicted_failure": next(faults, None)})
