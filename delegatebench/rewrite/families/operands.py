"""The same op, with its version or its operands written in a plainer way."""

import numpy as np

from delegatebench.analysis.op_groups import PADS, REDUCERS
from delegatebench.model import Activation, DType, Node, Op, Tensor
from delegatebench.rewrite.declaration import rewrite
from delegatebench.rewrite.draft import Draft
from delegatebench.rewrite.preconditions import recognise, require
from delegatebench.rewrite.versions import needed_version

_INDEXED = (
    *(*PADS, *REDUCERS, Op.GATHER, Op.GATHER_ND, Op.SLICE, Op.STRIDED_SLICE),
    *(Op.RESHAPE, Op.TRANSPOSE, Op.TILE, Op.ARG_MAX, Op.ARG_MIN, Op.BROADCAST_TO),
)
_BINARY = (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MAXIMUM, Op.MINIMUM, Op.POW, Op.SQUARED_DIFFERENCE)
_FUSING = (
    *(Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.CONV_2D, Op.DEPTHWISE_CONV_2D),
    *(Op.FULLY_CONNECTED, Op.TRANSPOSE_CONV, Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D),
)
ACTIVATIONS = {
    Activation.RELU: Op.RELU,
    Activation.RELU6: Op.RELU6,
    Activation.RELU_N1_TO_1: Op.RELU_N1_TO_1,
}


@rewrite(
    "version.lower",
    ops=None,
    pattern="A node whose version was raised by another node of its op",
    replacement="The version that it needs itself",
    any_size=True,
)
def lower_version(node: Node, draft: Draft) -> list[Tensor]:
    recognise((needed_version(node) or node.version) < node.version and not node.intermediates)
    outputs = [draft.tensor(tensor) for tensor in node.outputs]
    draft.add(node.kind, node.inputs, outputs, like=node)
    return outputs


@rewrite(
    "indices.int32",
    ops=_INDEXED,
    pattern="int64 indices, sizes or axes",
    replacement="int32 constants, or a CAST of a gather's indices. Indices are then 32-bit: one of 2^31 or "
    "more wraps around, where it was refused",
    any_size=True,
)
def narrow_indices(node: Node, draft: Draft) -> Tensor:
    def narrowed(tensor: Tensor) -> Tensor:
        if not tensor.is_constant:
            require(node.op in (Op.GATHER, Op.GATHER_ND), "its int64 sizes are computed at run time")
            return draft.op(Op.CAST, [tensor], draft.tensor(tensor, dtype=DType.INT32))
        limits = np.iinfo(np.int32)
        return draft.integers(np.clip(tensor.value(), limits.min, limits.max))

    data, *others = node.present_inputs
    wide = [
        tensor for tensor in (others[:1] if node.op is Op.PADV2 else others) if tensor.dtype is DType.INT64
    ]
    recognise(wide)
    return draft.again([data, *(narrowed(tensor) if tensor in wide else tensor for tensor in others)])


@rewrite(
    "indices.arg_int32",
    ops=[Op.ARG_MAX, Op.ARG_MIN],
    pattern="ARG_MAX or ARG_MIN that returns int64",
    replacement="One that returns int32, and a CAST",
    any_size=True,
)
def narrow_result(node: Node, draft: Draft) -> Tensor:
    recognise(node.output.dtype is DType.INT64)
    narrow = draft.tensor(node.output, dtype=DType.INT32)
    draft.add(node.op, node.inputs, [narrow], like=node, output_type=int(DType.INT32))
    return draft.op(Op.CAST, [narrow], draft.tensor(node.output))


@rewrite(
    "scalar.vector",
    ops=(*_BINARY, *REDUCERS),
    pattern="A constant operand or axis of rank 0",
    replacement="A constant of rank 1",
    any_size=True,
)
def scalar_as_vector(node: Node, draft: Draft) -> Tensor:
    operands = node.present_inputs
    scalars = [tensor for tensor in operands[node.op in REDUCERS :] if tensor.is_constant and not tensor.rank]
    recognise(scalars and (node.op in REDUCERS or node.output.rank))
    return draft.again([draft.constant(t.value().reshape(1), t) if t in scalars else t for t in operands])


@rewrite(
    "sum.apart",
    ops=[Op.MUL, Op.DIV],
    pattern="A float SUM, scaled by one constant",
    replacement="The same with an ADD of 0 between them, so that no delegate merges the two",
    any_size=True,
)
def sum_apart(node: Node, draft: Draft) -> Tensor:
    total, factor = sorted(node.present_inputs, key=draft.is_known)
    recognise(total.dtype.numpy.kind == "f" and draft.producer(total, Op.SUM))
    recognise(draft.is_known(factor) and factor.size == 1)
    same = draft.math(Op.ADD, total, -0.0)  # This zero keeps the sign of another.
    return draft.again([same if tensor is total else tensor for tensor in node.inputs])


@rewrite(
    "activation.unfuse",
    ops=_FUSING,
    pattern="A float op with a fused ReLU",
    replacement="The op, then the activation",
    any_size=True,
)
def unfuse(node: Node, draft: Draft) -> Tensor:
    activation = ACTIVATIONS.get(node.options.fused_activation_function)
    recognise(activation and node.output.dtype is DType.FLOAT32)
    assert activation
    return draft.math(activation, draft.again(node.inputs, fused_activation_function=Activation.NONE))
