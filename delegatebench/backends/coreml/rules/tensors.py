"""Rules on types and versions, which every op shares."""

from delegatebench.backends.checks import FLOATS
from delegatebench.backends.rules import ConverterFix, Scope, Violation
from delegatebench.backends.substitutes import fix_for_type
from delegatebench.backends.version_ceilings import declare_ceilings
from delegatebench.model import DType, Node, Op

from ..ops import BUILT, CONVOLUTIONS, PREDICATE, RULES, data_input, highest_version, rule

_WEIGHTED = (*CONVOLUTIONS, Op.FULLY_CONNECTED)
USE_FLOATS = ConverterFix("Give this delegate the float model: convert without quantization, or to float16.")


@rule("type", ops=BUILT, requires="the first input is float32", fix=USE_FLOATS)
def input_type(node: Node, scope: Scope) -> Violation | None:
    tensor = data_input(node)
    if tensor.dtype is DType.FLOAT32:
        return None
    if tensor.dtype is DType.FLOAT16 and tensor.is_constant:
        return Violation("it is a float16 constant", "Put the constant second, or store it in float32.")
    return Violation(f"it is {tensor.dtype}", None if tensor.quantization else fix_for_type(tensor, scope))


@rule("dequantize", ops=[Op.DEQUANTIZE], requires="the input is a float16 constant", fix=USE_FLOATS)
def dequantize(node: Node, scope: Scope) -> Violation:
    """No rule is shown a DEQUANTIZE of a float16 constant."""
    source = node.input(0)
    return Violation(f"it is {source.dtype}" + ("" if source.is_constant else ", and not constant"))


@rule(
    "weights.type",
    ops=_WEIGHTED,
    requires="the weights are float32 or float16",
    fix=USE_FLOATS,
    upstream=f"{PREDICATE}, IsFullyConnectedOpSupported",
)
def integer_weights(node: Node, scope: Scope) -> Violation | None:
    """A convolution is refused only for the version that such weights give it."""
    is_checked = node.op is Op.FULLY_CONNECTED or node.version > highest_version(node.op)
    if node.op not in _WEIGHTED or not is_checked or input_type(node, scope):
        return None
    return None if node.input(1).dtype in FLOATS else Violation(f"they are {node.input(1).dtype}")


declare_ceilings(
    RULES,
    {
        version: [op for op in BUILT if highest_version(op) == version]
        for version in sorted(set(map(highest_version, BUILT)))
    },
    unless=[input_type, integer_weights],
)
