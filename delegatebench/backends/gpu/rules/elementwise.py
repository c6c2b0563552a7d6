"""Rules on arithmetic, selection and changes of type."""

from delegatebench.backends.checks import EIGHT_BIT, FLOATS, quantization_text
from delegatebench.backends.rules import Scope, Violation
from delegatebench.backends.tflite_gpu.ops import COMPATIBILITY, SELECTS
from delegatebench.backends.tflite_gpu.rules.elementwise import cumsum_type
from delegatebench.model import DType, Node, Op, Tensor
from delegatebench.model.names import readable

from ..ops import BINARY, WHEEL, adopt, rule
from .tensors import tensor_type

_FOLDABLE = (*FLOATS, *EIGHT_BIT, DType.INT32, DType.BOOL)

adopt("select.branch_shape")
adopt("softmax.beta")


def is_real(tensor: Tensor) -> bool:
    """Whether a constant stands for real numbers."""
    is_quantized = tensor.quantization is not None and tensor.dtype in (*EIGHT_BIT, DType.INT4)
    return is_quantized or tensor.dtype in FLOATS


@rule(
    "same_operand",
    ops=[op for op in BINARY if op not in (Op.ADD, Op.ADD_N, Op.MUL)],
    requires="the two operands are different tensors",
    fix="Simplify the expression. To find NaNs, as x != x does, check in the app.",
)
def same_operand(node: Node, scope: Scope) -> Violation | None:
    first = node.input(0)
    return (
        Violation(f'it reads "{readable(first.name)}" twice')
        if first is node.input(1) and not first.is_constant
        else None
    )


@rule(
    "scalar_operand",
    ops=BINARY,
    requires="a scalar that is computed at run time meets only a constant or another scalar",
    fix="Keep an axis of length 1, as keepdims=True does.",
)
def scalar_operand(node: Node, scope: Scope) -> Violation | None:
    first, second = node.input(0), node.input(1)
    if first.is_constant or second.is_constant or bool(first.rank) == bool(second.rank):
        return None
    return Violation(f"they are {first.type_text} and {second.type_text}")


@rule(
    "constant_operand",
    ops=BINARY,
    requires="a constant operand is dense, and one of a single element is float, quantized 8-bit or int32",
    fix="Compute in float32 or int32.",
)
def constant_operand(node: Node, scope: Scope) -> Violation | None:
    constants = [tensor for tensor in node.present_inputs if tensor.is_constant]
    if len(constants) != 1 or tensor_type(node, scope):
        return None
    (constant,) = constants
    if constant.sparsity:
        return Violation("it is sparse")
    if constant.size == 1 and not is_real(constant) and constant.dtype is not DType.INT32:
        return Violation(f"it is {constant.type_text}")
    return None


@rule(
    "constant_operands",
    ops=BINARY,
    requires="two constant operands have the rank of the output, and are both float, 8-bit, int32 or bool",
    fix="Let the converter fold the op.",
    upstream=WHEEL,
)
def constant_operands(node: Node, scope: Scope) -> Violation | None:
    first, second = node.input(0), node.input(1)
    if not (first.is_constant and second.is_constant):
        return None
    if (
        first.dtype is second.dtype
        and first.dtype in _FOLDABLE
        and first.rank == second.rank == node.output.rank
    ):
        return None
    return Violation(f"they are {first.type_text} and {second.type_text}")


@rule(
    "select.condition",
    ops=SELECTS,
    requires="the condition is bool or float",
    fix="Compare it with zero first.",
)
def select_condition(node: Node, scope: Scope) -> Violation | None:
    dtype = node.input(0).dtype
    return None if dtype in (DType.BOOL, *FLOATS) else Violation(f"it is {dtype}")


rule(
    "cumsum.type",
    ops=[Op.CUMSUM],
    requires="the input and the output are both float32 or float16",
    fix="Accumulate in float32.",
    upstream=f"{COMPATIBILITY}: CheckCumsumGpuDelegateCompatibility",
)(cumsum_type(tensor_type))


@rule(
    "quantized_side",
    ops=[Op.QUANTIZE, Op.DEQUANTIZE],
    requires="what is quantized or dequantized at run time has a scale",
    fix="Use CAST for float16 activations and for plain integers.",
)
def quantized_side(node: Node, scope: Scope) -> Violation | None:
    tensor = node.output if node.op is Op.QUANTIZE else node.input(0)
    if tensor.is_constant or tensor.quantization:
        return None
    return Violation(f"it is {tensor.dtype}, with {quantization_text(tensor)}")


@rule(
    "dequantize.rank",
    ops=[Op.DEQUANTIZE],
    requires="a quantized constant has rank 2 or more",
    fix="Leave biases and other vectors in float32.",
)
def dequantize_rank(node: Node, scope: Scope) -> Violation | None:
    source = node.input(0)
    return Violation(f"it is {source.type_text}") if source.is_constant and source.rank < 2 else None
