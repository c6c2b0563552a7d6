"""Rules on convolutions, pools, dense layers and matrix products."""

from delegatebench.backends.checks import quantization_text
from delegatebench.backends.rules import Scope, Violation
from delegatebench.backends.tflite_gpu.ops import POOLS
from delegatebench.backends.tflite_gpu.rules.parsing import prelu_alpha
from delegatebench.backends.tflite_gpu.rules.tensors import rank
from delegatebench.model import DType, Node, Op, Tensor
from delegatebench.model.custom_ops import MAX_POOL_WITH_ARGMAX

from ..ops import READERS, WHEEL, adopt, rule
from .operands import has_value

_NARROW_WEIGHTS = (DType.INT8, DType.INT4, DType.INT2)
_WITH_ACTIVATION = (
    *(Op.ADD, Op.CONCATENATION, Op.CONV_2D, Op.DEPTHWISE_CONV_2D, Op.DIV, Op.FULLY_CONNECTED, Op.MUL),
    *(Op.SUB, *POOLS, MAX_POOL_WITH_ARGMAX),
)

adopt("activation", ops=_WITH_ACTIVATION)
for _name in (
    *("custom.options", "window", "depthwise.shapes", "depthwise.bias", "resampler.shapes"),
    *("fully_connected.input", "fully_connected.weights_format", "fully_connected.keep_num_dims"),
    *("lstm.operands", "lstm.activation", "lstm.basic"),
):
    adopt(_name)


def _is_quantized_matrix(weights: Tensor) -> bool:
    return weights.dtype in _NARROW_WEIGHTS and (weights.rank == 2 or weights.shape[1:-1] == (1, 1))


@rule(
    "fully_connected.weights",
    ops=[Op.FULLY_CONNECTED],
    requires="quantized weights are an int8, int4 or int2 matrix",
    fix="Quantize to int8 rather than uint8, or use a 1x1 CONV_2D, which may be uint8.",
    upstream=f"{READERS}: PreCheckReadQuantizedValueByTensorIdx",
)
def dense_weights(node: Node, scope: Scope) -> Violation | None:
    weights = node.input(1)
    if weights.quantization is None or _is_quantized_matrix(weights):
        return None
    return Violation(f"they are {weights.type_text}")


@rule(
    "embedding_lookup.table",
    ops=[Op.EMBEDDING_LOOKUP],
    requires="the table is a float32 constant, or a quantized int8, int4 or int2 matrix",
    fix="Store the table in float32 or int8, with one row for each id.",
)
def embedding_table(node: Node, scope: Scope) -> Violation | None:
    table = node.input(1)
    if table.dtype is DType.FLOAT32:
        return None if table.is_constant else Violation("it is computed at run time")
    if _is_quantized_matrix(table) and (table.quantization or table.block_quantization):
        return None
    return Violation(f"it is {table.type_text}, with {quantization_text(table)}")


@rule(
    "batch_matmul.shapes",
    ops=[Op.BATCH_MATMUL],
    requires="the operands have the same batch axes, or the right one is a constant matrix",
    fix="Repeat the smaller operand with TILE, or fold the larger one's batch into its rows with RESHAPE.",
    upstream=WHEEL,
)
def matmul_shapes(node: Node, scope: Scope) -> Violation | None:
    left, right = node.input(0), node.input(1)
    left_batch, right_batch = ((1, 1, *tensor.shape[:-2])[-2:] for tensor in (left, right))
    if left_batch == right_batch or (right.is_constant and right.rank == 2) or rank(node, scope):
        return None
    return Violation(f"they are {left.type_text} and {right.type_text}")


@rule(
    "prelu.alpha",
    ops=[Op.PRELU],
    requires="alpha is a constant, with one value for each channel or for each element of an image",
    fix="Share alpha over height and width only, or use LEAKY_RELU for a single value.",
)
def prelu(node: Node, scope: Scope) -> Violation | None:
    if not has_value(node.input(1), scope):
        return Violation("it is computed at run time")
    return None if rank(node, scope) else prelu_alpha(node, scope)
