"""When even a fresh, intact XNNPACK weight cache gives wrong outputs or aborts the process."""

from delegatebench.backends.xnnpack.options import Flag
from delegatebench.model import Model, Node, Op, Subgraph, Tensor

# The positions of the weights and the bias, in the ops whose weights XNNPACK packs.
_PACKED = {
    Op.CONV_2D: (1, 2),
    Op.DEPTHWISE_CONV_2D: (1, 2),
    Op.FULLY_CONNECTED: (1, 2),
    Op.BATCH_MATMUL: (1, 2),
    Op.TRANSPOSE_CONV: (1, 3),
}


def cache_hazard(model: Model, flags: Flag) -> str | None:
    if Flag.FORCE_FP16 in flags:
        return "with force_fp16, packing into one aborts the process. Drop the flag or the cache."
    # The cache finds packed weights by their buffers alone, but scales and zero points are packed in too.
    first_users: dict[tuple[int | None, ...], tuple[Node, object]] = {}
    for subgraph in model.subgraphs:
        for node in (node for node in subgraph.nodes if node.op in _PACKED):
            stored = [_stored(subgraph, node.optional_input(position)) for position in _PACKED[node.op]]
            if stored[0] is None:
                continue
            buffers = tuple(id(tensor.data) if tensor else None for tensor in stored)
            packing = _packing(node, stored[0])
            first, first_packing = first_users.setdefault(buffers, (node, packing))
            if packing != first_packing:
                return (
                    f"{first} and {node} share weights but not their quantization or shape. With a "
                    "cache, XNNPACK packs them once and gives wrong outputs; on the device too."
                )
    return None


def _stored(subgraph: Subgraph, tensor: Tensor | None) -> Tensor | None:
    """The constant in the file that the tensor is, or is unpacked from."""
    for unpacking in (Op.DEQUANTIZE, Op.DENSIFY):
        if tensor and (producer := subgraph.producer(tensor)) and producer.op is unpacking:
            tensor = producer.optional_input(0)
    return tensor if tensor and tensor.is_constant else None


def _packing(node: Node, weights: Tensor) -> object:
    quantizations = (tensor.quantization for tensor in (weights, *node.present_inputs, *node.outputs))
    return weights.shape, [q and (q.scales.tobytes(), q.zero_points.tobytes()) for q in quantizations]
