"""Telling which nodes a runtime or a compiler would treat alike."""

from collections.abc import Hashable

from delegatebench.model import Node, Tensor

_MOST_PARAMETERS = 16  # A constant of up to this many integers is axes or sizes, whose values matter.


def likeness(node: Node) -> Hashable:
    """All of a node but its place, its names and its weights."""
    tensors = (*node.inputs, *node.outputs, *node.intermediates)
    options = node.options, bytes(node.custom_options or b"")
    return node.kind, node.version, options, len(node.inputs), *(t and _of_tensor(t) for t in tensors)


def _of_tensor(tensor: Tensor) -> Hashable:
    is_small = tensor.dtype.numpy.kind == "i" and tensor.size <= _MOST_PARAMETERS
    values = bytes(tensor.data) if tensor.data and is_small else tensor.is_constant
    scales = tensor.quantization and (len(tensor.quantization.scales), tensor.scale, tensor.zero_point)
    layout = tensor.sparsity is None, tensor.block_quantization is None, tensor.is_variable
    return tensor.dtype, tensor.shape, values, scales, layout
