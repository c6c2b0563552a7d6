"""What LiteRT does with the nodes that a compiler plugin selects. It is not the runtime's partitioner."""

from weakref import WeakKeyDictionary

from delegatebench.backends.options import OptionValues
from delegatebench.backends.policy import Claim, Policy, Select
from delegatebench.backends.rules import Reason, Scope, Violation
from delegatebench.model import Model, Node

from .ops import COMPOSE, CPU_CALL, GROUPING, NORMS, NPU_CALL, RULES
from .rules.tensors import blockwise, wrong_type

WHOLE_MODEL = RULES.cited(
    "model.tensors",
    requires="the plugin can describe every tensor of the model, even those of nodes that it would leave",
    fix="Fix that node, or move it into the app. Until then the plugin fails, and the NPU gets nothing.",
    upstream=f"{COMPOSE}: ConvertTensor",
)
STATELESS = RULES.cited(
    "model.state",
    requires="no node has a variable or an intermediate tensor, which LiteRT cannot load for a plugin",
    fix="Export the recurrent layer unrolled, with its state as inputs and outputs.",
    upstream="litert/core/model/model_load.cc: UnpackTensor, UnpackOp",
)
KEPT_ON_CPU = RULES.cited(
    "cpu_call",
    requires=f"the node is not in an {CPU_CALL}",
    fix=f"Export without the {CPU_CALL} around it, if it need not stay on the CPU.",
    upstream=GROUPING,
).reason(Violation("the model's author put it in one"))

# Each of a language model's hundreds of subgraphs is claimed, and these take a pass over all of them.
_OF_MODEL: WeakKeyDictionary[Model, tuple[list[tuple[int, int, Reason]], set[int]]] = WeakKeyDictionary()


class PluginPolicy(Policy):
    inlines_composites = True
    keeps_file_order = True

    def static_only(self, options: OptionValues) -> bool:
        """The plugin compiles for the shapes in the file."""
        return False

    def claim(self, scope: Scope, accepted: frozenset[int], select: Select) -> Claim:
        graph = scope.subgraph
        if scope.model not in _OF_MODEL:
            _OF_MODEL[scope.model] = fatal_nodes(scope), bodies_of(scope.model, CPU_CALL)
        fatal, on_cpu = _OF_MODEL[scope.model]
        for subgraph, index, reason in fatal:
            if (
                subgraph != graph.index
                or index not in accepted
                or not RULES.judge(graph.nodes[index], scope).refusals
            ):
                return Claim(frozenset(), blocked=reason)
        is_kept_whole = graph.index in on_cpu
        kept = {node.index for node in graph.nodes if is_kept_whole or node.composite == CPU_CALL}
        taken = select(accepted - kept)
        return Claim(
            taken,
            refused=dict.fromkeys(kept, KEPT_ON_CPU),
            alone=frozenset(index for index in taken if graph.nodes[index].composite == NPU_CALL),
        )


def bodies_of(model: Model, *composites: str) -> set[int]:
    nodes = (node for graph in model.subgraphs for node in graph.nodes if node.composite in composites)
    return {body.index for node in nodes for body in model.reachable_from(node.called_subgraphs[0])}


def fatal_nodes(scope: Scope) -> list[tuple[int, int, Reason]]:
    model = scope.model
    unseen = bodies_of(model, *NORMS, NPU_CALL, CPU_CALL)
    found = []
    for graph in model.subgraphs:
        where = f" of subgraph {graph.index}" if graph.index else ""
        for node in graph.nodes:
            if kind := _state_in(node):
                found.append(
                    (graph.index, node.index, STATELESS.reason(Violation(f"{node}{where} has {kind}")))
                )
            elif graph.index not in unseen and (fault := wrong_type(node, scope) or blockwise(node, scope)):
                found.append(
                    (
                        graph.index,
                        node.index,
                        WHOLE_MODEL.reason(Violation(f"in {node}{where}, {fault.found}")),
                    )
                )
    return found


def _state_in(node: Node) -> str | None:
    if any(tensor.is_variable for tensor in node.present_inputs):
        return "a variable"
    return "intermediates" if node.intermediates else None
