"""The version that a node needs, after tflite/tools/versioning/op_version.cc.

A version tells an older runtime to refuse a node that it would get wrong, so none is ever understated.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from delegatebench.analysis.op_groups import COMPARISONS
from delegatebench.analysis.runtime_versions import runtime_need
from delegatebench.model import Activation, DType, Model, Node, Op
from delegatebench.model.editing import with_new_source

_RUNTIME_KEY, _RUNTIME_BYTES = "min_runtime_version", 16
_PLAIN = (DType.FLOAT32, DType.UINT8, DType.INT8, DType.INT32)
_UNVERSIONED = (
    Op.RESHAPE,
    Op.EXPAND_DIMS,
    Op.FLOOR,
    Op.NEG,
    Op.POW,
    Op.SQUARE,
    Op.HARD_SWISH,
    Op.ELU,
    Op.PRELU,
)
_FLOAT_ONLY = (Op.ABS, Op.EXP, Op.LOG, Op.RSQRT, Op.SQRT, Op.GELU, Op.EMBEDDING_LOOKUP, Op.SELECT_V2, Op.RNN)
_WEIGHTED = (Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.FULLY_CONNECTED, Op.TRANSPOSE_CONV, Op.BATCH_MATMUL)
_INT8 = {
    Op.CONV_2D: 3,
    Op.DEPTHWISE_CONV_2D: 3,
    Op.FULLY_CONNECTED: 4,
    Op.QUANTIZE: 1,
    Op.DIV: 1,
    Op.LEAKY_RELU: 1,
} | dict.fromkeys(
    (
        *(Op.ADD, Op.SUB, Op.MUL, Op.MAXIMUM, Op.MINIMUM, Op.SQUARED_DIFFERENCE, Op.DEQUANTIZE),
        *(Op.CONCATENATION, Op.GATHER, Op.PACK, Op.PAD, Op.PADV2, Op.MIRROR_PAD, Op.SELECT, Op.SLICE),
        *(Op.SPLIT, Op.STRIDED_SLICE, Op.TRANSPOSE, Op.UNPACK, Op.SPACE_TO_DEPTH, Op.DEPTH_TO_SPACE),
        *(Op.AVERAGE_POOL_2D, Op.MAX_POOL_2D, Op.MEAN, Op.SUM, Op.REDUCE_MAX, Op.REDUCE_MIN),
        *(Op.RESIZE_BILINEAR, Op.RESIZE_NEAREST_NEIGHBOR, Op.TRANSPOSE_CONV, Op.BATCH_MATMUL),
        *(Op.SOFTMAX, Op.LOG_SOFTMAX, Op.LOGISTIC, Op.TANH, Op.RELU, Op.RELU6),
        *(Op.L2_NORMALIZATION, Op.ARG_MAX, Op.ARG_MIN),
    ),
    2,
)
_OTHER_TYPES = {
    DType.BOOL: {Op.GATHER: 3, Op.TRANSPOSE: 3, Op.STRIDED_SLICE: 3, Op.SLICE: 1, Op.CONCATENATION: 1},
    DType.UINT8: {Op.UNPACK: 2, Op.RELU: 2},
    DType.INT16: {Op.GATHER: 4, Op.TRANSPOSE: 5, Op.SLICE: 4, Op.CONCATENATION: 3, Op.DEQUANTIZE: 3},
    DType.INT64: {Op.GATHER: 1, Op.TRANSPOSE: 1, Op.SLICE: 1, Op.STRIDED_SLICE: 1, Op.CONCATENATION: 1},
}
_DATA_POSITION = {Op.SPLIT: 1, Op.TRANSPOSE_CONV: 2, Op.EMBEDDING_LOOKUP: 1, Op.SELECT: 1, Op.SELECT_V2: 1}


# The highest rank that a kernel took when its version came out. Later ones take more, at no new version.
_MOST_RANK = dict.fromkeys(
    (Op.SLICE, Op.STRIDED_SLICE, Op.PAD, Op.PADV2, Op.MIRROR_PAD, Op.BATCH_MATMUL, Op.SELECT), 5
)
_MOST_BROADCAST_RANK = dict.fromkeys((Op.SUB, Op.DIV, Op.MAXIMUM, Op.MINIMUM), 5) | dict.fromkeys(
    (Op.ADD, Op.MUL, Op.POW, Op.SQUARED_DIFFERENCE, Op.PRELU, Op.SELECT_V2, *COMPARISONS), 4
)


def trips_old_runtimes(node: Node) -> bool:
    """Whether some runtimes that have the node's version refuse it, abort on it or get it wrong."""
    if node.op is Op.BATCH_MATMUL and node.options.adj_x:
        # tflite-runtime 2.14 merges the left operand's last batch axis into its rows, as if not transposed.
        left, right = (tensor.shape[-3:-2] for tensor in node.present_inputs)
        if right == (1,) and left not in ((), (1,)):
            return True
    is_broadcast = len({tensor.shape for tensor in node.present_inputs}) > 1
    most = _MOST_RANK.get(node.op) or (_MOST_BROADCAST_RANK.get(node.op) if is_broadcast else None)
    return most is not None and _rank(node) > most


def _rank(node: Node) -> int:
    return max(tensor.rank for tensor in node.present_inputs)


def _is_deep(node: Node) -> bool:
    return _rank(node) > 4


_FEATURES: dict[Op, list[tuple[int, Callable[[Node], object]]]] = {
    Op.CONV_2D: [(6, lambda node: node.input(0).shape[3] != node.input(1).shape[3])],
    Op.DEPTHWISE_CONV_2D: [
        (2, lambda node: node.options.dilation_h_factor * node.options.dilation_w_factor > 1)
    ],
    Op.FULLY_CONNECTED: [
        (16, lambda node: node.input(1).block_quantization),
        (15, lambda node: node.options.quant_spec),
        (6, lambda node: len(node.inputs) == 2),
        (5, lambda node: node.options.keep_num_dims),
        (2, lambda node: node.options.weights_format),
    ],
    Op.TRANSPOSE_CONV: [
        (4, lambda node: node.options.fused_activation_function != Activation.NONE),
        (3, lambda node: node.optional_input(3)),
    ],
    Op.MUL: [(3, lambda node: node.input(0).scale * node.input(1).scale >= node.output.scale > 0)],
    Op.GATHER: [(5, lambda node: node.options.batch_dims)],
    Op.SPLIT: [(3, lambda node: node.output.dtype is DType.INT32)],
    Op.SLICE: [(5, _is_deep)],
    Op.STRIDED_SLICE: [
        (8, lambda node: node.options.offset),
        (6, lambda node: node.options.ellipsis_mask or node.options.new_axis_mask),
        (4, _is_deep),
    ],
    Op.TRANSPOSE: [(8, lambda node: _rank(node) > 6), (6, lambda node: _rank(node) > 5), (4, _is_deep)],
    Op.DIV: [(2, _is_deep)],
    **{op: [(3, _is_deep)] for op in (Op.SUB, Op.MAXIMUM, Op.MINIMUM, Op.SELECT)},
    **{op: [(4, _is_deep)] for op in (Op.PAD, Op.PADV2)},
    Op.RESIZE_BILINEAR: [(3, lambda node: node.options.half_pixel_centers)],
    Op.RESIZE_NEAREST_NEIGHBOR: [
        (3, lambda node: node.options.half_pixel_centers or node.options.align_corners)
    ],
}


def needed_version(node: Node) -> int | None:
    """None for the ops and types that this table does not cover."""
    if not node.present_inputs or not node.outputs or any(tensor.sparsity for tensor in node.present_inputs):
        return None
    dtype = node.input(_DATA_POSITION.get(node.op, 0)).dtype
    by_type = _by_type(node, dtype)
    features = (version for version, is_used in _FEATURES.get(node.op, ()) if is_used(node))
    return by_type and max([by_type, *features])


def _by_type(node: Node, dtype: DType) -> int | None:
    op = node.op
    if op in _UNVERSIONED:
        return 1
    if op is Op.CAST:
        return (
            1 if {dtype, node.output.dtype} <= {DType.FLOAT32, DType.INT32, DType.INT64, DType.BOOL} else None
        )
    if op in _FLOAT_ONLY:
        is_hybrid = op is Op.RNN and node.input(1).dtype is not dtype
        return 1 if dtype is DType.FLOAT32 and not is_hybrid else None
    if op in (Op.QUANTIZE, Op.DEQUANTIZE):
        if not all(tensor.scale or tensor.dtype is DType.FLOAT32 for tensor in (node.input(0), node.output)):
            return None
        if op is Op.QUANTIZE:
            return {DType.INT16: 2, DType.INT8: 1, DType.UINT8: 1}.get(node.output.dtype)
    if op in _WEIGHTED and node.input(1).dtype is not dtype:
        return None
    if op is Op.GATHER and node.input(1).dtype is DType.INT16:
        return None
    if (special := _OTHER_TYPES.get(dtype, {}).get(op)) or dtype not in _PLAIN or op not in _INT8:
        return special
    return _INT8[op] if dtype is DType.INT8 else 1


def with_stated_runtime(model: Model, original: Model) -> Model:
    """A converter records the oldest runtime that can load the model, and new ops may need a later one."""
    if _RUNTIME_KEY not in model.metadata:
        return model
    need = runtime_need(model)
    stated = re.match(rb"\d+(\.\d+)*", model.metadata[_RUNTIME_KEY])
    if not (stated and need.version and need.is_newer_than(runtime_need(original))):
        return model
    if not need.is_newer_than(need.model_copy(update={"version": bytes(stated[0]).decode()})):
        return model
    value = memoryview(need.version.encode().ljust(_RUNTIME_BYTES, b"\0"))
    return with_new_source(replace(model, metadata={**model.metadata, _RUNTIME_KEY: value}))
