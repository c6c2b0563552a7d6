"""Pairs of nodes that the accelerator merges into one, after which the tensor between them is never written.

It does not ask whether anything outside its partition reads that tensor.
"""

from delegatebench.backends.checks import integers
from delegatebench.backends.fp16.weights import as_seen
from delegatebench.backends.rules import Scope
from delegatebench.backends.tflite_gpu.ops import CONVOLUTIONS, POOLS
from delegatebench.backends.tflite_gpu.rules.parsing import as_bhwc
from delegatebench.model import Activation, Node, Op, Padding, Tensor

from ..ops import LANES, RULES

_WEIGHTED = (*CONVOLUTIONS, Op.FULLY_CONNECTED)


def merged_into(node: Node, scope: Scope) -> Node | None:
    """The node that takes this one in. It must be the only reader that the accelerator has."""
    if len(node.outputs) != 1 or node.output.quantization or _has_activation(node):
        return None
    readers = scope.subgraph.consumers(node.output)
    merging = [reader for reader in readers if _merge(as_seen(node, scope), as_seen(reader, scope))]
    taken = [reader for reader in readers if not RULES.judge(reader, scope).refusals] if merging else []
    return taken[0] if len(taken) == 1 and taken[0] in merging else None


def is_merged_away(tensor: Tensor, scope: Scope) -> bool:
    writer = scope.subgraph.producer(tensor)
    return bool(writer and merged_into(writer, scope))


def _merge(first: Node | None, second: Node | None) -> bool:
    if not (first and second):
        return False
    if padded := _padded_axes(first):
        if second.op is Op.ADD:
            is_plain_sum = not any(tensor.is_constant for tensor in second.present_inputs)
            return padded == {3} and is_plain_sum and first.present_inputs[0].shape[-1] % LANES == 0
        slides = second.op in (*POOLS, Op.CONV_2D, Op.DEPTHWISE_CONV_2D) or _has_float_weights(second)
        return slides and padded <= {1, 2} and second.optional_input(0) is first.output
    if _has_float_weights(first):
        return second.op in (Op.ADD, Op.MUL) and _has_channel_constant(second)
    if first.op in (Op.ADD, Op.MUL) and _has_channel_constant(first) and _has_float_weights(second):
        return first.op is Op.MUL or _takes_in_a_sum(second)
    return False


def _padded_axes(node: Node) -> set[int]:
    """As the GPU lays them out. Joining zeros to a tensor pads it too."""
    if node.op in (Op.PAD, Op.PADV2) and integers(node.input(1)):
        source = node.input(0)
    elif node.op is Op.CONCATENATION and len(node.inputs) == 2:
        source, zeros = sorted(node.present_inputs, key=lambda tensor: tensor.is_constant)
        if source.is_constant or not zeros.is_constant or zeros.value().any():
            return set()
    else:
        return set()
    extents = zip(as_bhwc(source.shape), as_bhwc(node.output.shape), strict=False)
    return {axis for axis, (before, after) in enumerate(extents) if before != after}


def _has_activation(node: Node) -> bool:
    return bool(node.options.fields.get("fused_activation_function", Activation.NONE) != Activation.NONE)


def _has_float_weights(node: Node) -> bool:
    weights = node.optional_input(1) if node.op in _WEIGHTED else None
    return bool(weights and weights.is_constant and not (weights.quantization or weights.block_quantization))


def _has_channel_constant(node: Node) -> bool:
    """One value, or one for each channel."""
    return any(
        tensor.is_constant and tensor.size == max(tensor.shape[-1:], default=1)
        for tensor in node.present_inputs
    )


def _takes_in_a_sum(node: Node) -> bool:
    """The sum moves into the bias, which padding would not get."""
    if node.op is not Op.CONV_2D:
        return node.op is Op.FULLY_CONNECTED and as_bhwc(node.input(0).shape)[1:3] != (1, 1)
    weights = node.input(1)
    is_unpadded = node.options.padding == Padding.VALID or weights.shape[1:3] == (1, 1)
    return is_unpadded and weights.shape[-1] == node.input(0).shape[-1]
