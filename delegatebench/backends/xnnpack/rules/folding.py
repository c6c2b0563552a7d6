"""Quasi-static tensors: those that XNNPACK computes once, at start-up, from constants."""

from delegatebench.backends.checks import not_constant
from delegatebench.backends.rules import Scope
from delegatebench.model import DType, Node, Op, Tensor

_SPARSE_TYPES = (DType.FLOAT32, DType.FLOAT16, DType.INT8)
_READS_FP16_WEIGHTS = (Op.FULLY_CONNECTED, Op.CONV_2D, Op.DEPTHWISE_CONV_2D)


def folded_nodes(scope: Scope) -> dict[int, Node]:
    """Each quasi-static tensor's index, to the node that produces it. For `Scope.derived`."""
    producers: dict[int, Node] = {}
    for node in scope.subgraph.nodes:
        if (
            node.op not in (Op.DEQUANTIZE, Op.DENSIFY)
            or not len(node.present_inputs) == len(node.outputs) == 1
        ):
            continue
        source, result = node.present_inputs[0], node.output
        if node.op is Op.DENSIFY:
            stored = source.is_constant and source.sparsity is not None
            folds = stored and source.dtype in _SPARSE_TYPES and result.dtype is source.dtype
        else:
            stored = (source.is_constant or source.index in producers) and source.sparsity is None
            quantized = source.dtype is DType.INT8 and bool(source.quantization or source.block_quantization)
            folds = stored and (quantized or source.dtype is DType.FLOAT16) and result.dtype is DType.FLOAT32
        if folds:
            producers[result.index] = node
    return producers


def is_folded(node: Node, scope: Scope) -> bool:
    return node.op in (Op.DEQUANTIZE, Op.DENSIFY) and node.output.index in scope.derived(folded_nodes)


def not_static(tensor: Tensor, scope: Scope) -> str | None:
    return None if tensor.index in scope.derived(folded_nodes) else not_constant(tensor, scope)


def dtype_as_read(tensor: Tensor, scope: Scope) -> DType:
    """fp16 constants that serve only as weights are read as they are stored, past their DEQUANTIZE."""
    producer = scope.derived(folded_nodes).get(tensor.index)
    if producer is None or producer.op is not Op.DEQUANTIZE or producer.input(0).dtype is not DType.FLOAT16:
        return tensor.dtype
    only_weights = all(
        reader.op in _READS_FP16_WEIGHTS and reader.inputs[0] is not tensor
        for reader in scope.subgraph.consumers(tensor)
    )
    return DType.FLOAT16 if only_weights else tensor.dtype
