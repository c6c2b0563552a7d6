"""The models that `optimize` does not quantize, and the results that an integer backend has no use for."""

from delegatebench.analysis.llm.convention import find_language_model
from delegatebench.config.binding import Binding
from delegatebench.errors import EngineError, UsageError
from delegatebench.inputs.calls import is_stateful
from delegatebench.model import DType, Op
from delegatebench.partitioning.plan import NodePlacement
from delegatebench.partitioning.planner import predict
from delegatebench.quantize.layers import find_layers
from delegatebench.search.delegation import NEARLY_ALL

_REWRITES = "It gets only the rewrites that keep its outputs."
_POINTER = "To choose each layer's precision, optimize the float model that it was made from."


def why_left_out(binding: Binding, *, sets_io: bool) -> str | None:
    """Raises UsageError where the backend then has no use for the model."""
    backend = binding.config.delegate
    kinds = {
        tensor.dtype
        for node in binding.entry.subgraph.nodes
        for tensor in node.present_inputs
        if (tensor.quantization or tensor.block_quantization) and tensor.dtype.numpy.kind in "iu"
    }
    is_language_model = find_language_model(binding.model)
    if kinds & {DType.INT4, DType.UINT4, DType.INT2, DType.INT16} and not is_language_model:
        return f"optimize leaves out models in int4 or 16x8, as this one is. {_REWRITES} {_POINTER}"
    if DType.INT8 in kinds and not is_language_model:
        return f"The model is already in int8. {_REWRITES} {_POINTER}"
    if is_language_model or is_stateful(binding):
        what = "a language model" if is_language_model else "a model with state, whose range no samples bound"
        if backend.integer_only and why_not_taken(binding):
            raise UsageError(f"{backend.name} needs int8, and optimize does not quantize {what}.")
        return f"optimize does not quantize {what}. {_REWRITES}"
    if backend.integer_only:
        is_taken = DType.UINT8 in kinds and not why_not_taken(binding)
        return f"{backend.name} takes the model as it is, in uint8. {_REWRITES}" if is_taken else None
    if backend.float_only and not sets_io:
        return f"{backend.name} computes in float, so int8 would win it no time. {_REWRITES}"
    if not find_layers(binding.entry.subgraph):
        return f"The model has no convolution, dense layer or table to quantize. {_REWRITES}"
    return None


def why_not_taken(binding: Binding) -> str | None:
    try:
        plan = predict(binding, advise=False)
    except EngineError as error:
        return str(error)
    if failures := plan.later_failures():
        _, node = failures[0]
        return (
            f"{plan.backend} would fail at node {node.index} ({node.label}): {node.later_failures[0].message}"
        )
    # Float inputs and outputs are converted on the CPU, which only --io avoids.
    nodes = [
        node for _, node in plan.counted_nodes() if node.op not in (Op.QUANTIZE.name, Op.DEQUANTIZE.name)
    ]
    taken, total = (sum(node.macs or 0 for node in each) for each in (filter(_is_taken, nodes), nodes))
    if taken < NEARLY_ALL * total:
        return f"{plan.backend} would take only {100 * taken // total}% of the MACs."
    return None


def _is_taken(node: NodePlacement) -> bool:
    return node.status == "delegated"
